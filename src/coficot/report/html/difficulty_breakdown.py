"""What became of the questions that each strategy routed as Easy, Medium or Hard."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import get_args

from coficot.answers import matches
from coficot.evaluation.store import QuestionOutcomes
from coficot.records import Label


@dataclass(slots=True)
class Route:
    """Sums over questions and seeds."""

    results: int = 0
    graded: int = 0
    right_at_first: int = 0
    right: int = 0
    chains: int = 0
    tokens: int = 0


def routes(rows: Iterable[QuestionOutcomes]) -> dict[str, dict[Label | None, Route]]:
    """By strategy and label. A strategy that labelled nothing is left out."""
    found: defaultdict[str, defaultdict[Label | None, Route]]
    found = defaultdict(lambda: defaultdict(Route))
    for row in rows:
        for outcome in row.outcomes:
            if summary := outcome.summary:
                route = found[outcome.strategy][summary.label]
                route.results += 1
                route.chains += summary.chains
                route.tokens += summary.charged.completion_tokens
                if row.gold_key is not None:
                    route.graded += 1
                    right = bool(outcome.is_correct(row.gold_key))
                    changed = summary.refinements or summary.escalated
                    at_first = matches(summary.first_key, row.gold_key) if changed else right
                    route.right_at_first += at_first
                    route.right += right
    return {
        strategy: {label: own[label] for label in (*get_args(Label), None) if label in own}
        for strategy, own in found.items()
        if any(own)
    }
