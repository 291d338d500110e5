"""Asking for the bare value first. One call's probabilities stand for an endless vote."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from coficot.method import steps
from coficot.method.consensus import Consensus, conclude
from coficot.method.run import Run
from coficot.method.sampling import ChainWriter, collect
from coficot.method.state import DIRECT, RunState
from coficot.method.strategies import Strategy
from coficot.records import ChainWritten, Completion, Listener, Round, StopReason

LEAST_MASS = 0.5
"""With less probability than this on all the answers, the model meant to say something else."""
DIRECT_SAMPLES = 3
"""The fewest whose agreement settles a question."""


@dataclass(frozen=True)
class DirectStage:
    """A strategy that hands the question to `otherwise` unless direct replies decide it.

    A call that fails here is not reported: the samples that follow will meet the same failure.
    """

    state: RunState
    writers: Sequence[ChainWriter]
    """With direct prompts: one for each member of a panel."""
    listener: Listener
    consensus: Consensus
    otherwise: Strategy
    has_probabilities: bool
    least_confidence: float | None = None
    """If given, `otherwise` reasons, and takes every question that is less sure than this."""

    async def __call__(self, run: Run) -> StopReason | None:
        state = self.state
        if self.has_probabilities:
            await self._read_probabilities()
        if not state.probabilities and self.least_confidence is not None:
            await self._sample()
        run.pool = direct = run.chains
        if self._decides(run):
            return "probabilities" if state.probabilities else "settled"
        if self.least_confidence is None and sum(bool(c.answer) for c in direct) >= state.k:
            return "all_sampled"  # The reply came without probabilities, and is the one sample.
        run.pool, probabilities, state.probabilities = [], state.probabilities, []
        try:
            return await self.otherwise(run)
        finally:
            # If nothing better came, as under a budget, what was paid for is still an answer.
            if not run.votes and any(chain.answer for chain in direct):
                run.pool, state.probabilities = direct, probabilities

    def _decides(self, run: Run) -> bool:
        if self.least_confidence is None:
            # A reply that came without probabilities is as good as the one sample that is wanted.
            is_enough = self.state.k == 1 and any(chain.answer for chain in run.chains)
            return bool(self.state.probabilities) or is_enough
        voted = replace(self.state, rounds=[Round(0, tuple(self.state.pool), run.votes)])
        return conclude(self.consensus, voted).is_settled(self.least_confidence)

    async def _read_probabilities(self) -> None:
        """A call for each member, or two for a pair. A panel's probabilities are their mean."""
        asked = [(writer, writer.prompts.candidate_requests()) for writer in self.writers]
        waves = await asyncio.gather(*(collect(w.generator, requests) for w, requests in asked))
        found, weights = [], []
        for place, (writer, replies) in enumerate(zip(self.writers, waves, strict=True)):
            own = [
                await self._chances(writer, place * len(replies) + order, reply)
                for order, reply in enumerate(replies)
                if isinstance(reply, Completion)
            ]
            if len(own) == len(replies):
                found.append(own)
                weights.append(writer.member.weight if writer.member else 1.0)
            elif writer.member:
                self.state.note(f"The member {writer.member.name} gave no direct reply.")
        if found and all(map(all, found)):
            self.state.probabilities = [
                {answer: fmean([own[answer] for own in order], weights) for answer in order[0]}
                for order in zip(*found, strict=True)
            ]

    async def _chances(
        self, writer: ChainWriter, index: int, reply: Completion
    ) -> dict[str, float]:
        """By answer, or empty. Not scaled up to 1: what went to other replies is doubt too."""
        if sum(reply.probabilities) < LEAST_MASS:
            await self._record(writer, index, reply)
            return {}
        chances = dict(zip(reply.request.candidates, reply.probabilities, strict=True))
        likeliest = max(chances, key=chances.__getitem__)
        await self._record(
            writer, index, replace(reply, text=likeliest, tokens=(), truncated=False)
        )
        return {writer.prompts.unswapped(a, index): chance for a, chance in chances.items()}

    async def _sample(self) -> None:
        indices = range(len(self.state.chains), min(DIRECT_SAMPLES, self.state.k))
        step = len(self.writers)
        await asyncio.gather(
            *(self._write(own, indices[place::step]) for place, own in enumerate(self.writers))
        )

    async def _write(self, writer: ChainWriter, indices: range) -> None:
        requests = writer.prompts.requests("sampling", 0, indices)
        replies = await collect(writer.generator, [*requests.values()])
        for index, reply in zip(requests, replies, strict=True):
            if isinstance(reply, Completion):
                await self._record(writer, index, reply)

    async def _record(self, writer: ChainWriter, index: int, reply: Completion) -> None:
        chain = await writer.chain(f"{DIRECT}.{index}", steps.of(reply), [reply])
        self.state.chains[chain.id] = chain
        self.listener(ChainWritten(chain))
