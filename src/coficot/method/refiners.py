"""One round of Stage 2: the paper's repair, or a control or baseline in its place."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Protocol

from coficot.method import steps
from coficot.method.flagging import Flagging, Flaw
from coficot.method.prompts import assistant, user
from coficot.method.repair import STEP_TOKENS, repair
from coficot.method.run import Run
from coficot.method.state import position
from coficot.method.verifier import read_verdict
from coficot.records import Chain, Message, Origin, Request


class Refiner(Protocol):
    def applies(self, run: Run) -> bool:
        """Whether the run has what this refiner needs."""
        ...

    async def __call__(self, run: Run) -> list[Chain] | None:
        """New chains for some of the pool's, or `None` where no chain needs refining."""
        ...


@dataclass(frozen=True)
class _FlawRefiner(ABC):
    flagging: Flagging = field(default_factory=Flagging)

    def applies(self, run: Run) -> bool:
        return run.can_refine and run.can_score_steps

    async def __call__(self, run: Run) -> list[Chain] | None:
        flaws = await self.flagging.find_flaws(run)
        return await self.treat(run, flaws, run.next_round) if flaws and run.can_refine else None

    @abstractmethod
    async def treat(self, run: Run, flaws: Sequence[Flaw], round_number: int) -> list[Chain]: ...


class Resample(_FlawRefiner):
    """A fresh chain for each flawed one."""

    async def treat(self, run: Run, flaws: Sequence[Flaw], round_number: int) -> list[Chain]:
        return await run.write_fresh([Origin(flaw.chain.id) for flaw in flaws], round_number)


@dataclass(frozen=True)
class Repair(_FlawRefiner):
    """Eq. 10 and 15: replace the flagged step, and write the rest of the chain again."""

    one_call: bool = False
    """Write the new step and its tail together, which leaves the rejected step in view."""
    step_tokens: int = STEP_TOKENS

    async def treat(self, run: Run, flaws: Sequence[Flaw], round_number: int) -> list[Chain]:
        if any(flaw.chain.thinking_tokens for flaw in flaws):
            run.note("Flagged chains were sampled anew: hidden reasoning cannot be repaired.")
            return await Resample().treat(run, flaws, round_number)
        return await repair(run, flaws, round_number, self.one_call, self.step_tokens)


class RepairOrContinue(Repair):
    """Repair where the scorer says what is wrong. Shown a step with only a score, a model tends to
    write it again, so there the chain goes on from before that step."""

    async def treat(self, run: Run, flaws: Sequence[Flaw], round_number: int) -> list[Chain]:
        told = [f if f.rejected and f.rejected.critique else Flaw(f.chain, f.kept) for f in flaws]
        return await super().treat(run, told, round_number)


@dataclass(frozen=True)
class Continue(_FlawRefiner):
    """With no feedback: the chain goes on from before its flagged step."""

    from_random_step: bool = False

    async def treat(self, run: Run, flaws: Sequence[Flaw], round_number: int) -> list[Chain]:
        pick = Random(run.prompts.seed("cut", round_number)).randrange
        prefixes = [
            Flaw(
                flaw.chain, pick(len(flaw.chain.steps) or 1) if self.from_random_step else flaw.kept
            )
            for flaw in flaws
        ]
        return await Repair().treat(run, prefixes, round_number)


@dataclass(frozen=True)
class Rewrite:
    """Self-Refine (Madaan et al., 2023): review and rewrite each chain until it is approved."""

    def applies(self, run: Run) -> bool:
        return run.can_refine

    async def __call__(self, run: Run) -> list[Chain] | None:
        prompts, templates, round_number = run.prompts, run.prompts.templates, run.next_round
        seed = prompts.seed("rewrite", round_number)

        def requests(chats: Sequence[tuple[Message, ...]]) -> list[Request]:
            return [Request("repair", c, prompts.sampling, seed + i) for i, c in enumerate(chats)]

        unread = [chain for chain in run.pool if position(chain.id)[0] == round_number - 1]
        chats = [prompts.about(templates.critique_solution, solution=c.text) for c in unread]
        rejected = [
            (chain, review.text.strip())
            for chain, review in zip(unread, await run.write(requests(chats)), strict=True)
            if review and read_verdict(review.text) is not True
        ]
        if not rejected:
            return None
        chats = [
            (
                *prompts.problem,
                assistant(chain.text),
                user(prompts.fill(templates.rewrite, feedback=feedback)),
            )
            for chain, feedback in rejected
        ]
        origins = [Origin(chain.id, feedback=feedback) for chain, feedback in rejected]
        return [
            await run.add_chain(f"{round_number}.{index}", steps.of(reply), [reply], origins[index])
            for index, reply in enumerate(await run.write(requests(chats)))
            if reply
        ]
