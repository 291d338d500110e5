"""The job's last answers, as its stages left them. The labelling page audits these, with no model.

An audit must grade answers that stand still, and what a person teaches meanwhile would move them.
"""

import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Self

from coficot.batch.database import pack, unpack
from coficot.batch.runner import BatchRunner, NoProgress
from coficot.batch.spending_cap import SpendingCap
from coficot.batch.store import Store
from coficot.jobs.asking import Asker, Asking
from coficot.jobs.page_state import PageState
from coficot.jobs.predictions import Prediction
from coficot.jobs.rows import JobRow
from coficot.jobs.run import JobRun
from coficot.solver import Settings

LEARNER = "the learner alone"

# Format 1.
_TABLE = "CREATE TABLE IF NOT EXISTS last_answers (key TEXT PRIMARY KEY, prediction BLOB NOT NULL)"


class NoModel(Asker):
    """It reads what a model once said, and asks nothing."""

    def __init__(self, store: Store, settings: Settings, last: "LastAnswers | None" = None) -> None:
        cap = SpendingCap(None, None)
        self.runner = BatchRunner((), (), (), [store], cap, NoProgress(), settings, defers=False)
        self.store, self._last = store, last
        self.variant_key = last.variant_key if last else ""

    @property
    def model(self) -> str:
        return self._last.model if self._last else LEARNER

    async def ask(self, name: str, rows: Iterable[JobRow], how: Asking) -> None: ...


@dataclass(frozen=True)
class LastAnswers:
    question: str
    model: str
    variant_key: str
    at: float
    """When the work on them began."""

    @classmethod
    def save(cls, run: JobRun, began: float | None = None) -> Self | None:
        """Unless the run stopped, or answered nothing."""
        store, asker = run.asker.store, run.asker
        if asker.runner.stopped or all(own.answer is None for own in run.predictions):
            return None
        last = cls(run.corrections.question, asker.model, asker.variant_key, began or time.time())
        (state := PageState(store)).put("last_answers", None)
        with store.transaction() as connection:
            connection.execute(_TABLE)
            connection.execute("DELETE FROM last_answers")
            rows = (
                (_key(row), pack(run.predictions[row.index])) for row in run.table.askable_rows()
            )
            connection.executemany("REPLACE INTO last_answers VALUES (?, ?)", rows)
        state.put("last_answers", asdict(last))
        return last

    @classmethod
    def load(cls, run: JobRun) -> Self | None:
        """Into the run, if they answer its question for each of its rows."""
        store = run.asker.store
        saved = PageState(store).get("last_answers")
        if not saved or saved["question"] != run.corrections.question:
            return None
        query = "SELECT prediction FROM last_answers WHERE key = ?"
        with store.transaction() as connection:
            for row in run.table.askable_rows():
                if not (found := connection.execute(query, [_key(row)]).fetchone()):
                    return None
                run.predictions[row.index] = unpack(Prediction, found[0])
        run.asker = NoModel(store, run.settings, last := cls(**saved))
        return last


def _key(row: JobRow) -> str:
    """A gold row is predicted without its answer, and a row that equals it with."""
    return row.key + "+" * bool(row.gold and not row.is_from_page)
