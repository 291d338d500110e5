"""Several strategies over a whole pool, a question at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from coficot.backends.prices import UNPRICED, Prices
from coficot.counts import counted
from coficot.evaluation.replay.recorded_samples import RecordedQuestion
from coficot.evaluation.replay.strategy_replay import ReplayResult, ReplaySettings, replay
from coficot.evaluation.statistics import Moments, accuracy, paired_difference
from coficot.records import StopReason

MEANS = ("samples", "tokens", "prompt_tokens", "waves", "scored")


@dataclass(slots=True)
class _Sums:
    right: Moments = field(default_factory=Moments)
    over_first: Moments = field(default_factory=Moments)
    spent: dict[str, float] = field(default_factory=lambda: dict.fromkeys(MEANS, 0.0))
    stops: Counter[StopReason] = field(default_factory=Counter)


@dataclass
class StrategyComparison:
    strategies: Mapping[str, ReplaySettings]
    """By label. Differences are from the first."""
    shuffles: int = 0
    seed: int = 0
    prices: Prices = UNPRICED
    questions: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self._sums = {label: _Sums() for label in self.strategies}
        self._pool: Counter[str] = Counter()
        self._sizes: Counter[int] = Counter()

    async def add(self, question: RecordedQuestion) -> dict[str, list[ReplayResult]]:
        results = {
            label: await replay(question, settings, self.shuffles, self.seed)
            for label, settings in self.strategies.items()
        }
        first = _share_right(next(iter(results.values())))
        for label, own in results.items():
            sums, right = self._sums[label], _share_right(own)
            sums.right.add(right)
            sums.over_first.add(right - first)
            sums.stops.update(result.stop for result in own)
            for name in MEANS:
                sums.spent[name] += fmean([getattr(result, name) for result in own])
        self.questions += 1
        self._sizes[len(question.chains)] += 1
        self._pool.update(
            estimated=question.estimated,
            uncounted=question.uncounted,
            stated=question.stated,
        )
        return results

    def result(self) -> dict[str, Any]:
        """As `coficot replay --json` prints it."""
        return {
            "format": 1,
            "questions": self.questions,
            "shuffles": self.shuffles,
            "strategies": {label: self._figures(sums) for label, sums in self._sums.items()},
            "notes": list(self._notes()),
        }

    def _figures(self, sums: _Sums) -> dict[str, Any]:
        right, gap = accuracy(sums.right), paired_difference(sums.over_first)
        assert right and gap
        means = {name: total / self.questions for name, total in sums.spent.items()}
        cost = None
        if (price := self.prices.price_input) is not None:
            written = means["tokens"] * (self.prices.price_output or 0)
            cost = (means["prompt_tokens"] * price + written) / 1e6
        return {
            "accuracy": right.value,
            "interval": [right.low, right.high],
            "difference": {"value": gap.value, "low": gap.low, "high": gap.high},
            **means,
            "cost": cost,
            "stops": {why: n / sums.stops.total() for why, n in sums.stops.most_common()},
        }

    def _notes(self) -> Iterator[str]:
        pool, fewest = self._pool, min(self._sizes)
        if pool["estimated"]:
            yield f"Tokens are estimated from length for {pool['estimated']:,} of the samples."
        if pool["uncounted"]:
            yield f"Samples with neither tokens nor text count as free: {pool['uncounted']:,}."
        if pool["stated"]:
            yield (
                f"The pool states the answer of {counted(pool['stated'], 'sample')}, so the "
                "extractor was not asked about those."
            )

        def labels(wanted: Iterable[bool]) -> str:
            return ", ".join(name for name, yes in zip(self.strategies, wanted, strict=True) if yes)

        compared = self.strategies.values()
        if names := labels(own.method.k > fewest for own in compared):
            held = "as few as " * (len(self._sizes) > 1) + counted(fewest, "sample")
            yield f"Questions have {held}, which caps k for {names}."
        if names := labels(own.method.refine != "none" and not own.strategy for own in compared):
            yield f"A pool cannot refine chains or score steps, so both are off for {names}."
        weighing = [own.method.selection != "count" and not own.strategy for own in compared]
        scored = [sums.spent["scored"] > 0 for sums in self._sums.values()]
        if names := labels(w and not s for w, s in zip(weighing, scored, strict=True)):
            yield f"With no scores, every chain counts alike for {names}."
        if names := labels(scored):
            yield f"A pool does not record what its scores cost, so that is left out for {names}."


def _share_right(results: Sequence[ReplayResult]) -> float:
    return fmean([result.correct for result in results])
