"""How sure a vote is: what the samples so far say about the vote of endless sampling.

Each answer has an unknown share of the model's samples, with a flat prior. Both estimates below
are normal approximations, which cost microseconds and accept fractional votes.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist

from coficot.method.state import DIRECT, RunState
from coficot.method.voting import agreement_bonus, clusters, ranked, scores
from coficot.records import Chain

_NORMAL = NormalDist()
_EDGE = 1e-6


def support(pool: Sequence[Chain]) -> dict[str, float]:
    """Votes by answer. A chain casts its score, so agreement among doubted chains counts less.

    Some scorers put every chain near zero, so the best chain is raised to half a vote at least.
    A score of exactly zero is a rejection, and is never raised. Two members of a panel that agree
    count for more than one member twice.
    """
    known = [chain.score for chain in pool if chain.answer and chain.score is not None]
    if known and not any(known):
        return {chain.answer.key: 0.0 for chain in pool if chain.answer}
    voters = [chain for chain in pool if chain.answer]
    if not (known or (voters and voters[0].source)):
        return {key: float(len(cluster)) for key, cluster in clusters(voters).items()}
    score = scores(pool)
    whole_vote = min(1.0, 2 * max([score[chain.id] for chain in voters], default=1.0))
    share = {chain.id: chain.weight * score[chain.id] / whole_vote for chain in voters}
    return {
        key: sum([share[chain.id] for chain in cluster]) + agreement_bonus(cluster, share)
        for key, cluster in clusters(voters).items()
    }


@lru_cache(maxsize=1 << 14)
def sample_value(top: float, runner_up: float, drawn: float, left: int) -> float:
    """The most that further samples are expected to gain, each, in points of accuracy.

    They gain only by changing the leader, and then by how much more common the new leader is.
    This is the expected value of sample information (Raiffa and Schlaifer, 1961).
    """
    seen = top + runner_up + 2
    lead = (top - runner_up) / seen
    variance = (1 - lead**2) / (seen + 1)
    focus = seen / (drawn + 2)  # How often a sample gives one of the two answers.
    best = 0.0
    for count in range(1, left + 1):
        telling = count * focus
        swing = math.sqrt(variance * telling / (seen + telling))
        z = lead / swing
        gain = focus * swing * (_NORMAL.pdf(z) - z * _NORMAL.cdf(-z))
        if gain / count < best:
            break
        best = gain / count
    return 100 * best


def chance_of_winning(key: str, votes: dict[str, float]) -> float:
    """The chance that `key` is the model's most common answer, against one unseen rival too."""
    own = votes.get(key, 0.0)
    rivals = [0.0, *(count for other, count in votes.items() if other != key)]
    # The root of a count is nearly normal, with variance 1/4 (Anscombe, 1948).
    gaps = [math.sqrt(2 * own + 0.5) - math.sqrt(2 * count + 0.5) for count in rivals]
    return 1 / (1 + math.fsum(_NORMAL.cdf(-gap) / max(_NORMAL.cdf(gap), _EDGE) for gap in gaps))


def independent_chains(state: RunState) -> list[Chain]:
    """One chain for each sample: its best descendant in the pool, or else the sample itself.

    Selection fills the pool with the repairs of a few samples, whose agreement is no new evidence.
    """
    chains = state.chains
    voters = {name: chain for name, chain in chains.items() if not chain.origin}
    for name in [name for name in voters if name[0] == DIRECT and name not in state.pool]:
        del voters[name]
    if len(voters) < len(chains) and not state.is_steered:
        for descendant in reversed(ranked([chains[name] for name in state.rounds[-1].pool])):
            voters[state.sample_of(descendant).id] = descendant
    return list(voters.values())


def recalibrated(probability: float, line: tuple[float, float] | None) -> float:
    """Platt scaling: a slope and an intercept on the log-odds."""
    if line is None:
        return probability
    bounded = min(max(probability, _EDGE), 1 - _EDGE)
    log_odds = line[0] * math.log(bounded / (1 - bounded)) + line[1]
    return (1 + math.tanh(log_odds / 2)) / 2
