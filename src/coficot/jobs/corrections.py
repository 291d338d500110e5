"""People's decisions on rows. They are kept in the store with their history, and the newest wins.

Each belongs to the question that it answered. None sets a threshold, since the rows that people
review were picked for being doubtful.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple, dataclass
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
    question TEXT NOT NULL, content TEXT NOT NULL, answer TEXT, at REAL NOT NULL,
    step TEXT NOT NULL, action TEXT, undone INTEGER NOT NULL DEFAULT 0,
    UNIQUE (content, question, at, answer)
);
CREATE INDEX IF NOT EXISTS decisions_by_action ON decisions (action);
CREATE TABLE IF NOT EXISTS imported_files (digest TEXT PRIMARY KEY);
"""
# A saved file repeats the decisions that its page was given, which must not count as new ones.
_INSERT = "INSERT OR IGNORE INTO decisions VALUES (?, ?, ?, ?, ?, ?, 0)"

Step = Literal["teach", "audit", "review", "skip"]


@dataclass(frozen=True, slots=True)
class Decision:
    content: str
    """The row's `content_id`."""
    answer: str | None
    at: float
    step: Step = "review"
    """Only an audit's answers were given with no suggestion in sight."""

    @property
    def settles(self) -> bool:
        """In a review, no answer takes an earlier one back. Elsewhere it is a skip."""
        return self.answer is not None or self.step == "review"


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
        found = _latest(self.history()).items()
        return {content: (own.answer and self.valid(own.answer), own.at) for content, own in found}

    def history(self, content: str | None = None) -> list[Decision]:
        """Of one row or all, the oldest first, without what was undone."""
        return self._history(self.question, bool(self._inherits), content)

    def valid(self, text: str) -> str | None:
        """In the spelling that an answer has."""
        declared, text = self._settings.answer.declared, text.strip()
        if declared and (answer := declared.parse(text)):
            return answer.text
        is_free = declared is None or (self._settings.answer.swap and text == TIE)
        return text if text and is_free else None

    def objection(self, text: str) -> str:
        """Why a text is not `valid`."""
        if (declared := self._settings.answer.declared) is None:
            return "it is empty"
        found = declared.objection(text)
        return "; ".join(found.feedback.splitlines()) if found else f"it is not {declared.form}"

    def decide(self, content: str, answer: str | None, step: Step, action: str) -> None:
        """It is later than what it replaces, even if that came from a clock that runs ahead."""
        at = max([time.time(), *(own.at + 0.001 for own in self.history(content))])
        self._insert(self.question, [Decision(content, answer, at, step)], action)

    def last_action(self) -> str | None:
        query = "SELECT action FROM decisions WHERE question = ? AND action NOT NULL AND NOT undone"
        with self._store.transaction() as connection:
            found = connection.execute(f"{query} ORDER BY rowid DESC", [self.question]).fetchone()
        return found[0] if found else None

    def undo(self, action: str) -> list[Decision]:
        """Its decisions stay in the store, and count no longer."""
        which = "WHERE action = ? AND NOT undone"
        with self._store.transaction() as connection:
            query = f"SELECT content, answer, at, step FROM decisions {which} ORDER BY rowid"
            undone = [Decision(*row) for row in connection.execute(query, [action])]
            connection.execute(f"UPDATE decisions SET undone = 1 {which}", [action])
        return undone

    def take_in(self, path: Path, file: CorrectionsFile) -> Iterator[str]:
        """Once for each version of a file, so that an old one never overrules a later decision.

        Yields a note on any object that the schema's own code refuses, which no page could see.
        """
        saved, declared = path.stat().st_mtime, self._settings.answer.declared
        taken, decided = defaultdict[str, list[Decision]](list), _latest(self.history())
        for own in file.corrections:
            content, _, question = own.id.partition("-")
            is_for_this = question == self.question if question else self._inherits
            if not is_for_this or own.answer is None or self.valid(own.answer) is not None:
                taken[question].append(Decision(content, own.answer, own.at or saved))
                continue
            if content in decided and decided[content].at >= (own.at or saved):
                continue
            given = f"{path} gives row {own.row} the answer {quote(own.answer)}"
            if not (declared and declared.kind == "object"):
                form = declared.form if declared else "an answer"
                raise InputError(f"{given}, which is not {form}; correct or remove it.")
            yield f"{given}, which is left out ({self.objection(own.answer)}); correct it again."
        with self._store.transaction() as connection:
            seen = "INSERT OR IGNORE INTO imported_files VALUES (?)"
            if connection.execute(seen, [digest(repr(file))]).rowcount:
                connection.executemany(
                    _INSERT, ((q, *astuple(own), None) for q in taken for own in taken[q])
                )

    def carry_over(self, wanted: bool) -> Iterator[str]:
        """Take on the last question's corrections if they are `wanted`, or else say they exist."""
        own = _latest(self.history())
        questions = [*reversed(self._others.items()), ("", True)]
        for question, inherits in (pair for pair in questions if pair[0] != self.question):
            history = [old for old in self._history(question, inherits) if old.content not in own]
            if left := sum(bool(self.valid(old.answer or "")) for old in _latest(history).values()):
                if wanted:
                    self._insert(self.question, history)
                else:
                    yield (
                        f"Not used, being for another prompt: {counted(left, 'correction')}"
                        ". If this one only rewords it, --keep-corrections keeps them."
                    )
                return

    def reword(self, reworded: Callable[[str], str]) -> None:
        """Each answer of this question, as when a label gets a new name."""
        with self._store.transaction() as connection:
            connection.create_function("reworded", 1, reworded)
            connection.execute(
                "UPDATE decisions SET answer = reworded(answer) "
                "WHERE question IN (?, ?) AND answer NOT NULL",
                [self.question, "" if self._inherits else self.question],
            )

    def _insert(self, question: str, made: Iterable[Decision], action: str | None = None) -> None:
        with self._store.transaction() as connection:
            connection.executemany(_INSERT, ((question, *astuple(own), action) for own in made))

    def _history(self, question: str, inherits: bool, content: str | None = None) -> list[Decision]:
        query = (
            "SELECT content, answer, at, step FROM decisions WHERE question IN (?, ?) "
            f"AND NOT undone {'AND content = ?' if content else ''} ORDER BY at, rowid"
        )
        values = [question, "" if inherits else question, *filter(None, [content])]
        with self._store.transaction() as connection:
            return [Decision(*row) for row in connection.execute(query, values)]


def _latest(history: Iterable[Decision]) -> dict[str, Decision]:
    return {own.content: own for own in history if own.settles}


def _was_asked(store: Store, table: JobTable) -> bool:
    keys = (f"{row.key}:{how}" for row in table.askable_rows() for how in (None, False))
    return any(map(store.results, keys))
