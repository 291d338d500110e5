"""Which rows a person should label, and which of their labels to look at again."""

import warnings

import numpy as np
from numpy.typing import NDArray

from coficot.learning.learner import Fit
from coficot.learning.space import Floats, Integers, nearest

DIMENSIONS = 64
LEAST_POOL, POOL_PER_PICK = 15_000, 5
SURE_OF_MISTAKE = 0.9


def suggest(
    points: Floats, is_open: NDArray[np.bool_], count: int, fitted: Fit | None = None, seed: int = 0
) -> Integers:
    """The open rows that would teach the most, best first: the centres of the table's clusters,
    and later of the rows in doubt, or else of those that are far from any that was taken."""
    from sklearn.cluster import KMeans  # It takes a second, and most runs never need it.

    pool = np.flatnonzero(is_open)[: max(LEAST_POOL, POOL_PER_PICK * count)]
    if count >= len(pool):
        return pool
    weights: Floats = np.ones(len(pool))
    if fitted and fitted.evidence.can_weigh:
        doubt = 1 - fitted.alone.confidence[pool]
        kept = np.argsort(-doubt, kind="stable")[: max(POOL_PER_PICK * count, len(pool) // 4)]
        pool, weights = pool[kept], doubt[kept] + 1e-3
    elif (taken := points[~is_open][:LEAST_POOL]).size:
        closest = taken[nearest(points[pool], taken, 1)[:, 0]]
        weights = 1.001 - (points[pool] * closest).sum(axis=1)
    own = points[pool]
    own = own @ np.linalg.eigh(own.T @ own)[1][:, -DIMENSIONS:]
    with warnings.catch_warnings(action="ignore"):  # It warns of rows with one embedding.
        kmeans = KMeans(count, max_iter=15, random_state=seed % 2**32)
        clusters = kmeans.fit(own, sample_weight=weights)
    members = clusters.labels_
    distances = np.linalg.norm(own - clusters.cluster_centers_[members], axis=1)
    order = np.lexsort((distances, -np.bincount(members, weights)[members]))
    _, firsts = np.unique(members[order], return_index=True)
    central = order[np.sort(firsts)]
    # Rows of one embedding leave some clusters empty.
    return np.asarray(pool[np.concatenate([central, np.setdiff1d(order, central)])[:count]])


def mistaken(fitted: Fit) -> Integers:
    """The rows whose known answer is surely not what the others imply, the surest first."""
    evidence, form, final = fitted.evidence, fitted.evidence.form, fitted.final
    rows = np.flatnonzero(evidence.is_known & evidence.can_weigh)
    given = form.choices(evidence.known[rows])
    chance = form.confidence(final.chances[rows], given)
    # A rating is seldom sure of one level, but may still rule a far one out.
    is_odd = chance < 0.002 if form.kind == "rating" else final.confidence[rows] >= SURE_OF_MISTAKE
    is_odd &= ~form.agree(final.choices[rows], given)
    return rows[is_odd][np.argsort(chance[is_odd], kind="stable")]
