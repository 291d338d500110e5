"""Asking for the bare value first. One call's probabilities stand for an endless vote."""

from dataclasses import dataclass, replace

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
    writer: ChainWriter
    """With direct prompts."""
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
        run.pool, probabilities, state.probabilities = [], state.probabilities, []
        try:
            return await self.otherwise(run)
        finally:
            # If nothing better came, as under a budget, what was paid for is still an answer.
            if not run.votes and any(chain.answer for chain in direct):
                run.pool, state.probabilities = direct, probabilities

    def _decides(self, run: Run) -> bool:
        if self.least_confidence is None:
            return bool(self.state.probabilities)
        voted = replace(self.state, rounds=[Round(0, tuple(self.state.pool), run.votes)])
        return conclude(self.consensus, voted).is_settled(self.least_confidence)

    async def _read_probabilities(self) -> None:
        """One call, or one for each order of a pair."""
        prompts, found = self.writer.prompts, []
        requests = prompts.candidate_requests()
        for index, reply in enumerate(await collect(self.writer.generator, requests)):
            if not isinstance(reply, Completion):
                continue
            if sum(reply.probabilities) < LEAST_MASS:
                await self._record(index, reply)
                continue
            # Not scaled up to 1: what went to other replies is doubt too.
            chances = dict(zip(reply.request.candidates, reply.probabilities, strict=True))
            found.append({prompts.unswapped(a, index): chance for a, chance in chances.items()})
            likeliest = max(chances, key=chances.__getitem__)
            await self._record(index, replace(reply, text=likeliest, tokens=(), truncated=False))
        if len(found) == len(requests):
            self.state.probabilities = found

    async def _sample(self) -> None:
        indices = range(len(self.state.chains), min(DIRECT_SAMPLES, self.state.k))
        requests = self.writer.prompts.requests("sampling", 0, indices)
        replies = await collect(self.writer.generator, [*requests.values()])
        for index, reply in zip(requests, replies, strict=True):
            if isinstance(reply, Completion):
                await self._record(index, reply)

    async def _record(self, index: int, reply: Completion) -> None:
        chain = await self.writer.chain(f"{DIRECT}.{index}", steps.of(reply), [reply])
        self.state.chains[chain.id] = chain
        self.listener(ChainWritten(chain))
