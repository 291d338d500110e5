"""Each row's chance of having a label, by which a promise of recall ranks the rows."""

from dataclasses import replace

import numpy as np

from coficot.audit.draws import RARE
from coficot.audit.sample import Floats
from coficot.batch.runner import ProgressDisplay
from coficot.batch.store import Store
from coficot.jobs.predictions import DIGITS
from coficot.jobs.run import JobRun
from coficot.jobs.teaching import Teaching
from coficot.learning import Estimates, Fit, Form, fit
from coficot.learning.learner import LEAST_KNOWN
from coficot.learning.space import chunks

NEAREST, MOST_NEIGHBOURS = 5, 1000


def add_chances(run: JobRun) -> None:
    """Unless the learner has weighed the model, a vote's doubt counts, most for its runner-up."""
    labels, learned, learners = [*run.job.min_recall], run.learned, {}
    if labels and learned and learned.fitted:
        views = _mean_of_views(learned.fitted)
        for place in map(learned.fitted.evidence.form.options.index, labels):
            views[:, place] = _raised_near_rare(learned.fitted, place, views[:, place])
        learners = {own: _by_index(learned.teaching, views, own) for own in labels}
    for index in run.table.askable if labels else ():
        if (own := run.predictions[index]).answer is None:
            continue
        doubt, chances = 1 - (0.5 if own.confidence is None else own.confidence), {}
        for label in labels:
            chance = float(learners[label][index]) if learners else 0.0
            if not (learned and learned.is_calibrated):
                chance += doubt if own.runner_up == label else doubt / 10
            chances[label] = float(f"{chance:.{DIGITS}g}")
        run.predictions[index] = replace(own, chances=chances)


async def chances_before_asking(
    teaching: Teaching, store: Store, progress: ProgressDisplay
) -> list[Floats]:
    """For a draw: the learner's, of each label in `min_recall`, if it has been taught enough."""
    if teaching.form and len(teaching.known) >= LEAST_KNOWN:
        await teaching.embed(store, progress)
    if teaching.points is None or not (evidence := teaching.evidence({})).can_weigh:
        return []
    chances = _by_label(evidence.form, fit(evidence).alone)
    return [_by_index(teaching, chances, label) for label in teaching.job.min_recall]


def _mean_of_views(fitted: Fit) -> Floats:
    """A few known rows cannot weigh the model on a rare label, so each view counts the same. The
    plain scores also keep their order among the rows whose chance is next to none."""
    evidence, learner = fitted.evidence, fitted.learner
    final = _by_label(evidence.form, fitted.final)
    scores = learner.people.scores(evidence.points) + learner.imitator.scores(evidence.points)
    return np.asarray(
        (final + scores + np.where(np.isnan(evidence.said), final, evidence.said)) / 4
    )


def _raised_near_rare(fitted: Fit, label: int, chances: Floats) -> Floats:
    """The rows that a rare label misses lie near those that it has, though the learner may have
    ruled them out. The nth nearest gets at least the chance of the 2nth likeliest."""
    evidence, points = fitted.evidence, fitted.evidence.points
    is_given = (evidence.said[:, label] > 0.5) | (chances > 0.5)
    has_label = np.where(evidence.is_known, evidence.known[:, label] > 0.5, is_given)
    if not 0 < has_label.mean() < RARE:
        return chances
    others = points[has_label][:MOST_NEIGHBOURS]
    closeness = np.concatenate(
        [
            np.sort(points[rows] @ others.T)[:, -NEAREST:].mean(axis=1)
            for rows in chunks(len(points))
        ]
    )
    ranks = np.argsort(np.argsort(-closeness, kind="stable"), kind="stable")
    return np.asarray(np.maximum(chances, np.sort(chances)[::-1].take(2 * ranks, mode="clip")))


def _by_label(form: Form, estimates: Estimates) -> Floats:
    return estimates.chances[:, 0] if form.kind == "label" else estimates.chances[:, :, 1]


def _by_index(teaching: Teaching, chances: Floats, label: str) -> Floats:
    assert teaching.form
    positions = teaching.positions[: len(teaching.table.rows)]
    return np.asarray(chances[positions, teaching.form.options.index(label)], float)
