"""Better answers from a language model for the fewest tokens, and which of them to trust.

    from coficot import Solver

    trace = Solver().solve("What is 17% of 240?")
    print(trace.answer)

The names below are the public API; docs/api.md describes them. `coficot.strategies` is public too,
and every other submodule is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from coficot.api.job import Job
    from coficot.api.result import JobResult
    from coficot.api.solver import Solver
    from coficot.errors import BackendError, CoficotError, InputError
    from coficot.method.protocols import Generator, OutcomeScorer, StepScorer
    from coficot.method.run import Run
    from coficot.records import (
        Chain,
        ChainWritten,
        Completion,
        Event,
        Failure,
        FieldVote,
        MemberSummary,
        Paid,
        Request,
        Retrying,
        RoundFinished,
        Sampling,
        Task,
        Trace,
        Usage,
        Verdict,
        Waiting,
        WaveStarted,
    )

__all__ = [
    "BackendError",
    "Chain",
    "ChainWritten",
    "CoficotError",
    "Completion",
    "Event",
    "Failure",
    "FieldVote",
    "Generator",
    "InputError",
    "Job",
    "JobResult",
    "MemberSummary",
    "OutcomeScorer",
    "Paid",
    "Request",
    "Retrying",
    "RoundFinished",
    "Run",
    "Sampling",
    "Solver",
    "StepScorer",
    "Task",
    "Trace",
    "Usage",
    "Verdict",
    "Waiting",
    "WaveStarted",
]


def __getattr__(name: str) -> Any:
    # On first use, so that `coficot --help` does not wait for pydantic.
    if name in __all__:
        for home in (
            "errors",
            "records",
            "method.protocols",
            "method.run",
            "api.solver",
            "api.job",
        ):
            if hasattr(module := import_module(f"coficot.{home}"), name):
                return getattr(module, name)
    raise AttributeError(f"module 'coficot' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
