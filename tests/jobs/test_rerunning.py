"""A second run on one store: what stays, what is done again, and what is kept private."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import coficot
from coficot import Job
from tests.evaluation.harness import wait_until
from tests.jobs.harness import LABELS, PROMPT, correct, model, start, tickets, truth, write_csv


def forget_replies(ran):
    """So that working a row out again shows as a call."""
    with closing(sqlite3.connect(f"{ran.path}.coficot/run.sqlite")) as database, database:
        database.execute("DELETE FROM calls")


def test_an_edit_to_coficot_changes_no_finished_row(run, server, tmp_path):
    forget_replies(before := run(tickets(5)))
    rows, calls = before.rows, len(server.calls)
    shutil.copytree(Path(coficot.__file__).parent, edited := tmp_path / "edited/coficot")
    (edited / "errors.py").write_text((edited / "errors.py").read_text() + "# A comment.\n")
    environment = os.environ | {"PYTHONPATH": str(edited.parent)}
    with start(
        tmp_path / "tickets.csv", before.path, "--base-url", server.url, env=environment
    ) as p:
        assert p.wait() == 0
    assert (before.rows, len(server.calls)) == (rows, calls)
    assert "(--redo)" in run(tickets(5), "--redo").err and len(server.calls) == 2 * calls


def test_each_cause_of_redoing_is_said_first(run, server, tmp_path):
    (check := tmp_path / "check.py").write_text("def ok(value, row): return None\n")
    usual = tickets(3), "--check", f"{check}:ok"
    run(*usual)
    assert "note" not in run(*usual, "--concurrency", 2).err
    assert "Settings changed (k)" in run(*usual, "--k", 5).err
    check.write_text("def ok(value, row): return value != 'billing' and None\n")
    edited = run(*usual, "--k", 5)
    assert "changed (check)" in edited.err and edited.rows[0]["coficot_answer"] == ""
    assert "The question changed" in run(*usual, "--prompt", "Sort {text}").err


def test_a_changed_database_is_asked_again(run, server, tmp_path):
    def insert(statement):
        with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
            database.executescript(statement)

    server.reply = lambda body, seed: "```sql\nSELECT 1 / n, json(n) FROM t\n```"
    insert("CREATE TABLE t (n); INSERT INTO t VALUES (1);")
    usual = tickets(1), "--database", tmp_path / "shop.db"
    assert run(*usual, labels=None).rows[0]["coficot_status"] == "answered"
    insert("UPDATE t SET n = 'no JSON';")
    changed = run(*usual, labels=None)
    assert "changed (database)" in changed.err
    assert changed.rows[0]["coficot_status"] == "unanswered"


def test_a_function_given_in_python_may_have_changed(server, tmp_path):
    def answer(banned):
        settings = {"base_url": server.url, "prompt": PROMPT, "labels": LABELS, "k": 3}
        job = Job(tmp_path / "store", check=lambda value, row: value != banned, **settings)
        return job.run(tickets(1)).table[0]["coficot_answer"]

    assert (answer("account"), answer("billing")) == ("billing", None)


def test_a_rerun_tries_unanswered_rows_with_new_samples(run, server):
    server.reply = lambda body, seed: "Answer: weather"
    assert run(tickets(2)).summary["statuses"]["unanswered"] == 2
    server.reply = model
    assert [row["coficot_answer"] for row in run(tickets(2)).rows] == [truth(0), truth(1)]
    calls = len(server.calls)
    assert run(tickets(2)).summary["accepted"] == 2 and len(server.calls) == calls


def test_a_correction_belongs_to_its_question_and_stays_in_the_store(run, tmp_path):
    file = correct(run(tickets(5)), lambda n: "account", tmp_path / "mine.json")
    other = run(tickets(5), "--corrections", file, "--prompt", "Who wrote this? {text}")
    assert other.summary["statuses"]["reviewed"] == 0
    assert "--keep-corrections" in other.summary["notes"][0]
    row = run(tickets(5)).rows[4]
    assert (row["coficot_answer"], row["coficot_status"]) == ("account", "reviewed")


def test_every_saved_file_counts_and_the_newest_decision_wins(run, tmp_path):
    ran = run(tickets(15))
    first, second, third = json.loads(correct(ran, truth).read_text())["corrections"]

    def save(name, *corrections):
        (tmp_path / name).write_text(json.dumps({"format": 1, "corrections": corrections}))
        return "--corrections", tmp_path / name

    save("out.csv.corrections.json", first | {"answer": "billing", "at": 30})
    save("out.csv.corrections (1).json", second | {"at": 10})
    older = save("a.json", first | {"answer": "account", "at": 20}, third | {"at": 10})
    rows = run(tickets(15), *older, *save("b.json", third | {"answer": None, "at": 11})).rows
    reviewed = {r["id"]: r["coficot_answer"] for r in rows if r["coficot_status"] == "reviewed"}
    assert reviewed == {
        f"{first['row'] - 1:03}": "billing",
        f"{second['row'] - 1:03}": second["answer"],
    }


def test_a_cap_holds_when_long_rows_follow_a_short_one(run, server):
    given = [{"text": f"Ticket #{n}. " + "word " * 4000 * bool(n)} for n in range(200)]
    for cap in (10_000, 100_000):
        assert "could pass it" in run(given, "--cap-tokens", cap, status=1).err
        assert server.ledger.total_tokens <= cap
    assert server.ledger.total_tokens > 50_000


def test_what_a_run_writes_is_no_more_readable_than_its_input(run, tmp_path):
    (table := write_csv(tmp_path / "private.csv", tickets(2))).chmod(0o600)
    run(table)
    written = [*tmp_path.glob("out.csv*"), *tmp_path.glob("out.csv.coficot/*")]
    assert len(written) > 4 and not any(path.stat().st_mode & 0o077 for path in written)


def test_a_cell_over_the_limit_fails_its_row(run):
    ran = run([{"text": "Ticket #1."}, {"text": "x" * 1_000_001}], status=1, out="out.jsonl")
    assert ran.summary["statuses"]["failed"] == 1 and "over the limit" in ran.err


def test_what_cannot_work_is_refused_before_any_call(run, server):
    assert "budget" in run(tickets(3), "--budget-tokens", 5, status=2).err
    assert (
        "No row has a gold" in run(tickets(3), "--gold", "truth", "--max-error", 0.1, status=2).err
    )
    assert not server.calls


def test_a_second_run_on_one_output_is_refused(run, server, tmp_path):
    table, server.faults = write_csv(tmp_path / "in.csv", tickets(3)), lambda body: "hang"
    with start(table, tmp_path / "out.csv", "--base-url", server.url) as process:
        wait_until(lambda: server.calls, process)
        said = run(table, status=2).err
        process.kill()
    assert "Another coficot run" in said and "eval" not in said
