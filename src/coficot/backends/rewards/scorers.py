"""Reward models as scorers: from chains to token ids, and from log-odds to verdicts."""

import asyncio
import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from coficot.backends.base import Identity
from coficot.backends.local.threads import in_background
from coficot.backends.rewards.checkpoint import Checkpoint, Source, read_checkpoint
from coficot.backends.rewards.encoding import Encoded
from coficot.errors import needs_extra
from coficot.records import FREE, Chain, Task, Usage, Verdict

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Reading:
    """What a model made of one chain."""

    logits: Sequence[Sequence[float]] | None
    """For each position, `[good]` or `[bad, good]`. `None` if the chain was too long to read."""
    usage: Usage = FREE


@dataclass(frozen=True, slots=True)
class Opened:
    context: int
    """The most tokens that the model reads, as it is run."""
    server: str | None = None


class Runner(Protocol):
    """Runs a checkpoint's weights, here or on a server."""

    extra: str
    """The extra that installs what it needs."""

    async def open(self, checkpoint: Checkpoint) -> Opened: ...

    async def read(self, checkpoint: Checkpoint, inputs: Sequence[Encoded]) -> list[Reading]: ...

    async def aclose(self) -> None: ...


class Once(Generic[T]):
    """Blocking work whose result every caller on any loop shares. A failure is tried again."""

    def __init__(self) -> None:
        self._future: Future[T] | None = None

    async def get(self, work: Callable[[], T]) -> T:
        future = self._future
        if future is None or (future.done() and future.exception()):
            future = self._future = in_background(work)
        return future.result() if future.done() else await asyncio.wrap_future(future)


class RewardModel:
    def __init__(self, source: Source, runner: Runner) -> None:
        self._source = source
        self._runner = runner
        self._checkpoint: Once[Checkpoint] = Once()

    async def open(self) -> Identity:
        checkpoint, opened = await self._open()
        # Which weights a server loaded is not known here.
        revision = None if opened.server else checkpoint.revision
        settings = {"format": checkpoint.format.name, "context": opened.context}
        return Identity(self._source.name, revision, settings, opened.server)

    async def aclose(self) -> None:
        await self._runner.aclose()

    async def _open(self) -> tuple[Checkpoint, Opened]:
        with needs_extra(self._runner.extra, f"The reward model {self._source.name}"):
            checkpoint = await self._checkpoint.get(lambda: read_checkpoint(self._source))
            return checkpoint, await self._runner.open(checkpoint)

    async def _score(self, task: Task, chains: Sequence[Chain]) -> list[list[Verdict]]:
        checkpoint, opened = await self._open()
        inputs = await asyncio.wrap_future(in_background(lambda: _write(checkpoint, task, chains)))
        fitting = [i for i, each in enumerate(inputs) if 0 < len(each.ids) <= opened.context]
        results = await self._runner.read(checkpoint, [inputs[i] for i in fitting])
        readings = dict(zip(fitting, results, strict=True))
        return [
            self._verdicts(encoded, readings.get(i, Reading(None)), opened.context)
            for i, encoded in enumerate(inputs)
        ]

    def _verdicts(self, encoded: Encoded, reading: Reading, context: int) -> list[Verdict]:
        name = self._source.name
        if reading.logits is None:
            scores: list[float | None] = [None] * len(encoded.positions)
            why = (
                f"Not scored: with its question this chain has {len(encoded.ids)} tokens, "
                f"too many for {name}, whose context is {context}."
            )
        else:
            scores = [probability(logits) for logits in reading.logits]
            why = f"Not scored: {name} gave no finite number; try running it in float32."
        return [
            Verdict(score, why if score is None else "", FREE if index else reading.usage)
            for index, score in enumerate(scores)
        ]


class OutcomeModel(RewardModel):
    async def score_chains(self, task: Task, chains: Sequence[Chain]) -> Sequence[Verdict]:
        return [verdict for (verdict,) in await self._score(task, chains)]


class StepModel(RewardModel):
    async def score_steps(self, task: Task, chains: Sequence[Chain]) -> Sequence[Sequence[Verdict]]:
        return await self._score(task, chains)


def probability(logits: Sequence[float]) -> float | None:
    """The sigmoid of one logit or the softmax of two, in float64, where 23 and 30 still differ."""
    if not all(map(math.isfinite, logits)):
        return None
    log_odds = logits[0] if len(logits) == 1 else logits[1] - logits[0]
    odds = math.exp(-abs(log_odds))
    return (1 if log_odds >= 0 else odds) / (1 + odds)


def _write(checkpoint: Checkpoint, task: Task, chains: Sequence[Chain]) -> list[Encoded]:
    form, question = checkpoint.format, task.question.strip()
    return [
        form.write(checkpoint.encoder, question, [step.text for step in chain.steps])
        if chain.steps or form.slot == "orm"
        else Encoded((), ())
        for chain in chains
    ]
