"""The one retry loop, with exponential backoff, for samples, scores and look-ups alike."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from coficot.records import Failure

FIRST_PAUSE = 0.5
LONGEST_BACKOFF = 8.0
LONGEST_RETRY_AFTER = 120.0
MOST_ADAPTATIONS = 12


class _Reply(Protocol):
    @property
    def request(self) -> object: ...


T = TypeVar("T")
R = TypeVar("R", bound=_Reply)


@dataclass(frozen=True, slots=True)
class _Outcome:
    """One attempt of `retried_call`. Its last two fields mean what they do in a `Failure`."""

    request: object
    value: Any = None
    error: Exception | None = None
    retry_after: float | None = None
    adapted: bool = False


async def retried(
    generate: Callable[[Sequence[T]], AsyncGenerator[R, None]], requests: Sequence[T], retries: int
) -> AsyncGenerator[R, None]:
    """Yield one final reply for each request, sending again those whose failure may pass."""
    order = {id(request): index for index, request in enumerate(requests)}
    attempts: Counter[tuple[int, bool]] = Counter()
    pending = requests
    while pending:
        failed, resume_at = [], 0.0
        async with aclosing(generate(pending)) as replies:
            async for reply in replies:
                if isinstance(reply, Failure | _Outcome):
                    index = order[id(reply.request)]
                    attempts[index, reply.adapted] += 1
                    pause = _pause(reply, attempts[index, reply.adapted], retries)
                    if pause is not None:
                        resume_at = max(resume_at, time.monotonic() + pause)
                        failed.append(index)
                        continue
                yield reply
        # In their first order, so that consecutive seeds can share a call again.
        pending = [requests[index] for index in sorted(failed)]
        if pending:
            await asyncio.sleep(resume_at - time.monotonic())


async def retried_call(
    call: Callable[[], Awaitable[T]],
    retries: int,
    retry_after: Callable[[Exception], float | None],
) -> T:
    """`retried` for one call that raises. `retry_after` judges each error, as in a `Failure`."""

    async def attempt(_: object) -> AsyncGenerator[_Outcome, None]:
        try:
            outcome = _Outcome(call, await call())
        except Exception as error:
            outcome = _Outcome(call, error=error, retry_after=retry_after(error))
        yield outcome

    (last,) = [outcome async for outcome in retried(attempt, [call], retries)]
    if last.error:
        raise last.error
    value: T = last.value
    return value


def _pause(failure: Failure | _Outcome, attempt: int, retries: int) -> float | None:
    """Seconds before the next attempt, or `None` to give up."""
    if failure.adapted:
        return 0.0 if attempt <= MOST_ADAPTATIONS else None
    asked = failure.retry_after
    if asked is None or asked > LONGEST_RETRY_AFTER or attempt > retries:
        return None
    backoff: float = min(FIRST_PAUSE * 2 ** (attempt - 1), LONGEST_BACKOFF)
    return asked or backoff * random.uniform(0.75, 1.0)
