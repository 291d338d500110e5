"""Noticing a model that has been silent for a minute, long before its calls time out."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

SILENT_SECONDS = 60.0
MOST_MODELS = 256


class SilenceWatch:
    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._since: dict[str, float] = {}
        """When each model last replied, or was last reported."""

    @contextmanager
    def call(self, model: str) -> Iterator[Callable[[], None]]:
        """Yields what to call when the reply begins."""
        loop, started = asyncio.get_running_loop(), monotonic()
        timer: asyncio.TimerHandle

        def check() -> None:
            nonlocal timer
            left = self._since.get(model, started) + SILENT_SECONDS - monotonic()
            if left > 0:
                timer = loop.call_later(left, check)
            else:
                self._since[model] = monotonic() + 10 * SILENT_SECONDS  # Once is enough.
                self._report(model)

        def heard() -> None:
            timer.cancel()
            if len(self._since) >= MOST_MODELS:  # The endpoint's callers may name any.
                self._since.clear()
            self._since[model] = monotonic()

        timer = loop.call_later(SILENT_SECONDS, check)
        try:
            yield heard
        finally:
            timer.cancel()
