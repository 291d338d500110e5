"""Drawing chains: the protocol, and its implementations for a language model and for a panel."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Protocol

from coficot.answers import AnswerReader
from coficot.answers.declared import DeclaredReader
from coficot.errors import BudgetSpent, CoficotError
from coficot.method import steps
from coficot.method.panel import Member, Panel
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
    weighs_candidates: bool = False
    """It may give each possible answer's probability."""
    is_greedy: bool = False
    member: Member | None = None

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
            source=self.member.name if self.member else None,
            weight=self.member.weight if self.member else 1.0,
            thinking="\n\n".join(reply.thinking for reply in replies if reply.thinking),
        )


class ModelSampler:
    """Each wave runs as a task, so that replies are stored and counted however slowly the
    strategy reads them."""

    def __init__(self, writer: ChainWriter, role: Role = "sampling", round_number: int = 0) -> None:
        self.writers = [writer]
        """One for each member of a panel."""
        self._role, self._round = role, round_number
        self._started: dict[int, tuple[int, ChainWriter]] = {}
        """Each chain's index and writer, by its request's `id`."""
        self._waves: set[asyncio.Task[None]] = set()
        self._ended: asyncio.Queue[Completion | Failure | asyncio.Task[None]] = asyncio.Queue()

    def start(self, indices: range, separately: bool = False) -> None:
        self._start(self.writers[0], {index: index for index in indices}, separately)

    async def next(self) -> Chain | Failure | None:
        while self._waves:
            ended = await self._ended.get()
            if isinstance(ended, Completion):
                index, writer = self._started[id(ended.request)]
                return await writer.chain(f"{self._round}.{index}", steps.of(ended), [ended])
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

    def _start(self, writer: ChainWriter, indices: Mapping[int, int], separately: bool) -> None:
        """`indices` are by the chain's number among this writer's own, which gives its seed."""
        requests = writer.prompts.requests(self._role, self._round, [*indices])
        if separately:
            requests = {n: replace(request, streamed=True) for n, request in requests.items()}
        self._started |= {id(request): (indices[n], writer) for n, request in requests.items()}
        wave = asyncio.create_task(self._generate(writer.generator, [*requests.values()]))
        wave.add_done_callback(self._ended.put_nowait)
        self._waves.add(wave)

    async def _generate(self, generator: Generator, requests: Sequence[Request]) -> None:
        async with aclosing(generator.generate(requests)) as replies:
            async for reply in replies:
                self._ended.put_nowait(reply)


class PanelSampler(ModelSampler):
    """A member whose call fails, retries and all, is left out, and another writes that chain."""

    def __init__(
        self,
        panel: Panel,
        writers: Mapping[str, ChainWriter],
        on_leaving: Callable[[str, CoficotError], None],
    ) -> None:
        members = {member.name: member for member in panel.members}
        self._by_name = {name: replace(own, member=members[name]) for name, own in writers.items()}
        first, *others = self._by_name.values()
        super().__init__(first)
        self.writers += others
        self._panel, self._on_leaving, self._cancelled = panel, on_leaving, False

    def start(self, indices: range, separately: bool = False) -> None:
        self._cancelled = False
        by_member: dict[str, dict[int, int]] = {}
        for index in indices:
            if turn := self._panel.next_turn(index):
                by_member.setdefault(turn.member.name, {})[turn.number] = index
        for name, own in by_member.items():
            self._start(self._by_name[name], own, separately)

    async def next(self) -> Chain | Failure | None:
        while isinstance(ended := await super().next(), Failure):
            index, writer = self._started[id(ended.request)]
            assert writer.member
            if isinstance(ended.error, BudgetSpent) or not self._panel.leave_out(
                writer.member.name
            ):
                return ended
            self._on_leaving(writer.member.name, ended.error)
            if not self._cancelled:
                self.start(range(index, index + 1), ended.request.streamed)
        if ended:
            self._panel.record(ended)
        return ended

    async def cancel(self) -> None:
        self._cancelled = True
        await super().cancel()


async def collect(generator: Generator, requests: Sequence[Request]) -> list[Completion | Failure]:
    """One wave's replies, in the order of its requests."""
    if not requests:
        return []
    async with aclosing(generator.generate(requests)) as replies:
        by_request = {id(reply.request): reply async for reply in replies}
    return [by_request[id(request)] for request in requests]
