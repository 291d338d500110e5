"""From the tokens that the model writes to the text that the caller sees."""

from collections.abc import Sequence
from typing import Any, NamedTuple

THINK_START, THINK_END = "<think>", "</think>"

# Enough tokens before a new one for its spacing to be decoded as it is in the whole text.
_LOOK_BACK = 4


class VisibleText(NamedTuple):
    text: str
    hidden: int
    """How many tokens of thinking came first."""
    ends: list[int]
    """Where each of the following tokens ends in `text`. Those of a stop string are left out."""


class Detokenizer:
    """Decodes token by token, because stop strings and offsets are needed as it grows."""

    def __init__(
        self,
        tokenizer: Any,
        prompt: Sequence[int],
        stops: Sequence[str],
        thinking: bool,
        held_back: int,
    ) -> None:
        self._tokenizer = tokenizer
        self._stops = [stop for stop in stops if stop]
        self._thinking = thinking
        self._held_back = held_back
        self._before = list(prompt[-_LOOK_BACK:])
        self._pending: list[int] = []
        self._text = ""
        self._ends: list[int] = []
        self._stop_at: int | None = None

    @property
    def stopped(self) -> bool:
        return self._stop_at is not None

    @property
    def in_thought(self) -> bool:
        return self._has_thought and THINK_END not in self._text

    @property
    def text(self) -> str:
        """What is visible so far."""
        return self._text[self._start() : self._stop_at]

    @property
    def thought(self) -> str:
        return self._text[: self._start()].replace(THINK_START, "").replace(THINK_END, "").strip()

    @property
    def _has_thought(self) -> bool:
        return self._thinking or self._text.lstrip().startswith(THINK_START)

    def add(self, token: int) -> None:
        searched = len(self._text)
        self._pending.append(token)
        new = self._decode(self._before + self._pending)[len(self._decode(self._before)) :]
        # A character may take several tokens, of at least a byte each.
        if not new.endswith("\N{REPLACEMENT CHARACTER}") or len(self._pending) > 4 * _LOOK_BACK:
            self._text += new[self._held_back :]
            self._before = self._pending if new else self._before
            self._pending, self._held_back = [], 0
        self._ends.append(len(self._text))
        if self._stops:
            start = self._start()
            found = (self._text.find(s, max(start, searched - len(s) + 1)) for s in self._stops)
            self._stop_at = min((index for index in found if index >= 0), default=None)

    def visible(self) -> VisibleText:
        start, text = self._start(), self.text
        hidden = sum(end <= start for end in self._ends) if start else 0
        ends, previous = [], 0
        for end in self._ends[hidden:]:
            if self.stopped and previous >= len(text):
                break
            previous = min(end - start, len(text))
            ends.append(previous)
        return VisibleText(text, hidden, ends)

    def _start(self) -> int:
        """Where the visible text starts: after the thinking block, if there is one."""
        if not self._has_thought:
            return 0
        return len(self._text) - len(self._text.partition(THINK_END)[2].lstrip())

    def _decode(self, tokens: list[int]) -> str:
        text: str = self._tokenizer.decode(
            tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        return text
