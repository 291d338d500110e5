"""Every figure, against a run small enough to count by hand."""

from dataclasses import replace

import pytest
from rich.console import Console

from coficot import Solver
from coficot.backends.base import Identity
from coficot.batch.solve_operation import TraceSummary
from coficot.evaluation.grading import Outcome
from coficot.evaluation.manifest import Manifest
from coficot.evaluation.summary import Flips, Pair, summarize
from coficot.report.terminal.tables import show_summaries
from tests.support.mock_server import MockServer, by_seed
from tests.support.scripted import Scripted, answers, prompt_of, solution


def manifest(*labels, seeds=(0,)):
    return Manifest(
        version="0",
        started="",
        dataset="quiz",
        dataset_sha256="",
        dataset_size=0,
        questions=0,
        model=Identity("scripted"),
        seeds=seeds,
        strategies={label: {} for label in labels},
    )


def voted(*values):
    solver = Solver(generator=Scripted(answers(*values)), strategy="vote", k=len(values))
    return TraceSummary.of(solver.solve("What is 2 + 2?"))


def test_errors_and_missing_answers_stand_apart_from_wrong_ones():
    questions = [
        ("4", [Outcome("vote", 0, voted(4, 4, 5))]),
        ("4", [Outcome("vote", 0, voted(5, 5, 4))]),
        ("4", [Outcome("vote", 0, voted(5, None, 5))]),
        ("4", [Outcome("vote", 0, voted(None, None, None))]),
        ("4", [Outcome("vote", 0, None, "It broke.", complete=False)]),
        ("4", []),
        (None, [Outcome("vote", 0, voted(4, 4, 4))]),
    ]
    summary = summarize(manifest("vote"), questions)
    vote = summary.strategies["vote"]
    assert (summary.questions, summary.graded, summary.is_finished) == (7, 6, False)
    assert (vote.correct, vote.wrong, vote.unanswered, vote.errors, vote.pending) == (1, 2, 1, 1, 1)
    assert (vote.accuracy, vote.ceiling) == (1 / 4, 2 / 4)
    assert (vote.finished, vote.samples, vote.chains, vote.unanswered_chains) == (5, 3, 15, 4)
    assert summary.notes["Failed: It broke."] == 1


def test_the_question_is_the_unit_and_pairs_need_both_strategies_on_one_seed():
    right, wrong = voted(4), voted(5)
    both = [("a", 0, right), ("a", 1, right), ("b", 0, right), ("b", 1, wrong)]
    one_failed = [("a", 0, wrong), ("a", 1, right), ("b", 0, wrong), ("b", 1, None)]
    questions = [("4", [Outcome(*each) for each in own]) for own in (both, one_failed)]
    a, b = summarize(manifest("a", "b", seeds=(0, 1)), questions).strategies.values()
    assert (a.accuracy, b.accuracy) == (0.75, 0.25)
    assert (a.differences["b"].value, a.differences["b"].questions) == (0.25, 2)
    assert b.differences["a"].high == pytest.approx(-a.differences["b"].low)


def test_flips_count_questions_and_chains():
    def rewrite(request):
        return solution(4) if "A review" in prompt_of(request) else "Verdict: incorrect"

    scripted = Scripted(answers(5, 5, 4), repair=rewrite)
    solver = Solver(generator=scripted, strategy="self-refine-vote", k=3, hard_rounds=1)
    trace = TraceSummary.of(solver.solve("What is 2 + 2?"))
    questions = [(gold, [Outcome("s", 0, trace)]) for gold in ("4", "4", "5")]
    found = summarize(manifest("s"), questions).strategies["s"]
    assert (found.answer_flips, found.chain_flips) == (Flips(2, 1), Flips(4, 2))
    assert (found.samples, found.waves, [*found.roles]) == (6, 3, ["sampling", "repair"])


def test_latency_labels_and_cost_are_a_questions():
    trace = voted(4)
    rows = [(1.0, "easy"), (2.0, "easy"), (3.0, "easy"), (10.0, "hard")]
    changed = [replace(trace, seconds=s, label=label, cost=s / 100) for s, label in rows]
    found = summarize(manifest("s"), [("4", [Outcome("s", 0, f)]) for f in changed]).strategies["s"]
    assert (found.seconds.mean, found.seconds.median, found.seconds.p95) == (4, 2, 10)
    assert found.labels == {"easy": 0.75, "hard": 0.25}
    assert found.cost == pytest.approx(0.04)


def test_a_pair_covers_only_what_both_finished():
    short, long = voted(4), voted(5, 5, 5, 5)
    questions = [
        ("4", [Outcome("a", 0, short), Outcome("b", 0, voted(5))]),
        ("4", [Outcome("a", 0, long), Outcome("b", 0, None, "It broke.")]),
        (None, [Outcome("a", 0, short), Outcome("b", 0, voted(6))]),
        (None, [Outcome("a", 0, short), Outcome("b", 0, short)]),
    ]
    summary = summarize(manifest("a", "b", "idle"), questions)
    a, b, idle = summary.strategies.values()
    assert a.pairs == {"b": Pair(finished=3, graded=1, won=1, lost=0, differing=2, token_ratio=1)}
    assert (b.pairs["a"].lost, idle.pairs) == (1, {})
    assert (a.finished, a.graded, a.ungraded) == (4, 2, 2)

    show_summaries([summary], console := Console(record=True, width=100))
    lines = [line.split() for line in console.export_text().splitlines()]
    assert ["b", "3", "1", "2", "1.00"] in lines
    assert [line[:3] for line in lines[2:4]] == [
        ["graded", "accuracy", "interval"],
        ["a", "2", "50.0"],
    ]


def test_escalation_is_not_refinement():
    with MockServer(by_seed(solution(4))) as strong:
        solver = Solver(
            generator=Scripted(answers(5, 5, 6)),
            strategy="vote",
            k=3,
            escalate={"base_url": strong.url},
        )
        trace = TraceSummary.of(solver.solve("What is 2 + 2?"))
    questions = [(gold, [Outcome("s", 0, trace)]) for gold in ("4", "4", "5")]
    found = summarize(manifest("s"), questions).strategies["s"]
    assert (found.escalated, found.escalation_flips) == (3, Flips(2, 1))
    assert (found.repaired, found.answer_flips) == (0, Flips(0, 0))
