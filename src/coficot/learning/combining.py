"""Weighing the learners' scores and the model's answer by how each did on the known answers."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize, special

from coficot.learning.space import Floats, Integers

PRIOR = 0.3
"""The pull of each weight towards 0, which keeps a few flawless rows from proving too much."""
CONFUSION_PRIOR = 4.0
"""In rows for each label: how much its confusions are taken to be like all the others'."""


def chances(features: Sequence[Floats], weights: Floats) -> Floats:
    """A conditional logit: by row, part and option."""
    logits = sum(float(w) * feature for w, feature in zip(weights, features, strict=True))
    return np.asarray(special.softmax(logits, axis=2), np.float32)


def fit_weights(features: Sequence[Floats], truth: Integers, free: int) -> Floats:
    """Only the first `free` may be negative: no source is evidence against its own answer."""
    stacked = np.stack(features, axis=-1, dtype=float)
    stacked -= np.take_along_axis(stacked, truth[..., None, None], axis=2)

    def loss(weights: Floats) -> tuple[float, Floats]:
        logits = stacked @ weights
        totals = special.logsumexp(logits, axis=2, keepdims=True)
        slope = np.exp(logits - totals).ravel() @ stacked.reshape(-1, len(weights))
        return totals.sum() + PRIOR / 2 * weights @ weights, slope + PRIOR * weights

    bounds = [(None if place < free else 0, None) for place in range(len(features))]
    start = np.full(len(features), 0.5)
    return np.asarray(optimize.minimize(loss, start, jac=True, bounds=bounds).x)


def beats_guessing(features: Sequence[Floats], weights: Floats, truth: Integers) -> bool:
    """Whether the truth is plainly likelier than under an even guess, by Akaike's criterion."""
    own = np.take_along_axis(chances(features, weights), truth[..., None], axis=2)
    return bool(np.log(own * features[0].shape[2] + 1e-30).sum() > len(weights))


def confusions(truth: Integers, said: Integers, labels: int) -> tuple[Floats, Floats]:
    """The log of the chance that the model says one label (the row) if another is true. And, for
    each known answer, its row of that table as the other known answers have it."""
    counts = np.zeros((labels, labels), np.float32)
    np.add.at(counts, (said, truth), 1)
    accuracy = (np.trace(counts) + 1) / (len(truth) + 2)
    prior = np.where(np.eye(labels), accuracy, (1 - accuracy) / (labels - 1))
    counts += CONFUSION_PRIOR * prior
    totals, own = counts.sum(axis=0), np.arange(labels) == truth[:, None]
    return np.log(counts / totals), np.log((counts[said] - own) / (totals - own))
