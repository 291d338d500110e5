"""Each row's chance of having a label, by which a promise of recall ranks the rows."""

from dataclasses import replace

from coficot.audit.sample import Floats
from coficot.batch.runner import ProgressDisplay
from coficot.batch.store import Store
from coficot.jobs.predictions import DIGITS
from coficot.jobs.run import JobRun
from coficot.jobs.teaching import Teaching
from coficot.learning import Estimates, fit
from coficot.learning.learner import LEAST_KNOWN


def add_chances(run: JobRun) -> None:
    """Unless the learner has weighed the model, a vote's doubt counts, most for its runner-up."""
    labels, learned, learners = [*run.job.min_recall], run.learned, {}
    if learned and learned.fitted:
        learners = {own: _by_index(learned.teaching, learned.fitted.final, own) for own in labels}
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
    estimates = fit(evidence).alone
    return [_by_index(teaching, estimates, label) for label in teaching.job.min_recall]


def _by_index(teaching: Teaching, estimates: Estimates, label: str) -> Floats:
    assert teaching.form
    place, chances = teaching.form.options.index(label), estimates.chances
    own = chances[:, 0, place] if teaching.form.kind == "label" else chances[:, place, 1]
    return own[teaching.positions[: len(teaching.table.rows)]].astype(float)
