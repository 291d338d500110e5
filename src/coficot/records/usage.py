"""What an answer cost."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Literal

Role = Literal[
    "sampling", "triage", "repair", "outcome_scoring", "step_scoring", "escalation", "embedding"
]


@dataclass(frozen=True, slots=True)
class Usage:
    prompt_tokens: int = 0
    cached_tokens: int = 0
    """The part of `prompt_tokens` that a prefix cache served."""
    completion_tokens: int = 0
    thinking_tokens: int = 0
    """The part of `completion_tokens` that was hidden reasoning."""
    calls: int = 0
    waves: int = 0
    """Batches that had to wait for one another."""
    unconfirmed_calls: int = 0
    """Calls that were cancelled or whose reply was lost. They may have been billed."""
    estimated_calls: int = 0
    """Calls whose tokens were estimated from length, because the server reported none."""
    unconfirmed_tokens: int = field(default=0, kw_only=True)
    """The most that the unconfirmed calls can have used. It is in no other count."""
    cache_write_tokens: int = field(default=0, kw_only=True)
    """The part of `prompt_tokens` that was written to a prefix cache, at a higher price."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.cached_tokens + other.cached_tokens,
            self.completion_tokens + other.completion_tokens,
            self.thinking_tokens + other.thinking_tokens,
            self.calls + other.calls,
            self.waves + other.waves,
            self.unconfirmed_calls + other.unconfirmed_calls,
            self.estimated_calls + other.estimated_calls,
            unconfirmed_tokens=self.unconfirmed_tokens + other.unconfirmed_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
        )

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens


FREE = Usage()
LOST = Usage(calls=1, unconfirmed_calls=1)


@dataclass(frozen=True, slots=True)
class Bill(Usage):
    """Usage summed over all roles, with each role's part, and each panel member's."""

    roles: Mapping[Role, Usage] = field(default_factory=dict)
    members: Mapping[str, Usage] = field(default_factory=dict)

    @classmethod
    def of(cls, roles: Mapping[Role, Usage], members: Mapping[str, Usage] | None = None) -> "Bill":
        total = sum(roles.values(), FREE)
        counts = {f.name: getattr(total, f.name) for f in fields(Usage)}
        return cls(**counts, roles=dict(roles), members=dict(members or {}))


@dataclass(frozen=True, slots=True, eq=False)
class Call:
    """A call that has gone out to a model."""

    id: str
    role: Role
    worst: Usage
    """The most that it can use."""
    worst_cost: float | None


def estimate_tokens(text: str) -> int:
    """For text that nobody counted: English and maths average about four characters a token."""
    return math.ceil(len(text) / 4)
