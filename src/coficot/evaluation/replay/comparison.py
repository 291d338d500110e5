"""Several strategies over a whole pool, a question at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from statistics import fmean
from typing import Any

from coficot.evaluation.replay.recorded_samples import RecordedQuestion
from coficot.evaluation.replay.strategy_replay import (
    ReplayResult,
    ReplaySettings,
    no_such_source,
    replay,
)
from coficot.evaluation.statistics import Moments, accuracy, paired_difference
from coficot.plurals import counted
from coficot.records import StopReason

MEANS = ("samples", "tokens", "prompt_tokens", "waves", "wait", "scored")


@dataclass(slots=True)
class _Sums:
    right: Moments = field(default_factory=Moments)
    over_first: Moments = field(default_factory=Moments)
    spent: dict[str, float] = field(default_factory=lambda: dict.fromkeys(MEANS, 0.0))
    cost: float | None = None
    stops: Counter[StopReason] = field(default_factory=Counter)


@dataclass
class StrategyComparison:
    strategies: Mapping[str, ReplaySettings]
    """By label. Differences are from the first."""
    shuffles: int = 0
    seed: int = 0
    with_confidence: bool = field(default=True, kw_only=True)
    """The figures do not need it, and it takes a seventh of the time."""
    questions: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self._sums = {label: _Sums() for label in self.strategies}
        self._pool: Counter[str] = Counter()
        self._sizes: dict[str, set[int]] = {label: set() for label in self.strategies}
        self._sources: Counter[str] = Counter()
        """On how many questions each has samples."""

    async def add(self, question: RecordedQuestion) -> dict[str, list[ReplayResult]]:
        results = {
            label: await replay(question, settings, self.shuffles, self.seed, self.with_confidence)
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
            if own[0].cost is not None:
                sums.cost = (sums.cost or 0) + fmean([result.cost or 0 for result in own])
            panel = self.strategies[label].panel
            self._sizes[label].add(sum(not panel or c.source in panel for c in question.chains))
        self.questions += 1
        self._sources.update(question.sources)
        self._pool.update(
            estimated=question.estimated,
            uncounted=question.uncounted,
            stated=question.stated,
        )
        return results

    def result(self) -> dict[str, Any]:
        """As `coficot replay --json` prints it."""
        if unknown := [name for name in self._members if name not in self._sources]:
            raise no_such_source(unknown[0], self._sources)
        return {
            "format": 1,
            "questions": self.questions,
            "shuffles": self.shuffles,
            "strategies": {label: self._figures(sums) for label, sums in self._sums.items()},
            "notes": list(self._notes()),
        }

    @property
    def _members(self) -> list[str]:
        return list(dict.fromkeys(name for own in self.strategies.values() for name in own.panel))

    def _figures(self, sums: _Sums) -> dict[str, Any]:
        right, gap = accuracy(sums.right), paired_difference(sums.over_first)
        assert right and gap
        means = {name: total / self.questions for name, total in sums.spent.items()}
        return {
            "accuracy": right.value,
            "interval": [right.low, right.high],
            "difference": {"value": gap.value, "low": gap.low, "high": gap.high},
            **means,
            "cost": sums.cost and sums.cost / self.questions,
            "stops": {why: n / sums.stops.total() for why, n in sums.stops.most_common()},
        }

    def _notes(self) -> Iterator[str]:
        pool = self._pool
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
        capped = [own.method.k > min(self._sizes[name]) for name, own in self.strategies.items()]
        if names := labels(capped):
            sizes = set().union(*compress(self._sizes.values(), capped))
            held = "as few as " * (len(sizes) > 1) + counted(min(sizes), "sample")
            yield f"Questions have {held}, which caps k for {names}."
        for name in self._members:
            if absent := self.questions - self._sources[name]:
                yield f"{name} is left out of {counted(absent, 'question')} with no samples of it."
        if len(self._sources) > 1 and (names := labels(not own.panel for own in compared)):
            yield f"With no --panel, all sources' samples count as one model's for {names}."
        for label, own in self.strategies.items():
            if ignored := ", ".join(f"`{name}`" for name in own.strategy.ignored):
                yield f"The strategy {label} ignores {ignored}."
        if names := labels(own.strategy.refines for own in compared):
            yield f"A pool cannot refine chains or score steps, so both are off for {names}."
        weighing = [
            own.method.selection != "count" and own.strategy.is_built_in for own in compared
        ]
        scored = [sums.spent["scored"] > 0 for sums in self._sums.values()]
        if names := labels(w and not s for w, s in zip(weighing, scored, strict=True)):
            yield f"With no scores, every chain counts alike for {names}."
        if names := labels(scored):
            yield f"A pool does not record what its scores cost, so that is left out for {names}."


def _share_right(results: Sequence[ReplayResult]) -> float:
    return fmean([result.correct for result in results])
