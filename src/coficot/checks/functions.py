"""The user's own `check` and `compare`, which may be slow, hang or crash."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from coficot.checks.isolation import in_child, in_thread, needs_a_child
from coficot.method.checking import Shared
from coficot.records import CheckResult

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

    async def prepare(self) -> None:
        """It was loaded with the settings."""

    async def __call__(self, value: Any) -> CheckResult | Shared:
        try:
            async with asyncio.timeout(self.seconds):
                if needs_a_child(self.function):
                    return await in_child(lambda: asyncio.run(self._run(value)), self.seconds)
                return await self._run(value)
        except TimeoutError:
            return self._unchecked(f"did not end within check_seconds = {self.seconds:g}")
        except ChildProcessError:
            return self._unchecked("crashed, or returned something that cannot be pickled")

    async def _run(self, value: Any) -> CheckResult | Shared:
        try:
            found = await in_thread(lambda: self.function(value, self.row))
            found = await found if inspect.isawaitable(found) else found
        except (AssertionError, ValueError) as error:
            return _rejection(str(error))
        except Exception as error:
            why = f"crashed with {type(error).__name__} ({' '.join(str(error).split())[:200]})"
            if isinstance(error, TypeError) and isinstance(value, str):
                why += ". It was given text; for a number, set `kind` to number"
            return self._unchecked(why)
        return Shared(found) if self.compares else _verdict(found)

    def _unchecked(self, why: str) -> CheckResult:
        return CheckResult("unchecked", f"{'`compare`' if self.compares else 'The check'} {why}.")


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
