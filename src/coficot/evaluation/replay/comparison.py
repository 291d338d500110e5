"""Several strategies over a whole pool, a question at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from coficot.backends.prices import UNPRICED, Prices
from coficot.counts import counted
from coficot.evaluation.replay.playback import Playback, Take, replay
from coficot.evaluation.replay.recording import Recording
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
class Comparison:
    playbacks: Mapping[str, Playback]
    """By label. Differences are from the first."""
    shuffles: int = 0
    seed: int = 0
    prices: Prices = UNPRICED
    questions: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self._sums = {label: _Sums() for label in self.playbacks}
        self._pool: Counter[str] = Counter()
        self._sizes: Counter[int] = Counter()

    async def add(self, recording: Recording) -> dict[str, list[Take]]:
        takes = {
            label: await replay(recording, playback, self.shuffles, self.seed)
            for label, playback in self.playbacks.items()
        }
        first = _share_right(next(iter(takes.values())))
        for label, own in takes.items():
            sums, right = self._sums[label], _share_right(own)
            sums.right.add(right)
            sums.over_first.add(right - first)
            sums.stops.update(take.stop for take in own)
            for name in MEANS:
                sums.spent[name] += fmean([getattr(take, name) for take in own])
        self.questions += 1
        self._sizes[len(recording.chains)] += 1
        self._pool.update(
            estimated=recording.estimated,
            uncounted=recording.uncounted,
        )
        return takes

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

        def labels(wanted: Iterable[bool]) -> str:
            return ", ".join(name for name, yes in zip(self.playbacks, wanted, strict=True) if yes)

        plays = self.playbacks.values()
        if names := labels(play.method.k > fewest for play in plays):
            held = "as few as " * (len(self._sizes) > 1) + counted(fewest, "sample")
            yield f"Questions have {held}, which caps k for {names}."
        if names := labels(play.method.refine != "none" for play in plays):
            yield f"A pool cannot refine chains or score steps, so both are off for {names}."
        weighing = [play.method.selection != "count" for play in plays]
        scored = [sums.spent["scored"] > 0 for sums in self._sums.values()]
        if names := labels(w and not s for w, s in zip(weighing, scored, strict=True)):
            yield f"With no scores, every chain counts alike for {names}."
        if names := labels(scored):
            yield f"A pool does not record what its scores cost, so that is left out for {names}."


def _share_right(takes: Sequence[Take]) -> float:
    return fmean([take.correct for take in takes])
