"""`Job`: frames in and out, and the same answers by every way in."""

import json
import os
import signal
import sqlite3
import sys
import threading
from contextlib import closing
from types import SimpleNamespace

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from coficot import InputError, Job, Solver
from tests.evaluation.harness import delivered
from tests.jobs.harness import LABELS, PROMPT, number_of, read_csv, tickets, truth, write_csv


@pytest.fixture
def job(server):
    def job(store=None, **settings):
        usual = {"base_url": server.url, "prompt": PROMPT, "labels": LABELS, "k": 6, "retries": 0}
        return Job(store, **usual | settings)

    return job


# Each type's settings, its reply to ticket n, and the gold answer. Ticket 0's is wrong.
TYPES = {
    "label": ({"labels": "a,b,c"}, lambda n, seed: "abc"[n % 3], lambda n: "bbc"[n % 3]),
    "labels": (
        {"labels": "a,b,c", "multi_label": True},
        lambda n, seed: '["a", "c"]',
        lambda n: '["c", "a"]' if n else '["a"]',
    ),
    "rating": (
        {"scale": "1:5", "strategy": "vote"},
        lambda n, seed: 4 + (seed % 3 == 0),
        lambda n: "4" if n else "1",
    ),
    "object": (
        {"schema": '{"type": "object"}', "strategy": "vote"},
        lambda n, seed: json.dumps({"x": n + (seed % 3 == 0), "y": 1 + (seed % 3 == 1)}),
        lambda n: json.dumps({"x": n or 9, "y": 1}),
    ),
    "sql": (
        {"database": "shop.db"},
        lambda n, seed: f"```sql\nSELECT n FROM t WHERE n = {n}\n```",
        lambda n: f"SELECT {n or 9}",
    ),
    "number": ({"kind": "number"}, lambda n, seed: f"{n}.0", lambda n: str(n or 9)),
}


@pytest.mark.parametrize("name", TYPES)
def test_every_way_in_gives_the_same_answers_and_grades(
    name, server, printed, tmp_path, monkeypatch
):
    settings, reply, gold = TYPES[name]
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("shop.db")) as database:
        database.executescript("CREATE TABLE t (n); INSERT INTO t VALUES (0), (1), (2);")
    server.reply = lambda body, seed: f"Answer:\n{reply(number_of(body), seed)}"
    rows = [{"text": f"Ticket #{n}.", "answer": gold(n)} for n in range(3)]
    table = write_csv(tmp_path / "in.csv", rows)
    settings = {**settings, "base_url": server.url, "prompt": PROMPT, "k": 6}
    flags = ["--config", _config(tmp_path, settings), "--json"]

    printed("run", table, "--out", "out.csv", *flags)
    graded = printed("run", table, "--out", "graded.csv", "--gold", "answer", *flags)
    evaluated = printed("eval", table, "--out", "eval", *flags)
    job = Job(**settings)
    with Solver(**settings) as solver:
        traces = list(solver.solve_many(rows))

    answers = [row["coficot_answer"] for row in read_csv(tmp_path / "out.csv")]
    assert all(answers)
    assert [str(row["coficot_answer"]) for row in job.run(rows).table] == answers
    assert [trace.answer for trace in traces] == answers
    results = map(json.loads, (tmp_path / "eval/results.jsonl").read_text().splitlines())
    assert [result["answer"] for result in results] == answers
    (figures,) = evaluated["strategies"].values()
    grades = [own["accuracy"]["value"] for own in (graded, job.run(rows, gold="answer").summary)]
    assert [*grades, figures["accuracy"]] == pytest.approx([2 / 3] * 3)


def _config(folder, settings):
    lines = (f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
    (path := folder / "job.toml").write_text("".join(lines))
    return path


def test_a_pandas_frame_keeps_its_index_and_types(job):
    frame = pd.DataFrame(
        {
            "text": ["Ticket #0.", None, "Ticket #2."],
            "when": pd.to_datetime(["2026-01-02", None, None]),
            7: pd.array([1, None, 3], "Int8"),
        },
        index=pd.Index(["z", "y", "z"], name="ref"),
    )
    table = job(prompt="{text} {when}").run(frame).table
    pd.testing.assert_frame_equal(table.iloc[:, :3], frame, check_column_type=False)
    assert list(table["coficot_status"]) == ["answered", "empty", "answered"]
    assert list(table["coficot_answer"].dropna()) == ["billing", "account"]
    assert list(table[~table["coficot_review"]].index) == ["z", "z"]
    assert table["coficot_tokens"].dtype == "Int64" and len(frame.columns) == 3


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_polars_and_arrow_tables_come_back_as_they_came(job, server, make):
    server.reply = lambda body, seed: json.dumps({"n": number_of(body), "tags": ["a"]})
    given = make({"text": ["Ticket #1.", None], "nested": [[1], [2, 3]]})
    table = job(labels=None, schema={"type": "object"}).run(given).table
    assert type(table) is type(given) and table.select(["text", "nested"]).equals(given)
    assert pl.DataFrame(table)["coficot_answer.n"].to_list() == [1, None]
    assert pl.DataFrame(table)["coficot_answer.tags"].to_list() == ['["a"]', None]


def test_the_summary_is_what_the_command_prints(job, run, tmp_path):
    printed = run(tickets(10)).summary
    result = job().run(tmp_path / "tickets.csv", tmp_path / "python.csv")
    assert read_csv(result.table) == read_csv(tmp_path / "out.csv")
    assert result.summary | {"out": "", "review_page": ""} == printed | {
        "out": "",
        "review_page": "",
    }


def test_an_interrupted_run_loses_nothing(job, server, tmp_path):
    def interrupt(body):
        if len(server.calls) == 30:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    server.faults, server.latency = interrupt, 0.02
    with pytest.raises(KeyboardInterrupt):
        job(tmp_path / "store", concurrency=2).run(tickets(200))
    server.latency = 0
    result = job(tmp_path / "store").run(tickets(200))
    assert result.summary["statuses"]["answered"] == 200
    paid_twice = delivered(server).total() - len(delivered(server))
    assert paid_twice <= 3 * result.summary["paid"]["unconfirmed_calls"] <= 6
    assert not (tmp_path / "store").stat().st_mode & 0o077


def test_drawing_estimating_and_reviewing_work_from_python(job, server, tmp_path):
    labeller = job(gold="right")
    drawn = labeller.draw(pd.DataFrame(tickets(80)), 20).table
    assert sorted(drawn["coficot_draw"].dropna()) == [*range(1, 21)] and not server.calls
    drawn["right"] = drawn["id"].map(lambda n: truth(int(n))).where(drawn["coficot_draw"].notna())
    assert labeller.estimate(drawn)["left"] == 50
    result = labeller.run(drawn)
    assert result.summary["accuracy"]["questions"] == 20
    assert set(delivered(server).values()) == {1}
    assert "Ticket #4." in result.write_review(tmp_path / "page.html").read_text()


def test_a_notebook_shows_one_line_that_changes(job, server, monkeypatch):
    shown = []
    line = SimpleNamespace(update=lambda data, raw: shown.append(data["text/plain"]))
    notebook = SimpleNamespace(display=lambda *data, **options: line)
    monkeypatch.setitem(sys.modules, "IPython.display", notebook)
    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    server.latency = 1.2
    job().run(tickets(2))
    assert any("0/2 rows" in text for text in shown)


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ({"text": ["a"]}, "not dict"),
        (["a"], "each row is a dict"),
        ([], "no rows"),
        ([{"body": "a"}], "no column named 'text'"),
        (pd.DataFrame([["a", "b"]], columns=["text", "text"]), "name of its own"),
        (pl.LazyFrame({"text": ["a"]}), "in memory"),
        (os.devnull, "need a place"),
    ],
)
def test_a_bad_table_is_refused_before_any_call(job, server, table, complaint):
    with pytest.raises(InputError, match=complaint):
        job().run(table)
    assert not server.calls


def test_a_prompt_applies_to_one_question_or_is_refused(server, printed):
    arguments = "--base-url", server.url, "--labels", ",".join(LABELS), "--json", "--set"
    trace = printed("solve", "Ticket #1.", *arguments, f"prompt={PROMPT}")
    assert trace["question"] == "What is this about? Ticket #1."
    assert "one placeholder" in printed("solve", "x", *arguments, "prompt=a {b} {c}", status=2)
