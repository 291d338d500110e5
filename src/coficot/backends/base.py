"""What every backend offers: who answers, what it can do, and its replies."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from coficot.method.protocols import ScorerCapabilities
from coficot.records import Chain, Completion, Failure, Request, Role, Task, Usage, Verdict

ReportUsage = Callable[[Usage], None]
"""Takes all that a call has used so far, which counts if no reply to it is ever delivered."""
BeforeCall = Callable[[Sequence[Request]], Awaitable[ReportUsage]]
"""Awaited just before a call goes out, with the requests that share it."""


async def unrecorded(requests: Sequence[Request]) -> ReportUsage:
    """The `BeforeCall` of a caller that keeps no ledger."""
    return lambda usage: None


@dataclass(frozen=True, slots=True)
class Identity:
    """Who answers. A stored reply needs the same `model`, `revision` and `settings`."""

    model: str
    revision: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The backend's settings that change its output, as JSON values. Never a key or a header."""
    server: str | None = None


@dataclass(frozen=True, slots=True)
class Capabilities:
    """What a backend can do. A server's may shrink as it refuses things."""

    n: int = 1
    """The most samples that one call can give."""
    prefill: bool = False
    """It can continue a reply from a given start."""
    logprobs: bool = False
    """Its completions carry their tokens' log-probabilities."""
    logits: bool = False
    """It can score text without writing any: a request's `choices`, and a `TeacherForcing`."""
    candidates: bool = False
    """It may give the probabilities of a request's `candidates`."""
    constraints: bool = False
    """It obeys a request's `constraint`, or asks its server to. Any other ignores it."""


@runtime_checkable
class Backend(Protocol):
    """A language model. Constructing one does no I/O and imports nothing heavy."""

    @property
    def capabilities(self) -> Capabilities:
        """As far as they are known, which before `open` is from the settings alone."""
        ...

    @property
    def notes(self) -> Sequence[str]:
        """What has been learned about the model or server that changes results."""
        ...

    async def open(self) -> Identity:
        """Load the model or reach the server, paying for no call. Later calls return at once."""
        ...

    def generate(
        self, requests: Sequence[Request], before_call: BeforeCall = unrecorded
    ) -> AsyncGenerator[Completion | Failure, None]:
        """As `Generator.generate`. No call goes out before `before_call` has returned for it."""
        ...

    async def aclose(self) -> None: ...


class ScoringBackend(Protocol):
    """A scorer that outlives a question: a reward model, or a user's own."""

    @property
    def capabilities(self) -> ScorerCapabilities: ...

    async def open(self) -> Identity | None:
        """`None` if nothing tells this scorer from another, so that its scores are not stored."""
        ...

    async def review(
        self, role: Role, task: Task, chains: Sequence[Chain]
    ) -> Sequence[Sequence[Verdict]]:
        """For each chain, one verdict in `outcome_scoring`, or one a step in `step_scoring`."""
        ...

    async def aclose(self) -> None: ...
