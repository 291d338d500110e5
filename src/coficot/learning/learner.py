"""The learner: what people's answers and the model's say about every row."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from coficot.learning import combining
from coficot.learning.forms import Form
from coficot.learning.ridge import Ridge, fit_ridge
from coficot.learning.space import Floats, Integers, chunks, nearest

MOST_TAUGHT = 6000
MOST_IMITATED = 3000
"""The people's and the model's answers that are fitted, in time that grows as their cube."""
LEAST_KNOWN = 30
"""With fewer of people's answers, they cannot weigh the model, which is then taken as right."""
SAMPLE = 1000
RIVALS = 5


@dataclass(frozen=True)
class Evidence:
    """Answers are a `Form`'s vectors, by row, and NaN where there is none."""

    form: Form
    points: Floats
    names: Floats
    """The point of each label's name and description. A rating has none."""
    known: Floats
    """People's answers. An audit's must never be here."""
    said: Floats
    """The model's."""
    is_one_sided: bool = False
    """People's answers cover only a part of the table, or only what nothing can answer. They then
    only teach."""

    @cached_property
    def is_known(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.known[:, 0])

    @cached_property
    def is_said(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.said[:, 0])

    @cached_property
    def random_rows(self) -> Integers:
        """The first that nobody answered. Ask about them whatever the learner thinks: they show
        how far it agrees with the model, which with nothing known is all there is to go by."""
        others = np.flatnonzero(~self.is_known)
        if self.can_weigh:
            return others[: np.clip(len(others) // 10, LEAST_KNOWN, 100)]
        return others[: np.clip(len(others) // 20, 100, 600)]

    @cached_property
    def can_weigh(self) -> bool:
        """Whether people's answers are enough to tell how often anything is right."""
        known = self.known[self.is_known]
        return len(known) >= LEAST_KNOWN and not self.is_one_sided and (known != known[0]).any()


@dataclass(frozen=True)
class Estimates:
    chances: Floats
    """By row, part and option. Of one label: `chances[row, 0, label]`."""
    choices: Integers
    confidence: Floats

    @classmethod
    def of(cls, form: Form, chances: Floats) -> Self:
        choices = form.best(chances)
        doubt = 1 - form.confidence(chances, choices)
        if form.kind == "label" and form.width > RIVALS + 1:
            # Among the surest rows, the runner-up marks the errors, and a long tail of far labels
            # does not. The square leaves the doubtful rows as they were.
            runner_up = np.partition(chances[:, 0], -2, axis=1)[:, -2]
            doubt = np.minimum(doubt, RIVALS * (runner_up + doubt**2))
        return cls(chances, choices, 1 - doubt)


@dataclass(frozen=True)
class Learner:
    """Plain arrays, which apply to any row."""

    form: Form
    people: Ridge
    """Fitted to people's answers and the labels' names."""
    imitator: Ridge
    """Fitted to the model's answers."""
    alone: Floats
    """The weights of the features of a row that the model was not asked about."""
    together: Floats
    """And of one that it was. Empty if there was nothing to weigh the model by."""
    confusions: Floats

    def predict(self, points: Floats, said: Floats | None = None) -> Estimates:
        """`said` is the model's answer to each. Without `together`, keep that answer instead."""
        return self.weigh([self.people.scores(points), self.imitator.scores(points)], said)

    def weigh(self, scores: list[Floats], said: Floats | None = None) -> Estimates:
        def of(rows: slice) -> Floats:
            own = [view[rows] for view in scores]
            if said is None or not self.together.size:
                return combining.chances(self.form.features(own, None), self.alone)
            features = self.form.features(own, said[rows])
            if self.confusions.size:
                features.append(self.confusions[self.form.choices(said[rows])])
            return combining.chances(features, self.together)

        return Estimates.of(self.form, np.concatenate([*map(of, chunks(len(scores[0]) or 1))]))

    def arrays(self) -> dict[str, NDArray[Any]]:
        """For `numpy.savez`, which needs no pickle for them."""
        own = {name: getattr(self, name) for name in ("alone", "together", "confusions")}
        for name in ("form", "people", "imitator"):
            part = getattr(self, name)
            own |= {f"{name}.{n}": np.asarray(getattr(part, n)) for n in part.__dataclass_fields__}
        return own

    @classmethod
    def from_arrays(cls, saved: Mapping[str, NDArray[Any]]) -> Self:
        kind, options, within = (saved[f"form.{n}"].tolist() for n in Form.__dataclass_fields__)
        people, imitator = (
            Ridge(saved[f"{name}.centres"], saved[f"{name}.weights"])
            for name in ("people", "imitator")
        )
        form = Form(kind, tuple(options), within)
        return cls(form, people, imitator, saved["alone"], saved["together"], saved["confusions"])


@dataclass(frozen=True)
class Fit:
    """A learner, and its view of the rows that it was fitted on. No row has taught itself."""

    evidence: Evidence
    learner: Learner
    alone: Estimates
    """Without the model's answer to the row."""
    final: Estimates
    """With it, where there is one and people's answers can weigh it."""

    @property
    def accuracy(self) -> float | None:
        """Of `alone`, over all the rows and not the known ones, which may be the hardest."""
        return float(self.alone.confidence.mean()) if self.evidence.can_weigh else None


def fit(evidence: Evidence) -> Fit:
    form, known, said = evidence.form, evidence.known, evidence.said
    people, by_people = _fit_ridge(evidence, known, MOST_TAUGHT)
    imitator, by_imitator = _fit_ridge(evidence, said, MOST_IMITATED)
    scores = [by_people, by_imitator]
    nothing: Floats = np.empty(0)

    def features(rows: Integers, with_model: bool) -> list[Floats]:
        return form.features([own[rows] for own in scores], said[rows] if with_model else None)

    truth = known if evidence.can_weigh else np.where(np.isnan(known), said, known)
    rows = _answered(truth, MOST_IMITATED)
    alone = np.r_[np.zeros(form.level_features), 1.0, 0.0]
    if len(rows) >= LEAST_KNOWN:
        own = features(rows, with_model=False)
        alone = combining.fit_weights(own, form.choices(truth[rows]), form.level_features)
    learner = Learner(form, people, imitator, alone, nothing, nothing)
    caution = _caution(evidence, learner, scores) if evidence.can_weigh else 1.0
    learner = replace(learner, alone=alone * caution)
    unasked = learner.weigh(scores)

    rows = _answered(known + said, MOST_IMITATED)
    if not evidence.can_weigh or len(rows) < LEAST_KNOWN:
        return Fit(evidence, learner, unasked, unasked)
    if _are_one_sided(evidence, unasked):
        return fit(replace(evidence, is_one_sided=True))
    own, right, table = features(rows, with_model=True), form.choices(known[rows]), nothing
    if form.kind == "label":
        table, left_out = combining.confusions(right[:, 0], said[rows].argmax(axis=1), form.width)
        own.append(left_out[:, None])
    together = combining.fit_weights(own, right, form.level_features)
    if form.kind == "label" and not combining.beats_guessing(own, together, right):
        return fit(replace(evidence, is_one_sided=True))
    together *= caution
    learner = replace(learner, together=together, confusions=table)

    final, asked = unasked.chances.copy(), evidence.is_said
    final[asked] = learner.weigh([view[asked] for view in scores], said[asked]).chances
    final[rows] = combining.chances(own, together)
    return Fit(evidence, learner, unasked, Estimates.of(form, final))


def _caution(evidence: Evidence, learner: Learner, scores: list[Floats]) -> float:
    """What to multiply the weights by, for known rows that are not a random sample.

    A suggested row is often its cluster's only label, so leaving it out understates the learner,
    and weights fitted to that overstate it elsewhere. As in Efron's .632 rule, the truth is taken
    to lie between the two. Each known row stands for the rows that are nearest to it.
    """
    known = np.flatnonzero(evidence.is_known)[:MOST_TAUGHT]
    others = np.flatnonzero(~evidence.is_known)[:SAMPLE]
    if not len(others):
        return 1.0

    def confidence(rows: Integers, factor: float) -> float:
        scaled = replace(learner, alone=learner.alone * factor)
        return float(scaled.weigh([view[rows] for view in scores]).confidence.mean())

    stand_ins = known[nearest(evidence.points[others], evidence.points[known], 1)[:, 0]]
    target = 0.632 * confidence(stand_ins, 1) + 0.368 * confidence(others, 1)
    return next((f for f in np.arange(1, 0.3, -0.05) if confidence(others, f) < target + 0.01), 0.3)


def _are_one_sided(evidence: Evidence, alone: Estimates) -> bool:
    """Whether the model finds the random rows plainly unlike the known ones, as it does when the
    top of a sorted table was labelled."""
    form, is_said = evidence.form, evidence.is_said
    known = np.flatnonzero(evidence.is_known & is_said)
    others = evidence.random_rows[is_said[evidence.random_rows]]
    if len(others) <= 0.8 * max(len(evidence.random_rows), LEAST_KNOWN):
        return False
    counts = np.nansum(evidence.known, axis=0)

    def surprise(rows: Integers) -> Floats:
        said = evidence.said[rows]
        differs = ~form.agree(alone.choices[rows], form.choices(said))
        return np.array([differs.mean(), (said[:, counts == 0] > 0.5).any(axis=1).mean()])

    # Good and Turing: a random sample misses about as many rows' labels as it has seen once.
    by_chance = np.array([0.1, (counts == 1).sum() / evidence.is_known.sum()])
    noise = (1 / len(known) + 1 / len(others)) ** 0.5
    return bool((surprise(others) - surprise(known) > by_chance + noise * np.r_[1.5, 1]).any())


def _fit_ridge(evidence: Evidence, answers: Floats, most: int) -> tuple[Ridge, Floats]:
    """And its scores of every row."""
    rows, names = _answered(answers, most), evidence.names
    ridge, left_out = fit_ridge(
        np.concatenate([evidence.points[rows], names]),
        np.concatenate([answers[rows], np.eye(len(names), evidence.form.width, dtype="f4")]),
    )
    scores = ridge.scores(evidence.points)
    scores[rows] = left_out[: len(rows)]
    return ridge, scores


def _answered(answers: Floats, most: int) -> Integers:
    return np.flatnonzero(~np.isnan(answers[:, 0]))[:most]
