"""What passes between the method and a generator or scorer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from coficot.errors import CoficotError
from coficot.records.task import Message, Sampling
from coficot.records.usage import FREE, Role, Usage

TOOL_CALLS = "\x00tool_calls "
"""The text of a sample that calls tools is this prefix, then its whole message as JSON."""


@dataclass(frozen=True, slots=True)
class Prefill:
    """A conversation, and the start of the assistant's reply to it."""

    messages: tuple[Message, ...]
    text: str


@dataclass(frozen=True, slots=True)
class Constraint:
    """Holds a reply to a JSON Schema, or to one of some labels. It adds nothing to the prompt."""

    schema: Mapping[str, Any] | None = None
    labels: tuple[str, ...] = ()
    after: str = ""
    """The model reasons freely until it writes this, such as `Answer:`. It is written for a model
    that would end without it, or that has used three quarters of its tokens."""
    rewording: tuple[str, str] | None = None
    """The prompt's words that ask for `after`, and those to send in their place to a server that
    holds the whole reply to a JSON object."""


@dataclass(frozen=True, slots=True)
class Request:
    """One sample. The requests of a wave differ only in `seed`, which counts up by one."""

    role: Role
    messages: tuple[Message, ...]
    sampling: Sampling
    seed: int
    prefill: Prefill | None = None
    """For generators that can continue a reply; `messages` asks any other for the same thing."""
    choices: tuple[str, ...] = ()
    """Ask how likely each of these words is to start the reply, and write nothing."""
    candidates: tuple[str, ...] = ()
    """As `choices`, for whole replies that may share their first tokens. Each is followed until it
    parts from the others. What their probabilities lack of 1 went to other replies."""
    constraint: Constraint | None = None
    """A reply that is not `truncated` obeys it, as far as the backend can enforce it."""
    streamed: bool = False
    """It may be cancelled midway, so it shares no call, and its tokens are counted as they come."""
    enough_tokens: int | None = None
    """The limit where `sampling` has none, unless the model turns out to think before it writes."""


@dataclass(frozen=True, slots=True)
class TeacherForcing(Request):
    """Has the embedded model write the last message's text as its own, for the tokens' scores."""


class Token(NamedTuple):
    end: int
    """Where the token ends in the completion's text, in characters."""
    logprob: float
    """Under the model's own distribution, before temperature and top-p."""
    probe: tuple[float, ...] = ()
    """The token's hidden states, projected on a probe's directions."""


@dataclass(frozen=True, slots=True)
class Completion:
    request: Request
    text: str
    """The new, visible text: no prefill, no stop string and no thinking."""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    thinking_tokens: int = 0
    truncated: bool = False
    tokens: tuple[Token, ...] = ()
    probabilities: tuple[float, ...] = ()
    """One for each of the request's `choices` or `candidates`."""
    share: Usage | None = None
    """This sample's part of the bill, when it shared a call with others."""
    stored: bool = False
    """It came from a run store, and so was paid for earlier."""
    seconds: float = 0.0
    """How long it took when it was first made. Generators leave this alone."""
    thinking: str = ""
    """What a reasoning model thought before `text`, if it shows that."""
    notes: tuple[str, ...] = ()
    """What the user should know about this reply. They go into its question's trace."""

    @property
    def paid(self) -> Usage:
        if self.share is not None:
            return self.share
        return Usage(self.prompt_tokens, 0, self.completion_tokens, self.thinking_tokens, calls=1)


@dataclass(frozen=True, slots=True)
class Failure:
    """A request that got no sample. It is never a vote."""

    request: Request
    error: CoficotError
    retry_after: float | None = None
    """`None` if trying again cannot help; else the least wait in seconds, which may be 0."""
    adapted: bool = False
    """The generator learned what the server refuses, so the retry is immediate and not counted."""
    paid: Usage = FREE
    excused: bool = False
    """The server is failing every request, and a batch waits that out, so it is not counted."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """A scorer's judgement of a chain or of a step."""

    score: float | None
    """From 0 (wrong) to 1 (right), or `None` to abstain."""
    critique: str = ""
    """What is wrong with it, or why the scorer abstains."""
    usage: Usage = FREE
    """This verdict's part of the scorer's bill."""
