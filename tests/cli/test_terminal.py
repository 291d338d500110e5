"""What a person sees of a trace."""

import io
import time
from dataclasses import replace
from typing import get_args

import pytest
from rich.console import Console

from coficot import Solver
from coficot.records import Role, StopReason
from coficot.report.display_names import ROLES, STOP_REASONS
from coficot.report.terminal.progress import LiveProgress
from coficot.report.terminal.trace import show_trace
from tests.support.scripted import Scripted

QUESTION = "What is [red]2 + 2[/]?\x1b[2J"


@pytest.fixture(scope="module")
def trace():
    chain = "Step 1: Take two.\nStep 2: Add three. The answer is 5."
    model = Scripted([chain], triage="4", repair=" Add two. The answer is 4.")
    return Solver(
        generator=model,
        orm=lambda question, text: 0.9 if "Add two" in text else 0.2,
        prm=lambda question, steps: [0.1 if "three" in step else 0.9 for step in steps],
        strategy="paper",
        k=1,
    ).solve(QUESTION)


def lines(trace):
    console = Console(file=io.StringIO(), width=120)
    show_trace(trace, console)
    return [" ".join(line.split()) for line in console.file.getvalue().splitlines()]


def test_the_vote_the_signals_the_repair_and_the_bill_come_in_order(trace):
    expected = [
        "5 1 0.20",
        "confidence 0.88 (entropy 0.00) easy",
        "reliability z = +0.00 (majority 100%) medium",
        "complexity 4 steps predicted medium",
        "0.0 (5, score 0.20) → 1.0 (4, score 0.90), joins the pool",
        "kept Step 1: Take two.",
        "rejected 0.10 Step 2: Add three.",
        "new Step 2: Add two.",
        "4 1 0.90",
        f"repair {trace.usage.roles['repair'].prompt_tokens} 0 6 1 1",
        "Stopped: no chain had a flagged step.",
        "Answer: 4",
    ]
    shown = iter(lines(trace))
    for start in expected:
        assert any(line.startswith(start) for line in shown), start


def test_text_stays_text(trace):
    assert "What is [red]2 + 2[/]?\ufffd[2J" in lines(trace)


@pytest.mark.parametrize(
    ("fields", "says"),
    [
        ({"confidence": 0.999}, "Confidence: 99% to match an endless vote."),
        ({"confidence": 0.7, "confidence_of": "being_right"}, "Confidence: 70% to be right."),
        ({"unsettled": True}, "Unsettled:"),
        ({"escalated": True}, "Overruled: the answer is the stronger model's; the vote gave “5”."),
    ],
)
def test_doubt_is_shown_only_where_the_trace_has_it(trace, fields, says):
    plain = replace(trace, confidence=None, unsettled=False, escalated=False)
    assert says in "\n".join(lines(replace(plain, **fields)))
    assert says.partition(":")[0] not in "\n".join(lines(plain))


def test_the_time_runs_on_while_nothing_happens(monkeypatch):
    progress, later = LiveProgress(Console(file=io.StringIO())), time.monotonic() + 600
    monkeypatch.setattr(time, "monotonic", lambda: later)
    console = Console(file=io.StringIO())
    console.print(progress)
    assert "0 tokens so far · 10:0" in console.file.getvalue()


def test_every_code_has_words():
    assert (set(STOP_REASONS), set(ROLES)) == (set(get_args(StopReason)), set(get_args(Role)))
