"""Admission control: who is calling, and the limits on load and spending.

Each replica counts for itself.
"""

import asyncio
import hashlib
import ipaddress
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import urlsplit

from starlette.requests import Request

from coficot.server.errors import ApiError
from coficot.server.options import Caller, ServeOptions
from coficot.server.transport.connections import UPLOAD_SECONDS

HOUR = 3600


class TokenQuota:
    """A limit on the tokens of the last hour, over a sliding window."""

    def __init__(self, limit: int, clock: Callable[[], float]) -> None:
        self.limit = limit
        self._clock = clock
        self._seconds: deque[list[int]] = deque()
        """Each second of the last hour in which tokens were spent, and how many."""
        self._spent = 0

    def spend(self, tokens: int) -> None:
        now = int(self._clock())
        if not self._seconds or self._seconds[-1][0] != now:
            self._seconds.append([now, 0])
        self._seconds[-1][1] += tokens
        self._spent += tokens

    def wait(self) -> int:
        """Seconds until the last hour's spending is under the limit."""
        now = int(self._clock())
        while self._seconds and self._seconds[0][0] + HOUR <= now:
            self._spent -= self._seconds.popleft()[1]
        spent, wait = self._spent, 0
        for second, tokens in self._seconds:
            if spent < self.limit:
                break
            spent, wait = spent - tokens, second + HOUR - now
        return wait


class AdmissionControl:
    def __init__(self, options: ServeOptions, clock: Callable[[], float] = time.monotonic) -> None:
        self.in_flight = 0
        self._options = options
        callers = [*options.callers, *([options.default_caller] if options.key else [])]
        # By digest, so that the time of a look-up says nothing about a key.
        self._callers = {_digest(caller.key): caller for caller in callers}
        self._anyone = options.default_caller
        self._shared_quota = TokenQuota(options.tokens_per_hour, clock)
        self._own_quotas = {
            caller.name: TokenQuota(caller.tokens_per_hour, clock)
            for caller in callers
            if caller.tokens_per_hour
        }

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

    def spend(self, caller: Caller, tokens: int) -> None:
        for quota in self._quotas(caller):
            quota.spend(tokens)

    @contextmanager
    def admit(self, caller: Caller) -> Iterator[None]:
        if self.in_flight >= self._options.max_requests:
            message = f"{self.in_flight} requests are already running or queued; try again shortly."
            raise ApiError(message, 429, code="too_many_requests", retry_after=1)
        for quota in self._quotas(caller):
            if wait := quota.wait():
                whose = "The" if quota is self._shared_quota else "This key's"
                message = (
                    f"{whose} limit of {quota.limit:,} tokens an hour is spent; "
                    f"try again in {wait} s."
                )
                raise ApiError(message, 429, code="hourly_tokens_spent", retry_after=wait)
        self.in_flight += 1
        try:
            yield
        finally:
            self.in_flight -= 1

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

    def _quotas(self, caller: Caller) -> list[TokenQuota]:
        own = self._own_quotas.get(caller.name)
        return [own, self._shared_quota] if own else [self._shared_quota]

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
