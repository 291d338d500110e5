"""Users' own generators and scorers as backends, with each reply checked against the protocol."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any, SupportsFloat

from coficot.backends.base import BeforeCall, Capabilities, Identity, unrecorded
from coficot.errors import BackendError, ProtocolError
from coficot.method.protocols import Generator, ScorerCapabilities
from coficot.records import (
    LOST,
    Chain,
    Completion,
    Failure,
    Request,
    Role,
    Task,
    Usage,
    Verdict,
    estimate_tokens,
    text_of,
)


@dataclass(frozen=True)
class UserGenerator:
    """Each request counts as one call, and missing token counts are estimated."""

    inner: Generator
    capabilities: Capabilities
    notes: Sequence[str] = ()

    async def open(self) -> Identity:
        return Identity(type(self.inner).__name__)

    async def aclose(self) -> None:
        """The generator is its owner's to close."""

    async def generate(
        self, requests: Sequence[Request], before_call: BeforeCall = unrecorded
    ) -> AsyncGenerator[Completion | Failure, None]:
        name, waiting = type(self.inner).__name__, {id(request): request for request in requests}
        for request in requests:
            await before_call([request])
        replies = self.inner.generate(requests)
        if not isinstance(replies, AsyncGenerator):
            if inspect.iscoroutine(replies):
                replies.close()
            raise ProtocolError(
                f"The generator {name} must yield its replies from an `async def generate`."
            )
        try:
            async with aclosing(replies):
                async for reply in replies:
                    is_reply = isinstance(reply, Completion | Failure)
                    if not is_reply or waiting.pop(id(reply.request), None) is None:
                        raise ProtocolError(
                            f"The generator {name} yielded something that answers no open "
                            "request; yield one Completion(request, text) for each request."
                        )
                    yield _with_token_counts(reply) if isinstance(reply, Completion) else reply
        except ProtocolError:
            raise
        except BackendError as error:
            for request in waiting.values():
                yield Failure(request, error, paid=LOST)
            return
        if waiting:
            raise ProtocolError(
                f"The generator {name} left {len(waiting)} of {len(requests)} requests "
                "unanswered; yield a Completion or a Failure for each."
            )


def _with_token_counts(sample: Completion) -> Completion:
    if sample.prompt_tokens or sample.completion_tokens or sample.share:
        return sample
    prompt = sum(estimate_tokens(text_of(message)) for message in sample.request.messages)
    written = estimate_tokens(sample.text)
    share = Usage(prompt, 0, written, calls=1, estimated_calls=1)
    return replace(sample, prompt_tokens=prompt, completion_tokens=written, share=share)


@dataclass(frozen=True)
class UserScorer:
    """An `OutcomeScorer`, a `StepScorer`, or a function of the question and a chain's text or
    steps."""

    inner: Any
    name: str
    digest: str | None = None
    """Of its source. Without one, nothing says that a stored score is still this scorer's."""
    capabilities = ScorerCapabilities()

    async def open(self) -> Identity | None:
        return Identity(self.name, self.digest) if self.digest else None

    async def aclose(self) -> None:
        """The scorer is its owner's to close."""

    async def review(self, role: Role, task: Task, chains: Sequence[Chain]) -> list[list[Verdict]]:
        if role == "outcome_scoring":
            reviews = [[verdict] for verdict in await self._score_chains(task, chains)]
            sizes, each = [1] * len(chains), "chain"
        else:
            reviews = await self._score_steps(task, chains)
            sizes, each = [len(chain.steps) for chain in chains], "step of each chain"
        if list(map(len, reviews)) != sizes:
            raise ProtocolError(f"The scorer {self.name} must give one verdict for each {each}.")
        return [list(map(self._checked, review)) for review in reviews]

    async def _score_chains(self, task: Task, chains: Sequence[Chain]) -> list[Any]:
        if hasattr(self.inner, "score_chains"):
            return _as_list(await self.inner.score_chains(task, chains))
        return [_as_verdict(await self._call(task.question, chain.text)) for chain in chains]

    async def _score_steps(self, task: Task, chains: Sequence[Chain]) -> list[list[Any]]:
        if hasattr(self.inner, "score_steps"):
            return list(map(_as_list, _as_list(await self.inner.score_steps(task, chains))))
        reviews = [await self._call(task.question, [s.text for s in c.steps]) for c in chains]
        return [list(map(_as_verdict, _as_list(review))) for review in reviews]

    async def _call(self, *arguments: object) -> Any:
        # In a thread, because a slow function must not stall other questions.
        result = await asyncio.to_thread(self.inner, *arguments)
        return await result if inspect.isawaitable(result) else result

    def _checked(self, verdict: object) -> Verdict:
        if not isinstance(verdict, Verdict):
            raise ProtocolError(
                f"The scorer {self.name} must return Verdicts, not {verdict!r:.40}."
            )
        if verdict.score is None:
            return verdict
        if not (isinstance(verdict.score, SupportsFloat) and 0 <= float(verdict.score) <= 1):
            raise ProtocolError(
                f"The scorer {self.name} gave the score {verdict.score!r:.40}; a score must be a "
                "number from 0 to 1 (pass a raw reward through a sigmoid), or None to abstain."
            )
        return replace(verdict, score=float(verdict.score))


def _as_verdict(score: Any) -> Verdict:
    return score if isinstance(score, Verdict) else Verdict(score)


def _as_list(given: object) -> list[Any]:
    """Anything but a collection counts as no verdicts, and so fails the check of their number."""
    return list(given) if isinstance(given, Iterable) else []
