"""The user's own `check` and `compare`, which may be slow, hang or crash."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

from coficot.method.checking import Shared
from coficot.records import CheckResult

T = TypeVar("T")

LONGEST_FEEDBACK = 2000


@dataclass(frozen=True)
class FunctionCheck:
    function: Callable[[Any, Mapping[str, Any]], Any]
    row: Mapping[str, Any]
    seconds: float
    compares: bool = False

    @property
    def can_pass(self) -> bool:
        return not self.compares

    async def __call__(self, value: Any) -> CheckResult | Shared:
        name = "`compare`" if self.compares else "The check"
        try:
            async with asyncio.timeout(self.seconds) as timer:
                found = await in_thread(lambda: self.function(value, self.row))
                found = await found if inspect.isawaitable(found) else found
        except (AssertionError, ValueError) as error:
            return _rejection(str(error))
        except Exception as error:
            if timer.expired():
                why = f"did not end within check_seconds = {self.seconds:g}"
            else:
                why = f"crashed with {type(error).__name__} ({' '.join(str(error).split())[:200]})"
                if isinstance(error, TypeError) and isinstance(value, str):
                    why += ". It was given text; for a number, set `kind` to number"
            return CheckResult("unchecked", f"{name} {why}.")
        return Shared(found) if self.compares else _verdict(found)


async def in_thread(work: Callable[[], T]) -> T:
    """On a daemon thread of its own: one that hangs must hold up neither others nor the exit."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except (SystemExit, StopIteration) as error:  # A future cannot carry these.
                future.set_exception(RuntimeError(f"it raised {type(error).__name__}"))
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, name="coficot-check", daemon=True).start()
    return await asyncio.wrap_future(future)


def _verdict(found: object) -> CheckResult:
    if found is None:
        return CheckResult("allowed")
    if isinstance(found, str):
        return _rejection(found)
    if type(found).__name__ == "bool":  # NumPy's too.
        return CheckResult("passed") if found else _rejection("")
    kind = type(found).__name__
    return CheckResult("unchecked", f"The check returned a {kind}, not True, None, False or text.")


def _rejection(feedback: str) -> CheckResult:
    text = feedback.strip()[:LONGEST_FEEDBACK].encode(errors="replace").decode()
    return CheckResult("rejected", text)
