"""Putting checks' results on chains. A rejected chain loses its answer, and so its vote."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from statistics import mode
from typing import Any, Protocol

from coficot.answers.declared import AnswerType
from coficot.method.confidence import chance_of_winning
from coficot.method.consensus import Result
from coficot.method.state import RunState
from coficot.records import Answer, Chain, CheckResult, QueryResult, Vote

LONGEST_KEY = 200


@dataclass(frozen=True, slots=True)
class Shared:
    """What two answers must have in common to agree, such as a query's result."""

    value: Any
    doubt: str = ""
    """Why it should be tried again, although it may be right."""
    result: QueryResult | None = field(default=None, compare=False)


class Check(Protocol):
    @property
    def can_pass(self) -> bool:
        """Whether it may prove an answer right, so that one chain could be enough."""
        ...

    async def prepare(self) -> None:
        """Raise an error if it cannot work, before any sample is paid for."""
        ...

    async def __call__(self, value: Any, /) -> CheckResult | Shared: ...


@dataclass
class Checker:
    """One question's checks, in order. Equal texts are checked once."""

    checks: Sequence[Check]
    value_of: Callable[[Answer], Any]
    declared: AnswerType | None = None
    query_results: dict[str, QueryResult] = field(default_factory=dict)
    """By the query's text."""
    _results: dict[str, tuple[CheckResult, str]] = field(default_factory=dict)
    _shared: dict[str, Any] = field(default_factory=dict)

    @property
    def can_pass(self) -> bool:
        return any(check.can_pass for check in self.checks)

    async def prepare(self) -> None:
        for check in self.checks:
            await check.prepare()

    async def checked(self, chain: Chain) -> Chain:
        if chain.answer is None:
            if chain.truncated or self.declared is None:
                return chain
            objection = self.declared.objection(chain.text)
            return replace(chain, check=objection) if objection else chain
        if not self.checks:
            return chain
        result, key = await self.result(chain.answer)
        answer = None if result.status == "rejected" else Answer(chain.answer.text, key)
        return replace(chain, answer=answer, check=result)

    async def result(self, answer: Answer) -> tuple[CheckResult, str]:
        """And the key that the answer votes under."""
        if answer.text not in self._results:
            self._results[answer.text] = await self._run(answer)
        return self._results[answer.text]

    def with_doubted(self, result: Result, state: RunState) -> Result:
        """Weigh the vote against the queries that found nothing, which may be the truth.

        Most wrong queries find nothing too. So these win only if they are over twice as many as
        the winner's votes, and with no confidence. Otherwise they are its rival, since a repair
        can find something just by dropping a condition.
        """
        latest = {
            state.sample_of(chain).id: (chain, chain.check)
            for chain in state.in_order()
            if chain.check and chain.check.may_be_right
        }
        if not latest or state.passed:
            return result
        if result.votes and len(latest) <= 2 * len(result.votes[0].chains):
            if result.confidence is None:
                return result
            chance = chance_of_winning("own", {"own": len(result.votes[0].chains), "": len(latest)})
            return replace(result, confidence=min(result.confidence, chance))
        text = mode(str(check.answer) for _, check in latest.values())
        answer, ids = Answer(text, self._results[text][1]), []
        for chain, check in latest.values():
            if check.answer == text:
                why = f"{check.feedback} That may be the truth, or a mistake in the query."
                unchecked = CheckResult("unchecked", why)
                state.chains[chain.id] = replace(chain, answer=answer, check=unchecked)
                ids.append(chain.id)
        return Result(text, None, (Vote(text, answer.key, tuple(ids), len(ids)), *result.votes))

    async def _run(self, answer: Answer) -> tuple[CheckResult, str]:
        """An answer passes only if no other check objects to it, or fails to run."""
        results, key, doubt = [], answer.key, ""
        for check in self.checks:
            found = await check(self.value_of(answer))
            if isinstance(found, Shared):
                doubt = doubt or found.doubt
                if found.result:
                    self.query_results[answer.text] = found.result
                try:
                    key = self._key(found.value)
                except Exception:
                    why = "What `compare` returned has no plain `==`; return lists or tuples."
                    results.append(CheckResult("unchecked", why))
            elif found.status == "rejected":
                return replace(found, answer=answer.text), key
            else:
                results.append(found)
        for status in ("unchecked", "passed"):
            if result := next((own for own in results if own.status == status), None):
                return result, key
        if doubt:
            return CheckResult("rejected", doubt, answer.text, may_be_right=True), key
        return CheckResult("allowed"), key

    def _key(self, shared: Any) -> str:
        for key, seen in self._shared.items():
            if seen == shared:
                return key
        key = repr(shared).encode(errors="replace").decode()
        if len(key) > LONGEST_KEY:
            key = hashlib.sha256(key.encode()).hexdigest()
        # Unequal values may print alike.
        key += f" ({len(self._shared)})" * (key in self._shared)
        self._shared[key] = shared
        return key
