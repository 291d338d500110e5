"""The log. Serving never waits for it: lines that a reader leaves unread are dropped."""

import logging
import os
import threading
from collections import deque
from contextlib import suppress
from typing import TextIO

from prometheus_client import Counter

LOG = logging.getLogger("coficot.server")
MOST_WAITING_LINES = 10_000
FLUSH_SECONDS = 0.05
EXIT_SECONDS = 1.0

DROPPED = Counter(
    "coficot_log_lines_dropped", "Lines that the log's reader was too slow for.", registry=None
)


class BackgroundHandler(logging.Handler):
    """Writes to the descriptor itself: a thread stuck in a buffered stream would block the exit."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._descriptor = stream.fileno()
        self._lines: deque[str] = deque()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._write_until_closed, name="log", daemon=True)
        self._thread.start()

    def emit(self, record: logging.LogRecord) -> None:
        if len(self._lines) < MOST_WAITING_LINES:
            self._lines.append(self.format(record))
        else:
            DROPPED.inc()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(EXIT_SECONDS)
        super().close()

    def _write_until_closed(self) -> None:
        # In batches, since waking this thread for each line would slow the requests.
        while not self._closing.wait(FLUSH_SECONDS):
            self._write()
        self._write()

    def _write(self) -> None:
        lines = [self._lines.popleft() for _ in range(len(self._lines))]
        content = "".join(f"{line}\n" for line in lines).encode(errors="replace")
        with suppress(OSError):
            while content:
                content = content[os.write(self._descriptor, content) :]
        DROPPED.inc(content.count(b"\n"))
