"""After a rejection: repair the chain on its feedback, or draw a fresh one."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from coficot.method import steps
from coficot.method.prompts import assistant, extended, user
from coficot.method.run import Run
from coficot.method.state import RunState
from coficot.method.stopping import StoppingRule
from coficot.method.strategies import Strategy
from coficot.method.voting import keep_newer
from coficot.records import Chain, Completion, Origin, Prefill, Request, StopReason

Remedy = Literal["auto", "repair", "resample"]

MOST_REJECTED = 8
"""Where no check can pass an answer, so many rejections alone point to a check that none meets."""
MOST_REPAIRS_OF_A_SAMPLE = 2


@dataclass(frozen=True)
class RepairOrResample:
    """A strategy that goes on while chains are rejected. If none is, `otherwise` takes over."""

    state: RunState
    rule: StoppingRule
    otherwise: Strategy
    remedy: Remedy
    can_pass: bool
    hides_rejected: bool = False
    spare: int = 0

    async def __call__(self, run: Run) -> StopReason | None:
        first = run.decide(self.rule)
        await self._open(run, 1 if self.can_pass or not isinstance(first, int) else first)
        if not any(map(_is_rejected, run.pool)):
            return await self.otherwise(run)
        while not self.state.passed and run.running:  # A spare chain may still pass.
            await run.next()
        while isinstance(count := self._wanted(run), int):
            if parents := [c for c in run.pool if self._is_repairable(run, c)][-count:]:
                await self._repair(run, parents)
            else:
                await run.sample(count)
        return count

    async def _open(self, run: Run, count: int) -> None:
        """The first `count` chains. In a race, the spare ones are left running."""
        if not self.spare:
            await run.sample(count)
            return
        run.start(count + self.spare)
        while run.running and len(run.pool) < count:
            await run.next()

    def _wanted(self, run: Run) -> int | StopReason:
        if self.state.passed:
            return "passed"
        if run.votes or not run.remaining:
            return run.decide(self.rule)
        if not self.can_pass and len(run.chains) >= MOST_REJECTED:
            return "hopeless"
        # One at a time at first, as each may be the last. A hard question must not take for ever.
        return min(max(len(run.chains) // 4, 1), run.remaining)

    def _is_repairable(self, run: Run, chain: Chain) -> bool:
        state, check = self.state, chain.check
        if not (_is_rejected(chain) and check and check.feedback) or chain.id in state.repaired:
            return False
        if self.remedy == "resample" or (
            self.remedy == "auto" and not _is_news(check.feedback, run)
        ):
            return False
        sample = state.sample_of(chain)
        family = sum(state.sample_of(own) is sample for own in state.chains.values())
        return family <= MOST_REPAIRS_OF_A_SAMPLE

    async def _repair(self, run: Run, parents: Sequence[Chain]) -> None:
        """A repair counts toward `k`, as the fresh chain that it stands for would."""
        self.state.k -= len(parents)
        self.state.repaired.update(parent.id for parent in parents)
        round_number, children = run.next_round, []
        seed = run.prompts.seed("check", round_number)
        requests = [self._request(run, parent, seed + i) for i, parent in enumerate(parents)]
        for index, reply in enumerate(await run.write(requests)):
            if reply and (check := parents[index].check):
                parts = steps.to_steps(steps.split(_spliced(run, parents[index], reply)), ())
                origin = Origin(parents[index].id, feedback=check.feedback)
                children.append(
                    await run.add_chain(f"{round_number}.{index}", parts, [reply], origin)
                )
        run.end_round()
        run.pool = keep_newer(run.pool, children)

    def _request(self, run: Run, parent: Chain, seed: int) -> Request:
        assert parent.check
        prompts, feedback = run.prompts, parent.check.feedback
        (fresh,) = prompts.requests("repair", 0, [0]).values()
        if self.hides_rejected:
            text = prompts.fill(prompts.templates.avoid_rejected, feedback=feedback)
            messages = extended(prompts.problem, text, instead=False)
        else:
            text = prompts.fill(prompts.templates.correct_rejected, feedback=feedback)
            messages = (*prompts.problem, assistant(parent.text), user(text))
        kept = _lines_before_failure(parent)
        prefill = Prefill(messages, kept) if kept else None
        return replace(fresh, messages=messages, seed=seed, prefill=prefill)


def _lines_before_failure(chain: Chain) -> str:
    """The reply up to the line of its program that failed, if the check names one."""
    check = chain.check
    if not (check and check.line and check.answer) or check.line < 2:
        return ""
    before, found, _ = chain.text.rpartition(check.answer)
    lines = check.answer.splitlines(keepends=True)[: check.line - 1]
    return before + "".join(lines) if found and "```" in before else ""


def _spliced(run: Run, parent: Chain, reply: Completion) -> str:
    """The reply with what was good of the parent. A model is never trusted to copy that."""
    check, declared = parent.check, run.prompts.declared
    if prefill := reply.request.prefill:
        # A server that cannot continue a reply has written a whole one, with both of its fences.
        return reply.text if reply.text.count("```") > 1 else prefill.text + reply.text
    answer = declared and declared.find(reply.text, not reply.truncated)
    if not (check and check.fields and check.answer and answer and declared):
        return reply.text
    old, new = json.loads(check.answer), json.loads(answer.text)
    if not isinstance(new, dict):
        return reply.text
    kept = {name: value for name, value in old.items() if name not in check.fields}
    text = json.dumps(new | kept, ensure_ascii=False)
    return text if declared.parse(text) else reply.text


def _is_news(feedback: str, run: Run) -> bool:
    """Not if the question shows the failed test, nor if a repair has already heard it in vain."""
    shown = any(test in run.question for test in re.findall(r"`(assert [^`]+)`", feedback))
    repairs = [(c.origin.feedback, c.check.feedback) for c in run.chains if c.origin and c.check]
    return not shown and (feedback, feedback) not in repairs


def _is_rejected(chain: Chain) -> bool:
    return chain.check is not None and chain.check.status == "rejected"
