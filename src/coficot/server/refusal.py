"""Errors in OpenAI's shape, and the status that each failure deserves."""

import math
import re
from dataclasses import dataclass
from typing import Any

from fastapi.responses import JSONResponse

from coficot.backends.remote.faults import CallFailed, Fault, PromptTooLong
from coficot.errors import CoficotError, ContextFull, Filtered, InputError, PicklableError

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_CODES = {Filtered: "content_filter", ContextFull: "context_length_exceeded"}
"""Failures that clients know by their code. After a 5xx, they would only ask again."""
_ADDRESS = re.compile(r"The server at https?://\S+")


@dataclass
class Refusal(PicklableError):
    message: str
    status: int = 400
    param: str | None = None
    code: str | None = None
    retry_after: float = 0.0

    @classmethod
    def of(cls, error: CoficotError) -> "Refusal":
        if isinstance(error, CallFailed | PromptTooLong):
            return cls.of_fault(error.fault)
        message = without_address(str(error))
        code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), None)
        if code or isinstance(error, InputError):
            return cls(message, code=code)
        return cls(message, 502, code="upstream_error")

    @classmethod
    def of_fault(cls, fault: Fault) -> "Refusal":
        """The upstream's own status where the caller can act on it. The fault must hold no key."""
        status = fault.status
        if status is None:
            if fault.timed_out:
                return cls(f"The upstream server {fault.message}.", 504, code="upstream_timeout")
            what = "did not finish its reply" if fault.lost else "cannot be reached"
            return cls(f"The upstream server {what}; try again.", 502, code="upstream_error")
        if status in (401, 403):
            # Not in its own words, which may quote a part of the key.
            message = f"The upstream server answered {status}; this endpoint's key for it is wrong."
            return cls(message, status, code="upstream_error")
        code = fault.code.rpartition(" ")[2]
        if fault.overflow:
            status, code = 400, "context_length_exceeded"
        return cls(
            f"The upstream server answered {fault.status}: {fault.message or 'no reason given'}",
            status if 400 <= status < 500 or status in (503, 504) else 502,
            fault.param,
            code if code.islower() and code.isidentifier() else "upstream_error",
            fault.wait,
        )

    @property
    def body(self) -> dict[str, Any]:
        usual = "server_error" if self.status >= 500 else "invalid_request_error"
        kind = _TYPES.get(self.status, usual)
        error = {"message": self.message, "type": kind, "param": self.param, "code": self.code}
        return {"error": error}

    def response(self, **more: Any) -> JSONResponse:
        wait = min(self.retry_after, 86_400)
        headers = {"retry-after": str(math.ceil(wait))} if wait else {}
        return JSONResponse({**self.body, **more}, self.status, headers)


def unsupported(param: str, why: str) -> Refusal:
    message = f"`{param}` cannot be honoured: {why}."
    return Refusal(message, param=param, code="unsupported_parameter")


def without_address(text: str) -> str:
    """Where the upstream is concerns the operator alone."""
    return _ADDRESS.sub("The upstream server", text)
