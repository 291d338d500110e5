"""What release 0.1.1 stored opens whole, and is not paid for again."""

import base64
import gzip
import json
import re
import sqlite3
import tarfile
import tomllib
import zlib
from contextlib import closing
from pathlib import Path

import pytest

from coficot import Trace
from coficot.evaluation.store import open_run
from tests.release import commands, standins
from tests.release.compare import differences, recorded

pytestmark = pytest.mark.usefixtures("copy")

CLOCK = ("seconds", "charged_seconds")
WORDING = ("notes", "note")
# A result that is worked out from stored calls pays nothing.
PAID = ("usage", "cost")


def read_json(path):
    return json.loads(Path(path).read_text())


def in_order(traces):
    return sorted(traces, key=lambda trace: (trace["question"], trace["strategy"]))


def released_traces(run):
    """Straight from the database, so call it before coficot touches the folder."""
    with closing(sqlite3.connect(f"{run}/run.sqlite")) as database:
        blobs = database.execute("SELECT trace FROM results").fetchall()
    return in_order(json.loads(zlib.decompress(blob)) for (blob,) in blobs)


def opened_traces(run):
    with open_run(run) as opened:
        return in_order(json.loads(result.trace.to_json()) for result in opened.results())


def forget_results(run):
    """Only the calls remain, so resuming needs the release's seeds, prompts and cache keys."""
    with closing(sqlite3.connect(f"{run}/run.sqlite")) as database, database:
        database.execute("DELETE FROM results")


def exports(run):
    lines = Path(run, "results.jsonl").read_text().splitlines()
    manifest = read_json(f"{run}/manifest.json")
    strategies = {
        label: (own["strategy"], own["k"]) for label, own in manifest["strategies"].items()
    }
    return {
        "summary": read_json(f"{run}/summary.json"),
        "results": [json.loads(line) for line in lines],
        "manifest": {**manifest, "version": None, "started": None, "strategies": strategies},
    }


@pytest.mark.parametrize("run", ["run", "reward-run"])
def test_a_run_opens_whole(run):
    released = released_traces(run)
    assert differences(released, opened_traces(run)) == []
    with open_run(run) as opened:
        summary = json.loads(opened.summary().to_json())
    assert differences(read_json(f"{run}/summary.json"), summary) == []


def test_counts_that_the_release_did_not_keep_come_from_its_traces():
    unsettled = sum(trace["unsettled"] for trace in released_traces("run"))
    with open_run("run") as opened:
        assert sum(own.unsettled for own in opened.summary().strategies.values()) == unsettled > 0


def test_the_report_of_a_run_holds_every_chain(printed):
    released = released_traces("run")
    page = Path(printed("report", "run").strip()).read_text()
    packed = re.findall(r'<script type="application/gzip"[^>]*>([^<]+)<', page)
    questions = [json.loads(gzip.decompress(base64.b64decode(one))) for one in packed]
    shown = [len(trace["chains"]) for question in questions for trace in question["traces"]]
    assert sorted(shown) == sorted(len(trace["chains"]) for trace in released)


def test_a_runs_replies_are_still_found_and_give_the_same_answers(printed, model):
    def answers():
        return [(t["answer"], t["stop"], len(t["chains"])) for t in opened_traces("run")]

    before = answers()
    forget_results("run")
    printed(*commands.eval_run(model))
    assert (answers(), model.calls) == (before, [])


def test_a_run_resumes_without_a_call(printed, model):
    before, traces = exports("run"), released_traces("run")
    pool = gzip.decompress(Path("run/pool.jsonl.gz").read_bytes()).splitlines()
    columns = Path("run/results.csv").read_text().splitlines()[0]

    summary = printed(*commands.eval_run(model))

    assert model.calls == []
    assert differences(before["summary"], summary, CLOCK) == []
    assert differences(before, exports("run"), (*CLOCK, "server", "servers")) == []
    assert differences(traces, opened_traces("run"), CLOCK + WORDING + PAID) == []
    assert Path("run/results.csv").read_text().startswith(columns)
    exported = gzip.decompress(Path("run/pool.jsonl.gz").read_bytes()).splitlines()
    assert differences([*map(json.loads, pool)], [*map(json.loads, exported)]) == []


def test_stored_verdicts_of_reward_models_are_found(printed, model):
    before, traces = exports("reward-run"), released_traces("reward-run")
    forget_results("reward-run")
    with standins.reward_server() as rewards:
        summary = printed(*commands.eval_with_rewards(model, rewards))
    assert (model.calls, set(rewards.lookups)) == ([], {"/v1/models"})
    assert differences(before["summary"], summary, CLOCK) == []
    assert differences(traces, opened_traces("reward-run"), CLOCK + WORDING + PAID) == []


def test_steps_resumes_without_a_call(printed, model):
    assert differences(recorded("steps.json"), printed(*commands.steps(model))) == []
    assert model.calls == []


def test_a_trace_opens_whole():
    trace = Trace.from_json(Path("trace.json").read_text())
    assert differences(recorded("trace.json"), json.loads(trace.to_json())) == []


def test_a_config_gives_the_same_trace(printed, model):
    trace = printed(*commands.solve(model))
    assert differences(recorded("trace.json"), trace, CLOCK + WORDING) == []


@pytest.mark.parametrize("released", recorded("replays.jsonl"), ids=lambda row: row["name"])
def test_replay_gives_the_same_figures(printed, released):
    figures = {"name": released["name"], **printed(*commands.replay(released["name"]))}
    assert differences(released, figures, CLOCK + WORDING) == []


@pytest.fixture
def embedded(copy):
    """A tiny model, its calibration and its probe."""
    with tarfile.open("embedded.tar.xz") as archive:
        archive.extractall(filter="data")


def test_a_calibration_and_its_probe_give_the_same_scores(printed, embedded):
    trace = printed(*commands.solve_with_probe())
    assert trace["settings"]["orm"] == "probe"
    assert differences(read_json("probe-trace.json"), trace, CLOCK + WORDING, 1e-3) == []


def test_a_calibration_resumes_without_a_call_and_fits_the_same(printed, embedded):
    def state():
        config = tomllib.loads(Path("calibration/calibrated.toml").read_text())
        paid = read_json("calibration/summary.json")["paid"]
        return {"fits": read_json("calibration/calibration.json"), "toml": config, "paid": paid}

    before = state()
    forget_results("calibration")
    printed(*commands.calibrate())
    after = json.loads(json.dumps(state()).replace(f"{Path.cwd()}/", ""))
    assert after["paid"]["calls"] == before["paid"]["calls"]
    assert differences(before, after, WORDING, 1e-3) == []
