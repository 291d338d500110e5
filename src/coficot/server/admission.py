"""Admission control: the API key, limits on load and spending, and caps on what a request sets.

Each replica counts for itself.
"""

import asyncio
import hmac
import ipaddress
import random
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from fastapi import Request

from coficot.backends.budget import Budget
from coficot.server.adapter import ApiRequest
from coficot.server.errors import ApiError
from coficot.solver.method_settings import MethodSettings
from coficot.solver.settings import Settings

UPLOAD_SECONDS = 60.0
HOUR = 3600

_REQUEST_SETTINGS = {"strategy", "effort", "k", *Budget.model_fields}


@dataclass(frozen=True)
class ServeOptions:
    """The operator's choices that are not settings of the solver."""

    max_body_mb: float
    max_requests: int
    tokens_per_hour: int
    key: str | None = field(default=None, repr=False)
    no_key: bool = False
    """The operator has chosen to serve anyone who can reach the port."""
    log_prompts: bool = False


class TokenQuota:
    """A limit on the tokens of the last hour, over a sliding window."""

    def __init__(self, limit: int, clock: Callable[[], float]) -> None:
        self._limit = limit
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
            if spent < self._limit:
                break
            spent, wait = spent - tokens, second + HOUR - now
        return wait


class AdmissionControl:
    def __init__(self, options: ServeOptions, clock: Callable[[], float] = time.monotonic) -> None:
        self.in_flight = 0
        self.quota = TokenQuota(options.tokens_per_hour, clock)
        self._options = options

    def authenticate(self, headers: Mapping[str, str]) -> None:
        if key := self._options.key:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            matches = hmac.compare_digest(given.strip().encode(), key.encode())
            if not matches or scheme.lower() != "bearer":
                message = "The API key is missing or wrong; send it as `Authorization: Bearer KEY`."
                raise ApiError(message, 401, code="invalid_api_key")
        elif "origin" in headers and not self._is_own_page(headers):
            # Any page that the operator visits could otherwise spend their tokens.
            raise ApiError("Other sites' pages cannot use an endpoint that has no key.", 403)

    @contextmanager
    def admit(self) -> Iterator[None]:
        if self.in_flight >= self._options.max_requests:
            message = f"{self.in_flight} requests are already running or queued; try again shortly."
            raise ApiError(message, 429, code="too_many_requests", retry_after=1)
        if wait := self.quota.wait():
            limit = self._options.tokens_per_hour
            message = f"The limit of {limit:,} tokens an hour is spent; try again in {wait} s."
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

    def _is_own_page(self, headers: Mapping[str, str]) -> bool:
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


def settings_for(request: ApiRequest, operators: Settings) -> Settings:
    """The operator's settings, with the changes that a request may make."""
    changes: dict[str, Any] = request.options.model_dump(
        include=_REQUEST_SETTINGS, exclude_none=True
    )
    most_chains = int(operators.given.get("k") or MethodSettings.model_fields["k"].default)
    caps = {"k": most_chains, **operators.budget.model_dump(exclude_none=True)}
    for name, cap in caps.items():
        if changes.get(name, cap) > cap:
            raise _over_cap(f"coficot.{name}", cap)
    if request.n > most_chains:
        raise _over_cap("n", most_chains)
    if request.seed is not None:
        changes["seed"] = request.seed
    elif "seed" not in operators.given:
        # Asking again must give new samples, as it does upstream.
        changes["seed"] = random.getrandbits(30)
    return operators.override(changes)


def _over_cap(param: str, cap: float) -> ApiError:
    message = f"`{param}` is over this server's cap of {cap:,}; ask for no more."
    return ApiError(message, param=param, code="over_cap")
