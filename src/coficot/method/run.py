"""All that a strategy can see and do. The built-in strategies use nothing else."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from coficot.errors import BudgetSpent, InputError
from coficot.method.checking import Checker
from coficot.method.consensus import Consensus
from coficot.method.prompts import PromptBuilder
from coficot.method.sampling import ChainWriter, ModelSampler, Sampler, collect
from coficot.method.scoring import Scorers
from coficot.method.state import RunState, position
from coficot.method.stopping import Decision, Progress, StoppingRule
from coficot.method.voting import Aggregator, weighted_vote
from coficot.records import (
    Answer,
    Chain,
    ChainWritten,
    CheckResult,
    Completion,
    Failure,
    Listener,
    Origin,
    Request,
    Role,
    Round,
    RoundFinished,
    Step,
    StopReason,
    Triage,
    Vote,
)

MOST_IDLE_CALLS = 10_000
MOST_FAILED_WAVES = 3
"""After this many waves in a row give no chain, the backend is taken to be down."""
_NOT_CHECKED_IN_TIME = CheckResult("unchecked", "The time ran out before the check had ended.")


class RunEnded(BaseException):
    """Nothing more can be drawn. A strategy's `except Exception` must not catch this and loop."""

    def __init__(self, stop: StopReason) -> None:
        self.stop = stop


class Run:
    """One question, while a strategy works on it. See docs/strategies.md."""

    def __init__(
        self,
        state: RunState,
        prompts: PromptBuilder,
        sampler: Sampler,
        scorers: Scorers,
        *,
        aggregate: Aggregator = weighted_vote,
        consensus: Consensus | None = None,
        checker: Checker | None = None,
        writer: ChainWriter | None = None,
        listener: Listener | None = None,
        prompt_cost: float = 0.0,
        deadline: float | None = None,
    ) -> None:
        """`prompt_cost` is the prompt's price in completion tokens, and `deadline` is on
        `time.monotonic`'s clock. A replay has no `writer`."""
        self.prompts, self.aggregate = prompts, aggregate
        self._state, self._sampler, self._scorers = state, sampler, scorers
        self._consensus, self._checker = consensus or Consensus(), checker
        self._writer, self._listener = writer, listener
        self._prompt_cost, self._deadline = prompt_cost, deadline
        self._receiving = asyncio.Lock()

    # What is known

    @property
    def question(self) -> str:
        return self.prompts.task.question

    @property
    def remaining(self) -> int:
        """Samples that `k` still allows."""
        return self._state.k - self._state.drawn

    @property
    def running(self) -> int:
        """Chains that have been started, and have not yet been received."""
        return self._state.running

    @property
    def chains(self) -> list[Chain]:
        """Every chain so far, voting or not."""
        return self._state.in_order()

    @property
    def pool(self) -> list[Chain]:
        """The chains that vote. Assign to it to drop or add some."""
        return self._latest(self._state.pool)

    @pool.setter
    def pool(self, chains: Iterable[Chain]) -> None:
        self._state.pool = list(dict.fromkeys(self._ids(chains)))

    @property
    def votes(self) -> tuple[Vote, ...]:
        """The pool's answers, winner first."""
        return self.aggregate(self.pool)

    @property
    def progress(self) -> Progress:
        """What a stopping rule decides on."""
        pool, seconds, waves_left = self.pool, self._state.wave_seconds, None
        if self._deadline is not None and seconds:
            waves_left = int((self._deadline - time.monotonic()) / seconds)
        tokens = sum([chain.tokens for chain in pool])
        in_samples = self._prompt_cost / (tokens / len(pool)) if tokens else 0.0
        left = self.remaining + self.running
        return Progress(pool, left, in_samples, waves_left, self._state.members)

    def decide(self, rule: StoppingRule) -> Decision:
        """How many more samples `rule` wants, or why none. It sees an object field by field."""
        return self._consensus.decide(rule, self.progress)

    def note(self, text: str) -> None:
        """Tell the user something, in the trace."""
        self._state.note(str(text))

    def end_round(self, triage: Triage | None = None) -> None:
        """Record the pool and its vote in the trace."""
        state = self._state
        state.rounds.append(Round(len(state.rounds), tuple(state.pool), self.votes, triage))
        if self._listener:
            self._listener(RoundFinished(state.rounds[-1]))

    # Sampling

    def limit_to(self, k: int) -> None:
        """Lower `k`. A pair of replies is still judged once in each order."""
        state, orders = self._state, 2 if self.prompts.task.swapped else 1
        state.k = min(state.k, max(k, orders, state.drawn))

    async def sample(self, n: int) -> list[Chain]:
        """Draw `n` more chains into the pool, or as many as `k` and the budget allow.

        It waits for the whole wave: short chains finish first, and would bias the vote.
        """
        if not (self._checker and self._checker.can_pass and isinstance(n, int) and n > 0):
            return await self._sample_wave(n)
        # Any chain may pass and end the work, so the waves start small.
        chains, state = list[Chain](), self._state
        while not chains or (len(chains) < n and self.remaining and not state.passed):
            size = 2 * state.drawn if self.votes else state.drawn // 4
            chains += await self._sample_wave(min(max(size, 1), n - len(chains)))
        return chains

    async def _sample_wave(self, n: int) -> list[Chain]:
        async with self._receiving:
            started, wave = time.monotonic(), list[str]()
            while not wave:  # A wave whose calls all failed is drawn again.
                self._start(n, separately=False)
                wave = await self._receive(whole_wave=True)
                if n == 0:
                    break
            self._state.wave_seconds = time.monotonic() - started
            wave.sort(key=self._sampler.index)
            self._state.pool += wave
            return self._latest(wave)

    def start(self, n: int) -> None:
        """Start `n` more chains without waiting for them. Each can end, or be stopped, alone."""
        self._start(n, separately=True)

    def _start(self, n: int, separately: bool) -> None:
        if not isinstance(n, int) or n < 0:
            raise InputError(f"A strategy asked for {n!r:.40} chains; ask for a whole number.")
        self._end_if_passed()
        state = self._state
        if count := min(n, state.k - state.drawn):
            self._sampler.start(range(state.drawn, state.drawn + count), separately)
            state.drawn += count
            state.running += count
            state.failed_waves += 1
        elif state.drawn == state.k and not state.running:
            raise RunEnded("all_sampled")

    async def next(self) -> Chain | None:
        """Wait for the next started chain, which joins the pool. `None` when none is running."""
        async with self._receiving:
            ids = await self._receive(whole_wave=False)
            self._state.pool += ids
            return self._state.chains[ids[0]] if ids else None

    async def cancel(self) -> None:
        """Stop the running chains. Those that had already ended join the pool."""
        if self._state.running:
            await self._sampler.cancel()
            self._state.failed_waves = 0
            while await self.next():
                pass

    # Scoring

    @property
    def can_answer_briefly(self) -> bool:
        """Whether the first few tokens of a reply to a `triage` request are no thought."""
        return self._model.skips_thinking or not any(c.thinking_tokens for c in self.pool)

    @property
    def can_score(self) -> bool:
        return self._scorers.scores_chains

    @property
    def can_score_steps(self) -> bool:
        return self._scorers.steps is not None

    @property
    def default_scorers(self) -> frozenset[str]:
        """Of `orm` and `prm`, those that lead to further calls although nobody named them."""
        return self._scorers.defaults

    @property
    def scores_agreement(self) -> bool:
        """Whether scores are free and telling enough to check even chains that agree."""
        return self._scorers.scores_agreement

    @property
    def steps_rank_only(self) -> bool:
        """Whether step scores only order steps, so that no threshold means anything."""
        return self._scorers.steps_rank_only

    @contextmanager
    def without_scorers(self, chains: bool = False, steps: bool = False) -> Iterator[None]:
        """Within this, the run has no scorer of chains, or none of steps."""
        scorers = self._scorers
        self._scorers = scorers.without(chains, steps)
        try:
            yield
        finally:
            self._scorers = scorers

    async def score(self, chains: Iterable[Chain] | None = None) -> list[Chain]:
        """The chains, by default the pool's, with outcome scores if there is a scorer."""
        ids = list(self._state.pool) if chains is None else self._ids(chains)
        if self.can_score and not self._state.passed:
            await self._scorers.score_chains(self._state, ids)
        return self._latest(ids)

    async def score_steps(self, chains: Iterable[Chain]) -> list[Chain]:
        """The chains with step scores, if there is a scorer."""
        self._end_if_passed()
        await self._scorers.score_steps(self._state, ids := self._ids(chains))
        return self._latest(ids)

    # Refining

    @property
    def can_refine(self) -> bool:
        """Not in a replay, nor for replies without steps, nor after a scorer has failed."""
        blocked = not self.prompts.asks_for_steps or self._state.scorer_failed
        return self._writer is not None and not blocked

    @property
    def next_round(self) -> int:
        """The number for new refined chains. A round that failed halfway has chains but no vote."""
        written = [position(chain_id)[0] for chain_id in self._state.chains]
        return 1 + max([0, len(self._state.rounds) - 1, *written])

    async def complete(self, requests: Sequence[Request]) -> list[Completion | Failure]:
        """One wave of any requests to the model, with the replies in their order."""
        self._end_if_passed()
        return await collect(self._model.generator, requests)

    async def write(self, requests: Sequence[Request]) -> list[Completion | None]:
        """`complete`, for text that goes into chains. If every call fails, the run ends."""
        replies = await self.complete(requests)
        self._end_if_all_failed(replies)
        return [reply if isinstance(reply, Completion) else None for reply in replies]

    async def read_answer(self, text: str, *, finished: bool = True) -> Answer | None:
        return await self._model.reader.read(text, finished=finished)

    async def add_chain(
        self,
        chain_id: str,
        steps: tuple[Step, ...],
        replies: Sequence[Completion],
        origin: Origin | None = None,
    ) -> Chain:
        """Record the chain that `replies` wrote. It votes only once it is put in the pool."""
        return await self._record(await self._model.chain(chain_id, steps, replies, origin))

    async def write_fresh(
        self,
        origins: Sequence[Origin | None],
        round_number: int,
        role: Role = "repair",
        writer: ChainWriter | None = None,
    ) -> list[Chain]:
        """A chain from the question alone for each origin, outside the pool and `k`."""
        self._end_if_passed()
        if self._state.greedy:  # The same model would repeat itself, and another needs one try.
            origins = origins[:1] if writer else ()
        if not origins:
            return []
        sampler = ModelSampler(writer or self._model, role, round_number)
        replies: list[Chain | Failure] = []
        try:
            sampler.start(range(len(origins)))
            while ended := await sampler.next():
                if isinstance(ended, Chain):
                    ended = await self._record(
                        replace(ended, origin=origins[sampler.index(ended.id)])
                    )
                replies.append(ended)
        finally:
            await sampler.cancel()
        self._end_if_all_failed(replies)
        return sorted((c for c in replies if isinstance(c, Chain)), key=lambda c: position(c.id))

    @property
    def _model(self) -> ChainWriter:
        if self._writer is None:
            raise InputError(
                "A replay has only recorded samples, and this strategy asks the model for more; "
                "check `run.can_refine` first, or run it with `coficot eval`."
            )
        return self._writer

    async def _receive(self, whole_wave: bool) -> list[str]:
        """The ids of all the running chains as they end, or of only the next one."""
        state, ids = self._state, []
        state.idle_calls += not state.running
        if state.idle_calls > MOST_IDLE_CALLS:  # Such a loop never yields, so no deadline ends it.
            self.note("The strategy kept waiting although no chain was running, so it was ended.")
            raise RunEnded("returned")
        while ended := await self._sampler.next():
            state.running -= 1
            if not isinstance(ended, Chain):
                state.error = state.error or ended.error
                self._count_failure(ended)
                continue
            state.failed_waves, state.error = 0, None
            if self._checker or self._listener:
                await self._record(ended)
            else:  # A replay receives millions of chains.
                state.chains[ended.id] = ended
            ids.append(ended.id)
            if not whole_wave:
                return ids
            if state.passed:
                await self._sampler.cancel()
        state.running = 0
        if state.failed_waves:
            self._end_if_hopeless()
        return ids

    def _end_if_hopeless(self) -> None:
        """One failed wave may be chance. But if nothing has ever worked, the setup is wrong."""
        state = self._state
        if isinstance(state.error, BudgetSpent):
            raise RunEnded("budget")
        never_worked = not state.chains and state.failed_calls > 1
        if never_worked or state.failed_waves >= MOST_FAILED_WAVES or not self.remaining:
            raise RunEnded("backend_failed")

    def _end_if_all_failed(self, replies: Sequence[object]) -> None:
        failures = [reply for reply in replies if isinstance(reply, Failure)]
        for failure in failures:
            self._count_failure(failure)
        if failures and len(failures) == len(replies):
            error = self._state.error = failures[0].error
            raise RunEnded("budget" if isinstance(error, BudgetSpent) else "backend_failed")

    def _count_failure(self, failure: Failure) -> None:
        if not isinstance(failure.error, BudgetSpent):
            self._state.failed_calls += 1
            self.note(f"A call failed and casts no vote: {failure.error}")

    def _end_if_passed(self) -> None:
        if self._state.passed:
            raise RunEnded("passed")

    async def _record(self, chain: Chain) -> Chain:
        state = self._state
        if self._checker:
            # Kept first, so that a deadline during the check loses no sample.
            state.chains[chain.id] = replace(chain, check=_NOT_CHECKED_IN_TIME)
            chain = await self._checker.checked(chain)
            if chain.check and chain.check.status == "passed":
                state.passed = state.passed or chain.id
        state.chains[chain.id] = chain
        if self._listener:
            self._listener(ChainWritten(chain))
        return chain

    def _latest(self, ids: Iterable[str]) -> list[Chain]:
        return list(map(self._state.chains.__getitem__, ids))

    def _ids(self, chains: Iterable[Chain]) -> list[str]:
        ids = [getattr(chain, "id", "") for chain in chains]
        if not self._state.chains.keys() >= set(ids):
            raise InputError("A strategy passed something that is not one of this run's chains.")
        return ids
