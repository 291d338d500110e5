"""`coficot calibrate --panel`."""

import random
import re
import tomllib

import pytest

from coficot import Solver
from coficot.records import text_of
from tests.support.mock_server import MockServer

GOLD = [7] * 60


def model(body, seed):
    """`long` and `short` are good. The two parrots share one mistake on a third of the quiz."""
    prompt, name = text_of(body["messages"][-1]), body["model"]
    item = int(re.search(r"#(\d+)", prompt)[1])
    if name.startswith("parrot"):
        return f"The answer is {8 if item % 3 == 0 else 7}."
    answer = 7 if random.Random(f"{seed}{name}").random() < 0.9 else 100 + seed % 97
    return f"{'Hmm. ' * (9 if name == 'long' else 3)}The answer is {answer}."


@pytest.fixture
def calibrate(coficot, quiz, tmp_path, monkeypatch):
    monkeypatch.setattr("coficot.evaluation.calibration.effort_fit.ORDERS", 1)
    with MockServer(model) as server:

        def run(panel, *arguments):
            flags = ["--out", tmp_path / "run", "--base-url", server.url, "--panel", panel]
            fit = coficot("calibrate", quiz(GOLD), *flags, *arguments, "--json")["fits"]["panel"]
            return fit, tmp_path / "run/calibrated.toml"

        yield run


def test_members_that_share_a_mistake_no_longer_decide_together(calibrate):
    fit, config = calibrate("parrot1,parrot2,long,short", "--k", 24)
    assert fit["held_out"]["accuracy over all members alike"]["low"] > 0.1
    assert fit["held_out"]["accuracy"]["value"] > 0.95
    with Solver(config=config) as solver:
        assert solver.solve("What is #3?").answer == "7"


def test_equals_keep_equal_weights_and_the_briefer_comes_first(calibrate):
    _, config = calibrate("long,short", "--k", 16, "--set", "members.long.temperature=0.5")
    written = tomllib.loads(config.read_text())
    assert written["panel"][0] == "short" and "model" not in written
    assert written["members"]["long"]["temperature"] == 0.5
    assert written["members"]["short"] == {"weight": 1} and "effort" in written


def test_a_built_in_panel_keeps_its_model(calibrate):
    _, config = calibrate("prompts", "--k", 6, "--model", "short")
    with Solver(config=config) as solver:
        assert {member.model for member in solver.solve("What is #3?").members} == {"short"}


def test_too_few_chains_for_each_member_fit_no_panel(calibrate):
    fit, config = calibrate("long,short", "--k", 3)
    assert "--k 4" in fit["note"]
    assert tomllib.loads(config.read_text())["panel"] == ["long", "short"]
