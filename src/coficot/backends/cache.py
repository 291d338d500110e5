"""Never paying twice: replies are saved as they arrive, under a key of all that shaped them."""

import hashlib
import json
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import astuple, dataclass, replace
from typing import Protocol

from coficot.backends.base import Identity
from coficot.method.protocols import Generator
from coficot.records import Completion, Failure, Request, Token, Usage


class CallStore(Protocol):
    """Text under keys. The keys and the text are part of a run store's format."""

    async def get(self, keys: Sequence[str]) -> Sequence[str | None]: ...

    async def put(self, key: str, value: str) -> None: ...


def call_key(identity: Identity, *asked: object) -> str:
    """The server's address is left out: it carries a reply, but does not shape it."""
    parts = [identity.model, identity.revision, identity.settings, *asked]
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=dict).encode()).hexdigest()


@dataclass
class Cached:
    inner: Generator
    store: CallStore
    identity: Identity

    async def generate(
        self, requests: Sequence[Request]
    ) -> AsyncGenerator[Completion | Failure, None]:
        keys = dict(zip(map(id, requests), self._keys(requests), strict=True))
        missing = []
        for request, value in zip(requests, await self.store.get([*keys.values()]), strict=True):
            if value is None:
                missing.append(request)
            else:
                yield _load(request, value)
        if not missing:
            return
        started = time.monotonic()
        async with aclosing(self.inner.generate(missing)) as replies:
            async for reply in replies:
                if isinstance(reply, Completion):
                    value = _dump(reply, time.monotonic() - started)
                    await self.store.put(keys[id(reply.request)], value)
                yield reply

    def _keys(self, requests: Sequence[Request]) -> list[str]:
        keys, last, stem = [], None, ""
        for request in requests:
            # A wave's requests share a prompt, which may be long, so it is hashed once.
            if (unseeded := replace(request, seed=0)) != last:
                last, stem = unseeded, self._stem(request)
            keys.append(f"{stem[:32]}:{request.seed}")
        return keys

    def _stem(self, request: Request) -> str:
        sampling, prefill = request.sampling, request.prefill
        return call_key(
            self.identity,
            request.role,
            request.messages,
            prefill and [prefill.messages, prefill.text],
            [float(sampling.temperature or 0), float(sampling.top_p or 1), sampling.max_tokens],
            [sampling.stop, sampling.extra, request.choices],
        )


_SAVED = ("text", "prompt_tokens", "completion_tokens", "thinking_tokens", "truncated")


def _dump(sample: Completion, seconds: float) -> str:
    fields = {name: getattr(sample, name) for name in (*_SAVED, "tokens", "probabilities")}
    fields |= {"share": sample.share and astuple(sample.share), "seconds": round(seconds, 4)}
    return json.dumps(fields, separators=(",", ":"))


def _load(request: Request, value: str) -> Completion:
    fields = json.loads(value)
    return Completion(
        request,
        **{name: fields[name] for name in (*_SAVED, "seconds")},
        tokens=tuple(Token(end, logprob, tuple(probe)) for end, logprob, probe in fields["tokens"]),
        probabilities=tuple(fields["probabilities"]),
        share=Usage(*share) if (share := fields.get("share")) else None,
        stored=True,
    )
