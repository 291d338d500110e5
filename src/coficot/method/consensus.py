"""From a pool to a result. By default, the answer with the most votes wins as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from coficot.method.confidence import chance_of_winning, independent_chains, recalibrated, support
from coficot.method.state import RunState
from coficot.method.stopping import Decision, Progress, StoppingRule, decide
from coficot.records import Chain, FieldVote, Vote


@dataclass(frozen=True, slots=True)
class Result:
    answer: str | None
    confidence: float | None
    votes: tuple[Vote, ...]
    """The one that stands for `answer` first."""
    fields: tuple[FieldVote, ...] = ()
    notes: tuple[str, ...] = ()

    def is_settled(self, least_confidence: float) -> bool:
        return self.confidence is not None and self.confidence >= least_confidence


class Consensus:
    """Answer types that are merged in another way override these methods."""

    def decide(self, rule: StoppingRule, progress: Progress) -> Decision:
        """How many more samples the result needs, by `rule`."""
        return decide(rule, progress)

    def result(self, state: RunState) -> Result:
        """Of the last round."""
        if not (votes := state.rounds[-1].votes):
            return Result(None, None, votes)
        confidence = chance_of_winning(votes[0].key, support(independent_chains(state)))
        return Result(votes[0].answer, confidence, votes)

    def result_of_probabilities(self, state: RunState) -> Result:
        """Where the model's probabilities of the possible answers take the place of samples."""
        votes = probability_votes(state)
        return Result(votes[0].answer, votes[0].weight, votes)


def conclude(
    consensus: Consensus, state: RunState, confidence_map: tuple[float, float] | None = None
) -> Result:
    """A vote is no evidence under greedy sampling, nor among the stronger model's few chains."""
    if state.probabilities:
        return consensus.result_of_probabilities(state)
    result = consensus.result(state)
    if state.greedy or state.escalated:
        fields = tuple(replace(own, confidence=None) for own in result.fields)
        return replace(result, confidence=None, fields=fields)
    if confidence_map and result.confidence is not None:
        return replace(result, confidence=recalibrated(result.confidence, confidence_map))
    return result


def probability_votes(state: RunState) -> tuple[Vote, ...]:
    """Answers under a thousandth are left out, as a label set may be long."""
    chains = [state.chains[chain_id] for chain_id in state.pool]
    votes = []
    for answer in state.probabilities[0]:
        weight = sum(own[answer] for own in state.probabilities) / len(state.probabilities)
        ids = tuple(chain.id for chain in chains if chain.answer and chain.answer.key == answer)
        votes.append(Vote(answer, answer, ids, weight))
    votes.sort(key=lambda vote: -vote.weight)
    return tuple(vote for vote in votes if vote.chains or vote.weight >= 0.001)


def decide_all(
    rule: StoppingRule, progress: Progress, pools: Sequence[Sequence[Chain]]
) -> Decision:
    """Over several votes that the same samples take part in: go on while any of them would."""
    decisions = [decide(rule, progress._replace(pool=pool)) for pool in pools]
    if wanted := [decision for decision in decisions if isinstance(decision, int)]:
        return max(wanted)
    stops = [decision for decision in decisions if decision != "settled"]
    return "budget" if "budget" in stops else next(iter(stops), "settled")


def led_by(winner: Vote, votes: Sequence[Vote]) -> tuple[Vote, ...]:
    """For a result that no chain gave as it is. It borrows the chain that is closest to it."""
    others = [
        replace(vote, chains=rest)
        for vote in votes
        if (rest := tuple(i for i in vote.chains if i not in winner.chains))
    ]
    return (winner, *others)
