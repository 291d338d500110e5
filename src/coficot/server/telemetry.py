"""What the operator sees: Prometheus metrics, and one line of JSON for each request."""

import json
import logging
import time
import uuid
from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from coficot.backends.ledger import Ledger
from coficot.records import Event, Listener, Paid, Usage

LOG = logging.getLogger("coficot.server")
LATENCY_BUCKETS = (0.01, 0.05, 0.25, 0.5, 1, 2.5, 5, 10, 25, 60, 120, 300, 600)


class RequestContext:
    """One request's id, spending and outcome, for its reply and its log line."""

    def __init__(self, id_prefix: str, on_paid: Callable[[Paid], None]) -> None:
        self.id = id_prefix + uuid.uuid4().hex
        self.outcome: dict[str, Any] = {}
        """The route, its reason, the label and the stop reason, as each becomes known."""
        self.question: str | None = None
        """Set only if prompts are logged."""
        self.ledger = Ledger(listener=self._listen)
        self.listener: Listener | None = None
        self._started = time.monotonic()
        self._on_paid = on_paid

    def _listen(self, event: Event) -> None:
        if isinstance(event, Paid):
            self._on_paid(event)
        if self.listener:
            self.listener(event)

    @property
    def usage(self) -> Usage:
        return self.ledger.paid.bill

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def summary(self) -> dict[str, Any]:
        """The part of the reply's `coficot` field that both routes have."""
        roles = {
            role: {name: count for name, count in asdict(usage).items() if name != "waves"}
            for role, usage in self.ledger.paid.roles.items()
        }
        return {**self.outcome, "usage_by_role": roles, "cost": self.ledger.paid.cost}

    def log(self, status: int, error_code: str | None) -> None:
        """An error's message is never logged, as it may quote the prompt."""
        usage = self.usage
        line = {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "id": self.id,
            "status": status,
            "error": error_code,
            **self.outcome,
            "seconds": round(self.seconds, 4),
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.completion_tokens,
            "calls": usage.calls,
            "unconfirmed_calls": usage.unconfirmed_calls or None,
            "cost": self.ledger.paid.cost,
            "question": self.question,
        }
        LOG.info(json.dumps({name: value for name, value in line.items() if value is not None}))


class Metrics:
    def __init__(self, in_flight: Callable[[], float]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"coficot_{name}", text, labels, registry=registry)

        self._requests = counter("requests", "Chat requests, once ended.", "route", "status")
        self._labels = counter("labels", "Voted requests, by difficulty.", "label")
        self._tokens = counter("tokens", "Tokens paid for.", "role", "type")
        self._calls = counter("upstream_calls", "Calls to models and scorers.", "role")
        self._seconds = Histogram(
            "coficot_request_seconds",
            "To the last byte.",
            ["route"],
            buckets=LATENCY_BUCKETS,
            registry=registry,
        )
        gauge = Gauge("coficot_requests_in_flight", "Running or queued.", registry=registry)
        gauge.set_function(in_flight)

    def count_call(self, paid: Paid) -> None:
        self._tokens.labels(paid.role, "prompt").inc(paid.usage.prompt_tokens)
        self._tokens.labels(paid.role, "completion").inc(paid.usage.completion_tokens)
        self._calls.labels(paid.role).inc(paid.usage.calls)

    def count_request(self, context: RequestContext, status: int) -> None:
        route = context.outcome.get("route", "none")
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(context.seconds)
        if "label" in context.outcome:
            self._labels.labels(context.outcome["label"] or "none").inc()
