"""Judging two replies. Models favour a position, so a verdict must hold in both orders."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from coficot.method.consensus import Consensus, Result, decide_all, led_by, probability_votes
from coficot.method.state import RunState, position
from coficot.method.stopping import Decision, Progress, StoppingRule, decide
from coficot.method.voting import weighted_vote
from coficot.records import Chain, Vote


@dataclass(frozen=True)
class BothOrders(Consensus):
    tie: str

    def decide(self, rule: StoppingRule, progress: Progress) -> Decision:
        """One vote while the orders agree, and one for each when they do not."""
        orders = _by_order(progress.pool)
        if len(set(map(_winner, orders))) == 1:
            return decide(rule, progress)
        decision = decide_all(rule, progress, orders)
        return min(2 * decision, progress.left) if isinstance(decision, int) else decision

    def result(self, state: RunState) -> Result:
        winners = map(_winner, _by_order([state.chains[i] for i in state.rounds[-1].pool]))
        return self._checked(super().result(state), *winners)

    def result_of_probabilities(self, state: RunState) -> Result:
        """As sure as the less sure order."""
        votes = probability_votes(state)
        confidence = min(own[votes[0].key] for own in state.probabilities)
        winners = (max(own, key=own.__getitem__) for own in state.probabilities)
        return self._checked(Result(votes[0].answer, confidence, votes), *winners)

    def _checked(self, result: Result, given: str | None, swapped: str | None) -> Result:
        if given == swapped:
            return result
        if None in (given, swapped):
            note = "Only one of the two orders gave a verdict, so there is no confidence."
            return replace(result, confidence=None, notes=(note,))
        tied = next((vote for vote in result.votes if vote.key == self.tie and vote.chains), None)
        any_chain = next(vote.chains[:1] for vote in result.votes if vote.chains)
        votes = led_by(tied or Vote(self.tie, self.tie, any_chain, 0.0), result.votes)
        note = f"The verdict is {given} in the given order and {swapped} in the other, so a tie."
        return Result(self.tie, None, votes, notes=(note,))


def _by_order(pool: Sequence[Chain]) -> list[list[Chain]]:
    return [[chain for chain in pool if position(chain.id)[1] % 2 == order] for order in (0, 1)]


def _winner(pool: Sequence[Chain]) -> str | None:
    return next((vote.key for vote in weighted_vote(pool)), None)
