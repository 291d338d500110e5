"""What is asked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["number", "math", "choice", "date", "text", "code", "sql"]
DeclaredKind = Literal["label", "labels", "rating", "object", "code", "sql"]

Message = Mapping[str, Any]
"""A chat message in OpenAI's shape: a `role`, and `content` as text or as a list of parts."""

NONE_OF_THESE = "none of these"

_WHICH_IS_BETTER = (
    "Request:\n{}\n\nReply A:\n{}\n\nReply B:\n{}\n\n"
    "Which reply follows the request more exactly and truthfully? Neither its length nor its "
    "position counts."
)


def text_of(message: Message) -> str:
    """The message's text, without its images or other parts."""
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if part.get("type") == "text")


@dataclass(frozen=True, slots=True)
class Sampling:
    """How to sample. `None` leaves a field to the next layer: the settings, then the model."""

    temperature: float | None = None
    top_p: float | None = None
    max_tokens: int | None = None
    stop: tuple[str, ...] = ()
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Further fields of the request's body, such as `response_format`."""


@dataclass(frozen=True, slots=True)
class Task:
    """A conversation whose last user turn asks a question with a short final answer."""

    messages: tuple[Message, ...]
    sampling: Sampling = Sampling()
    kind: Kind | None = None
    """Inferred from the question when not given."""
    fixed_format: bool = False
    """The messages already say how to reply, so no instructions are added, nor steps repaired."""
    swapped: tuple[Message, ...] = ()
    """For judging two replies: `messages` with the two exchanged. Both orders are then asked."""
    row: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """The caller's own data for this question. No model sees it."""
    examples: tuple[tuple[str, str], ...] = ()
    """Like questions, each with its answer's text. The model sees them as earlier turns."""
    shortlist: tuple[str, ...] = ()
    """The only labels to offer. The answer is `NONE_OF_THESE` if the model wants another."""
    text_spans: tuple[tuple[int, int], ...] = field(default=(), compare=False)
    """The parts of the question that are the text to extract from, and no instruction."""

    @classmethod
    def ask(cls, question: str, kind: Kind | None = None) -> "Task":
        return cls(({"role": "user", "content": question},), kind=kind)

    @classmethod
    def pair(cls, question: str, first: str, second: str) -> "Task":
        """Which of two replies to `question` is better: the labels are `A` and `B`."""
        given, swapped = (
            cls.ask(_WHICH_IS_BETTER.format(question, *replies)).messages
            for replies in ((first, second), (second, first))
        )
        return cls(given, swapped=swapped)

    @property
    def question(self) -> str:
        return next((text_of(m) for m in reversed(self.messages) if m.get("role") == "user"), "")
