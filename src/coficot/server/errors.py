"""The error that a client gets, and the HTTP status for each kind of failure."""

import math
import re
from dataclasses import dataclass

from coficot.backends.remote.errors import HttpError, Moderated, PromptTooLong, ServerError
from coficot.errors import (
    BudgetSpent,
    BudgetTooSmall,
    CoficotError,
    ContextFull,
    Filtered,
    InputError,
    PicklableError,
)

_CODES = {
    BudgetTooSmall: "budget_spent",
    Filtered: "content_filter",
    ContextFull: "context_length_exceeded",
}
"""Failures that clients know by their code. A 5xx would only make them ask again."""
_ADDRESS = re.compile(r"The (reward )?server at https?://\S+")
_REFUSED_KEY = re.compile(r"(answered (?:\S+ with )?40[13])\b.*", re.DOTALL)


@dataclass
class ApiError(PicklableError):
    message: str
    status: int = 400
    param: str | None = None
    code: str | None = None
    retry_after: float = 0.0

    @classmethod
    def of(cls, error: CoficotError) -> "ApiError":
        if isinstance(error, Moderated):
            return cls(
                f"The upstream refused the prompt: {error.http.message}.", code="content_filter"
            )
        if isinstance(error, BudgetSpent):
            return no_budget(str(error))
        if isinstance(error, ServerError | PromptTooLong):
            return cls._of_upstream(error.http)
        message = for_clients(str(error))
        code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), None)
        if code or isinstance(error, InputError):
            return cls(message, code=code)
        return cls(message, 502, code="upstream_error")

    @classmethod
    def _of_upstream(cls, http: HttpError) -> "ApiError":
        """The upstream's own status where the caller can act on it. `http` must hold no key."""
        status = http.status
        if status is None:
            if http.timed_out:
                return cls(f"The upstream server {http.message}.", 504, code="upstream_timeout")
            what = "did not finish its reply" if http.lost else "cannot be reached"
            return cls(f"The upstream server {what}; try again.", 502, code="upstream_error")
        if status in (401, 403):
            # Not in its own words, which may quote a part of the key.
            message = f"The upstream server answered {status}; this endpoint's key for it is wrong."
            return cls(message, status, code="upstream_error")
        code = http.code.rpartition(" ")[2]
        if http.is_overflow:
            status, code = 400, "context_length_exceeded"
        return cls(
            f"The upstream server answered {http.status}: {http.message or 'no reason given'}",
            status if 400 <= status < 500 or status in (503, 504, 529) else 502,
            http.param,
            code if code.islower() and code.isidentifier() else "upstream_error",
            http.wait,
        )

    @property
    def headers(self) -> dict[str, str]:
        wait = min(self.retry_after, 86_400)
        return {"retry-after": str(math.ceil(wait))} if wait else {}


def unsupported(param: str, why: str) -> ApiError:
    message = f"`{param}` cannot be honoured: {why}."
    return ApiError(message, param=param, code="unsupported_parameter")


def no_budget(why: str) -> ApiError:
    return ApiError(f"The budget allows no call; raise it. {why}", code="budget_spent")


def unusable_reply() -> ApiError:
    message = "The upstream server's reply was broken off or cannot be read; try again."
    return ApiError(message, 502, code="upstream_error")


def for_clients(text: str) -> str:
    """Without the upstream's address, or its words on a refused key, which may quote a part."""
    return _REFUSED_KEY.sub(r"\1.", _ADDRESS.sub("The upstream server", text))
