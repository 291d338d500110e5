"""What a listener hears while a question is being answered."""

from collections.abc import Callable
from dataclasses import dataclass

from coficot.records.chain import Chain
from coficot.records.trace import Round
from coficot.records.usage import Role, Usage


@dataclass(frozen=True, slots=True)
class WaveStarted:
    role: Role
    size: int


@dataclass(frozen=True, slots=True)
class ChainWritten:
    chain: Chain


@dataclass(frozen=True, slots=True)
class RoundFinished:
    round: Round


@dataclass(frozen=True, slots=True)
class Paid:
    """A call has ended. A question that fails or is cancelled still reports each of its calls."""

    role: Role
    usage: Usage
    cost: float | None = None
    call: str = ""
    """The call's id."""
    unconfirmed_cost: float | None = None
    """`usage.unconfirmed_tokens` in money."""


@dataclass(frozen=True, slots=True)
class Retrying:
    """Requests that failed for one reason are about to be sent again."""

    reason: str
    size: int
    number: int
    """Which retry this is, from 1."""
    most: int
    """The `retries` setting."""
    seconds: float
    """The pause before it."""


@dataclass(frozen=True, slots=True)
class Waiting:
    """A server is slow, limited or down, and the question goes on waiting for it."""

    reason: str


Event = WaveStarted | ChainWritten | RoundFinished | Paid | Retrying | Waiting
Listener = Callable[[Event], None]
