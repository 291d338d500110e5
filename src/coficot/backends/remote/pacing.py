"""When each call to a server may go out, and which failures a batch waits out.

Every caller keeps to the user's own limit and to a wait that the server asks for. A batch (see
`retry.patiently`) also keeps to the server's limit, and while the server refuses everything, it
tries one call at a time.
"""

import asyncio
import math
import random
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from time import monotonic
from typing import Any

from coficot.backends import retry
from coficot.backends.concurrency import SharedSemaphore
from coficot.backends.remote.errors import HttpError
from coficot.backends.remote.limits import (
    LONGEST_GAP,
    MINUTE,
    Allowance,
    LearnedConcurrency,
    LearnedRate,
)
from coficot.backends.remote.settings import ServerSettings
from coficot.records import estimate_tokens, text_of

REFUSAL_SECONDS = 1.0
"""Refusals come at once, so a call that has lasted this long has been taken."""
CHECK_SECONDS = 0.1
"""A reply may shorten the wait, so it is worked out again this often."""
SPREAD_SECONDS = 0.02
"""Between the calls that go out just after a wait."""
AIM = 0.96
"""Of the user's limit, since a call's tokens are known only after it."""
USUAL_REPLY_TOKENS = 1000
FAILURES_OF_AN_OUTAGE = 8
MOST_FAILED_PROMPTS = 4096


@dataclass
class Turn:
    """One call. Its caller sets `tokens` to what it really used."""

    tokens: int
    sent: float
    others: int
    """In flight when it was sent."""


class Pacer:
    """Threads share it without a lock: a race can only move one call by one gap."""

    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        self._queue = SharedSemaphore(1)
        self._learned, self._at_once = LearnedRate(), LearnedConcurrency()
        self._allowances: dict[str, Allowance] = {}
        self._last_sent = self._paced_at = self._asked_until = -math.inf
        self._requests_until = self._tokens_until = -math.inf
        """Until when the calls so far use up the user's limits."""
        self._mean_tokens = 0.0
        self._tokens_per_estimate: float | None = None

        self._trouble_since: float | None = None
        """When the server began to fail, if it has answered nothing since."""
        self._failed_at, self._has_answered = -math.inf, False
        self._failed_prompts: set[int] = set()
        self._new_failures = 0
        self._is_limited = self._is_down = False
        self._pause, self._stopped_at, self._next_trial = 0.0, -math.inf, -math.inf

    @asynccontextmanager
    async def turn(self, body: Mapping[str, Any]) -> AsyncIterator[Turn]:
        """Waits until the call may go out, and learns from how the block ends."""
        estimate = self._estimate(body) if self._settings.tokens_per_minute else 0
        is_patient = retry.is_patient()
        async with self._queue:
            while (seconds := self._wait(monotonic(), is_patient)) > 0:  # noqa: ASYNC110
                await asyncio.sleep(min(seconds, CHECK_SECONDS))
            reserved = round(estimate * (self._tokens_per_estimate or 1))
            turn = Turn(reserved, monotonic(), self._at_once.in_flight)
            self._send(turn, is_patient)
        try:
            try:
                yield turn
            finally:
                self._at_once.in_flight -= is_patient
        except HttpError as error:
            if not error.lost:
                self._use_tokens(-reserved)
            self._failed(turn, error, body, is_patient)
            raise
        self._use_tokens(turn.tokens - reserved)
        self._answered(turn, estimate)

    def read_headers(self, headers: Mapping[str, str]) -> None:
        found = {unit: Allowance.read(headers, unit) for unit in ("requests", "tokens")}
        self._allowances = {unit: own for unit, own in found.items() if own}

    @property
    def low_limit(self) -> str | None:
        """The server's limit that is nearly used up, if its headers show one."""
        low = (f"{own.limit:,.0f} {unit}" for unit, own in self._allowances.items() if own.is_low)
        return next(low, None)

    def _wait(self, now: float, is_patient: bool) -> float:
        until = max(self._requests_until, self._tokens_until, self._asked_until)
        if 0 <= self._last_sent - self._asked_until < REFUSAL_SECONDS:
            until = max(until, self._last_sent + SPREAD_SECONDS)
        if not is_patient or self._is_out_of_patience(now):
            return until - now
        if self._is_limited and self._stopped_at < self._last_sent < now - REFUSAL_SECONDS:
            self._resume(now)
        if not self._at_once.has_room:
            return SPREAD_SECONDS / 2
        if self._is_limited or self._is_down:
            return max(until, self._next_trial) - now
        return max(until, self._paced_at + self._gap(now)) - now

    def _gap(self, now: float) -> float:
        amounts = {"requests": 1, "tokens": self._mean_tokens}
        gaps = [own.gap(amounts[unit]) for unit, own in self._allowances.items()]
        return max([self._learned.gap(now), *gaps])

    def _send(self, turn: Turn, is_patient: bool) -> None:
        self._last_sent = now = turn.sent
        # Timers fire late, and without this allowance each delay would be lost for good.
        due = now - CHECK_SECONDS
        if rate := self._settings.requests_per_minute:
            self._requests_until = max(self._requests_until, due) + MINUTE / (rate * AIM)
        self._tokens_until = max(self._tokens_until, due)
        self._use_tokens(turn.tokens)
        if is_patient:
            paced_at = self._paced_at + self._gap(now)
            self._paced_at = paced_at if due < paced_at < now else now
            self._learned.sent(now)
            self._at_once.in_flight += 1
            self._next_trial = now + max(self._pause, REFUSAL_SECONDS)

    def _use_tokens(self, tokens: int) -> None:
        if rate := self._settings.tokens_per_minute:
            self._tokens_until += tokens * MINUTE / (rate * AIM)

    def _estimate(self, body: Mapping[str, Any]) -> int:
        """Before any reply it errs high. Replies then give a factor to correct it by."""
        prompt = sum(estimate_tokens(text_of(message)) for message in body.get("messages", ()))
        limit = body.get("max_tokens") or body.get("max_completion_tokens") or math.inf
        return prompt + int((body.get("n") or 1) * min(limit, USUAL_REPLY_TOKENS))

    def _answered(self, turn: Turn, estimate: int) -> None:
        self._mean_tokens = _moved(self._mean_tokens or None, turn.tokens)
        if estimate:
            self._tokens_per_estimate = _moved(self._tokens_per_estimate, turn.tokens / estimate)
        self._has_answered = True
        self._at_once.answered(turn.others)
        if self._trouble_since is not None and turn.sent < self._trouble_since:
            return  # It was under way already, so it does not show that the trouble is over.
        self._trouble_since, self._new_failures = None, 0
        if self._is_down or (self._is_limited and turn.sent > self._stopped_at):
            self._resume(monotonic())

    def _failed(
        self, turn: Turn, error: HttpError, body: Mapping[str, Any], is_patient: bool
    ) -> None:
        if (asked := error.retry_after) is None:
            return
        now, settings = monotonic(), self._settings
        was_left_alone = turn.sent > max(self._failed_at, self._asked_until) + MINUTE
        self._failed_at = now
        is_patient = is_patient and settings.retries > 0 and settings.patience > 0
        if asked and asked <= (settings.patience if is_patient else retry.LONGEST_RETRY_AFTER):
            self._asked_until = max(self._asked_until, now + asked)
        if not is_patient:
            return
        if self._trouble_since is None or was_left_alone:
            self._trouble_since = turn.sent
        if error.is_rate_limit:
            shows_limit, is_known = self._learned.refused(now), self._at_once.explains(turn.others)
            self._is_limited |= shows_limit and not is_known
            self._at_once.refused(turn.others if shows_limit or is_known else 0)
        elif self._shows_outage(error, body):
            self._is_down = True
            if error.status == 503:  # Also the answer of a server whose queue is full.
                self._at_once.refused(turn.others)
        if (self._is_limited or self._is_down) and turn.sent > self._stopped_at:
            first = max(retry.FIRST_PAUSE, self._learned.gap(now) * 2)
            self._pause = min(2 * self._pause or first, LONGEST_GAP)
            self._stopped_at = now
            self._next_trial = now + (asked or self._pause * random.uniform(0.75, 1.0))
        if error.is_rate_limit or self._is_down:
            error.is_final = self._is_out_of_patience(now + asked)
            error.excused = not error.is_final

    def _shows_outage(self, error: HttpError, body: Mapping[str, Any]) -> bool:
        """A prompt that fails again shows nothing new, since it may be what breaks the server."""
        prompt = hash(repr(body.get("messages", body)))
        if error.is_unreachable:
            return True
        if prompt in self._failed_prompts:
            return False
        if len(self._failed_prompts) >= MOST_FAILED_PROMPTS:
            self._failed_prompts.clear()
        self._failed_prompts.add(prompt)
        self._new_failures += 1
        enough = min(FAILURES_OF_AN_OUTAGE, max(self._settings.concurrency, 2))
        return error.status == 503 or (self._has_answered and self._new_failures >= enough)

    def _is_out_of_patience(self, when: float) -> bool:
        since = self._trouble_since
        return since is not None and when - since > self._settings.patience

    def _resume(self, now: float) -> None:
        if self._is_down:
            self._learned.restart(now)
        else:
            self._learned.resumed(now)
        self._is_limited = self._is_down = False
        self._pause = 0.0


def _moved(mean: float | None, value: float) -> float:
    return value if mean is None else mean + (value - mean) / 10
