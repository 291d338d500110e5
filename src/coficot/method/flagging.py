"""Which chains to refine, and from which step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from coficot.method.run import Run
from coficot.method.voting import ranked
from coficot.records import Chain, Origin, Step


@dataclass(frozen=True, slots=True)
class Flaw:
    chain: Chain
    kept: int
    """How many of the chain's steps are frozen."""
    rejected: Step | None = None
    """The step after those, or `None` where the chain only lacks an ending."""
    feedback: str = ""

    @property
    def origin(self) -> Origin:
        return Origin(self.chain.id, self.kept, bool(self.rejected), self.feedback)


@dataclass(frozen=True)
class Flagging:
    """Section 3.3: the first step of each chain that scores under `threshold`."""

    threshold: float = 0.5
    weakest_share: float | None = None
    """Flag instead the weakest step of each chain in this bottom share of the pool."""
    limit: int | None = None
    """If given, flag at most this many chains, and only those that can change the vote."""
    mode: Literal["threshold", "weakest"] | None = None
    """By default `weakest` if its share is given, or if the scores only rank steps."""

    async def find_flaws(self, run: Run) -> list[Flaw]:
        """At most one for each chain. A clean chain has none, and so never copies itself."""
        chains = await run.score_steps(contenders(run) if self.limit else run.pool)
        if not self._flags_weakest(run):
            flagged = [first_bad_step(chain, self.threshold) for chain in chains]
        else:
            share = 0.5 if self.weakest_share is None else self.weakest_share
            low = {chain.id for chain in ranked(run.pool)[::-1][: math.ceil(len(run.pool) * share)]}
            flagged = [weakest_step(chain) if chain.id in low else None for chain in chains]
            run.note(
                "These step scores have no natural threshold, so the weakest step is flagged in "
                f"each chain that ranks in the lowest {share:.0%} of the pool."
            )
        flaws = []
        for chain, index in zip(chains, flagged, strict=True):
            if index is not None:
                flaws.append(self.flaw_at(run, chain, index))
            elif chain.answer is None:
                flaws.append(Flaw(chain, max(len(chain.steps) - chain.truncated, 0)))
        return flaws[: self.limit]

    def flaw_at(self, run: Run, chain: Chain, index: int) -> Flaw:
        step, templates = chain.steps[index], run.prompts.templates
        # A score that only ranks steps says nothing about how likely a mistake is.
        template = templates.feedback_weakest if self._flags_weakest(run) else templates.feedback
        feedback = step.critique or run.prompts.fill(template, score=f"{step.score:.2f}")
        return Flaw(chain, index, step, feedback)

    def _flags_weakest(self, run: Run) -> bool:
        by_default = self.weakest_share is not None or run.steps_rank_only
        return self.mode == "weakest" if self.mode else by_default


def first_bad_step(chain: Chain, threshold: float) -> int | None:
    return next((index for index, score in _step_scores(chain) if score < threshold), None)


def weakest_step(chain: Chain) -> int | None:
    return min(_step_scores(chain), key=lambda pair: pair[1], default=(None, 0))[0]


def contenders(run: Run) -> Sequence[Chain]:
    """The chains worth checking, most decisive first: those of the two leading answers.

    Moving one of them changes the lead by up to twice its weight, where a stray chain would
    first have to land on one of the two. With no answer yet, any chain would decide the vote.
    """
    by_id = {chain.id: chain for chain in run.pool}
    return [by_id[chain_id] for answer in run.votes[:2] for chain_id in answer.chains] or run.pool


def _step_scores(chain: Chain) -> list[tuple[int, float]]:
    return [(index, s.score) for index, s in enumerate(chain.steps) if s.score is not None]
