"""People's decisions on rows. They are kept in the store with their history, and the newest wins.

Each belongs to the question that it answered. None sets a threshold, since the rows that people
review were picked for being doubtful.
"""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from coficot.batch.store import Store
from coficot.batch.work import digest
from coficot.errors import InputError
from coficot.jobs.rows import JobRow, JobTable
from coficot.jobs.settings import JobSettings
from coficot.plurals import counted
from coficot.solver import Settings
from coficot.solver.grading import TIE
from coficot.tables import limits, quote

# Format 1. Release 0.1's files name no question: theirs is '', and it holds for those that
# `inherit`, which are the ones that that release was asking.
_TABLES = """
CREATE TABLE IF NOT EXISTS questions (
    id TEXT PRIMARY KEY, prompt TEXT NOT NULL, inherits INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS decisions (
    question TEXT NOT NULL, content TEXT NOT NULL, answer TEXT, at REAL NOT NULL
);
CREATE INDEX IF NOT EXISTS decisions_by_row ON decisions (content);
CREATE TABLE IF NOT EXISTS imported_files (digest TEXT PRIMARY KEY);
"""


@dataclass(frozen=True, slots=True)
class Correction:
    id: str
    """The row's `content_id`, and after a hyphen its question's."""
    row: int
    """Where it stood, for people who read the file."""
    answer: str | None
    """`None` takes an earlier one back."""
    at: float | None = None
    """In seconds since 1970. Without it, the file's own time counts."""


@dataclass(frozen=True, slots=True)
class CorrectionsFile:
    format: Literal[1]
    corrections: list[Correction]


def read_corrections(path: Path) -> CorrectionsFile:
    with limits.open_text(path, limits.MAX_DOCUMENT_BYTES) as file:
        text = file.read()
    try:
        return TypeAdapter(CorrectionsFile).validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "the text"
        raise InputError(
            f"{path} is not a format 1 file of corrections ({place}: {problem['msg']}); "
            "save it again from the review page."
        ) from None


class Corrections:
    """Those of one question. Adding a label, or changing the model, leaves it the same question."""

    def __init__(self, store: Store, job: JobSettings, settings: Settings, table: JobTable) -> None:
        self._store, self._settings, answer = store, settings, settings.answer
        asked = f"{settings.method.system_prompt or ''} {job.prompt}".casefold().split()
        kind = answer.declared and answer.declared.kind
        self.question = digest(asked, kind, answer.scale)[:8]
        with store.transaction() as connection:
            connection.executescript(_TABLES)
            known = dict(connection.execute("SELECT id, inherits FROM questions ORDER BY rowid"))
            self.is_new = bool(known) and self.question not in known
            """The store has only seen other questions."""
            self._inherits = known.get(self.question)
            if self._inherits is None:
                self._inherits = not known if store.is_empty else _was_asked(store, table)
            self._others = {own: bool(inherits) for own, inherits in known.items()}
            row = self.question, job.prompt, self._inherits
            connection.execute("REPLACE INTO questions VALUES (?, ?, ?)", row)

    def id_of(self, row: JobRow) -> str:
        return f"{row.content_id}-{self.question}"

    def answers(self) -> dict[str, str]:
        """By `content_id`. Without those that are no longer valid, as after a label is dropped."""
        return {content: answer for content, (answer, _) in self.latest().items() if answer}

    def latest(self) -> dict[str, tuple[str | None, float]]:
        """Each row's last decision and its time, even if that took an answer back."""
        found = self._latest(self.question, bool(self._inherits)).items()
        return {content: (own and self.valid(own), at) for content, (own, at) in found}

    def valid(self, text: str) -> str | None:
        """In the spelling that an answer has."""
        declared, text = self._settings.answer.declared, text.strip()
        if declared and (answer := declared.parse(text)):
            return answer.text
        is_free = declared is None or (self._settings.answer.swap and text == TIE)
        return text if text and is_free else None

    def decide(self, decisions: Iterable[tuple[str, str | None]]) -> None:
        """Each is a `content_id`, and a valid answer or `None`."""
        now = time.time()
        self._insert((self.question, content, answer, now) for content, answer in decisions)

    def take_in(self, path: Path, file: CorrectionsFile) -> None:
        """Once for each version of a file, so that an old one never overrules a later decision."""
        with self._store.transaction() as connection:
            seen = "INSERT OR IGNORE INTO imported_files VALUES (?)"
            if connection.execute(seen, [digest(repr(file))]).rowcount:
                self._insert(list(self._decisions(path, file)))

    def carry_over(self, wanted: bool) -> Iterator[str]:
        """Take on the last question's corrections if they are `wanted`, or else say they exist."""
        own = self._latest(self.question, bool(self._inherits))
        questions = [*reversed(self._others.items()), ("", True)]
        for question, inherits in (pair for pair in questions if pair[0] != self.question):
            found = self._latest(question, inherits).items()
            if left := [(c, a, at) for c, (a, at) in found if a and c not in own and self.valid(a)]:
                if wanted:
                    self._insert((self.question, *decision) for decision in left)
                else:
                    yield (
                        f"Not used, being for another prompt: {counted(len(left), 'correction')}"
                        ". If this one only rewords it, --keep-corrections keeps them."
                    )
                return

    def _decisions(
        self, path: Path, file: CorrectionsFile
    ) -> Iterator[tuple[str, str, str | None, float]]:
        saved, declared = path.stat().st_mtime, self._settings.answer.declared
        for own in file.corrections:
            content, _, question = own.id.partition("-")
            is_for_this = question == self.question if question else self._inherits
            if is_for_this and own.answer is not None and self.valid(own.answer) is None:
                raise InputError(
                    f"{path} gives row {own.row} the answer {quote(own.answer)}, which is not "
                    f"{declared.form if declared else 'an answer'}; correct or remove it."
                )
            yield question, content, own.answer, own.at or saved

    def _insert(self, rows: Iterable[tuple[str, str, str | None, float]]) -> None:
        with self._store.transaction() as connection:
            connection.executemany("INSERT INTO decisions VALUES (?, ?, ?, ?)", rows)

    def _latest(self, question: str, inherits: bool) -> dict[str, tuple[str | None, float]]:
        query = (
            "SELECT content, answer, at FROM decisions WHERE question IN (?, ?) ORDER BY at, rowid"
        )
        with self._store.transaction() as connection:
            rows = connection.execute(query, [question, "" if inherits else question])
            return {content: (answer, at) for content, answer, at in rows}


def _was_asked(store: Store, table: JobTable) -> bool:
    keys = (f"{row.key}:{how}" for row in table.askable_rows() for how in (None, False))
    return any(map(store.results, keys))
