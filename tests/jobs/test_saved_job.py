"""A saved job answers new rows: from a file, in Python and through the endpoint."""

import json
import shutil

import pytest

from coficot import InputError, Job, Solver
from tests.jobs.harness import read_csv, write_csv
from tests.jobs.test_audit import glaciers, labelled, truth
from tests.jobs.test_learning import TOPICS, embeddings, fallible, rows
from tests.server.support import serving
from tests.support.mock_server import MockServer

KEY = "sk-not-for-the-store"


@pytest.fixture(scope="module")
def server():
    with MockServer(fallible, routes={"/v1/embeddings": embeddings}) as running:
        yield running


@pytest.fixture(scope="module")
def made(server, tmp_path_factory):
    """The job's two files, apart from its store, and its own table's result."""
    store, copy = tmp_path_factory.mktemp("store"), tmp_path_factory.mktemp("copy")
    settings = {"prompt": "Topic? {text}", "labels": TOPICS, "gold": "truth", "api_key": KEY}
    job = Job(store, base_url=server.url, embedder="server:e", progress=False, **settings)
    result = job.run(labelled(job.draw(rows(500, gold=90), 100).table), max_error=0.1)
    for name in ("job.json", "job.npz"):
        shutil.copy(store / name, copy)
    return copy, result


@pytest.fixture
def answer(made, server):
    def answer(table, job=made[0], **settings):
        return Job(job=job, progress=False, **{"base_url": server.url} | settings).run(table)

    return answer


def chats(server):
    return sum("messages" in body for body in server.bodies)


def test_it_answers_new_rows_under_its_promise_and_mostly_with_no_call(
    made, server, printed, tmp_path
):
    folder, own = made
    table, before = write_csv(tmp_path / "new.csv", rows(150, start=1000)), chats(server)
    out = tmp_path / "out.csv"
    summary = printed(
        "run", table, "--out", out, "--job", folder, "--base-url", server.url, "--json"
    )
    promise, accepted = (
        summary["promise"],
        [r for r in read_csv(out) if r["coficot_review"] == "false"],
    )
    assert promise["threshold"] == own.summary["promise"]["threshold"]
    assert promise["made"] and "fresh draws from the same source" in promise["statement"]
    assert len(accepted) > 130
    assert sum(row["coficot_answer"] != truth(row) for row in accepted) <= 0.1 * len(accepted)
    assert chats(server) - before == 150 - summary["statuses"]["learned"] < 30


def test_it_answers_its_own_rows_as_it_did(made, answer):
    again = answer([{"text": row["text"]} for row in made[1].table]).table
    pairs = [(a, b) for a, b in zip(made[1].table, again, strict=True) if not a["truth"]]
    assert all(a["coficot_answer"] == b["coficot_answer"] for a, b in pairs)
    assert all(abs(a["coficot_confidence"] - b["coficot_confidence"]) < 0.1 for a, b in pairs)


def test_an_unlike_row_is_reviewed_and_a_batch_that_drifted_loses_the_promise(answer):
    result = answer([*glaciers(1), *rows(60, start=1000)])
    assert result.summary["promise"]["made"] and result.table[0]["coficot_review"]
    batches = {"unlike": [*glaciers(30), *rows(40)], "far commoner": rows(120, start=1000)[::3]}
    for why, table in batches.items():
        summary = answer(table).summary
        assert (summary["promise"]["withdrawn"], summary["accepted"]) == (True, 0)
        assert why in summary["promise"]["statement"]


def test_another_model_loses_the_promise_and_other_settings_are_refused(made, answer, tmp_path):
    edited = shutil.copytree(made[0], tmp_path / "job")
    record = json.loads((edited / "job.json").read_text())
    (edited / "job.json").write_text(json.dumps(record | {"model": "large"}))
    assert "answers of large" in answer(rows(5), edited).summary["promise"]["statement"]
    assert answer(rows(5), labels=",".join(TOPICS), max_error=0.1).summary["promise"]["made"]
    refused = {"prompt": "Else? {text}", "k": 3, "max_error": 0.01, "base_url": None}
    for name, value in refused.items():
        with pytest.raises(InputError, match=name.replace("_", "[-_]")):
            answer(rows(5), **{name: value})


def test_it_holds_no_key_and_loading_it_runs_no_code(made, server, answer, tmp_path):
    text = (made[0] / "job.json").read_text()
    assert KEY not in text and server.url not in text
    (code := tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n")
    edited, record = shutil.copytree(made[0], tmp_path / "job"), json.loads(text)
    changes = [
        *(
            ({"settings": record["settings"] | {name: f"{code}:f"}}, name)
            for name in ("labels", "schema", "strategy", "check", "base_url")
        ),
        ({"format": 2}, "upgrade"),
        ({"stages": 3}, "damaged"),
        ({"arrays": "0"}, "missing or damaged"),
        ({"needs": {"check": "0"}}, "does not hold its `check`"),
    ]
    for change, said in changes:
        (edited / "job.json").write_text(json.dumps(record | change))
        with pytest.raises(InputError, match=said):
            answer(rows(2), edited)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(InputError, match="holds no saved job"):
        answer(rows(2), tmp_path)


def test_a_job_with_no_learner_is_saved_too(server, tmp_path):
    usual = {"base_url": server.url, "progress": False}
    first = Job(tmp_path, prompt="Topic? {text}", labels=TOPICS, k=2, **usual).run(rows(4))
    assert Job(job=tmp_path, **usual).run(rows(4)).table == first.table
    with Solver(job=tmp_path, base_url=server.url) as solver:
        traces = list(solver.solve_many(rows(4)))
    assert [trace.answer for trace in traces] == [row["coficot_answer"] for row in first.table]


def test_a_profile_gives_the_files_answers_and_withdraws_the_promise(made, server, answer):
    table = answer([*rows(12, start=2000), *glaciers(1)]).table
    with serving(server, {"profiles": {"topic": {"job": str(made[0])}}}, k=7) as proxy:
        for row in table:
            reply = proxy.post(row["text"], model="topic").json()
            own = reply["coficot"]
            assert reply["choices"][0]["message"]["content"] == row["coficot_answer"]
            assert own["confidence"] == pytest.approx(row["coficot_confidence"], abs=1e-4)
            assert (own["review"], own["promise"]["made"]) == (row["coficot_review"], True)
            assert (reply["usage"]["total_tokens"] == 0) == (row["coficot_status"] == "learned")
        for row in [*glaciers(6), *rows(1)]:
            own = proxy.post(row["text"], model="topic").json()["coficot"]
        assert own["promise"]["withdrawn"] and own["review"]
