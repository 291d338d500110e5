"""Queries on a SQLite file."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from coficot import InputError, Solver, Task
from coficot.answers.declared import Sql
from coficot.checks.database import DatabaseCheck
from tests.support.mock_server import MockServer, by_seed
from tests.support.scripted import Scripted, prompt_of


@pytest.fixture
def shop(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "shop.db")) as connection:
        connection.executescript(
            "CREATE TABLE orders (id INTEGER, total REAL);"
            "INSERT INTO orders VALUES (1, 10), (2, 40), (3, 50);"
        )
    return path


def fenced(*queries):
    return [f"Answer:\n```sql\n{query}\n```\nIt gives 30 rows." for query in queries]


@pytest.mark.parametrize(
    "reply",
    ["SELECT 1", "Answer: SELECT 1", "```SELECT 1```", "```sql\nSELECT 1\n```\n```\n| 1 |\n```"],
)
def test_the_answer_is_the_query(reply):
    assert Sql().find(reply, True).text == "SELECT 1"
    assert Sql().find("```sql\nSELECT 1 FROM ord", False) is None


def test_queries_agree_when_their_results_do(shop):
    same = [
        "SELECT count(*) FROM orders WHERE total > 30",
        "SELECT 2.0",
        "select max(id) - 1 from orders",
    ]
    model = Scripted(fenced("SELECT 3", "SELECT 3", *same))
    trace = Solver(generator=model, database=shop, strategy="vote", k=5).solve("How many are big?")
    assert (trace.value, trace.kind) == (same[0], "sql")
    assert "CREATE TABLE orders" in prompt_of(model.waves[0][0])
    assert str(shop) not in trace.to_json()


async def test_the_order_of_rows_counts_only_where_a_query_asks_for_one(shop):
    check = DatabaseCheck(shop, 1)
    unsorted = await check("SELECT id FROM orders")
    assert await check("SELECT id FROM (SELECT id FROM orders ORDER BY id DESC)") == unsorted
    assert await check("SELECT id FROM orders ORDER BY id") == unsorted
    assert await check("SELECT id FROM orders ORDER BY id DESC") != unsorted
    assert await check("SELECT value FROM json_each('[1, 2, 3]')") == unsorted


def test_an_error_is_the_feedback(shop):
    model = Scripted(
        fenced("SELECT price FROM orders"), repair=fenced("SELECT total FROM orders")[0]
    )
    trace = Solver(generator=model, database=shop).solve("List the totals.")
    assert (trace.answer, trace.unsettled) == ("SELECT total FROM orders", False)
    assert "no such column: price" in prompt_of(model.asked("repair")[0])


ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM orders",
        "SELECT 1; DROP TABLE orders",
        "WITH a AS (SELECT 1) INSERT INTO orders SELECT 9, 9 FROM a RETURNING id",
        "UPDATE sqlite_master SET sql = '' RETURNING name",
        "CREATE TEMP TABLE copy AS SELECT 1",
        "ATTACH '{other}' AS other",
        "VACUUM INTO '{other}'",
        "PRAGMA query_only = OFF",
        "PRAGMA journal_mode = WAL",
        "SELECT * FROM pragma_database_list",
        "SELECT load_extension('{other}')",
        "SELECT zeroblob(1000000000) || 'a'",
        f"{ENDLESS} SELECT count(*) FROM n",
        f"{ENDLESS} SELECT i FROM n",
        "SELECT '\0'",
        "-- nothing",
    ],
)
async def test_a_query_can_only_read_its_database_and_only_within_limits(shop, query):
    before = shop.read_bytes()
    result = await DatabaseCheck(shop, 0.3)(query.format(other=shop.with_name("other.db")))
    assert result.status in ("rejected", "unchecked") and result.feedback
    assert (shop.read_bytes(), [*shop.parent.iterdir()]) == (before, [shop])


def test_a_row_chooses_its_database_but_not_the_folder(shop):
    solver = Solver(generator=Scripted(fenced("SELECT 1")), database=shop.with_name("{name}.db"))
    task = Task.ask("One?")
    assert solver.solve(replace(task, row={"name": "shop"})).answer == "SELECT 1"
    for row, complaint in [
        ({}, "lacks"),
        ({"name": "../x"}, "folder"),
        ({"name": "no"}, "be read"),
    ]:
        with pytest.raises(InputError, match=complaint):
            solver.solve(replace(task, row=row))


def test_eval_grades_a_query_by_its_result(printed, shop):
    (file := shop.with_name("queries.csv")).write_text(
        "question,answer\nHow many?,SELECT count(*) FROM orders\n"
        "The most?,SELECT max(total) FROM orders\n"
    )
    with MockServer(by_seed(*fenced("SELECT max(id) FROM orders"))) as server:
        flags = "--database", shop, "--base-url", server.url, "--json"
        summary = printed("eval", file, "--out", shop.with_name("run"), *flags)
    assert summary["strategies"]["adaptive"]["accuracy"] == 0.5
