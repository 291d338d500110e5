"""`coficot calibrate` behind a server, whose model is confidently wrong on a third of the quiz."""

import json
import random
import re
import tomllib

import pytest

from coficot.evaluation.calibration.cross_validation import CannotFit, held_out
from coficot.evaluation.calibration.effort_fit import GRID, EffortCurve, ReplayMeans, fit_effort
from coficot.records import text_of
from tests.support.mock_server import MockServer

GOLD = [7] * 75
KEY = "sk-a-secret-key"


def model(body, seed):
    prompt = text_of(body["messages"][-1])
    item, luck = int(re.search(r"#(\d+)", prompt)[1]), random.Random(f"{seed}{prompt}").random()
    if "How many reasoning steps" in prompt:
        return str(5 + item % 3)
    if "Proposed solution" in prompt:
        approves = ("is 7" in prompt) == (luck < 0.85)
        return "Verdict: correct" if approves else "Verdict: part 1 is incorrect"
    answer = 7 if luck < (0.1, 0.65, 0.95)[item % 3] else 8
    steps = "".join(f"Step {n + 1}: Think of {seed}.\n" for n in range(2 + item % 3))
    return f"{steps}The answer is {answer}."


@pytest.fixture
def server():
    with MockServer(model) as running:
        yield running


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def calibrate(coficot, quiz, server, out, monkeypatch):
    monkeypatch.setattr("coficot.evaluation.calibration.effort_fit.ORDERS", 1)

    def run(*arguments, gold=GOLD, status=0):
        usual = ["--out", out, "--base-url", server.url, "--k", 8, "--set", "retries=0"]
        return coficot("calibrate", quiz(gold), *usual, *arguments, status=status)

    return run


def config(out):
    return tomllib.loads((out / "calibrated.toml").read_text())


def test_the_config_makes_confidence_mean_being_right(calibrate, coficot, server, out):
    fits = calibrate("--loss", 3, "--temperature", 0.7, "--set", f"api_key={KEY}", "--json")["fits"]
    assert config(out)["step_cuts"] in ([2, 3], [3, 4])
    assert (config(out)["k"], config(out)["temperature"]) == (8, 0.7)
    assert fits["effort"]["held_out"]["share of the full vote's tokens"]["high"] < 0.9
    assert fits["confidence_map"]["held_out"]["Brier score saved"]["value"] > 0.03
    for name, remedy in {
        "probe": "embedded",
        "score_map": "--orm",
        "step_threshold": "--prm",
    }.items():
        assert not fits[name]["settings"]
        assert remedy in fits[name]["note"]
    assert not any(KEY.encode() in file.read_bytes() for file in out.iterdir())

    trace = coficot("solve", "How much is #101?", "--config", out / "calibrated.toml", "--json")
    assert trace["confidence_of"] == "being_right"
    assert 0.45 < trace["confidence"] < 0.8

    calls = len(server.calls)
    shown = calibrate("--loss", 3, "--temperature", 0.7)
    assert len(server.calls) == calls
    assert "probe: not fitted" in shown
    assert f"effort = {config(out)['effort']:g}\n" in shown


def test_a_strategy_with_scorers_has_them_calibrated(calibrate, out):
    fits = calibrate("--strategy", "paper", "--k", 2, "--json")["fits"]
    assert config(out)["step_cuts"] in ([5, 6], [6, 7], [5, 7])
    assert 0.75 < fits["step_threshold"]["held_out"]["wrong chains flagged"]["value"] < 0.95
    assert fits["score_map"]["held_out"]["Brier score saved"]["value"] > 0
    slope, intercept = config(out)["score_map"]
    assert 1 < slope * 13.8 + intercept < 3  # An approval is right about 85% of the time.
    assert config(out)["orm"] == "self"
    assert "--k 8" in fits["effort"]["note"]
    assert not config(out).keys() & {"k", "effort", "confidence_map", "prm", "strategy"}


def test_a_finished_evaluation_is_enough(calibrate, coficot, quiz, server, out, tmp_path):
    run = ["--out", out, "--base-url", server.url, "--k", 8, "--strategy", "adaptive,cot,vote"]
    coficot("eval", quiz(GOLD), *run)
    calls, elsewhere = len(server.calls), tmp_path / "elsewhere"
    report = coficot("calibrate", out, "--out", elsewhere, "--loss", 3, "--json")
    assert (report["questions"], report["k"], len(server.calls)) == (75, 8, calls)
    assert report == json.loads((elsewhere / "calibration.json").read_text())
    assert config(elsewhere)["effort"] == report["fits"]["effort"]["settings"]["effort"]

    assert "another `temperature`" in coficot("calibrate", out, "--temperature", 0, status=2)
    assert "as it stands" in coficot("calibrate", out, "--limit", 60, status=2)
    again = ["--out", tmp_path / "again", "--config", elsewhere / "calibrated.toml", "--limit", 3]
    assert coficot("eval", quiz(GOLD), *again, "--json")["questions"] == 3


def test_a_model_that_is_never_right_gets_no_maps(calibrate):
    fits = calibrate("--json", gold=[1] * 50)["fits"]
    assert not fits["confidence_map"]["settings"]
    assert "has 0 and 50; give more questions, or easier ones" in fits["confidence_map"]["note"]


def test_a_capped_run_is_fitted_as_far_as_it_got(calibrate):
    report = calibrate("--k", 1, "--cap-tokens", 3000, "--json", status=1)
    assert 50 <= report["questions"] < 75


@pytest.mark.parametrize(
    ("arguments", "gold", "complaint"),
    [
        ([], [7] * 49, "at least 50 different questions"),
        ([], [7] * 10 + [None] * 60, "quiz has 10"),
        (["--loss", "nan"], GOLD, "--loss"),
        (["--seed", 1, "--set", "temprature=1"], GOLD, "did you mean"),
    ],
)
def test_bad_input_is_refused_before_anything_is_paid(
    calibrate, server, arguments, gold, complaint
):
    assert complaint in calibrate(*arguments, gold=gold, status=2)
    assert not server.calls


def test_no_question_is_measured_by_a_fit_that_saw_it():
    questions = list(range(23))
    for question, seen in zip(questions, held_out(questions, set), strict=True):
        assert question not in seen
        assert len(seen) >= 18


def test_the_dial_ignores_a_lucky_low_effort():
    def curves(accuracies):
        efforts = {e: ReplayMeans(accuracies.get(e, 0.9), 10, ()) for e in GRID}
        return [EffortCurve(ReplayMeans(0.9, 100, ()), efforts)] * 10

    assert fit_effort(curves({GRID[2]: 0.88}), points=1).settings == {"effort": GRID[3]}
    assert fit_effort(curves({GRID[2]: 0.88}), points=3).settings == {"effort": GRID[0]}
    with pytest.raises(CannotFit, match=r"loses 2\.0 points"):
        fit_effort(curves({GRID[-1]: 0.88}), points=1)


def test_scores_are_credited_to_the_scorer_that_gave_them(coficot, quiz, server, out):
    run = ["--out", out, "--base-url", server.url, "--k", 2, "--strategy", "weighted-vote"]
    coficot("eval", quiz(GOLD), *run, "--orm", "probe", "--set", "probe=of-another-model")
    coficot("calibrate", out)
    assert config(out)["orm"] == "self"


def test_named_code_is_used_and_stays_in_the_config(calibrate, coficot, server, out, tmp_path):
    (mine := tmp_path / "mine.py").write_text(
        "def score(question, text):\n    return 0.6 if 'is 7' in text else 0.4\n"
        "def last(text):\n    return text[-2]\n"
        "async def one(run):\n    await run.sample(1)\n"
    )
    code = "--orm", f"{mine}:score", "--extract", f"{mine}:last", "--strategy", f"{mine}:one"
    calibrate(*code, "--prm", "none")
    assert sum(len(call.seeds) for call in server.calls) == 8 * len(GOLD)
    assert (config(out)["orm"], config(out)["extract"]) == (f"{mine}:score", f"{mine}:last")
    trace = coficot("solve", "How much is item #1?", "--config", out / "calibrated.toml", "--json")
    assert max(chain["score"] or 0 for chain in trace["chains"]) > 0.9
