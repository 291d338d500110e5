"""What gold rows say of each label, and of the table as a whole."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from coficot.answers.declared import AnswerType, Scale
from coficot.audit.estimates import Interval, proportion, totals
from coficot.audit.sample import REMOVED, Floats, Sample
from coficot.solver import Settings
from coficot.solver.grading import TIE

SHOWN_CONFUSIONS = 10


@dataclass(frozen=True, slots=True)
class LabelQuality:
    gold: int
    """The graded rows that truly have it."""
    precision: Interval | None
    recall: Interval | None
    """Of the answers alone, with no credit for rows that are marked for review."""


@dataclass(frozen=True, slots=True)
class Confusion:
    gold: str
    answer: str
    rows: int


@dataclass(frozen=True, slots=True)
class TrueFigures:
    shares: Mapping[str, Interval] | None = None
    mean: Interval | None = None
    win_rate: Mapping[str, Interval] | None = None
    """Of each of two replies. A tie counts half."""


def labels_of(settings: Settings) -> list[str]:
    labels = [*(settings.answer.labels or ())]
    return [*(labels or "AB"), TIE][:3] if settings.answer.swap else labels


def labels_in(answer: str | None, declared: AnswerType | None) -> list[str]:
    if answer is None:
        return []
    return list(json.loads(answer)) if declared and declared.kind == "labels" else [answer]


def quality(
    settings: Settings, answers: Sequence[str | None], golds: Sequence[str], stands_for: Floats
) -> dict[str, LabelQuality]:
    """Of the labels that some graded row has, or was given."""
    said, true = (_vectors(settings, own) > 0 for own in (answers, golds))
    return {
        label: LabelQuality(
            int(has.sum()),
            proportion(has[given], stands_for[given]),
            proportion(given[has], stands_for[has]),
        )
        for label, given, has in zip(labels_of(settings), said.T, true.T, strict=True)
        if given.any() or has.any()
    }


def confusions(answers: Sequence[str | None], golds: Sequence[str]) -> list[Confusion]:
    pairs = Counter((g, a) for g, a in zip(golds, answers, strict=True) if a not in (None, g))
    return [Confusion(g, str(a), rows) for (g, a), rows in pairs.most_common(SHOWN_CONFUSIONS)]


def true_figures(
    settings: Settings,
    sample: Sample,
    answers: Sequence[str | None],
    golds: Mapping[int, str],
    askable: Sequence[int],
) -> TrueFigures:
    """`answers` and `golds` are by index. A row that is neither covered nor known could be any."""
    declared, labels = settings.answer.declared, labels_of(settings)
    lost, rows = _lost_share(sample, golds), [*sample.seen, *sample.passed_over]
    sample = replace(sample, rows=np.array([index for index in rows if index in golds], int))
    if not (len(sample.seen) and (labels or isinstance(declared, Scale))):
        return TrueFigures()
    outside = [index for index in askable if not sample.is_covered[index]]
    unknown = [answers[index] for index in outside if index not in golds]
    covered = _sum(settings, compress(answers, sample.is_covered))
    known = _sum(settings, (golds[index] for index in outside if index in golds))
    answered = _sum(settings, golds.values())
    said = _vectors(settings, [answers[index] for index in sample.seen])
    true = _vectors(settings, [golds[index] for index in sample.seen])

    def means(columns: Floats | None = None, reach: float = 1.0) -> list[Interval]:
        def of(vectors: Floats) -> Floats:
            return vectors if columns is None else vectors @ columns

        value, low, high = totals(sample, of(covered), of(said), of(true), reach)
        low, high = low - lost * value, high + lost * (sample.is_covered.sum() - value)
        ends = np.array([value + of(_sum(settings, unknown)), low, high + len(unknown)])
        ends = (ends + of(known)).clip(of(answered), of(answered) + len(askable) - len(golds))
        ends = (ends / len(askable)).round(12)
        return [Interval(*own) for own in ends.T.tolist()]

    if isinstance(declared, Scale):
        (own,), width = means(reach=0.5), declared.high - declared.low
        ends = (declared.low + width * end for end in (own.estimate, own.low, own.high))
        return TrueFigures(mean=Interval(*ends))
    shares = dict(zip(labels, means(), strict=True))
    if not settings.answer.swap:
        return TrueFigures(shares)
    wins = means(np.array([[1, 0], [0, 1], [0.5, 0.5]]))
    return TrueFigures(shares, win_rate=dict(zip(labels, wins, strict=False)))


def _lost_share(sample: Sample, golds: Mapping[int, str]) -> float:
    """At most this much of the table is like the drawn rows that a person could not tell, or
    removed for what they are. It could have any answer."""
    is_lost = np.array([index not in golds for index in sample.rows.tolist()], bool)
    if not (is_lost.any() and (share := proportion(is_lost, np.ones(len(is_lost))))):
        return 0.0
    undrawn = sample.is_covered.sum() + sample.removed - len(is_lost)
    removed_anyway = (sample.removed - (sample.rows == REMOVED).sum()) / max(undrawn, 1)
    return max(share.high - float(removed_anyway), 0.0)


def _vectors(settings: Settings, answers: Sequence[str | None]) -> Floats:
    """A row for each: which labels it has, or its rating from 0 to 1."""
    if isinstance(declared := settings.answer.declared, Scale):
        middle = (declared.low + declared.high) / 2
        ratings = np.array([[middle if own is None else float(own)] for own in answers])
        return np.asarray((ratings - declared.low) / (declared.high - declared.low)).reshape(-1, 1)
    places = {label: place for place, label in enumerate(labels_of(settings))}
    vectors = np.zeros((len(answers), len(places)))
    for row, answer in enumerate(answers):
        vectors[row, [places[own] for own in labels_in(answer, declared) if own in places]] = 1
    return vectors


def _sum(settings: Settings, answers: Iterable[str | None]) -> Floats:
    counts, total = Counter(answers), _vectors(settings, []).sum(axis=0)
    different = [*counts]
    for start in range(0, len(different), 256):
        part = different[start : start + 256]
        total += np.array([counts[own] for own in part]) @ _vectors(settings, part)
    return np.asarray(total)
