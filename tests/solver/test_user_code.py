"""Strategies, scorers and extractors by name."""

import json
import pickle
import subprocess
import sys

import pytest

from coficot import CoficotError, InputError, Solver
from coficot.solver.user_code import UserCode
from tests.support.mock_server import MockServer
from tests.support.scripted import Scripted, answers

QUESTION = "How many of the 20 are left?"
CODE = """
from coficot import Verdict

async def three(run):
    await run.sample(3)
    await run.score()

def likes_five(question, text):
    return 0.9 if "5" in text else 0.1

class Steps:
    async def score_steps(self, task, chains):
        return [[Verdict(likes_five("", c.text))] * len(c.steps) for c in chains]

def lines(text):
    return str(len(text.splitlines()))

def broken(*_):
    return 1 / 0

async def crashes(run):
    await run.sample(1)
    broken()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(CODE)
    yield tmp_path
    for name in ("mine", "helper", "package", "package.inner", "package.helper"):
        sys.modules.pop(name, None)


def solve(**settings):
    settings = {"strategy": "weighted-vote", "k": 3, "orm": "none", **settings}
    return Solver(generator=Scripted(answers(5, 4, 4)), **settings).solve(QUESTION)


@pytest.mark.parametrize("place", ["mine", "mine.py", "./mine.py"])
@pytest.mark.parametrize(
    ("setting", "name", "answer"),
    [
        ("strategy", "three", "4"),
        ("orm", "likes_five", "5"),
        ("prm", "Steps", "5"),
        ("extract", "lines", "3"),
    ],
)
def test_each_kind_of_code_can_be_named(place, setting, name, answer):
    trace = solve(**{setting: f"{place}:{name}"})
    assert trace.answer == answer
    assert {"strategy": trace.strategy, **trace.settings}[setting] == f"{place}:{name}"


def test_flags_and_a_config_name_code(folder, printed):
    (folder / "mine.toml").write_text('strategy = "mine.py:three"\norm = "mine:likes_five"')
    with MockServer() as server:
        flags = ["--config", "mine.toml", "--extract", "mine:lines", "--base-url", server.url]
        trace = printed("solve", QUESTION, *flags, "--json")
    assert (trace["answer"], [chain["score"] for chain in trace["chains"]]) == ("2", [0.1] * 3)


def test_a_replay_takes_a_strategy_with_settings_a_scorer_and_an_extractor(folder, printed):
    samples = [{"text": text} for text in answers(5, 4, 4, 4)]
    (folder / "pool.jsonl").write_text(
        json.dumps({"question": "?", "answer": "5", "samples": samples})
    )

    def figures(*flags):
        named = "vote,mine.py:three,mine:three:k=1:label=one"
        result = printed("replay", "pool.jsonl", "--strategy", named, *flags, "--json")
        return {name: (s["accuracy"], s["samples"]) for name, s in result["strategies"].items()}

    assert figures() == {"vote": (0, 4), "mine.py:three": (0, 3), "one": (1, 1)}
    assert figures("--orm", "mine:likes_five")["mine.py:three"] == (1, 3)
    assert figures("--extract", "mine:lines")["one"] == (0, 1)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"strategy": "absent.py:three"}, "absent.py:three cannot be loaded: FileNotFoundError"),
        ({"orm": "absent:score"}, "No module named 'absent'"),
        ({"orm": "mine:absent"}, "mine defines no `absent`"),
        ({"strategy": "bad.py:three"}, r"SyntaxError .*bad.py, line 1"),
        ({"strategy": "mine.py:lines"}, "an `async def`"),
        ({"strategy": "mine.py"}, "name your own as file.py:name"),
        ({"orm": "mine.py:Steps"}, "`score_chains` method"),
        ({"extract": r"Result: (\d+)"}, "`answer_pattern`"),
    ],
)
def test_code_that_cannot_be_used_is_refused_before_any_call(folder, settings, complaint):
    (folder / "bad.py").write_text("def (")
    with pytest.raises(InputError, match=complaint):
        Solver(**settings)


@pytest.mark.parametrize(
    "settings",
    [{"strategy": "mine.py:crashes"}, {"orm": "mine:broken"}, {"extract": "mine.py:broken"}],
)
def test_an_exception_in_named_code_is_a_sentence_with_its_line(settings):
    with pytest.raises(
        CoficotError, match=r"ZeroDivisionError .* in broken, at line 19 of mine.py"
    ):
        solve(**settings)


def test_a_served_reward_models_name_may_hold_a_colon():
    Solver(orm="skywork:latest", orm_url="http://localhost:1")


def write_package(folder, factor):
    (folder / "package").mkdir(exist_ok=True)
    (folder / "package" / "__init__.py").write_text("")
    (folder / "package" / "helper.py").write_text(f"FACTOR = {factor}")
    (folder / "package" / "inner.py").write_text(
        "def score():\n    from .helper import FACTOR\n    return FACTOR"
    )
    (folder / "outer.py").write_text("from package.inner import score")


@pytest.mark.parametrize("reference", ["outer.py:score", "package.inner:score"])
def test_the_digest_follows_imports_and_nothing_else(folder, reference):
    write_package(folder, 2)
    first = UserCode.load(reference).digest
    (folder / "mine.py").write_text("")
    assert UserCode.load(reference).digest == first
    write_package(folder, 3)
    assert UserCode.load(reference).digest != first


@pytest.mark.parametrize("reference", ["outer.py:score", "package.inner:score"])
def test_code_travels_to_a_process_that_lacks_its_files(folder, tmp_path_factory, reference):
    write_package(folder, 7)
    code = UserCode.load(reference)
    sent = pickle.dumps(code)
    write_package(folder, 8)
    script = "import pickle, sys; c = pickle.load(sys.stdin.buffer); print(c.value(), c.digest)"
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    said = subprocess.check_output([sys.executable, "-c", script], input=sent, cwd=elsewhere)
    assert said.decode().split() == ["7", code.digest]
