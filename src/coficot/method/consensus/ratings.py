"""Ratings: the mean, which follows people's scores better than the commonest rating does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

from coficot.answers.declared import Scale
from coficot.answers.declared.scale import TOLERANCE, shown
from coficot.method.consensus import Consensus, Result, probability_votes
from coficot.method.state import RunState
from coficot.method.stopping import Decision, Progress, StoppingRule, decide
from coficot.method.voting import weights
from coficot.records import Chain, Vote

PRIOR_SPREAD = 1 / 4
"""One imagined deviation of this share of the scale, so that two equal ratings prove nothing."""


@dataclass(frozen=True)
class MeanRating(Consensus):
    scale: Scale
    confidence: float = 0.85

    def decide(self, rule: StoppingRule, progress: Progress) -> Decision:
        """Whatever the rule, until the mean is precise: ratings need never agree."""
        if not (ratings := _ratings(progress.pool)):
            return decide(rule, progress)
        if self._precision(ratings) >= self.confidence:
            return "settled"
        if progress.waves_left is not None and progress.waves_left < 1:
            return "budget"
        # As few as could be enough, which is if they all fell on the mean.
        mean, more = [fmean(ratings)], 1
        while more < progress.left and self._precision(ratings + mean * more) < self.confidence:
            more += 1
        return min(more, progress.left) or "all_sampled"

    def result(self, state: RunState) -> Result:
        voters = [chain for chain in state.one_for_each_sample() if chain.answer]
        if not (ratings := _ratings(voters)):
            return Result(None, None, ())
        mean = fmean(ratings, [*weights(voters).values()])
        return self._result(mean, self._precision(ratings), state.rounds[-1].votes)

    def result_of_probabilities(self, state: RunState) -> Result:
        """The expected rating. Its confidence is the probability of the ratings near it."""
        (chances,) = state.probabilities
        mean = fmean([*map(float, chances)], [*chances.values()])
        reach = 2 * TOLERANCE * (self.scale.high - self.scale.low) + 1e-9
        near = math.fsum(p for rating, p in chances.items() if abs(float(rating) - mean) <= reach)
        return self._result(mean, min(near, 1.0), probability_votes(state))

    def _result(self, mean: float, confidence: float, votes: Sequence[Vote]) -> Result:
        nearest = min((v for v in votes if v.chains), key=lambda v: abs(float(v.key) - mean))
        ordered = (nearest, *(vote for vote in votes if vote is not nearest))
        digits = 3 - math.floor(math.log10(self.scale.high - self.scale.low))
        rounded = min(max(round(mean, digits), self.scale.low), self.scale.high)
        return Result(shown(rounded), confidence, ordered)

    def _precision(self, ratings: Sequence[float]) -> float:
        """The chance that the mean is within `TOLERANCE` of the endless one."""
        width, mean = self.scale.high - self.scale.low, fmean(ratings)
        squares = math.fsum(((rating - mean) / width) ** 2 for rating in ratings) + PRIOR_SPREAD**2
        return 2 * NormalDist().cdf(TOLERANCE * len(ratings) / math.sqrt(squares)) - 1


def _ratings(pool: Sequence[Chain]) -> list[float]:
    return [float(chain.answer.key) for chain in pool if chain.answer]
