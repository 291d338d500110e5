"""Random rows: drawing them for a person to label, and finding them again in the labelled table."""

import math
import random
from array import array
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from coficot.audit import likeness
from coficot.audit.acceptance import risk_of
from coficot.audit.draws import WEIGHT, Draws, Mark, checksum, weights_for_recall
from coficot.audit.error_rate import fewest_labels, usual_labels
from coficot.audit.recall import labels_needed, positives_needed
from coficot.audit.sample import REMOVED, Flags, Floats, Integers, Sample
from coficot.batch.work import digest
from coficot.errors import InputError
from coficot.jobs.rows import CANNOT_TELL, DRAW, DRAWN_FROM, SUGGEST, JobRow, JobTable
from coficot.jobs.settings import JobSettings
from coficot.plurals import counted
from coficot.tables import quote

_ANOTHER_DRAW = "--draw picks random rows"


@dataclass(frozen=True)
class AuditedRows:
    sample: Sample
    scope: str
    """Names the rows that it covers."""
    flaw: str | None = None
    """Why it is no random sample of them."""
    notes: Sequence[str] = field(default_factory=tuple)


class TableDraw:
    """Which of a table's rows are drawn and labelled. Each array has an entry for each row."""

    def __init__(self, table: JobTable) -> None:
        self._table, size = table, len(table.rows)
        self.numbers = np.zeros(size)
        """In the draw, or 0."""
        self.is_open, self.is_labelled, self.is_taught = np.zeros((3, size), bool)
        self.contents, self._checksums = [""] * size, [""] * size
        self._marks: dict[int, Mark] = {}
        for row in table.askable_rows():
            index, is_answered = row.index, row.gold is not None or row.is_skipped
            self.contents[index] = row.content_id
            self._checksums[index] = checksum([*row.texts.values()])
            self.numbers[index] = draw_number(row.marks[DRAW]) if DRAW in row.marks else 0
            self.is_labelled[index] = is_answered and table.audits(row)
            self.is_taught[index] = is_answered and not table.audits(row)
            self.is_open[index] = not is_answered and (
                DRAW in row.marks or SUGGEST not in row.marks
            )
            if mark := _mark(row):
                self._marks[index] = mark

    @property
    def is_recorded(self) -> bool:
        return bool(self._marks)

    @property
    def waiting(self) -> Integers:
        """The drawn rows that have no label yet, in the order in which to label them."""
        rows = np.flatnonzero((self.numbers > 0) & ~self.is_labelled)
        return rows[np.argsort(self.numbers[rows], kind="stable")]

    def extend(
        self, size: int, seed: int, chances: Sequence[Floats] = ()
    ) -> dict[int, dict[str, int | str]]:
        """Bring the draw up to `size` rows, and return the new cells of `MARKS` by index.

        `chances` are each row's of having each label whose recall is to be promised.
        """
        is_drawn = self.numbers > 0
        count, marks = max(size - int(is_drawn.sum()), 0), dict[int, Mark]()
        if not (self.is_open.any() or is_drawn.any()):
            raise InputError("Every row has a gold answer or is suggested, so none can be drawn.")
        if is_drawn.any() and not self._marks:
            # Nothing says which rows that draw was from, so a record would only claim to.
            undrawn = np.flatnonzero(self.is_open & ~is_drawn).tolist()
            rows = list(shuffled(undrawn, seed)[:count])
        else:
            weights = np.full(len(is_drawn), WEIGHT)
            if chances:
                weights[self.is_open] = weights_for_recall([own[self.is_open] for own in chances])
            found, marks = self._draws.extend(count, self.is_open, is_drawn, weights, seed)
            rows = found.tolist()
        self._marks |= marks
        cells: dict[int, dict[str, int | str]] = {i: {DRAWN_FROM: str(m)} for i, m in marks.items()}
        for number, index in enumerate(rows, int(self.numbers.max()) + 1):
            cells.setdefault(index, {})[DRAW] = self.numbers[index] = number
        return cells

    def audited(self, confidence: Floats) -> AuditedRows:
        if not self._marks:
            return self._taken_as_random(confidence)
        askable = np.zeros(len(self.numbers), bool)
        askable[np.asarray(self._table.askable)] = True
        is_excluded = askable & ~self.is_open & ~self.is_labelled
        sample, pools = self._draws.sample(self.is_labelled, is_excluded, self.is_taught)
        notes, covered = [], sample.is_covered.sum()
        if outside := int((self.is_open & ~sample.is_covered).sum()):
            drawn, share = int((self.numbers > 0).sum()), len(sample.rows) / max(covered, 1)
            enough = max(drawn, len(sample.rows) + round(share * outside)) if covered else 2 * drawn
            notes.append(
                f"The audit says nothing of {counted(outside, 'row')}, added or changed since the "
                f"draw. To cover them, --draw {enough} on this table, and label all that it adds."
            )
        if sample.removed:
            notes.append(
                f"Removed or changed since the draw: {counted(sample.removed, 'row')}. A promise "
                "assumes the worst of them, so put them back, or delete both columns of the draw "
                "and draw anew."
            )
        return AuditedRows(sample, digest(sorted(pools)), self._gap() or self._moved(sample), notes)

    @property
    def _draws(self) -> Draws:
        drawn_first = sorted(self._marks, key=lambda index: not self.numbers[index])
        return Draws({index: self._marks[index] for index in drawn_first}, self._checksums)

    def _gap(self) -> str | None:
        last = self.numbers[self.is_labelled].max(initial=0)
        if not len(blank := [n for n in self.numbers[self.waiting] if n <= last]):
            return None
        return (
            f"{counted(len(blank), 'drawn row')} before the last labelled one, from number "
            f"{blank[0]:.0f}, lack a gold answer, and rows that are skipped for being hard leave "
            f"no random sample; fill them in, with {CANNOT_TELL} where you cannot tell"
        )

    def _moved(self, sample: Sample) -> str | None:
        """As when someone lets the rows that the job got wrong teach instead."""
        lost = self.numbers.max() - (self.numbers > 0).sum() - (sample.rows == REMOVED).sum()
        if lost <= 0 or not len(sample.passed_over):
            return None
        return (
            f"some drawn rows have lost their numbers in `{DRAW}`, and the others are no random "
            "sample; put the numbers back"
        )

    def _taken_as_random(self, confidence: Floats) -> AuditedRows:
        """With no record, all that can be done is to look for signs that they are not."""
        is_covered = self.is_open | self.is_labelled
        sample = Sample.unordered(is_covered, np.flatnonzero(self.is_labelled))
        rows, is_picked = np.flatnonzero(is_covered), self.is_labelled[is_covered]
        contents = [self.contents[index] for index in rows]
        return AuditedRows(
            sample,
            digest(sorted(contents)),
            self._gap() or self._sign_of_choice(rows, contents, is_picked, confidence[rows]),
        )

    def _sign_of_choice(
        self, rows: Integers, contents: Sequence[str], is_picked: Flags, confidence: Floats
    ) -> str | None:
        if likeness.were_copied(contents, is_picked):
            return (
                "rows with equal questions were labelled together far more often than a random "
                "draw would have it, and copies of one label are no new evidence; keep the gold "
                "answers only on rows that were drawn at random"
            )
        if likeness.stand_together(is_picked):
            return f"the gold rows stand together, so they are no random sample; {_ANOTHER_DRAW}"
        if likeness.differ(np.nan_to_num(confidence, nan=-1), is_picked):
            return f"the gold rows are easier or harder than the others; {_ANOTHER_DRAW}"
        if is_picked.any():
            words = likeness.Vocabulary.of(some_texts(self._table, rows[is_picked]))
            others = some_texts(self._table, rows[~is_picked])
            if words.has_drifted(np.array([*map(words.novelty, others)])):
                return f"many rows are unlike any of the gold rows; {_ANOTHER_DRAW}"
        return None


def before_labelling(
    job: JobSettings, draw: TableDraw, chances: Sequence[Floats]
) -> tuple[int | None, list[str]]:
    """About how many labels the promises will take, and why."""
    needed, notes = [], []
    if limit := job.max_error:
        needed.append(usual_labels(limit))
        notes.append(
            f"An error of at most {limit:.3g} cannot be shown with under {fewest_labels(limit):,} "
            f"labels, and usually takes about {needed[-1]:,}."
        )
    for place, (label, recall) in enumerate(job.min_recall.items()):
        found = positives_needed(recall, risk_of(1))
        if chances:
            own = chances[place][draw.is_open]
            weights = weights_for_recall([each[draw.is_open] for each in chances]) / WEIGHT
            needed.append(min(labels_needed(recall, risk_of(1), own, weights), len(own)))
            total = f"It seems to be on {own.mean():.1%} of the rows: about {needed[-1]:,} labels."
        else:
            total = f"If it is on 3% of the rows, that is {math.ceil(found / 0.03):,} labels."
        notes.append(
            f"A recall of {recall:.3g} for {quote(label)} takes the evidence of {found:,} random "
            f"rows that have it, with none missed. {total}"
        )
    return max(needed, default=None), notes


def shuffled(indices: Sequence[int], seed: int) -> Sequence[int]:
    """Its first n are a simple random sample, and a larger one holds every smaller one."""
    order = array("q", indices)
    random.Random(seed).shuffle(order)
    return order


def some_texts(table: JobTable, indices: Integers) -> list[str]:
    """Of as many random ones as `likeness` needs."""
    rows = map(table.__getitem__, islice(shuffled(indices.tolist(), 0), likeness.MOST_ROWS))
    return [*map(text_of_row, rows)]


def text_of_row(row: JobRow) -> str:
    return " ".join(text[: likeness.LONGEST_TEXT // len(row.texts)] for text in row.texts.values())


def draw_number(text: str) -> float:
    """Rows that a person marked in some other way have no order."""
    with suppress(ValueError):
        if 1 <= (number := float(text)) < 1e9:
            return number
    return 1


def _mark(row: JobRow) -> Mark | None:
    if (text := row.marks.get(DRAWN_FROM)) is None:
        return None
    if (mark := Mark.read(text)) is None:
        raise InputError(
            f"Row {row.index + 1:,} has {quote(text)} in `{DRAWN_FROM}`, which is not as --draw "
            "wrote it; restore or empty that cell, or upgrade if a newer coficot drew these rows."
        )
    return mark
