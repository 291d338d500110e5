"""Prometheus metrics."""

from collections.abc import Callable
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from coficot.records import Paid
from coficot.server.telemetry.context import RequestContext
from coficot.server.telemetry.log import DROPPED

LATENCY_BUCKETS = (0.01, 0.05, 0.25, 0.5, 1, 2.5, 5, 10, 25, 60, 120, 300, 600)

_OF_VOTES = {
    "overruled": ("votes_overruled", "Votes whose answer was not the first sample's."),
    "unsettled": ("votes_unsettled", "Votes that ended in doubt."),
    "samples": ("vote_samples", "Chains written for votes."),
    "full_vote_tokens_estimate": (
        "full_vote_tokens_estimated",
        "An estimate of the tokens that votes of k samples would have used.",
    ),
}
"""By their names in a request's outcome."""


class Metrics:
    def __init__(self, in_flight: Callable[[], float]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(DROPPED)

        def counter(name: str, text: str, *labels: str) -> Callable[..., Counter]:
            return cache(Counter(f"coficot_{name}", text, labels, registry=registry).labels)

        self._requests = counter("requests", "Requests, once ended.", "route", "status")
        self._labels = counter("labels", "Voted requests, by difficulty.", "label")
        self._tokens = counter("tokens", "Tokens paid for.", "role", "type")
        self._calls = counter("upstream_calls", "Calls to models and scorers.", "role")
        who = ("caller", "model")
        self._caller_requests = counter("caller_requests", "Requests, once ended.", *who, "status")
        self._caller_tokens = counter("caller_tokens", "Tokens paid for.", *who)
        self._lost = counter("unconfirmed_tokens", "The most that lost calls can have used.", *who)
        self._cost = counter("cost", "Money paid, where prices are set.", *who, "route")
        self._votes = counter("votes", "Votes that came to an end.", *who)
        self._vote_tokens = counter("vote_tokens", "Tokens that those votes used.", *who)
        self._of_votes = {field: counter(*named, *who) for field, named in _OF_VOTES.items()}
        seconds = Histogram(
            "coficot_request_seconds",
            "To the last byte.",
            ["route"],
            buckets=LATENCY_BUCKETS,
            registry=registry,
        )
        self._seconds = cache(seconds.labels)
        gauge = Gauge("coficot_requests_in_flight", "Running or queued.", registry=registry)
        gauge.set_function(in_flight)

    def count_call(self, context: RequestContext, paid: Paid) -> None:
        who, usage = (context.caller.name, context.model), paid.usage
        self._tokens(paid.role, "prompt").inc(usage.prompt_tokens)
        self._tokens(paid.role, "completion").inc(usage.completion_tokens)
        self._calls(paid.role).inc(usage.calls)
        self._caller_tokens(*who).inc(usage.total_tokens)
        if usage.unconfirmed_tokens:
            self._lost(*who).inc(usage.unconfirmed_tokens)
        if paid.cost is not None:
            self._cost(*who, context.outcome["route"]).inc(max(paid.cost, 0))

    def count_request(self, context: RequestContext, status: int) -> None:
        who, route = (context.caller.name, context.model), context.outcome.get("route", "none")
        self._requests(route, status).inc()
        self._caller_requests(*who, status).inc()
        self._seconds(route).observe(context.seconds)
        if trace := context.trace:
            self._labels(trace.label or "none").inc()
            self._votes(*who).inc()
            self._vote_tokens(*who).inc(trace.usage.total_tokens)
            for field, counter in self._of_votes.items():
                counter(*who).inc(context.outcome[field])
