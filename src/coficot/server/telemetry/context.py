"""One request's ids, spending and outcome."""

import re
import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import fields
from datetime import UTC, datetime
from typing import Any

from coficot.backends.ledger import Ledger
from coficot.backends.remote.connection import CallHeaders, Connection
from coficot.records import Event, Listener, Paid, Trace, Usage
from coficot.server.options import Caller
from coficot.server.protocols.adapter import ApiRequest, Json, without_nulls

NOBODY = Caller("none")
"""The caller of a request that has no valid key."""

_HANDED_ON = {
    "traceparent": re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}"),
    "tracestate": re.compile(r"[ -~]{1,512}"),
    "x-request-id": re.compile(r"[!-~]{1,200}"),
}
_RATE_LIMITS = ("x-ratelimit-", "anthropic-ratelimit-", "ratelimit")
_COUNTS = [field.name for field in fields(Usage) if field.name != "waves"]


class RequestContext:
    def __init__(
        self,
        id_prefix: str,
        operation: str,
        headers: Mapping[str, str],
        on_paid: Callable[["RequestContext", Paid], None],
    ) -> None:
        self.id, self.operation = id_prefix + uuid.uuid4().hex, operation
        given = {name: headers.get(name, "") for name in _HANDED_ON}
        valid = {name: text for name, text in given.items() if _HANDED_ON[name].fullmatch(text)}
        self.client_id = valid.get("x-request-id")
        self.call_headers = CallHeaders({"x-request-id": self.id, **valid})
        self.ledger = Ledger(listener=self._listen)
        self.listener: Listener | None = None

        # Each is set as it becomes known.
        self.caller = NOBODY
        self.request: ApiRequest | None = None
        self.model = "none"
        """A name that the operator chose, so that callers cannot multiply the metrics."""
        self.upstream: Connection | None = None
        self.outcome: Json = {}
        """For the reply and the log: the route, its reason, and what came of a vote."""
        self.notes: list[str] = []
        self.lacks_prices = False
        """Some of its models have prices, and some that may be paid for have none."""
        self.trace: Trace | None = None
        self.finish_reasons: list[str] = []
        self.error: str | None = None
        """What the client was told, if the request failed."""
        self.reply: list[Json] | None = None
        """The choices, or a stream's pieces of them, if they are to be stored."""
        self.span: Any = None

        self._started = time.monotonic()
        self._on_paid, self._used_unpriced = on_paid, False

    @property
    def usage(self) -> Usage:
        return sum(self.ledger.paid.roles.values(), Usage())

    @property
    def cost(self) -> float | None:
        """None, rather than a part of it."""
        return None if self.lacks_prices and self._used_unpriced else self.ledger.paid.cost

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def saw_reply(self, completion: Json) -> None:
        choices = completion["choices"]
        self.finish_reasons += [str(c["finish_reason"]) for c in choices if c.get("finish_reason")]
        if self.reply is not None:
            self.reply += choices

    def response_headers(self) -> dict[str, str]:
        """A stream that starts before the upstream's first reply has none of the upstream's."""
        request_id = self.client_id or self.id
        headers = {"x-request-id": request_id, "request-id": request_id}
        received = self.call_headers.received.get(self.upstream) if self.upstream else None
        for name, value in (received or {}).items():
            name = name.lower()
            if not value.isascii():
                continue
            if name.startswith(_RATE_LIMITS):
                headers[name] = value
            elif name in ("x-request-id", "request-id"):
                headers["x-upstream-request-id"] = value
        return headers

    def summary(self) -> Json:
        """The part of the reply's `coficot` field that both routes have."""
        paid = self.ledger.paid
        return {
            "id": self.id,
            **self.outcome,
            "usage_by_role": {role: _counts(usage) for role, usage in paid.roles.items()},
            **(
                {"usage_by_member": {m: _counts(u) for m, u in paid.members.items()}}
                if paid.members
                else {}
            ),
            "cost": self.cost,
            "notes": self.notes,
        }

    def log_line(self, status: int, error_code: str | None) -> Json:
        """An error's message is never logged, as it may quote the prompt."""
        usage = self.usage
        line = {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "id": self.id,
            "client_id": self.client_id,
            "caller": self.caller.name,
            "model": self.model,
            "status": status,
            "error": error_code,
            **self.outcome,
            "seconds": round(self.seconds, 4),
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.completion_tokens,
            "calls": usage.calls,
            "unconfirmed_calls": usage.unconfirmed_calls or None,
            "cost": self.cost,
        }
        return without_nulls(line)

    def _listen(self, event: Event) -> None:
        if isinstance(event, Paid):
            self._used_unpriced |= event.cost is None
            self._on_paid(self, event)
        if self.listener:
            self.listener(event)


def _counts(usage: Usage) -> Json:
    return {name: getattr(usage, name) for name in _COUNTS}
