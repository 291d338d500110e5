"""What the method needs from outside. Any class with the right method will do."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from typing import Protocol

from coficot.records import Chain, Completion, Failure, Request, Task, Verdict


class Generator(Protocol):
    def generate(self, requests: Sequence[Request]) -> AsyncGenerator[Completion | Failure, None]:
        """Yield one reply for each request, as each finishes. Closing this cancels the rest.

        A reply holds the very request object that it answers. Budgets rely on a request costing
        at most one call: to try again, yield a `Failure` with `retry_after`.
        """
        ...


class OutcomeScorer(Protocol):
    async def score_chains(self, task: Task, chains: Sequence[Chain]) -> Sequence[Verdict]:
        """One verdict for each chain: is its answer right?"""
        ...


class StepScorer(Protocol):
    async def score_steps(self, task: Task, chains: Sequence[Chain]) -> Sequence[Sequence[Verdict]]:
        """For each chain, one verdict for each of its steps."""
        ...


@dataclass(frozen=True, slots=True)
class ScorerCapabilities:
    """What a scorer declares about itself. The defaults of the settings follow from it."""

    costs_calls: bool = False
    """It makes a call for each chain, which a budget must reserve."""
    ranks_only: bool = False
    """Its scores order chains and steps, but 0.5 is no threshold."""
    scores_agreement: bool = False
    """It is free and informative enough to check even chains that agree."""
