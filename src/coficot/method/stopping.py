"""Early stopping. A rule looks at the samples so far, and gives the next wave's size."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import count
from typing import NamedTuple

from coficot.method.confidence import chance_of_winning, sample_value, support
from coficot.method.voting import AGREEMENT_BONUS
from coficot.records import Chain, StopReason

EFFORTS = {"low": 7.0, "medium": 20.0, "high": 100.0}
MOST_UNANSWERED = 8
"""So many chains without one answer point to a token limit or a format that more will not cure."""


class Progress(NamedTuple):
    pool: Sequence[Chain]
    left: int
    """Samples that `k` still allows, those that are running included."""
    prompt_cost: float = 0.0
    """What a wave pays for its prompt, in samples."""
    waves_left: int | None = None
    """How many more waves fit before the deadline, if there is one."""
    members: int = 1
    """How many members of a panel take turns."""


Decision = int | StopReason
"""How many more samples to draw, or why none."""
StoppingRule = Callable[[Progress], Decision]


def decide(rule: StoppingRule, progress: Progress) -> Decision:
    """The rule's decision, within `k`."""
    decision = rule(progress)
    if isinstance(decision, str):
        return decision
    return min(decision, progress.left) or "all_sampled"


@dataclass(frozen=True)
class ExpectedGain:
    """Ours: sample while a sample is expected to gain more accuracy than it costs."""

    effort: float | str = "medium"
    """How many samples a point of accuracy is worth, or one of `EFFORTS`."""
    confidence: float = 0.85
    """Stopping with the leader less sure than this is giving up, not settling."""

    def __call__(self, progress: Progress) -> Decision:
        drawn, left = len(progress.pool), progress.left
        votes = support(progress.pool)
        if not votes and (drawn >= MOST_UNANSWERED or _are_only_thought(progress.pool)):
            return "hopeless"
        top, runner_up, *_ = [*sorted(votes.values(), reverse=True), 0.0, 0.0]
        leader = max(votes, key=votes.__getitem__, default=None)
        evidence = max(drawn, sum(votes.values()))
        effort = EFFORTS[self.effort] if isinstance(self.effort, str) else self.effort
        needed = _samples_needed(
            top, runner_up, evidence, left, _members_to_join(progress, leader), effort
        )
        if needed:
            return _wave_size(needed, progress)
        if leader is not None and chance_of_winning(leader, votes) >= self.confidence:
            return "settled"
        return "hopeless" if left else "all_sampled"


@lru_cache(maxsize=1 << 14)
def _samples_needed(
    top: float, runner_up: float, evidence: float, left: int, joining: range, effort: float
) -> int:
    """The fewest that could end the sampling. Drawing them at once costs nothing extra."""

    def is_worth_more(agreeing: int) -> bool:
        more = agreeing + AGREEMENT_BONUS * len(range(joining.start, min(agreeing, joining.stop)))
        value = sample_value(top + more, runner_up, evidence + more, left - agreeing)
        return value * effort >= 1 or (top + agreeing == 0 and agreeing < left)

    return next(agreeing for agreeing in count() if not is_worth_more(agreeing))


def _members_to_join(progress: Progress, leader: str | None) -> range:
    """Which of the next samples would each add a further member of a panel to the leader."""
    if progress.members == 1:
        return range(0)
    behind_it = {c.source for c in progress.pool if c.answer and c.answer.key == leader}
    return range(0 if behind_it else 1, progress.members - len(behind_it))


def _are_only_thought(pool: Sequence[Chain]) -> bool:
    return len(pool) > 1 and all(chain.is_only_thought for chain in pool)


def _wave_size(needed: int, progress: Progress) -> Decision:
    """More than is needed, if another wave would pay for a long prompt or miss the deadline."""
    if progress.waves_left is not None:
        if progress.waves_left < 1:
            return "budget"
        needed = max(needed, math.ceil(progress.left / progress.waves_left))
    # A question still open after n samples tends to need about n more. Waves of w then waste
    # w/2 samples and pay for n/w prompts, and the sum is least at this w.
    return max(needed, int(math.sqrt(2 * progress.prompt_cost * len(progress.pool))))


@dataclass(frozen=True)
class BetaPosterior:
    """Adaptive-Consistency (Aggarwal et al., 2023).

    It checks after every sample. Drawing at once the fewest that could satisfy it stops on the
    same sample, in fewer waves.
    """

    confidence: float = 0.95

    def __call__(self, progress: Progress) -> Decision:
        top, runner_up = _top_two(progress.pool)
        needed = 0
        while _chance_ahead(top + needed, runner_up) < self.confidence:
            needed += 1
        return needed or "settled"


@dataclass(frozen=True)
class UnanimousWindow:
    """The rule of Early-Stopping Self-Consistency (Li et al., 2024)."""

    size: int = 5

    def __call__(self, progress: Progress) -> Decision:
        agreeing, _ = _top_two(progress.pool[-self.size :])
        return "settled" if agreeing == self.size else self.size


@dataclass(frozen=True)
class Doubling:
    """its_hub's adaptive self-consistency: 2, 4, 8, ... samples in all, until enough agree."""

    agreement: float = 0.75

    def __call__(self, progress: Progress) -> Decision:
        drawn = len(progress.pool)
        top, _ = _top_two(progress.pool)
        return "settled" if drawn > 1 and top >= self.agreement * drawn else max(drawn, 2)


@dataclass(frozen=True)
class NeverStop:
    """All k samples in one wave."""

    def __call__(self, progress: Progress) -> Decision:
        return progress.left or "all_sampled"


def _top_two(pool: Sequence[Chain]) -> tuple[int, int]:
    counts = Counter([chain.answer.key for chain in pool if chain.answer])
    top, runner_up, *_ = [*sorted(counts.values(), reverse=True), 0, 0]
    return top, runner_up


@cache
def _chance_ahead(top: int, runner_up: int) -> float:
    """P(p > 1/2) for p ~ Beta(top + 1, runner_up + 1), which is a binomial tail."""
    trials = top + runner_up + 1
    return 1 - sum(math.comb(trials, wins) for wins in range(runner_up + 1)) / (1 << trials)
