"""Hourly limits on tokens: reserved before a request runs, and kept over a restart."""

import asyncio
import hashlib
import os
import struct
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from mmap import mmap
from pathlib import Path

from coficot.server.errors import ApiError
from coficot.server.options import Caller, ServeOptions

HOUR = 3600
FORMAT = 1

_SECOND = struct.Struct("<QQ")
"""A time and its tokens. A quota's file has a place for each second of an hour."""


class TokenQuota:
    """A limit on the tokens of the last hour, over a sliding window. Any thread may spend."""

    def __init__(self, whose: str, limit: int, clock: Callable[[], float]) -> None:
        self.reserved = Counter[str]()
        """By caller, the most that its running requests may use."""
        self._whose, self._limit, self._clock = whose, limit, clock
        self._seconds: deque[tuple[int, int]] = deque()
        self._spent = 0
        self._file: mmap | None = None
        self._lock = threading.Lock()

    def keep_in(self, path: Path) -> None:
        """Mapped, so that a call costs no write, and a killed process loses nothing."""
        with path.open("a+b", buffering=0) as file:
            file.write(bytes(max(HOUR * _SECOND.size - file.tell(), 0)))
            self._file = mmap(file.fileno(), HOUR * _SECOND.size)
        kept, now = _SECOND.iter_unpack(self._file[:]), self._clock()
        self._seconds = deque(sorted(entry for entry in kept if now - HOUR < entry[0] <= now))
        self._spent = sum(tokens for _, tokens in self._seconds)

    def spend(self, tokens: int) -> None:
        with self._lock:
            now, tokens = int(self._clock()), min(tokens, 2**48)
            self._spent += tokens
            if self._seconds and self._seconds[-1][0] >= now:
                now, earlier = self._seconds.pop()
                tokens += earlier
            self._seconds.append((now, tokens))
            if self._file:
                _SECOND.pack_into(self._file, now % HOUR * _SECOND.size, now, tokens)

    def has_room(self, caller: str) -> bool:
        """Whether tokens are left beyond those reserved. Raises if the hour's are spent.

        A caller may always run one request, and another's reservations take at most half of what
        is left, so that no caller can hold up the rest.
        """
        left, own = self.left(), self.reserved[caller]
        others = (tokens for name, tokens in self.reserved.items() if name != caller)
        return not own or own + sum(min(tokens, left // 2) for tokens in others) < left

    def left(self) -> int:
        with self._lock:
            now = int(self._clock())
            while self._seconds and self._seconds[0][0] + HOUR <= now:
                self._spent -= self._seconds.popleft()[1]
            left, wait = self._limit - self._spent, 0
            for second, tokens in self._seconds:
                if left > 0:
                    break
                left, wait = left + tokens, second + HOUR - now
        if wait:
            message = (
                f"{self._whose} limit of {self._limit:,} tokens an hour is spent; "
                f"try again in {wait} s."
            )
            raise ApiError(message, 429, code="hourly_tokens_spent", retry_after=wait)
        return left

    def close(self) -> None:
        with self._lock:
            if self._file:
                self._file.close()
            self._file = None


class Quotas:
    """The whole server's and each caller's own. Each is passed by one request at most."""

    def __init__(self, options: ServeOptions, clock: Callable[[], float] = time.time) -> None:
        self._shared = TokenQuota("The", options.tokens_per_hour, clock)
        self._own = {
            caller.name: TokenQuota("This key's", caller.tokens_per_hour, clock)
            for caller in options.callers
            if caller.tokens_per_hour
        }
        self._queues: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._released = asyncio.Event()

    def keep(self, deployment: str) -> None:
        """Go on from what was spent under this name, and record what is. Raises `OSError`."""
        home = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state")
        folder = Path(os.path.expanduser(home), "coficot", f"quotas-{FORMAT}")  # noqa: PTH111
        folder.mkdir(0o700, parents=True, exist_ok=True)
        for name, quota in [(None, self._shared), *self._own.items()]:
            digest = hashlib.sha256(ascii((deployment, name)).encode()).hexdigest()
            quota.keep_in(folder / digest[:32])

    def check(self, caller: Caller) -> None:
        for quota in self._of(caller):
            quota.left()

    @asynccontextmanager
    async def reserve(self, caller: Caller, tokens: int) -> AsyncIterator[None]:
        """It waits while the rest is reserved, since few requests use all that they may."""
        quotas = self._of(caller)
        async with self._queues[caller.name]:
            while not all(quota.has_room(caller.name) for quota in quotas):
                self._released.clear()
                await self._released.wait()
        for quota in quotas:
            quota.reserved[caller.name] += tokens
        try:
            yield
        finally:
            for quota in quotas:
                quota.reserved[caller.name] -= tokens
            self._released.set()

    def spend(self, caller: Caller, tokens: int) -> None:
        for quota in self._of(caller):
            quota.spend(tokens)

    def close(self) -> None:
        for quota in (self._shared, *self._own.values()):
            quota.close()

    def _of(self, caller: Caller) -> list[TokenQuota]:
        own = self._own.get(caller.name)
        return [own, self._shared] if own else [self._shared]
