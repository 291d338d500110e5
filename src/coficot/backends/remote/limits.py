"""What a server's headers and refusals show of its limits.

Nothing here sleeps or reads a clock. `pacing.py` does both.
"""

import math
import re
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

MINUTE = 60.0

KEPT_FREE = 0.1
"""The share of a limit at which calls go exactly as fast as the server renews it."""
LONGEST_GAP = 5.0

RECENT_CALLS, ENOUGH_REFUSALS = 10, 3
"""Fewer refusals among the recent calls may be chance, and set no pace."""
FEWEST_TO_MEASURE = 3
SHORT_STRETCH, MOST_SHORT_STRETCHES = 20, 5
"""If ever slower paces are refused this soon, this often, the refusals come by chance."""
CALLS_BEFORE_SPEEDING = 40
CALLS_BEFORE_ONE_MORE = 40
MOST_SLOWING = 0.85
"""One stretch may be a poor measure, so it lowers the pace by no more than this factor."""

_PART = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(ms|milli|s|m|h)", re.IGNORECASE)
_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600}


def duration(text: str) -> float:
    """In seconds, from such as `6m0s`, `20ms` or `7 seconds`."""
    return sum(float(number) * _SECONDS[unit.lower()] for number, unit in _PART.findall(text))


@dataclass(frozen=True, slots=True)
class Allowance:
    """What a reply's `x-ratelimit-*` headers say of one limit."""

    limit: float
    remaining: float
    reset: float
    """Seconds until it is whole again."""

    @classmethod
    def read(cls, headers: Mapping[str, str], unit: str) -> "Allowance | None":
        try:
            limit = float(headers[f"x-ratelimit-limit-{unit}"])
            remaining = float(headers[f"x-ratelimit-remaining-{unit}"])
        except (KeyError, ValueError):
            return None
        reset = duration(headers.get(f"x-ratelimit-reset-{unit}", "") + "s") or MINUTE
        return cls(limit, remaining, reset) if 0 <= remaining < limit < math.inf else None

    @property
    def is_low(self) -> bool:
        return self.remaining < 2 * KEPT_FREE * self.limit

    def gap(self, amount: float) -> float:
        """The less is left, the slower, so that other users of the account are allowed for."""
        # A limit may cover any period, which shows only in how fast it is renewed.
        renewal = max((self.limit - self.remaining) / self.reset, self.limit / MINUTE)
        rate = renewal * self.remaining / (KEPT_FREE * self.limit)
        return min(amount / rate if rate else math.inf, KEPT_FREE * self.reset, LONGEST_GAP)


class LearnedConcurrency:
    """The calls that a server takes at once, which is as many as it held when it refused one."""

    def __init__(self) -> None:
        self.in_flight = 0
        self._most = math.inf
        self._answers = 0

    @property
    def has_room(self) -> bool:
        return self.in_flight < self._most + self._is_trying_more

    def answered(self, others: int) -> None:
        """`others` were in flight when the call was sent."""
        self._answers += 1
        if self._is_trying_more and others >= self._most:
            self._most += 1

    def explains(self, others: int) -> bool:
        return others >= self._most

    def refused(self, others: int) -> None:
        # With nothing else in flight, the limit is of another kind.
        self._most, self._answers = min(others, self._most) or math.inf, 0

    @property
    def _is_trying_more(self) -> bool:
        return self._answers >= CALLS_BEFORE_ONE_MORE


class LearnedRate:
    """The calls a second that a server takes, from its refusals alone.

    A stretch runs from one end of refusals to the next. The server had nothing saved up at either,
    so the calls that it took in between give its rate, however it counts them. The next stretch
    starts just under that rate, and speeds up until it is refused.
    """

    def __init__(self) -> None:
        self.rate: float | None = None
        self._began = -math.inf
        self._horizon = MINUTE
        self._taken: deque[float] = deque()
        """When the stretch's calls were sent, of the last two minutes."""
        self._first: float | None = None
        """The first stretch's rate over a whole minute, until a long one with a pace has ended."""
        self._short: list[float] = []
        """The rates of the short stretches since the last long one."""
        self._count = 0
        self._refused: deque[int] = deque(maxlen=RECENT_CALLS)
        self._by_chance_until = -math.inf

    def gap(self, now: float) -> float:
        if self.rate is None:
            return 0.0
        age = (now - self._began) / self._horizon
        return 1 / (self.rate * (0.97 + 0.03 * age + (age / 2.5) ** 6))

    def sent(self, now: float) -> None:
        self._count += 1
        self._taken.append(now)
        while self._taken[0] < now - 2 * MINUTE:
            self._taken.popleft()

    def refused(self, now: float) -> bool:
        """Returns whether it shows a limit."""
        if self._taken:
            self._taken.pop()
        self._refused.append(self._count)
        recent = sum(self._count - count < RECENT_CALLS for count in self._refused)
        enough = RECENT_CALLS if now < self._by_chance_until else ENOUGH_REFUSALS
        return self.rate is not None or recent >= enough

    def resumed(self, now: float) -> None:
        """The server takes calls again, from the last one sent."""
        taken = len(self._taken) - 1
        if taken >= (FEWEST_TO_MEASURE if self.rate is None else 1):
            self._measure(taken, max(self._taken[-1] - self._taken[0], 1e-3), now)
        self.restart(now)

    def restart(self, now: float) -> None:
        """Begin a stretch, with the last call sent."""
        self._began = now
        self._taken = deque([self._taken[-1]] if self._taken else [])
        self._refused.clear()

    def _measure(self, calls: int, seconds: float, now: float) -> None:
        own = rate = calls / seconds
        if self.rate is None:
            self._first = calls / max(seconds, MINUTE)
        elif self._first is None:
            rate = max(own, MOST_SLOWING * self.rate)
        else:
            # The first stretch had no pace, and its measure holds all that the server had saved
            # up. But a far lower one is a small call that slipped in before a limit was renewed.
            rate = self._first if own < self._first / 4 else own
            self._first = self._first if calls < SHORT_STRETCH else None
        is_short = self.rate is not None and calls < SHORT_STRETCH
        self._short = [*self._short, own][-MOST_SHORT_STRETCHES:] if is_short else []
        self.rate = rate
        self._horizon = min(max(seconds, CALLS_BEFORE_SPEEDING / rate), MINUTE)
        if len(self._short) == MOST_SHORT_STRETCHES and max(self._short[-2:]) < self._short[0] / 2:
            self.rate, self._by_chance_until = None, now + 2 * MINUTE
