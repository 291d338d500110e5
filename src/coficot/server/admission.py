"""Admission control: who is calling, and how much of the server each may take."""

import asyncio
import hashlib
import ipaddress
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from urllib.parse import urlsplit

from starlette.requests import Request

from coficot.server.errors import ApiError
from coficot.server.fairness import FairShare, has_room
from coficot.server.options import Caller, ServeOptions
from coficot.server.transport.connections import UPLOAD_SECONDS


class AdmissionControl:
    def __init__(self, options: ServeOptions) -> None:
        self._options = options
        callers = [*options.callers, *([options.default_caller] if options.key else [])]
        # By digest, so that the time of a look-up says nothing about a key.
        self._callers = {_digest(caller.key): caller for caller in callers}
        self._anyone = options.default_caller
        self._is_shared = len(callers) > 1
        self._admitted = Counter[str]()
        self._shares: dict[object, FairShare] = {}

    @property
    def in_flight(self) -> int:
        return self._admitted.total()

    def authenticate(self, headers: Mapping[str, str]) -> Caller:
        if not self._callers:
            if "origin" in headers and not self._may_call(headers):
                # Any page that the operator visits could otherwise spend their tokens.
                message = "Other sites' pages need a key, or a place in --allow-origins."
                raise ApiError(message, 403)
            return self._anyone
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        for key in (bearer if scheme.lower() == "bearer" else "", headers.get("x-api-key", "")):
            if caller := self._callers.get(_digest(key.strip())):
                return caller
        message = "The API key is missing or wrong; send it as `Authorization: Bearer KEY`."
        raise ApiError(message, 401, code="invalid_api_key")

    @contextmanager
    def admit(self, caller: Caller) -> Iterator[None]:
        held, free = self._admitted[caller.name], self._options.max_requests - self.in_flight
        if not (has_room(held, free) if self._is_shared else free):
            count = f"{held} of this key's" if free else self.in_flight
            message = f"{count} requests are already running or queued; try again shortly."
            raise ApiError(message, 429, code="too_many_requests", retry_after=1)
        self._admitted[caller.name] += 1
        try:
            yield
        finally:
            self._admitted[caller.name] -= 1

    def turn(self, caller: Caller, model: object, places: int) -> AbstractAsyncContextManager[None]:
        """Waits for the caller's share of a model's places."""
        if not self._is_shared:
            return nullcontext()
        share = self._shares.get(model) or self._shares.setdefault(model, FairShare(places))
        return share.place(caller.name)

    async def read_body(self, request: Request) -> bytes:
        limit, body = self._options.max_body_mb, bytearray()
        too_large = ApiError(f"The body is over {limit:g} MiB; send less.", 413, code="too_large")
        if int(request.headers.get("content-length", 0)) > limit * 2**20:
            raise too_large
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                async for piece in request.stream():
                    body += piece
                    if len(body) > limit * 2**20:
                        raise too_large
        except TimeoutError:
            raise ApiError(f"The body took over {UPLOAD_SECONDS:g} s to arrive.", 408) from None
        return bytes(body)

    def _may_call(self, headers: Mapping[str, str]) -> bool:
        """Whether the page is of an allowed origin, or is this server's own."""
        if headers["origin"] in self._options.origins:
            return True
        try:
            origin = urlsplit(headers["origin"])
        except ValueError:
            return False
        # The host name is checked too, against DNS rebinding.
        named = self._options.no_key or is_loopback(origin.hostname or "")
        return named and origin.netloc == headers.get("host")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()
