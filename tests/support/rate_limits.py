"""A provider's rate limit, in the ways that providers count one and speak of it."""

import math
from collections import deque
from dataclasses import dataclass, field

from tests.support.mock_server import error


@dataclass
class RateLimit:
    limit: int
    unit: str = "requests"
    counting: str = "bucket"
    """A "bucket" refills steadily; a window is "sliding" or "fixed"."""
    tells: str = "nothing"
    """"headers" on every reply and `Retry-After`; only the "wait", in the text; or "nothing"."""
    period: float = 60.0

    _used: deque = field(default_factory=deque, init=False)
    _level: float = field(default=0.0, init=False)
    _first: float | None = field(default=None, init=False)
    _now: float = field(default=0.0, init=False)

    def refusal(self, now, tokens):
        """`None` if the call is taken. A refused one counts toward a window of requests."""
        self._advance(now)
        amount = tokens if self.unit == "tokens" else 1
        fits = self._level + amount <= self.limit
        if fits or (self.unit == "requests" and self.counting != "bucket"):
            self._used.append((now, amount))
            self._level += amount
        if fits:
            return None
        wait = self._seconds_until(self.limit - amount)
        words = f"Rate limit reached on {self.unit} per min: Limit {self.limit}."
        if self.tells == "wait":
            words += f" Please try again in {wait:.3f}s."
        asked = {"retry-after": math.ceil(wait)} if self.tells == "headers" else {}
        return error(429, words, {**asked, **self.headers()}, code="rate_limit_exceeded")

    def headers(self):
        if self.tells != "headers":
            return {}
        return {
            f"x-ratelimit-limit-{self.unit}": str(self.limit),
            f"x-ratelimit-remaining-{self.unit}": str(max(int(self.limit - self._level), 0)),
            f"x-ratelimit-reset-{self.unit}": f"{self._seconds_until(0):.3f}s",
        }

    def _advance(self, now):
        if self._first is None:
            self._first = self._now = now
        if self.counting == "bucket":
            self._level = max(self._level - (now - self._now) * self.limit / self.period, 0)
        else:
            while self._used and self._expiry(self._used[0][0]) <= now:
                self._level -= self._used.popleft()[1]
        self._now = now

    def _expiry(self, sent):
        into = (sent - self._first) % self.period if self.counting == "fixed" else 0
        return sent - into + self.period

    def _seconds_until(self, level):
        over = self._level - level
        if self.counting == "bucket":
            return over / self.limit * self.period
        for sent, amount in self._used:
            if (over := over - amount) <= 0:
                return self._expiry(sent) - self._now
        return 0.0
