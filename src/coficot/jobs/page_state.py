"""What the labelling page keeps in the store besides decisions, for any later run to honour.

A table that is labelled in a spreadsheet carries its marks and gold answers in columns. These are
the same marks and answers, laid over the rows as they are read, so the audit treats both alike.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from coficot.batch.store import Store
from coficot.errors import InputError
from coficot.jobs.corrections import Corrections, Decision
from coficot.jobs.draw import draw_number
from coficot.jobs.rows import DRAW, DRAWN_FROM, SUGGEST, JobRow, JobTable
from coficot.jobs.settings import JobSettings
from coficot.solver import Settings
from coficot.solver.grading import Grader

USUAL_LIMIT = 0.05
GOLD = "coficot_audit"
"""Stands for the gold column of a table that has none."""

# Format 1. A row is known by its `content_id`, and by how many equal rows come before it.
_TABLES = """
CREATE TABLE IF NOT EXISTS page_values (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS page_marks (
    content TEXT, copy INTEGER, name TEXT, value TEXT NOT NULL, PRIMARY KEY (content, copy, name)
);
"""

Labels = dict[str, str]
"""Each with its description, which may be empty."""


class PageState:
    def __init__(self, store: Store) -> None:
        self._store = store
        with store.transaction() as connection:
            connection.executescript(_TABLES)

    @property
    def is_used(self) -> bool:
        return self.get("drawn_in_file") is not None

    def get(self, name: str) -> Any:
        with self._store.transaction() as connection:
            found = connection.execute("SELECT json FROM page_values WHERE name = ?", [name])
            return next((json.loads(text) for (text,) in found), None)

    def put(self, name: str, value: Any) -> None:
        with self._store.transaction() as connection:
            connection.execute("REPLACE INTO page_values VALUES (?, ?)", [name, json.dumps(value)])

    def edited_labels(self, given: Labels) -> Labels | None:
        """The page's, and any given since. If the user has dropped one, their own list stands."""
        edit = self.get("labels")
        if not edit or not edit["given"].keys() <= given.keys():
            return None
        since = {name: own for name, own in given.items() if edit["given"].get(name) != own}
        is_renamed = edit["given"].keys() - edit["edited"].keys()
        return dict(edit["edited"]) | {n: own for n, own in since.items() if n not in is_renamed}

    def save_labels(self, given: Labels, edited: Labels) -> None:
        self.put("labels", {"given": given, "edited": edited})

    def save_marks(self, marks: Iterable[tuple[str, int, Mapping[str, object]]]) -> None:
        rows = ((content, copy, n, str(v)) for content, copy, own in marks for n, v in own.items())
        with self._store.transaction() as connection:
            connection.executemany("REPLACE INTO page_marks VALUES (?, ?, ?, ?)", rows)

    async def lay_over(
        self,
        table: JobTable,
        corrections: Corrections,
        job: JobSettings,
        settings: Settings,
        for_page: bool,
    ) -> JobSettings:
        """Returns the job with the audit's settings. Only the page sees a draw with no labels."""
        audited, decided = audit_answers(corrections.history()), corrections.answers()
        # Rows that were drawn in the file since then would break the order of the page's.
        is_in_order = self.get("drawn_in_file") == table.drawn
        if for_page and not is_in_order:
            self._forget_draw(table.drawn)
        marks = defaultdict[tuple[str, int], dict[str, str]](dict)
        with self._store.transaction() as connection:
            for content, copy, name, value in connection.execute("SELECT * FROM page_marks"):
                if content in decided if name == SUGGEST else is_in_order and (for_page or audited):
                    marks[content, copy][name] = value
        for row, content, copy in _with_copies(table) if marks else ():
            if own := marks.get((content, copy)):
                mark(table, row, {**own, **row.marks})
        if not (await fill_in(table, drawn_rows(table), audited, settings) or for_page):
            return job
        limit = job.max_error or (None if job.min_recall else self.get("max_error") or USUAL_LIMIT)
        return job.model_copy(update={"gold": job.gold or GOLD, "max_error": limit})

    def mark_taught(self, table: JobTable, corrections: Corrections) -> None:
        """They were picked for what they teach, so no audit may draw them or speak for them.

        A row that a draw could have picked stays open: the sample is no random one of the rest.
        """
        if taught := {own.content for own in corrections.history() if own.step == "teach"}:
            taught = (taught & corrections.answers().keys()) - table.held_out
        new = []
        for row, content, copy in _with_copies(table) if taught else ():
            if content in taught and not (row.gold or row.marks.keys() & {SUGGEST, DRAWN_FROM}):
                mark(table, row, {**row.marks, SUGGEST: "1"})
                new.append((content, copy, {SUGGEST: 1}))
        self.save_marks(new)

    def _forget_draw(self, drawn_in_file: int) -> None:
        with self._store.transaction() as connection:
            connection.execute("DELETE FROM page_marks WHERE name != ?", [SUGGEST])
        self.put("drawn_in_file", drawn_in_file)


def drawn_rows(table: JobTable) -> list[int]:
    """In their order."""
    rows = (row for row in table.askable_rows() if DRAW in row.marks) if table.drawn else ()
    return [index for _, index in sorted((draw_number(row.marks[DRAW]), row.index) for row in rows)]


def described_labels(settings: Settings) -> Labels:
    return {name: settings.answer.meanings.get(name, "") for name in settings.answer.labels or ()}


def audit_answers(history: Iterable[Decision]) -> dict[str, str | None]:
    """By `content_id`. `None` where a person could not tell."""
    return {own.content: own.answer for own in history if own.step == "audit"}


def mark(table: JobTable, row: JobRow, marks: Mapping[str, str]) -> JobRow:
    if DRAW in marks and DRAW not in row.marks:
        table.drawn += 1
        vars(table).pop("held_out", None)
    table.rows[row.index] = row = replace(row, marks=marks)
    return row


async def fill_in(
    table: JobTable, drawn: Iterable[int], audited: Mapping[str, str | None], settings: Settings
) -> list[JobRow]:
    """Gives drawn rows their audit answers as gold, and returns the rows that changed.

    Only the start of a draw is a random sample, so those after a row with no answer must wait.
    """
    changed, has_gap = [], False
    for row in map(table.__getitem__, drawn):
        if (row.gold or row.is_skipped) and not row.is_from_page:
            continue
        new = replace(row, gold=None, is_skipped=False, is_from_page=False)
        if not has_gap and row.content_id in audited:
            new = await _audited(row, audited[row.content_id], settings) or new
        has_gap = not new.is_from_page
        if new != row:
            table.gold += (new.gold is not None) - (row.gold is not None)
            table.rows[row.index] = new
            changed.append(new)
    return changed


async def _audited(row: JobRow, answer: str | None, settings: Settings) -> JobRow | None:
    """`None` if the answer is no longer valid, as after its label is dropped."""
    assert row.task
    if row.is_from_page and answer == (row.gold and row.gold.text):
        return row
    try:
        gold = await Grader(row.task, settings).read(answer, "An audit") if answer else None
    except InputError:
        return None
    return replace(row, gold=gold, is_skipped=gold is None, is_from_page=True)


def _with_copies(table: JobTable) -> Iterator[tuple[JobRow, str, int]]:
    seen = Counter[str]()
    for row in table.askable_rows():
        yield row, (content := row.content_id), seen[content]
        seen[content] += 1
