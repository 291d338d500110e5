"""Drawing chains: the protocol, and its implementation for a language model."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Protocol

from coficot.answers import AnswerReader
from coficot.answers.declared import DeclaredReader
from coficot.method import steps
from coficot.method.prompts import PromptBuilder
from coficot.method.protocols import Generator
from coficot.method.state import position
from coficot.records import Answer, Chain, Completion, Failure, Origin, Request, Role, Step


class Sampler(Protocol):
    """A question's one sequence of chains, live, stored or replayed, which strategies share."""

    def start(self, indices: range, separately: bool = False) -> None:
        """Start these chains as one wave, beside any that are running.

        `separately`, each has a call of its own, which can be stopped midway.
        """
        ...

    async def next(self) -> Chain | Failure | None:
        """Wait for the next one to end. `None` when none is left."""
        ...

    async def cancel(self) -> None:
        """Stop those that are running. `next` still gives those that had ended."""
        ...

    def index(self, chain_id: str) -> int:
        """The index under which a chain was started."""
        ...


@dataclass(frozen=True, slots=True)
class ChainWriter:
    """A language model, with what turns its replies to one question into chains."""

    generator: Generator
    prompts: PromptBuilder
    reader: AnswerReader | DeclaredReader
    skips_thinking: bool = False
    """It answers a `triage` request without thinking first."""

    async def chain(
        self,
        chain_id: str,
        parts: tuple[Step, ...],
        replies: Sequence[Completion],
        origin: Origin | None = None,
    ) -> Chain:
        truncated = replies[-1].truncated
        text = "".join(part.text for part in parts)
        answer = await self.reader.read(text, finished=not truncated)
        if answer and self.prompts.task.swapped:
            label = self.prompts.unswapped(answer.key, position(chain_id)[1])
            answer = Answer(label, label)
        return Chain(
            id=chain_id,
            steps=parts,
            answer=answer,
            tokens=sum(reply.completion_tokens for reply in replies),
            thinking_tokens=sum(reply.thinking_tokens for reply in replies),
            truncated=truncated,
            logprob=steps.mean_logprob(parts),
            origin=origin,
            thinking="\n\n".join(reply.thinking for reply in replies if reply.thinking),
        )


class ModelSampler:
    """Each wave runs as a task, so that replies are stored and counted however slowly the
    strategy reads them."""

    def __init__(self, writer: ChainWriter, role: Role = "sampling", round_number: int = 0) -> None:
        self._writer, self._role, self._round = writer, role, round_number
        self._indices: dict[int, int] = {}
        """By the request's `id`."""
        self._waves: set[asyncio.Task[None]] = set()
        self._ended: asyncio.Queue[Completion | Failure | asyncio.Task[None]] = asyncio.Queue()

    def start(self, indices: range, separately: bool = False) -> None:
        requests = self._writer.prompts.requests(self._role, self._round, indices)
        if separately:
            requests = {i: replace(request, streamed=True) for i, request in requests.items()}
        self._indices |= {id(request): index for index, request in requests.items()}
        wave = asyncio.create_task(self._generate([*requests.values()]))
        wave.add_done_callback(self._ended.put_nowait)
        self._waves.add(wave)

    async def next(self) -> Chain | Failure | None:
        while self._waves:
            ended = await self._ended.get()
            if isinstance(ended, Completion):
                chain_id = f"{self._round}.{self._indices[id(ended.request)]}"
                return await self._writer.chain(chain_id, steps.of(ended), [ended])
            if isinstance(ended, Failure):
                return ended
            self._waves.remove(ended)
            if not ended.cancelled():
                ended.result()
        return None

    async def cancel(self) -> None:
        for wave in self._waves:
            wave.cancel()
        await asyncio.gather(*self._waves, return_exceptions=True)

    def index(self, chain_id: str) -> int:
        return position(chain_id)[1]

    async def _generate(self, requests: Sequence[Request]) -> None:
        async with aclosing(self._writer.generator.generate(requests)) as replies:
            async for reply in replies:
                self._ended.put_nowait(reply)


async def collect(generator: Generator, requests: Sequence[Request]) -> list[Completion | Failure]:
    """One wave's replies, in the order of its requests."""
    if not requests:
        return []
    async with aclosing(generator.generate(requests)) as replies:
        by_request = {id(reply.request): reply async for reply in replies}
    return [by_request[id(request)] for request in requests]
