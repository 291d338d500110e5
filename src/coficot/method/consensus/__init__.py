"""From a pool to a result. By default, the answer with the most votes wins as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from coficot.method.confidence import chance_of_winning, independent_chains, recalibrated, support
from coficot.method.state import RunState
from coficot.method.stopping import Decision, Progress, StoppingRule, decide
from coficot.records import Chain, ConfidenceOf, FieldVote, Vote


@dataclass(frozen=True, slots=True)
class Result:
    answer: str | None
    confidence: float | None
    votes: tuple[Vote, ...]
    """The one that stands for `answer` first."""
    fields: tuple[FieldVote, ...] = ()
    notes: tuple[str, ...] = ()
    confidence_of: ConfidenceOf = "matching_full_vote"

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
    """A vote is no evidence under greedy sampling, among the stronger model's few chains,
    or for an answer that the caller wanted checked and that was not."""
    if state.passed:
        return _passed(state.chains[state.passed], state.rounds[-1].votes)
    if state.probabilities:
        return replace(consensus.result_of_probabilities(state), confidence_of="model_probability")
    result = consensus.result(state)
    check = state.chains[result.votes[0].chains[0]].check if result.votes else None
    if confidence_map:
        result = replace(result, confidence_of="being_right")
    if state.greedy or state.escalated or (check and check.status == "unchecked"):
        fields = tuple(replace(own, confidence=None) for own in result.fields)
        return replace(result, confidence=None, fields=fields)
    if confidence_map and result.confidence is not None:
        return replace(result, confidence=recalibrated(result.confidence, confidence_map))
    return result


def discounted(result: Result, state: RunState) -> Result:
    """Where most replies are not of the declared type, the few that are prove less: the true
    answer may be one that the type lacks."""
    replies = [c for c in map(state.chains.__getitem__, state.pool) if not c.check or c.answer]
    valid = sum(chain.answer is not None for chain in replies)
    if result.confidence is None or state.passed or 2 * valid >= len(replies):
        return result
    return replace(result, confidence=result.confidence * 2 * valid / len(replies))


def _passed(chain: Chain, votes: Sequence[Vote]) -> Result:
    assert chain.answer
    text, key = chain.answer.text, chain.answer.key
    same = next((vote for vote in votes if vote.key == key), Vote(text, key, (), 1.0))
    winner = Vote(text, key, tuple(dict.fromkeys((chain.id, *same.chains))), same.weight)
    return Result(text, 1.0, led_by(winner, votes), confidence_of="passed_check")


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
