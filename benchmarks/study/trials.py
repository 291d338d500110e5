"""What became of flagged chains, when each was given one more try."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import quantiles

from markdown import table

from coficot.answers import matches
from coficot.records import Chain, Usage

RESAMPLES = 5000
FRESH = "fresh"


@dataclass(frozen=True)
class Trial:
    """One question's flagged chains under one treatment."""

    gold_key: str
    pairs: Sequence[tuple[Chain, Chain]]
    """Each parent and its child. Where nothing new was written, the parent stands for both."""
    usage: Usage

    def is_right(self, chain: Chain) -> bool:
        return chain.answer is not None and matches(chain.answer.key, self.gold_key)

    def flips(self, before: bool, after: bool) -> int:
        return sum((self.is_right(p), self.is_right(c)) == (before, after) for p, c in self.pairs)

    @property
    def repeats(self) -> int:
        """Wrong answers that were given again."""
        answered = [(p.answer, c.answer) for p, c in self.pairs if p.answer and c.answer]
        return sum(
            before.key == after.key and not matches(after.key, self.gold_key)
            for before, after in answered
        )


def fixes_a_thousand_tokens(trials: Sequence[Trial]) -> float:
    written = sum(trial.usage.completion_tokens for trial in trials)
    return 1000 * sum(trial.flips(False, True) for trial in trials) / (written or 1)


def against(
    figure: Callable[[Sequence[Trial]], float], own: Sequence[Trial], other: Sequence[Trial]
) -> str:
    """The paired difference, with a bootstrap interval over questions."""
    pairs, draw = list(zip(own, other, strict=True)), random.Random(0).choices
    resamples = (zip(*draw(pairs, k=len(pairs)), strict=True) for _ in range(RESAMPLES))
    low, *_, high = quantiles((figure(a) - figure(b) for a, b in resamples), n=40)
    return f"{figure(own) - figure(other):+.2f} ({low:+.2f} to {high:+.2f})"


def show_chains(treatments: Mapping[str, Sequence[Trial]]) -> None:
    fresh = treatments[FRESH]
    parents = [trial.is_right(parent) for trial in fresh for parent, _ in trial.pairs]

    def row(name: str) -> list[str]:
        own = treatments[name]
        return [
            name,
            str(sum(trial.flips(False, True) for trial in own)),
            str(sum(trial.flips(True, False) for trial in own)),
            str(sum(trial.repeats for trial in own)),
            f"{sum(trial.usage.completion_tokens for trial in own) / len(parents):.0f}",
            f"{sum(trial.usage.prompt_tokens for trial in own) / len(parents):.0f}",
            f"{fixes_a_thousand_tokens(own):.2f}",
            "" if name == FRESH else against(fixes_a_thousand_tokens, own, fresh),
        ]

    wrong, right = parents.count(False), parents.count(True)
    counts = ["Wrong to right", "Right to wrong", "Same wrong answer"]
    table(
        f"{wrong} wrong and {right} right chains of {sum(bool(t.pairs) for t in fresh)} questions",
        ["Treatment", *counts, "Written", "Read", "Fixes in 1,000 written", f"Minus {FRESH}"],
        map(row, treatments),
    )
