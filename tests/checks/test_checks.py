"""A user's `check` and `compare`, and repair on their feedback."""

import asyncio
import re
import threading
from dataclasses import replace

import pytest
from pydantic import BaseModel, Field

from coficot import InputError, Solver, Task, Trace
from tests.support.mock_server import MockServer, by_seed
from tests.support.scripted import Scripted, answers, prompt_of, solution

QUESTION = "How many of the 20 are left?"


def solve(samples, repair=None, question=QUESTION, **settings):
    model = Scripted(samples, **({"repair": repair} if repair else {}))
    settings = {"on_rejection": "repair" if repair else "resample", "orm": "none", **settings}
    return Solver(generator=model, **settings).solve(question), model


def is_four(value, row):
    return value == 4 or f"{value} is not what is left."


async def draws_for_ever(run):
    while True:
        await run.sample(5)


@pytest.mark.parametrize("strategy", ["adaptive", "best-of-k", "vote", "beta", draws_for_ever])
@pytest.mark.parametrize("wrong", [0, 2])
def test_a_sample_that_passes_ends_the_work(strategy, wrong):
    trace, model = solve(answers(*[5] * wrong, 4, 5, 5, 5), check=is_four, strategy=strategy)
    assert (trace.value, trace.stop, model.ledger.calls) == (4, "passed", wrong + 1)
    assert (trace.confidence, trace.confidence_of, trace.unsettled) == (1, "passed_check", False)
    assert Trace.from_json(trace.to_json()) == trace


def asserts(value, row):
    assert value != 5, "five"


def raises(value, row):
    if value == 5:
        raise ValueError("five")


async def awaits(value, row):
    await asyncio.sleep(0)
    return "five" if value == 5 else None


@pytest.mark.parametrize(
    "check", [asserts, raises, awaits, lambda v, row: None if v != 5 else False]
)
def test_a_rejected_answer_never_wins(check):
    trace, _ = solve(answers(5, 5, 5, 4), check=check, strategy="vote", k=8)
    assert trace.answer == "4" and trace.stop == "all_sampled"
    assert (trace.chains[0].check.status, trace.chains[0].check.answer) == ("rejected", "5")


def test_if_all_are_rejected_the_result_says_so():
    trace, _ = solve(answers(5), solution(6), check=is_four, k=7)
    assert (trace.answer, trace.stop, trace.unsettled) == (None, "all_rejected", True)
    assert len(trace.chains) == 7 and "is not what is left" in trace.notes[-1]


def test_the_check_gets_the_row_and_each_text_once():
    seen = []
    task = replace(Task.ask(QUESTION), row={"id": 7})
    trace, model = solve(answers(4), question=task, check=lambda *given: seen.append(given))
    assert (seen, len(trace.chains), trace.unsettled) == ([(4, {"id": 7})], 3, False)
    assert "7" not in prompt_of(model.waves[0][0])


@pytest.mark.parametrize(
    ("check", "said"),
    [
        (lambda value, row: 1 / 0, "crashed with ZeroDivisionError"),
        (lambda value, row: exit(), "crashed"),
        (lambda value, row: threading.Event().wait(2), "did not end"),
        (lambda value, row: 0.9, "returned a float"),
    ],
)
def test_a_check_that_fails_is_reported_and_loses_no_sample(check, said):
    trace, _ = solve(answers(4), check=check, check_seconds=0.3)
    assert (trace.answer, trace.confidence, trace.unsettled) == ("4", None, True)
    assert any(said in note for note in trace.notes)


SLOW = re.compile(r"(a+)+$")
LONG = "a" * 60 + "!"


async def matches_in_a_coroutine(value, row):
    return bool(re.fullmatch(r"(a+)+", LONG))


class Rules:
    def __init__(self):
        self.patterns = {"slow": SLOW.match}

    def __call__(self, value, row):
        return all(match(LONG) for match in self.patterns.values())


@pytest.mark.parametrize(
    "check", [lambda value, row: SLOW.match(LONG), matches_in_a_coroutine, Rules()]
)
def test_a_slow_regular_expression_ends_at_the_limit(check):
    trace, _ = solve(answers(4), check=check, check_seconds=0.3)
    assert trace.answer == "4" and any("did not end" in note for note in trace.notes)


def test_a_check_with_a_regular_expression_gives_its_verdict():
    trace, _ = solve(answers(5, 4), check=lambda n, row: bool(re.match("4", str(n))) or "Not 4.")
    assert (trace.value, trace.stop, trace.chains[0].check.feedback) == (4, "passed", "Not 4.")


def test_a_deadline_during_a_check_keeps_the_sample():
    async def slow(value, row):
        await asyncio.sleep(5)

    trace, _ = solve(answers(4), check=slow, budget_seconds=0.5)
    assert (trace.answer, trace.confidence, trace.stop) == ("4", None, "budget")


def test_answers_agree_when_compare_says_so():
    trace, _ = solve(answers(1, 1, 2, 4, 6), compare=lambda n, row: n % 2, strategy="vote", k=5)
    assert (trace.value, [len(vote.chains) for vote in trace.votes]) == (2, [3, 2])


def test_a_merged_object_must_get_past_the_check_too():
    replies = ['{"a": 1, "b": 2}', '{"a": 2, "b": 1}', '{"a": 1, "b": 3}', '{"a": 3, "b": 1}']

    def differ(value, row):
        return "They must differ." if value["a"] == value["b"] else None

    trace, _ = solve(replies, schema={"type": "object"}, check=differ, strategy="vote", k=4)
    assert trace.value == {"a": 1, "b": 2}


@pytest.mark.parametrize("check", ["os:getcwd", "is_four", lambda value: True])
def test_a_check_takes_a_value_and_a_row(check):
    with pytest.raises(InputError, match="a function of a value and a row"):
        Solver(check=check)


def test_a_repair_sees_the_feedback_and_the_rejected_reply():
    trace, model = solve(answers(5), solution(4), check=is_four)
    assert (trace.value, trace.best.origin.parent, len(trace.chains)) == (4, "0.0", 2)
    prompt = prompt_of(model.asked("repair")[0])
    assert "5 is not what is left." in prompt and solution(5) in prompt


class Booking(BaseModel):
    name: str
    people: int = Field(ge=1)


def test_validation_errors_are_feedback_and_the_fields_that_passed_are_kept():
    wrong, repaired = '{"name": "Ada", "people": 0}', '{"name": "Bob", "people": 2}'
    trace, model = solve([wrong], repaired, schema=Booking)
    assert trace.value == Booking(name="Ada", people=2) and not trace.unsettled
    assert "people: Input should be greater than" in prompt_of(model.asked("repair")[0])


@pytest.mark.parametrize("works", ["repair", "sampling"])
def test_feedback_that_a_repair_ignored_is_not_given_again_whatever_came_before(works):
    samples = answers(5, 5, 4) if works == "sampling" else answers(5)
    model = Scripted(samples, repair=solution(4 if works == "repair" else 5))
    solver = Solver(generator=model, check=is_four)
    traces = [solver.solve(f"{QUESTION} ({i})") for i in range(5)]
    assert [(t.value, t.usage.calls) for t in traces] == [(4, 2 if works == "repair" else 4)] * 5


@pytest.mark.parametrize(("shown", "repairs"), [("", 1), (" Pass: assert f() == 4", 0)])
def test_a_failed_test_is_repaired_unless_the_question_shows_it(shown, repairs):
    wrong, right = (f"```python\ndef f():\n    return {n}\n```" for n in (5, 4))
    model = Scripted([wrong, right], repair=right)
    trace = Solver(generator=model, tests="assert f() == 4").solve(f"Write f.{shown}")
    assert (trace.stop, len(model.asked("repair"))) == ("passed", repairs)


def test_eval_gives_a_named_check_its_row(printed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(
        "def fits(value, row):\n    return value <= int(row['Most'])\n"
    )
    (tmp_path / "sums.csv").write_text(f"question,answer,Most\n{QUESTION},4,4\nIs it 3 or 9?,9,2\n")
    with MockServer(by_seed(*answers(5, 4))) as server:
        flags = "--check", "own.py:fits", "--k", 4, "--base-url", server.url, "--json"
        assert (
            printed("eval", "sums.csv", "--out", "run", *flags)["strategies"]["adaptive"][
                "accuracy"
            ]
            == 0.5
        )
