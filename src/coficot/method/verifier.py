"""A language model as the verifier (Appendix F), for outcomes and for steps."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice

from coficot.answers import visible
from coficot.errors import BackendError
from coficot.method.prompts import PromptBuilder
from coficot.method.protocols import Generator
from coficot.method.sampling import collect
from coficot.records import Chain, Completion, Failure, Request, Role, Sampling, Task, Verdict

UNREADABLE = Verdict(None, "its verdict could not be read.")
LONGEST_CRITIQUE = 600

_VERDICT = re.compile(r"verdict\b[\s*_:\"'-]{0,8}([^\n]{1,200})", re.IGNORECASE)
_WRONG = re.compile(
    r"\b(?:incorrect|wrong|invalid)\b|^\W*no\W*$"
    r"|(?:\bnot|n['’]t|\bpartly|\bpartially) (?:\w+ )?(?:correct|right|valid)\b",
    re.IGNORECASE,
)
_RIGHT = re.compile(r"\b(?:correct|right|valid)\b|^\W*yes\b", re.IGNORECASE)
_PART = re.compile(r"\b(?:part|step)\s{0,2}\[?(\d{1,3})\b", re.IGNORECASE)


@dataclass
class _Verifier:
    generator: Generator
    prompts: PromptBuilder
    verdict_tokens: int = 512
    _has_replied: bool = field(default=False, init=False)

    async def _ask(
        self, role: Role, template: str, solutions: Sequence[str], choices: tuple[str, ...] = ()
    ) -> list[Completion | Verdict]:
        """A reply about each solution, or an abstention where the call failed."""
        prompts = self.prompts
        limit = verdict_limit(prompts.defaults.max_tokens, self.verdict_tokens)
        sampling = Sampling(temperature=0, max_tokens=1 if choices else limit)
        seed, texts = prompts.seed(role), list(dict.fromkeys(solutions))
        chats = [prompts.about(template, solution=text.strip()) for text in texts]
        requests = [Request(role, chat, sampling, seed, choices=choices) for chat in chats]
        replies = dict(zip(texts, await collect(self.generator, requests), strict=True))

        errors = [reply.error for reply in replies.values() if isinstance(reply, Failure)]
        self._has_replied |= len(errors) < len(replies)
        # A judge that has never replied is down or set up wrong, so it should not be asked again.
        if errors and not self._has_replied and isinstance(errors[0], BackendError):
            raise errors[0]
        return [
            Verdict(None, str(reply.error)) if isinstance(reply, Failure) else reply
            for reply in map(replies.__getitem__, solutions)
        ]


class LogitVerifier(_Verifier):
    """The probability of "Yes" against "No", for a generator that has its logits at hand."""

    async def score_chains(self, task: Task, chains: Sequence[Chain]) -> list[Verdict]:
        template = self.prompts.templates.judge_solution
        return await self._judge("outcome_scoring", template, [chain.text for chain in chains])

    async def score_steps(self, task: Task, chains: Sequence[Chain]) -> list[list[Verdict]]:
        prefixes = [text for chain in chains for text in accumulate(s.text for s in chain.steps)]
        template = self.prompts.templates.judge_step
        verdicts = iter(await self._judge("step_scoring", template, prefixes))
        return [list(islice(verdicts, len(chain.steps))) for chain in chains]

    async def _judge(self, role: Role, template: str, solutions: Sequence[str]) -> list[Verdict]:
        replies = await self._ask(role, template, solutions, ("Yes", "No"))
        verdicts = []
        for reply in replies:
            if isinstance(reply, Verdict):
                verdicts.append(reply)
            elif total := sum(reply.probabilities):
                verdicts.append(Verdict(reply.probabilities[0] / total))
            else:
                verdicts.append(UNREADABLE)
        return verdicts


class CritiqueVerifier(_Verifier):
    """A written check that ends in a verdict, for any generator. One call a chain."""

    async def score_chains(self, task: Task, chains: Sequence[Chain]) -> list[Verdict]:
        template = self.prompts.templates.critique_solution
        solutions = [chain.text for chain in chains]
        replies = await self._ask("outcome_scoring", template, solutions)
        return [r if isinstance(r, Verdict) else _chain_verdict(r.text) for r in replies]

    async def score_steps(self, task: Task, chains: Sequence[Chain]) -> list[list[Verdict]]:
        template = self.prompts.templates.critique_steps
        solutions = [
            "\n".join(f"[Part {n}] {step.text.strip()}" for n, step in enumerate(chain.steps, 1))
            for chain in chains
        ]
        replies = await self._ask("step_scoring", template, solutions)
        return [
            [r] * len(c.steps) if isinstance(r, Verdict) else _step_verdicts(r.text, len(c.steps))
            for c, r in zip(chains, replies, strict=True)
        ]


def verdict_limit(chain_limit: int | None, verdict_tokens: int) -> int | None:
    """A chain's own limit may be too tight for a check, which loses its verdict when cut short."""
    return chain_limit and max(chain_limit, verdict_tokens)


def wrong_at(step: int, count: int, critique: str = "") -> list[Verdict]:
    """For `count` steps. Those after the first wrong one are not judged."""
    return [*[Verdict(1.0)] * step, Verdict(0.0, critique), *[Verdict(None)] * (count - step - 1)]


def read_verdict(review: str) -> bool | None:
    """Whether a review approves, or `None` where it does not say."""
    line = _verdict_line(review)
    if _WRONG.search(line):
        return False
    return True if _RIGHT.search(line) else None


def _verdict_line(review: str) -> str:
    """What follows the last "Verdict:", or a review that is nothing but a verdict."""
    text = visible(review).strip()
    lines: list[str] = _VERDICT.findall(text)
    if not lines:
        return text if len(text.split()) <= 4 else ""
    # Two on one line are the prompt's own words, copied.
    return "" if _VERDICT.search(lines[-1]) else lines[-1]


def _critique(review: str) -> str:
    # A check names the mistake last, just before its verdict.
    return _VERDICT.sub("", visible(review)).strip(" \n*#")[-LONGEST_CRITIQUE:]


def _chain_verdict(review: str) -> Verdict:
    approved = read_verdict(review)
    return UNREADABLE if approved is None else Verdict(float(approved))


def _step_verdicts(review: str, count: int) -> list[Verdict]:
    approved = read_verdict(review)
    if approved:
        return [Verdict(1.0)] * count
    sound = _blamed_part(_verdict_line(review)) - 1
    if not 0 <= sound < count:
        return [UNREADABLE] * count
    return wrong_at(sound, count, _critique(review))


def _blamed_part(line: str) -> int:
    """The part that a verdict calls wrong, though it may call others right first. 0 for none."""
    if not (blame := _WRONG.search(line)):
        return 0
    named = _PART.findall(line[: blame.start()])[-1:] or _PART.findall(line)
    return int(named[0]) if named else 0
