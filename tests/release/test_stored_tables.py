"""A table's store, its corrections and the trace store of release 0.1.1 open whole."""

import asyncio
import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from coficot import Trace
from coficot.server.telemetry.trace_store import TraceStore
from tests.jobs.harness import read_csv
from tests.release import tables
from tests.support.mock_server import MockServer


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    with tarfile.open(tables.ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server():
    with MockServer(tables.reply) as running:
        yield running


@pytest.mark.parametrize("name", tables.RUNS)
def test_a_table_resumes_with_the_same_answers_and_no_call(printed, server, name):
    before = read_csv(Path(f"{name}.csv"))
    # With its replies gone, working a row out again would show as a call.
    with closing(sqlite3.connect(f"{name}.csv.coficot/run.sqlite")) as database, database:
        database.execute("DELETE FROM calls")
    for _ in range(2):
        summary = printed(*tables.command(name, server))
        assert (read_csv(Path(f"{name}.csv")), server.calls) == (before, [])
    assert summary["paid"]["calls"] > 0


@pytest.mark.parametrize("name", ["labels", "escalated", "ratings"])
def test_its_replies_are_still_found(printed, server, name):
    before = [row["coficot_answer"] for row in read_csv(Path(f"{name}.csv"))]
    printed(*tables.command(name, server), "--redo")
    after = [row["coficot_answer"] for row in read_csv(Path(f"{name}.csv"))]
    assert (after, server.calls) == (before, [])


def test_other_settings_do_not_take_its_results_for_their_own(printed, server):
    printed(*tables.command("labels", server), "--escalate", "expert", "--set", "price_input=",
            "--set", "price_output=")  # fmt: skip
    printed(*tables.command("ratings", server), "--k", 8)
    assert {body["model"] for body in server.bodies} == {"mock", "expert"}


def test_its_corrections_stay_with_their_question(printed, server):
    def reviewed(*arguments):
        return printed(*tables.command("labels", server), *arguments)["statuses"]["reviewed"]

    assert reviewed("--prompt", "Which team wrote this? {text}") == 0
    Path("labels.csv.corrections.json").unlink()
    assert reviewed() == 3


def test_the_trace_store_opens_whole():
    released = json.loads(Path("trace-record.json").read_text())
    with closing(TraceStore(Path("traces.db"), 1 << 20)) as store:
        record = asyncio.run(store.get("released", "default"))
    assert record["trace"] == released["trace"]
    assert len(Trace.from_json(json.dumps(record["trace"])).chains) == 40
