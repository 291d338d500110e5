"""Live progress: a line for each chain, round and retry as it arrives, under a spinner."""

import textwrap
import time
from typing import Self

from rich.console import Console
from rich.text import Text

from coficot.records import ChainWritten, Event, Paid, Retrying, RoundFinished, Waiting, WaveStarted
from coficot.report.display_names import ROLES
from coficot.report.explanations import answer_of, retry_text
from coficot.report.sanitize import sanitize


class LiveProgress:
    def __init__(self, console: Console, quiet: bool = False) -> None:
        self._console = console
        self._quiet = quiet
        self._doing = "Opening the model"
        self._tokens = 0
        self._started = time.monotonic()
        self._status = console.status(self)

    def __rich__(self) -> Text:
        """Drawn anew with each turn of the spinner, so the time runs on while a call hangs."""
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        return Text(f"{self._doing} · {self._tokens:,} tokens so far · {minutes}:{seconds:02}")

    def __enter__(self) -> Self:
        self._status.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._status.stop()

    def __call__(self, event: Event) -> None:
        match event:
            case WaveStarted(role, size):
                self._doing = f"{ROLES[role].capitalize()}: {size} at once"
            case Paid(_, usage):
                self._tokens += usage.total_tokens
            case ChainWritten(chain):
                answer = textwrap.shorten(answer_of(chain), 60)
                parent = f", from {chain.origin.parent}" if chain.origin else ""
                member = f", by {chain.source}" if chain.source else ""
                self._say(f"chain {chain.id}: {answer} ({chain.tokens} tokens{parent}{member})")
                if chain.check and chain.check.feedback:
                    self._say(f"  {textwrap.shorten(chain.check.feedback, 200)}")
            case RoundFinished(finished) if finished.triage:
                self._say(f"round {finished.number}: {finished.triage.label}")
            case Retrying():  # Even when quiet: nothing else explains the wait.
                self._console.print(Text(sanitize(retry_text(event)), "yellow"), soft_wrap=True)
            case Waiting(reason):
                self._console.print(Text(sanitize(reason), "yellow"), soft_wrap=True)

    def _say(self, line: str) -> None:
        if not self._quiet:
            self._console.print(Text(sanitize(line), "dim"))
