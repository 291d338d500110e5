"""Why a call failed, whether trying again can help, and how to say so."""

import html
import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from coficot.backends.remote.limits import duration
from coficot.errors import BackendError, ContextFull, Filtered, PicklableError

_TRANSIENT = (408, 409, 429)
_OUT_OF_QUOTA = re.compile(
    r"insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_exceeded"
    r"|credit balance is too low|reached your specified (workspace )?API usage limits"
    r"|billing_(hard_limit_reached|not_active)|[Ii]nsufficient (account )?([Bb]alance|credits)"
)
_BAD_KEY = re.compile(r"API key (not valid|expired)")
"""Google says so with a 400."""
_OVER_A_WHOLE_LIMIT = re.compile(r"Request too large for")
_FILTERED = re.compile(r"content_filter|content_policy_violation|invalid_prompt")
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum context length|prompt is too long"
    r"|(exceeds|longer than) the \S* ?(context|maximum (model|allowed) length)",
    re.IGNORECASE,
)
_OUT_OF_TOKENS = re.compile(r"max_tokens or model output limit was reached")
_WAIT_IN_BODY = re.compile(
    r'(?:"retryDelay": ?"|(?:try again|retry) (?:in|after) )((?:[\d.]{1,20} ?[hms][a-z]* ?){1,3})',
    re.IGNORECASE,
)
_WEB_PAGE = re.compile(r"\s*<(?:!doctype html|html)", re.IGNORECASE)
_TITLE = re.compile(r"<title>([^<]{1,200})<", re.IGNORECASE)


@dataclass
class HttpError(PicklableError):
    """A call without a usable reply. `message` is the server's own, and may quote a key."""

    message: str
    status: int | None = None
    """`None` if no reply came."""
    code: str = ""
    """The error's `type` and `code`."""
    param: str | None = None
    wait: float = 0.0
    """The seconds that the reply asks for, in `Retry-After` or in its text."""
    lost: bool = False
    """The request may have arrived, and been billed."""
    timed_out: bool = False
    moderated: bool = False
    """The request was refused for what it says."""
    excused: bool = False
    """As in a `Failure`."""
    is_final: bool = False
    """A batch has waited for the server as long as it may."""

    @classmethod
    def from_reply(cls, status: int, text: str, headers: Mapping[str, str]) -> "HttpError":
        fields = _error_fields(text)
        message = _message(fields)
        # OpenRouter's own message is only "Provider returned error".
        metadata = fields.get("metadata")
        metadata = metadata if isinstance(metadata, dict) else {}
        if raw := metadata.get("raw"):
            inner = _error_fields(raw if isinstance(raw, str) else json.dumps(raw))
            fields, message = {**fields, **inner}, _message(inner) or message
        delay, code = _WAIT_IN_BODY.search(text), f"{fields.get('type')} {fields.get('code')}"
        flagged = status == 403 and bool({"reasons", "flagged_input"} & metadata.keys())
        return cls(
            message,
            status,
            code=code,
            param=str(fields.get("param") or "") or None,
            wait=_requested_wait(headers) or (duration(delay[1]) if delay else 0.0),
            moderated=flagged or (status == 400 and bool(_FILTERED.search(code))),
        )

    @property
    def is_unreachable(self) -> bool:
        return self.status is None and not self.lost

    @property
    def is_overflow(self) -> bool:
        return self.status != 429 and bool(_OVERFLOW.search(f"{self.code} {self.message}"))

    @property
    def is_out_of_tokens(self) -> bool:
        """OpenAI's reasoning models may answer so when thinking has used up the token limit."""
        return self.status == 400 and bool(_OUT_OF_TOKENS.search(self.message))

    @property
    def is_out_of_quota(self) -> bool:
        return self.status == 402 or bool(_OUT_OF_QUOTA.search(f"{self.code} {self.message}"))

    @property
    def is_bad_key(self) -> bool:
        return self.status == 401 or (self.status == 400 and bool(_BAD_KEY.search(self.message)))

    @property
    def is_too_large(self) -> bool:
        """The request alone is more than a minute's limit, so no wait lets it through."""
        return self.status in (413, 429) and bool(_OVER_A_WHOLE_LIMIT.search(self.message))

    @property
    def is_rate_limit(self) -> bool:
        """The server, or the account, takes fewer calls than it is sent."""
        return self.status in (429, 529)

    @property
    def stops_run(self) -> bool:
        return self.is_out_of_quota or self.is_bad_key or self.is_final

    @property
    def retry_after(self) -> float | None:
        """`None` if trying again cannot help; else the least wait in seconds."""
        transient = self.status is None or self.status in _TRANSIENT or self.status >= 500
        lasting = self.stops_run or self.is_overflow or self.is_too_large
        return self.wait if transient and not lasting else None

    @property
    def advice(self) -> str:
        if self.is_final:
            return "That outlasts the `patience` setting; try again later."
        if self.status is None:
            if self.lost:
                return "Check the server, or raise the `timeout` setting if it is only slow."
            return "Check that it is running, and that --base-url is right."
        if self.is_overflow:
            return "Shorten the question, lower --max-tokens or give the server a longer context."
        if self.is_too_large:
            return "Shorten the question, lower --max-tokens or raise the account's limit."
        if self.is_out_of_quota:
            return "The account's quota is spent: add credit or raise its limit."
        if self.moderated:
            return "Its moderation refused the prompt; rephrase it."
        if self.is_bad_key or self.status == 403:
            return "Set OPENAI_API_KEY or the `api_key` setting to a key that it accepts."
        if self.status in (404, 405) or 300 <= self.status < 400:
            return "Check --model, and --base-url, which usually ends in /v1."
        if self.status == 429:
            return "It limits the rate of calls; try again later."
        if self.retry_after is not None:
            return "Check the server's log, or try again later."
        return "Change the setting that it objects to."


class ServerError(BackendError):
    """An `HttpError` as users see it. `http` holds no key, so the endpoint can pass it on."""

    http: HttpError

    @property
    def stops_run(self) -> bool:
        return self.http.stops_run


class PromptTooLong(ContextFull):
    """As `ServerError`, for a prompt that does not fit the server's context."""

    http: HttpError


class Moderated(Filtered):
    """As `ServerError`, for a prompt that the server's moderation refused."""

    http: HttpError


def _error_fields(text: str) -> dict[str, Any]:
    if _WEB_PAGE.match(text):  # A gateway's error page.
        title = _TITLE.search(text)
        return {"message": f"a web page: {html.unescape(title[1])}" if title else "a web page"}
    error: Any = text
    with suppress(ValueError, RecursionError):
        error = json.loads(text)
    if isinstance(error, list) and error:  # Gemini
        error = error[0]
    # vLLM, llama-server and Ollama wrap the error as OpenAI does; SGLang does not.
    fields = error.get("error", error) if isinstance(error, dict) else text
    return fields if isinstance(fields, dict) else {"message": fields}


def _message(fields: Mapping[str, Any]) -> str:
    message = fields.get("message") or fields.get("detail") or ""
    return message if isinstance(message, str) else json.dumps(message)


def _requested_wait(headers: Mapping[str, str]) -> float:
    """The seconds that a reply asks us to wait, given as a number or as a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * unit)
    with suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return 0.0
