"""Reward models as scorers: from chains to token ids, and from log-odds to verdicts."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from coficot.backends.base import Identity
from coficot.backends.concurrency import Once
from coficot.backends.local.threads import in_background
from coficot.backends.rewards.checkpoint import Checkpoint, RewardModelSpec, read_checkpoint
from coficot.backends.rewards.encoding import EncodedChain
from coficot.errors import needs_extra
from coficot.method.protocols import ScorerCapabilities
from coficot.records import FREE, Chain, Role, Task, Usage, Verdict


@dataclass(frozen=True, slots=True)
class ChainLogits:
    logits: Sequence[Sequence[float]] | None
    """For each position, `[good]` or `[bad, good]`. `None` if the chain was too long to read."""
    usage: Usage = FREE


@dataclass(frozen=True, slots=True)
class RunnerInfo:
    context: int
    """The most tokens that the model reads, where it runs."""
    server: str | None = None


class RewardRunner(Protocol):
    """Runs a checkpoint's weights, here or on a server."""

    extra: str
    """The extra that installs what it needs."""

    async def open(self, checkpoint: Checkpoint) -> RunnerInfo: ...

    async def read(
        self, checkpoint: Checkpoint, inputs: Sequence[EncodedChain]
    ) -> list[ChainLogits]: ...

    async def aclose(self) -> None: ...


class RewardModel:
    capabilities = ScorerCapabilities(costs_calls=True)

    def __init__(self, source: RewardModelSpec, runner: RewardRunner) -> None:
        self._source = source
        self._runner = runner
        self._checkpoint: Once[Checkpoint] = Once()

    async def open(self) -> Identity:
        checkpoint, info = await self._open()
        # Which weights a server loaded is not known here.
        revision = None if info.server else checkpoint.revision
        settings = {"format": checkpoint.format.name, "context": info.context}
        return Identity(self._source.name, revision, settings, info.server)

    async def aclose(self) -> None:
        await self._runner.aclose()

    async def review(self, role: Role, task: Task, chains: Sequence[Chain]) -> list[list[Verdict]]:
        return await self._score(task, chains)

    async def _open(self) -> tuple[Checkpoint, RunnerInfo]:
        with needs_extra(self._runner.extra, f"The reward model {self._source.name}"):
            checkpoint = await self._checkpoint.get_from_thread(
                lambda: in_background(lambda: read_checkpoint(self._source))
            )
            return checkpoint, await self._runner.open(checkpoint)

    async def _score(self, task: Task, chains: Sequence[Chain]) -> list[list[Verdict]]:
        checkpoint, info = await self._open()
        inputs = await asyncio.wrap_future(in_background(lambda: _encode(checkpoint, task, chains)))
        fitting = [i for i, each in enumerate(inputs) if 0 < len(each.ids) <= info.context]
        results = await self._runner.read(checkpoint, [inputs[i] for i in fitting])
        outputs = dict(zip(fitting, results, strict=True))
        return [
            self._verdicts(encoded, outputs.get(i, ChainLogits(None)), info.context)
            for i, encoded in enumerate(inputs)
        ]

    def _verdicts(self, encoded: EncodedChain, output: ChainLogits, context: int) -> list[Verdict]:
        name = self._source.name
        if output.logits is None:
            scores: list[float | None] = [None] * len(encoded.positions)
            why = (
                f"Not scored: with its question this chain has {len(encoded.ids)} tokens, "
                f"too many for {name}, whose context is {context}."
            )
        else:
            scores = [probability(logits) for logits in output.logits]
            why = f"Not scored: {name} gave no finite number; try running it in float32."
        return [
            Verdict(score, why if score is None else "", FREE if index else output.usage)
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


def _encode(checkpoint: Checkpoint, task: Task, chains: Sequence[Chain]) -> list[EncodedChain]:
    form, question = checkpoint.format, task.question.strip()
    return [
        form.write(checkpoint.encoder, question, [step.text for step in chain.steps])
        if chain.steps or form.slot == "orm"
        else EncodedChain((), ())
        for chain in chains
    ]
