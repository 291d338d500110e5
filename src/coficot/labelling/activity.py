"""Work that goes on in the background, as the page shows it."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any

from coficot.batch.runner import RunStatus
from coficot.errors import CoficotError


class Activity:
    """One task at a time. It is also that task's `ProgressDisplay`."""

    def __init__(self) -> None:
        self._task: asyncio.Task[None] | None = None
        self._status: RunStatus | None = None
        self.notes: list[str] = []
        self.error: str | None = None

    @property
    def is_running(self) -> bool:
        return self._task is not None and not self._task.done()

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        self._status, self.notes, self.error = None, [], None
        self._task = asyncio.create_task(work)
        self._task.add_done_callback(self._ended)

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    def begin(self, status: RunStatus) -> None:
        self._status = status

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def view(self) -> dict[str, Any]:
        own = {"running": self.is_running, "error": self.error, "notes": self.notes}
        if not (self.is_running and (status := self._status)):
            return own
        return own | {
            "name": status.name,
            "done": status.done,
            "total": status.questions,
            "tokens": status.spending.usage.total_tokens,
            "cost": status.spending.cost,
            "waiting": status.waiting,
        }

    def _ended(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self.error = str(error) or repr(error)
            if not isinstance(error, CoficotError):
                logging.getLogger(__name__).error("Background work failed.", exc_info=error)
