"""A run's progress: a live bar in a terminal, and a line now and then in a log."""

import threading
import time
from datetime import timedelta
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from coficot.evaluation.standing import Standing
from coficot.report.plain import plain

SECONDS_BETWEEN_LINES = 30
SHOWN_STRATEGIES = 6


class RunProgress:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._standing: Standing | None = None
        self._began = 0.0
        self._said: set[str] = set()
        self._ended = threading.Event()
        self._live = Live(console=console, transient=True, get_renderable=self._view)

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        else:
            threading.Thread(target=self._log, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._live.stop()
        self._say_standing()

    def begin(self, standing: Standing) -> None:
        self._say_standing()
        self._standing, self._began = standing, time.monotonic()
        if standing.done:
            self.say(f"Resuming: {standing.done:,} of {standing.questions:,} are finished.")

    def note(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.say(f"note: {text}", "yellow")

    def say(self, text: str, style: str = "dim") -> None:
        self._console.print(Text(plain(text), style), soft_wrap=True)

    def _log(self) -> None:
        while not self._ended.wait(SECONDS_BETWEEN_LINES):
            self._say_standing()

    def _say_standing(self) -> None:
        if self._standing:
            self.say(self._line(self._standing))

    def _view(self) -> RenderableType:
        if (standing := self._standing) is None:
            return Text("Opening the models", "dim")
        return Group(
            Text(plain(self._line(standing))), ProgressBar(standing.questions, standing.done, 60)
        )

    def _line(self, standing: Standing) -> str:
        parts = [f"{standing.dataset}: {standing.done:,}/{standing.questions:,} questions"]
        new, left = standing.done - standing.free, standing.questions - standing.done
        if new and left and not self._ended.is_set():
            seconds = (time.monotonic() - self._began) / new * left
            parts.append(f"{timedelta(seconds=round(seconds))} left")
        accuracies = [*standing.accuracy.items()][:SHOWN_STRATEGIES]
        parts += [f"{label} {accuracy:.1%}" for label, accuracy in accuracies]
        parts.append(f"{standing.spending.usage.total_tokens:,} tokens")
        if standing.spending.cost is not None:
            parts.append(f"cost {standing.spending.cost:,.4g}")
        if standing.errors:
            parts.append(f"{standing.errors:,} failed")
        return " · ".join(parts)
