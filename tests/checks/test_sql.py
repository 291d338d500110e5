"""Queries on a SQLite file."""

import csv
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from coficot import InputError, Solver, Task, Trace
from coficot.answers.declared import Sql
from coficot.checks.sql import DatabaseCheck
from coficot.records import QueryResult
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


@pytest.fixture
def people(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "people.db")) as connection:
        connection.executescript("""
            CREATE TABLE p (id INTEGER, name TEXT, city TEXT, age INTEGER);
            INSERT INTO p VALUES (1, 'Ada', 'Oslo', 30), (2, 'Bo', 'São Paulo', 40),
                (3, 'Cy', 'Oslo', 40), (4, 'Di', 'New York', 20);
            CREATE TABLE lake (name TEXT, grade TEXT, facts TEXT);
            INSERT INTO lake VALUES ('erie', 'A-', '{"depth": 64}');
            CREATE VIEW depths AS SELECT json_extract(facts, '$.depth') AS depth FROM lake;
            CREATE VIRTUAL TABLE notes USING fts5(body);
            INSERT INTO notes VALUES ('the red fox');
            CREATE VIRTUAL TABLE boxes USING rtree(id, low, high);
            INSERT INTO boxes VALUES (1, 0, 5);
        """)
    return path


@pytest.mark.parametrize(
    "query",
    [
        "SELECT body FROM notes WHERE notes MATCH 'fox' ORDER BY rank",
        "SELECT highlight(notes, 0, '[', ']') FROM notes('red')",
        "SELECT rowid FROM notes WHERE notes = 'fox'",
        'SELECT rowid FROM notes WHERE notes MATCH "fox"',
        "SELECT id FROM boxes WHERE low < 3 AND high > 3",
        "SELECT depth FROM depths",
        "SELECT age - 30 FROM p WHERE id = 1",
        'SELECT strftime("%Y-%m", "now", "-1 day"), json_extract(facts, "$.depth") FROM lake',
        "SELECT name FROM pragma_table_info('p')",
        'SELECT "name" AS "who" FROM "p" WHERE "city" = "Oslo" ORDER BY "who"',
        'SELECT name || ", " || city FROM p WHERE lower(city) IN ("oslo")',
        "SELECT id FROM p WHERE city = 'oslo' COLLATE NOCASE",
        "SELECT id FROM p WHERE city LIKE 'oslo' AND name IS NOT NULL; -- It's \"Ada\".",
        "SELECT id FROM p WHERE city IN ('Oslo', 'oslo') AND name != ''",
        "WITH p AS (SELECT 'x' AS city) SELECT 1 FROM p WHERE city = 'x'",
        "SELECT 1 FROM (SELECT upper(city) AS city FROM p) WHERE city = 'OSLO'",
        "SELECT length(printf('%.*c', 1000000, 'x'))",
    ],
)
async def test_a_right_query_is_not_refused(people, query):
    found = await DatabaseCheck(people, 10)(query)
    assert found.result.rows and not found.doubt


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ('SELECT "surname" FROM p', "no such column: surname. p has only name,"),
        ("SELECT count(*) FROM p WHERE \"country\" = 'X'", "no such column: country"),
        ("SELECT id FROM p WHERE 'X' <> \"country\"", "no such column: country"),
        ('SELECT id FROM p WHERE age < "limit" ORDER BY "born"', "no such column"),
        ('SELECT "2020 sales" FROM p', "no such column: 2020 sales"),
        ("WITH a AS (SELECT * FROM p) SELECT id FROM a WHERE city != 'oslo'", "as 'Oslo'."),
        ("SELECT 1 FROM (SELECT city AS c FROM p) WHERE (c) != ('oslo')", "as 'Oslo'."),
        ("SELECT id FROM p WHERE EXISTS (SELECT 1 FROM lake WHERE p.city != 'oslo')", "as 'Oslo'."),
        ("SELECT grade FROM p", "grade is a column of lake."),
        ("SELECT id FROM p WHERE town = 'oslo'", "'Oslo' is in p.city."),
        ("SELECT * FROM lakes", "The tables are lake,"),
        ("SELECT id FROM p WHERE city = 'oslo'", "writes 'oslo' as 'Oslo'."),
        ('SELECT id FROM p WHERE city = "oslo"', "writes 'oslo' as 'Oslo'."),
        ("SELECT id FROM p x WHERE 'new_york' != X.City", "writes 'new_york' as 'New York'."),
        ("SELECT id FROM p WHERE city NOT IN ('Oslo', 'Sao Paulo')", "as 'São Paulo'."),
        ("SELECT sum(CASE WHEN city = 'OSLO' THEN 1 ELSE 2 END) FROM p", "as 'Oslo'."),
        ("SELECT sum(CASE city WHEN 'OSLO' THEN 1 ELSE 2 END) FROM p", "as 'Oslo'."),
        ("SELECT grade FROM lake WHERE name = 'Lake Erie'", "writes 'Lake Erie' as 'erie'."),
    ],
)
async def test_a_wrong_query_is_told_which_part_is_wrong(people, query, said):
    found = await DatabaseCheck(people, 10)(query)
    assert found.status == "rejected" and said in found.feedback


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("SELECT id FROM p WHERE id = 9 AND age > 1", "No row of p has id = 9."),
        (
            "SELECT id FROM p WHERE name = 'Oslo'",
            "No row has 'Oslo' in p.name. 'Oslo' is in p.city.",
        ),
        ("SELECT count(*) FROM p WHERE city = 'York'", "No row has 'York' in p.city."),
        ("SELECT id FROM p WHERE name != 'Adam'", "No row has 'Adam' in p.name."),
        ("SELECT 1 FROM lake WHERE grade = 'A'", "No row has 'A' in lake.grade."),
        ("SELECT id FROM p WHERE city LIKE 'B%'", "No row of p has city LIKE 'B%'."),
        ("SELECT max(id) FROM p WHERE age = 20 AND city = 'Oslo'", "The query finds nothing."),
        ("SELECT 'All', count(*) FROM p WHERE id = 9", "No row of p has id = 9."),
        ("SELECT id FROM p WHERE lower(city) != 'Oslo'", "No row of p has lower(city) = 'Oslo'."),
        ("SELECT count(*) FROM p JOIN lake USING (name)", "The query finds nothing."),
        ("SELECT 'No such data' AS answer", "The query reads no table."),
    ],
)
async def test_what_finds_nothing_is_doubted_and_no_other_value_is_named(people, query, said):
    assert (await DatabaseCheck(people, 10)(query)).doubt == said


def test_values_are_shown_only_if_the_user_allows_it(people):
    def prompts(**settings):
        (reply,) = fenced("SELECT id FROM p WHERE city = 'York'")
        model = Scripted([reply], repair=reply)
        Solver(generator=model, database=people, k=4, on_rejection="repair", **settings).solve("?")
        return prompt_of(model.asked("repair")[0])

    assert not any(value in prompts() for value in ("Ada", "New York", "notes_idx"))
    shown = prompts(show_values=1)
    assert "name: 'Ada'; city: 'Oslo'" in shown and "The nearest are 'New York'" in shown


NOBODY = "SELECT name FROM p WHERE city = 'Bergen'"


@pytest.mark.parametrize("strategy", ["adaptive", "vote", "cot"])
def test_a_query_that_finds_nothing_can_win_but_never_settles(people, strategy):
    replies = fenced(NOBODY, NOBODY, "SELECT id FROM p WHERE id = 9")
    model = Scripted(replies, repair=replies[0])
    trace = Solver(generator=model, database=people, strategy=strategy, k=6).solve("In Bergen?")
    assert (trace.answer, trace.confidence, trace.unsettled) == (NOBODY, None, True)
    assert trace.result.rows == () and any("'Bergen'" in note for note in trace.notes)


def test_repairs_that_only_drop_the_condition_do_not_settle(people):
    model = Scripted(fenced(NOBODY), repair=fenced("SELECT name FROM p")[0])
    assert Solver(generator=model, database=people, on_rejection="repair").solve("?").unsettled


def test_a_repaired_spelling_settles_and_comes_with_its_rows(people):
    wrong, right = fenced(*(f"SELECT name, x'ff' AS b FROM p WHERE city = '{c}slo'" for c in "oO"))
    trace = Solver(generator=Scripted([wrong], repair=right), database=people).solve("In Oslo?")
    assert not trace.unsettled and Trace.from_json(trace.to_json()) == trace
    assert trace.result == QueryResult(("name", "b"), (("Ada", "ff"), ("Cy", "ff")))


@pytest.mark.parametrize(
    ("query", "gold", "right"),
    [
        ("name FROM p ORDER BY age DESC", "name FROM p", True),
        ("age, name FROM p", "name, age FROM p", True),
        ("name FROM p ORDER BY age, name DESC", "name FROM p ORDER BY age; -- Young first", True),
        ("name FROM p ORDER BY age DESC", "name FROM p ORDER BY age", False),
        ("name FROM p", "name FROM p ORDER BY age", False),
        ("'Cy'", "name FROM p ORDER BY age DESC LIMIT 1", True),
        ("'Bo'", "name FROM p ORDER BY age DESC LIMIT 1", True),
        ("'Ada'", "name FROM p ORDER BY age DESC LIMIT 1", False),
        ("40, 'Cy'", "name, age FROM p ORDER BY age LIMIT 1 OFFSET 2", True),
        ("'Ada'", "name FROM p ORDER BY age LIMIT 2, 1", False),
        ("'Bo' UNION ALL SELECT 'Bo'", "name FROM p ORDER BY age DESC LIMIT 2", False),
        ("DISTINCT city FROM p", "city FROM p", False),
        ("name, age FROM p", "name FROM p", False),
        ("1, 2 UNION SELECT 2, 1", "1, 1 UNION SELECT 2, 2", False),
        ("0.1 + 0.2, 3.0", "0.3, 3", True),
        ("id FROM p WHERE 0", "id FROM p WHERE id = 9 ORDER BY id", True),
        ("nothing FROM p", "id FROM p", False),
    ],
)
async def test_a_result_matches_the_gold_in_any_order_that_the_gold_allows(
    people, query, gold, right
):
    assert await DatabaseCheck(people, 10).matches(f"SELECT {query}", f"SELECT {gold}") == right


async def test_an_endless_sort_ends_at_the_limit_of_memory(shop):
    query = f"{ENDLESS} SELECT zeroblob(1000000) || i FROM n ORDER BY 1"
    assert "MiB of memory" in (await DatabaseCheck(shop, 60)(query)).feedback


def test_a_table_gets_each_querys_rows(printed, shop):
    (file := shop.with_name("asked.csv")).write_text("question\nWhich are big?\n")
    with MockServer(by_seed(*fenced("SELECT id, total FROM orders WHERE total > 30"))) as server:
        flags = "--prompt", "{question}", "--database", shop, "--base-url", server.url, "--json"
        printed("run", file, "--out", out := shop.with_name("out.csv"), *flags)
    (row,) = csv.DictReader(out.read_text("utf-8-sig").splitlines())
    assert row["coficot_result"] == "[[2, 40.0], [3, 50.0]]"
