"""The one retry loop, with exponential backoff, for samples, scores and look-ups alike."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from coficot.records import Failure, Listener, Retrying, Waiting

FIRST_PAUSE = 0.5
LONGEST_BACKOFF = 8.0
LONGEST_RETRY_AFTER = 120.0
MOST_ADAPTATIONS = 12

_LISTENER: ContextVar[Listener | None] = ContextVar("retry_listener", default=None)
"""Look-ups and reward servers are shared by all questions, so they are handed no listener."""
_PATIENT = ContextVar("patient", default=False)


class _Reply(Protocol):
    @property
    def request(self) -> object: ...


T = TypeVar("T")
R = TypeVar("R", bound=_Reply)


@dataclass(frozen=True, slots=True)
class _Outcome:
    """One attempt of `retried_call`. Its last three fields mean what they do in a `Failure`."""

    request: object
    value: Any = None
    error: Exception | None = None
    reason: str = ""
    retry_after: float | None = None
    adapted: bool = False
    excused: bool = False


@contextmanager
def retries_reported(listener: Listener) -> Iterator[None]:
    """`listener` hears of each retry in this block, and in the tasks that it starts."""
    token = _LISTENER.set(listener)
    try:
        yield
    finally:
        _LISTENER.reset(token)


@contextmanager
def patiently() -> Iterator[None]:
    """The calls in this block are a batch's, which waits out a rate limit or an outage."""
    token = _PATIENT.set(True)
    try:
        yield
    finally:
        _PATIENT.reset(token)


def is_patient() -> bool:
    return _PATIENT.get()


def report_wait(reason: str) -> None:
    if listener := _LISTENER.get():
        listener(Waiting(reason))


async def retried(
    generate: Callable[[Sequence[T]], AsyncGenerator[R, None]], requests: Sequence[T], retries: int
) -> AsyncGenerator[R, None]:
    """Yield one final reply for each request, sending again those whose failure may pass."""
    order = {id(request): index for index, request in enumerate(requests)}
    attempts: Counter[tuple[int, bool]] = Counter()
    pending = requests
    while pending:
        failed, resume_at, reasons = [], 0.0, Counter[tuple[str, int]]()
        async with aclosing(generate(pending)) as replies:
            async for reply in replies:
                if isinstance(reply, Failure | _Outcome):
                    index = order[id(reply.request)]
                    attempts[index, reply.adapted] += not reply.excused
                    pause = _pause(reply, attempts[index, reply.adapted], retries)
                    if pause is not None:
                        resume_at = max(resume_at, time.monotonic() + pause)
                        failed.append(index)
                        if not (reply.adapted or reply.excused):
                            reasons[_reason(reply), attempts[index, False]] += 1
                        continue
                yield reply
        # In their first order, so that consecutive seeds can share a call again.
        pending = [requests[index] for index in sorted(failed)]
        if pending:
            pause = max(resume_at - time.monotonic(), 0.0)
            if listener := _LISTENER.get():
                for (reason, number), size in reasons.items():
                    listener(Retrying(reason, size, number, retries, pause))
            await asyncio.sleep(pause)


async def retried_call(
    call: Callable[[], Awaitable[T]],
    retries: int,
    retry_after: Callable[[Exception], float | None],
    explain: Callable[[Any], Exception],
) -> T:
    """`retried` for one call that raises. `retry_after` judges each error, as in a `Failure`.

    `explain` words an error that may pass for users, since a server's own words may quote a key.
    """

    async def attempt(_: object) -> AsyncGenerator[_Outcome, None]:
        try:
            outcome = _Outcome(call, await call())
        except Exception as error:
            if (wait := retry_after(error)) is None:
                raise
            reason, excused = str(explain(error)), getattr(error, "excused", False)
            outcome = _Outcome(call, error=error, reason=reason, retry_after=wait, excused=excused)
        yield outcome

    (last,) = [outcome async for outcome in retried(attempt, [call], retries)]
    if last.error:
        raise last.error
    value: T = last.value
    return value


def _reason(failure: Failure | _Outcome) -> str:
    return failure.reason if isinstance(failure, _Outcome) else str(failure.error)


def _pause(failure: Failure | _Outcome, attempt: int, retries: int) -> float | None:
    """Seconds before the next attempt, or `None` to give up."""
    if failure.adapted:
        return 0.0 if attempt <= MOST_ADAPTATIONS else None
    if failure.excused:
        return FIRST_PAUSE * random.random()  # The server's `Pacer` does the waiting.
    asked = failure.retry_after
    if asked is None or asked > LONGEST_RETRY_AFTER or attempt > retries:
        return None
    backoff: float = min(FIRST_PAUSE * 2 ** (attempt - 1), LONGEST_BACKOFF)
    return asked or backoff * random.uniform(0.75, 1.0)
