"""Clustering by answer, the final vote, and selecting the next round's pool."""

from collections.abc import Callable, Mapping, Sequence
from math import fsum
from typing import Literal

from coficot.records import Chain, Vote

Aggregator = Callable[[Sequence[Chain]], tuple[Vote, ...]]
"""A pool's answers, winner first."""
Selection = Literal["weighted", "count", "best"]
Merge = Callable[[Sequence[Chain], Sequence[Chain]], list[Chain]]
"""From a pool and its refined children to the next pool, of the same size."""

AGREEMENT_BONUS = 0.5
"""Of a vote, for each further member of a panel that gives an answer. Members' errors overlap less
than one member's own do."""


def clusters(pool: Sequence[Chain]) -> dict[str, list[Chain]]:
    """Chains by their answer's key, in order of first appearance. No answer, no cluster."""
    grouped: dict[str, list[Chain]] = {}
    for chain in pool:
        if chain.answer:
            grouped.setdefault(chain.answer.key, []).append(chain)
    return grouped


def weights(pool: Sequence[Chain]) -> dict[str, float]:
    """What each chain's vote counts, by id: its score, times its member's weight."""
    score = scores(pool)
    return {chain.id: score[chain.id] * chain.weight for chain in pool}


def scores(pool: Sequence[Chain]) -> dict[str, float]:
    """Each chain's outcome score by id, where the pool's mean stands in for an abstention.

    A chain with no answer gets the mean too, or a low score would hide it from the entropy.
    Where the scores say nothing (none, or all zero), chains count alike.
    """
    known = [chain.score for chain in pool if chain.score is not None]
    if not known:
        return {chain.id: 1.0 for chain in pool}
    mean = fsum(known) / len(known)
    weight = {c.id: c.score if c.answer and c.score is not None else mean for c in pool}
    if any(weight[chain.id] for chain in pool if chain.answer):
        return weight
    return dict.fromkeys(weight, 1.0)


def agreement_bonus(cluster: Sequence[Chain], weight: Mapping[str, float]) -> float:
    """What chains with one answer count beyond their sum. Nothing, if one model wrote them all."""
    if cluster[0].source is None:
        return 0.0
    best: dict[str | None, float] = {}
    for chain in cluster:
        best[chain.source] = max(best.get(chain.source, 0.0), weight[chain.id])
    return AGREEMENT_BONUS * (sum(best.values()) - max(best.values()))


def weighted_vote(pool: Sequence[Chain]) -> tuple[Vote, ...]:
    """Appendix E: the answer with the most outcome score."""
    return _vote(pool, fsum, counts_members=True)


def majority_vote(pool: Sequence[Chain]) -> tuple[Vote, ...]:
    """Self-consistency: the answer of the most chains."""
    return _vote(pool, len)


def best_chain(pool: Sequence[Chain]) -> tuple[Vote, ...]:
    """Best-of-k: the answer of the chain with the highest score."""
    return _vote(pool, max)


AGGREGATORS: dict[Selection, Aggregator] = {
    "weighted": weighted_vote,
    "count": majority_vote,
    "best": best_chain,
}


def _vote(
    pool: Sequence[Chain], total: Callable[[list[float]], float], counts_members: bool = False
) -> tuple[Vote, ...]:
    """Ties go to the larger cluster, then to the one that came first."""
    counts_alike = all(c.score is None and c.source is None and c.weight == 1 for c in pool)
    weight = {} if counts_alike else weights(pool)
    votes = []
    for key, cluster in clusters(pool).items():
        if counts_alike:
            amount = float(total([1.0] * len(cluster)))
        else:
            bonus = agreement_bonus(cluster, weight) if counts_members else 0.0
            cluster.sort(key=lambda chain: weight[chain.id], reverse=True)
            amount = total([weight[chain.id] for chain in cluster]) + bonus
        assert cluster[0].answer
        votes.append(Vote(cluster[0].answer.text, key, tuple([c.id for c in cluster]), amount))
    return tuple(sorted(votes, key=lambda vote: (-vote.weight, -len(vote.chains))))


def ranked(pool: Sequence[Chain]) -> list[Chain]:
    """Best first, and chains with no answer last. Ties keep their order, so incumbents win."""
    weight = weights(pool)
    return sorted(pool, key=lambda chain: (chain.answer is None, -weight[chain.id]))


def keep_top_k(pool: Sequence[Chain], children: Sequence[Chain]) -> list[Chain]:
    """Eq. 11 and 12: of parents and children together, the k with the highest scores."""
    union = [*pool, *children]
    chosen = {chain.id for chain in ranked(union)[: len(pool)]}
    return [chain for chain in union if chain.id in chosen]


def keep_better(pool: Sequence[Chain], children: Sequence[Chain]) -> list[Chain]:
    """A child shares its parent's prefix, so the two are not independent votes: keep one."""
    place = {chain.id: index for index, chain in enumerate(ranked([*pool, *children]))}
    better = [c for c in children if c.origin and place[c.id] < place[c.origin.parent]]
    return keep_newer(pool, better)


def keep_newer(pool: Sequence[Chain], children: Sequence[Chain]) -> list[Chain]:
    """Each child takes its parent's place, whatever their scores."""
    by_parent = {child.origin.parent: child for child in children if child.origin}
    return [by_parent.get(chain.id, chain) for chain in pool]
