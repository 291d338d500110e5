"""What a checkup found."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from coficot.backends.ledger import Ledger
from coficot.errors import CoficotError
from coficot.records import FREE, Usage


@dataclass(frozen=True, slots=True)
class FeatureSupport:
    works: bool | None
    """`None` where the calls could not tell."""
    detail: str


@dataclass
class BackendFindings:
    """About one backend. What was learned before an error is kept."""

    role: str
    """`generator`, `member`, `judge`, `escalate`, `orm` or `prm`."""
    name: str | None
    server: str | None = None
    software: str | None = None
    supports: dict[str, FeatureSupport] = field(default_factory=dict)
    scores: dict[str, list[float | None]] = field(default_factory=dict)
    """For the `right` and the `wrong` solution: one score, or one a step."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    exit_status: int = 0
    usage: Usage = FREE
    cost: float | None = None

    @contextmanager
    def recording(self) -> Iterator[Ledger]:
        """Keep the bill and any error, so that one broken backend does not hide the others."""
        ledger = Ledger()  # Budgets are for questions; this is a fixed handful of calls.
        try:
            yield ledger
        except CoficotError as error:
            self.error, self.exit_status = str(error), error.exit_status
        self.usage, self.cost = sum(ledger.paid.roles.values(), FREE), ledger.paid.cost


@dataclass(frozen=True, kw_only=True)
class DoctorReport:
    format: Literal[1] = 1
    backends: list[BackendFindings]
    usage: Usage
    cost: float | None
    """Of the backends that have prices."""

    @classmethod
    def of(cls, findings: list[BackendFindings]) -> "DoctorReport":
        costs = [finding.cost for finding in findings if finding.cost is not None]
        usage = sum((finding.usage for finding in findings), FREE)
        return cls(backends=findings, usage=usage, cost=sum(costs) if costs else None)
