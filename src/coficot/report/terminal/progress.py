"""Live progress: a line for each chain and round as it arrives, under a spinner."""

import textwrap
from typing import Self

from rich.console import Console
from rich.text import Text

from coficot.records import ChainWritten, Event, Paid, RoundFinished, WaveStarted
from coficot.report.display_names import ROLES
from coficot.report.sanitize import sanitize


class LiveProgress:
    def __init__(self, console: Console, quiet: bool = False) -> None:
        self._console = console
        self._quiet = quiet
        self._status = console.status("Opening the model")
        self._doing = ""
        self._tokens = 0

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
                answer = textwrap.shorten(chain.answer.text, 60) if chain.answer else "no answer"
                parent = f", from {chain.origin.parent}" if chain.origin else ""
                member = f", by {chain.source}" if chain.source else ""
                self._say(f"chain {chain.id}: {answer} ({chain.tokens} tokens{parent}{member})")
            case RoundFinished(finished) if finished.triage:
                self._say(f"round {finished.number}: {finished.triage.label}")
        self._status.update(f"{self._doing} · {self._tokens:,} tokens so far")

    def _say(self, line: str) -> None:
        if not self._quiet:
            self._console.print(Text(sanitize(line), "dim"))
