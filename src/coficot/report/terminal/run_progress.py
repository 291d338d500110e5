"""A run's progress: a bar in a terminal, a changing line in a notebook, and lines in a log."""

import threading
import time
from datetime import timedelta
from importlib import import_module
from typing import Any, Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from coficot.batch.runner import RunStatus
from coficot.report.sanitize import sanitize

SECONDS_BETWEEN_LINES = 30
SHOWN_RATES = 6


class RunProgress:
    def __init__(self, console: Console, unit: str = "questions") -> None:
        self._console, self._unit = console, unit
        self._status: RunStatus | None = None
        self._began = 0.0
        self._has_resumed = False
        self._said: set[str] = set()
        self._ended = threading.Event()
        self._live = Live(console=console, transient=True, get_renderable=self._view)

    def __enter__(self) -> Self:
        if self._console.is_jupyter:
            display = import_module("IPython.display").display
            line = display({"text/plain": "Opening the models"}, raw=True, display_id=True)
            threading.Thread(target=self._update, args=[line], daemon=True).start()
        elif self._console.is_interactive:
            self._live.start()
        else:
            threading.Thread(target=self._log, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._live.stop()
        self._say_status()

    def begin(self, status: RunStatus) -> None:
        self._say_status()
        self._status, self._began = status, time.monotonic()
        if status.done and not self._has_resumed:
            self._has_resumed = True
            self.say(f"Resuming: {status.done:,} of {status.questions:,} are finished.")

    def note(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.say(f"note: {text}", "yellow")

    def say(self, text: str, style: str = "dim") -> None:
        self._console.print(Text(sanitize(text), style), soft_wrap=True)

    def _update(self, line: Any) -> None:
        while not self._ended.wait(0.5):
            if self._status:
                line.update({"text/plain": self._line(self._status)}, raw=True)
        line.update({"text/plain": ""}, raw=True)

    def _log(self) -> None:
        while not self._ended.wait(SECONDS_BETWEEN_LINES):
            self._say_status()

    def _say_status(self) -> None:
        if self._status:
            self.say(self._line(self._status))

    def _view(self) -> RenderableType:
        if (status := self._status) is None:
            return Text("Opening the models", "dim")
        return Group(
            Text(sanitize(self._line(status))), ProgressBar(status.questions, status.done, 60)
        )

    def _line(self, status: RunStatus) -> str:
        parts = [f"{status.name}: {status.done:,}/{status.questions:,} {self._unit}"]
        new, left = status.done - status.reused, status.questions - status.done
        if new and left and not self._ended.is_set():
            seconds = (time.monotonic() - self._began) / new * left
            parts.append(f"{timedelta(seconds=round(seconds))} left")
        rates = [*status.rates.items()][:SHOWN_RATES]
        parts += [f"{label} {rate:.1%}" for label, rate in rates]
        parts.append(f"{status.spending.usage.total_tokens:,} tokens")
        if status.spending.cost is not None:
            parts.append(f"cost {status.spending.cost:,.4g}")
        if unconfirmed := status.spending.usage.unconfirmed_tokens:
            parts.append(f"up to {unconfirmed:,} more in lost calls")
        if status.errors:
            parts.append(f"{status.errors:,} failed")
        if status.waiting and not self._ended.is_set():
            parts.append(status.waiting)
        return " · ".join(parts)
