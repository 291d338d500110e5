"""Named strategies and scorers in `coficot eval`."""

import sys

import pytest

from coficot.evaluation.data import read_pool
from tests.evaluation.harness import USERS_CODE, delivered, write_quiz
from tests.support.mock_server import Dialect


@pytest.fixture(autouse=True)
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine.py").write_text(USERS_CODE)
    yield tmp_path / "mine.py"
    sys.modules.pop("mine", None)


def test_an_edited_strategy_is_worked_out_anew_from_stored_samples(evaluate, server, mine):
    assert evaluate("--strategy", "mine.py:three")["mine.py:three"]["samples"] == 3
    calls = len(server.calls)
    mine.write_text(USERS_CODE.replace("sample(3)", "sample(2)"))
    assert evaluate("--strategy", "mine.py:three")["mine.py:three"]["samples"] == 2
    assert len(server.calls) == calls


def test_an_edited_scorer_scores_the_stored_samples_anew(evaluate, server, mine):
    arguments = "--strategy", "best-of-k", "--orm", "mine.py:score"
    before, calls = evaluate(*arguments)["best-of-k"], len(server.calls)
    mine.write_text(USERS_CODE.replace("0.8", "0.1"))
    assert evaluate(*arguments)["best-of-k"]["accuracy"] < before["accuracy"] == 1
    assert len(server.calls) == calls


def test_code_may_be_named_by_its_module(evaluate):
    own = evaluate("--strategy", "mine:three,vote:k=3", "--orm", "mine:score")["mine:three"]
    assert (own["samples"], own["finished"]) == (3, 6)


@pytest.mark.parametrize("budget", [(), ("--budget-calls", 3)], ids=["whole", "on a budget"])
def test_a_scorers_failure_is_tried_again_by_the_next_command(evaluate, server, mine, budget):
    mine.write_text(
        "from pathlib import Path\nfrom coficot import BackendError\n"
        "def score(question, text):\n"
        "    if Path('down').exists():\n        raise BackendError('It is down.')\n"
        "    return 0.5\n"
    )
    arguments = "--strategy", "best-of-k", "--orm", "mine.py:score", "--max-tokens", 50, *budget
    (down := mine.with_name("down")).touch()
    assert evaluate(*arguments)["best-of-k"]["incomplete"] == 6
    down.unlink()
    assert evaluate(*arguments)["best-of-k"]["incomplete"] == 0
    assert set(delivered(server).values()) == {1}


def test_chains_that_a_strategy_cancels_are_no_failure(evaluate, server, mine):
    mine.write_text("async def first(run):\n    run.start(2)\n    await run.next()\n")
    server.dialect = Dialect(refuses=("n",))
    server.faults = lambda body: "hang" if "n" not in body and body["seed"] % 2 else None
    arguments = "--strategy", "mine.py:first"
    assert evaluate(*arguments)["mine.py:first"]["incomplete"] == 0
    assert "6 of 6 are finished" in evaluate(*arguments).err


def test_a_calibrated_runs_pool_replays_as_it_ran(evaluate, printed, quiz, out):
    write_quiz(quiz, 30)
    arguments = "--strategy", "weighted-vote,adaptive", "--set", "score_map=[0.4, 0.3]"
    arguments += "--set", "score_agreement=true", "--set", "triage=false", "--k", 12
    live = evaluate(*arguments, "--orm", "mine.py:score", "--pool")
    pool = out / "pool.jsonl.gz"
    assert {round(s.score, 9) for entry in read_pool(pool) for s in entry.samples} == {0.8, 0.3}
    for label, own in printed("replay", pool, *arguments, "--json")["strategies"].items():
        assert own["accuracy"] == pytest.approx(live[label]["accuracy"])
        assert own["samples"] == pytest.approx(live[label]["samples"])
