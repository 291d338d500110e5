"""The reply cache. Replies are saved as they arrive, under a key of all that shaped them."""

import hashlib
import json
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Protocol

from coficot.backends.base import BeforeCall, Identity
from coficot.records import (
    Call,
    Chain,
    Completion,
    Failure,
    Request,
    Role,
    Task,
    Token,
    Usage,
    Verdict,
)


class CallStore(Protocol):
    """Text under keys. The keys and the text are part of a run store's format."""

    async def get(self, keys: Sequence[str]) -> Sequence[str | None]: ...

    async def put(self, key: str, value: str) -> None: ...

    async def begin(self, call: Call) -> None:
        """Record a call before it goes out. A `Paid` event with its id ends it."""


def call_key(identity: Identity, *asked: object) -> str:
    """The server's address is left out: it carries a reply, but does not shape it."""
    parts = [identity.model, identity.revision, identity.settings, *asked]
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=dict).encode()).hexdigest()


class SampleSource(Protocol):
    """The part of a `Backend` that a wrapper needs."""

    async def open(self) -> Identity: ...

    def generate(
        self, requests: Sequence[Request], before_call: BeforeCall
    ) -> AsyncGenerator[Completion | Failure, None]: ...


@dataclass
class CachedBackend:
    inner: SampleSource
    store: CallStore

    async def open(self) -> Identity:
        return await self.inner.open()

    async def generate(
        self, requests: Sequence[Request], before_call: BeforeCall
    ) -> AsyncGenerator[Completion | Failure, None]:
        identity = await self.inner.open()
        keys = dict(zip(map(id, requests), request_keys(identity, requests), strict=True))
        missing = []
        for request, value in zip(requests, await self.store.get([*keys.values()]), strict=True):
            if value is None:
                missing.append(request)
            else:
                yield _load(request, value)
        if not missing:
            return
        started = time.monotonic()
        async with aclosing(self.inner.generate(missing, before_call)) as replies:
            async for reply in replies:
                if isinstance(reply, Completion):
                    value = _dump(reply, time.monotonic() - started)
                    await self.store.put(keys[id(reply.request)], value)
                yield reply


def request_keys(identity: Identity, requests: Sequence[Request]) -> list[str]:
    keys, last, stem = [], None, ""
    for request in requests:
        # A wave's requests share a prompt, which may be long, so it is hashed once.
        if (unseeded := replace(request, seed=0)) != last:
            last, sampling, prefill = unseeded, request.sampling, request.prefill
            stem = call_key(
                identity,
                request.role,
                request.messages,
                prefill and [prefill.messages, prefill.text],
                [float(sampling.temperature or 0), float(sampling.top_p or 1), sampling.max_tokens],
                [sampling.stop, sampling.extra, request.choices],
                *_newer_fields(request),
            )
        keys.append(f"{stem[:32]}:{request.seed}")
    return keys


def _newer_fields(request: Request) -> list[object]:
    """Left out where they are unset, so that older replies keep their keys."""
    if not (request.candidates or request.constraint):
        return []
    # As text, since a schema's order of fields decides the reply's, and keys are sorted.
    own = request.constraint
    return [
        request.candidates,
        own and [json.dumps(own.schema, default=dict), own.labels, own.after],
    ]


def verdicts_key(identity: Identity, role: Role, task: Task, chain: Chain) -> str:
    return call_key(identity, role, task.question, [step.text for step in chain.steps])


# Stored by position, so this order is part of the format whatever becomes of `Usage`.
_USAGE_FIELDS = (
    *("prompt_tokens", "cached_tokens", "completion_tokens", "thinking_tokens"),
    *("calls", "waves", "unconfirmed_calls", "estimated_calls"),
)
_SAVED = ("text", "prompt_tokens", "completion_tokens", "thinking_tokens", "truncated")


def _dump(sample: Completion, seconds: float) -> str:
    fields = {name: getattr(sample, name) for name in (*_SAVED, "tokens", "probabilities")}
    fields |= {"share": sample.share and _dump_usage(sample.share), "seconds": round(seconds, 4)}
    fields |= {"thinking": sample.thinking} if sample.thinking else {}
    return json.dumps(fields, separators=(",", ":"))


def _load(request: Request, value: str) -> Completion:
    fields = json.loads(value)
    return Completion(
        request,
        **{name: fields[name] for name in (*_SAVED, "seconds")},
        tokens=tuple(Token(end, logprob, tuple(probe)) for end, logprob, probe in fields["tokens"]),
        probabilities=tuple(fields["probabilities"]),
        share=_load_usage(share) if (share := fields.get("share")) else None,
        stored=True,
        thinking=fields.get("thinking", ""),
    )


def dump_verdicts(verdicts: Sequence[Verdict], seconds: float) -> str:
    rows = [
        [v.score, v.critique, _dump_usage(replace(v.usage, unconfirmed_calls=0))] for v in verdicts
    ]
    return json.dumps({"verdicts": rows, "seconds": round(seconds, 4)})


def load_verdicts(value: str) -> tuple[list[Verdict], float]:
    fields = json.loads(value)
    verdicts = [Verdict(score, why, _load_usage(usage)) for score, why, usage in fields["verdicts"]]
    return verdicts, fields["seconds"]


def _dump_usage(usage: Usage) -> list[int]:
    counts = [getattr(usage, name) for name in _USAGE_FIELDS]
    return [*counts, usage.cache_write_tokens] if usage.cache_write_tokens else counts


def _load_usage(counts: Sequence[int]) -> Usage:
    return Usage(**dict(zip((*_USAGE_FIELDS, "cache_write_tokens"), counts, strict=False)))
