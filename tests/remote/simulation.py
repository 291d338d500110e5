"""A batch against a server's limit, on a clock that skips every wait."""

import asyncio
import random
import selectors
from contextlib import suppress
from dataclasses import dataclass, field
from unittest.mock import patch

from coficot.backends import retry
from coficot.backends.remote import ServerSettings, pacing
from coficot.backends.remote.errors import HttpError
from tests.support.mock_server import _encode


class _SkippingLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.now, loop = 0.0, self

        class Selector(selectors.SelectSelector):
            def select(self, timeout=None):
                loop.now += max(timeout, 1e-6) if timeout else 0
                return []

        super().__init__(Selector())

    def time(self):
        return self.now


@dataclass
class Outcome:
    taken: list = field(default_factory=list)
    """The time and the tokens of each call that the server took."""
    refused: int = 0
    failed: int = 0
    in_flight: int = 0

    @property
    def refused_share(self):
        return self.refused / (self.refused + len(self.taken))

    def amount(self, unit, start, end):
        return sum(1 if unit == "requests" else t for at, t in self.taken if start <= at < end)


def simulate(refusal, seconds, headers=dict, latency=0.5, workers=1, busy=None, **settings):
    """Each worker has rows without end. `refusal` takes the time and a call's tokens.

    `busy` is the most calls that the server takes at once, and its answer to any more.
    """
    outcome, chance, loop = Outcome(), random.Random(0), _SkippingLoop()
    settings = ServerSettings(**settings)

    async def call(pacer, body, tokens):
        async with pacer.turn(body) as turn:
            fault, sent = refusal(loop.now, tokens), headers()
            if busy and outcome.in_flight >= busy[0]:
                fault = busy[1]
            if fault:
                outcome.refused += 1
                await asyncio.sleep(0.05)
                pacer.read_headers(sent)
                text = b"".join(_encode(fault)).decode().partition("\r\n\r\n")[2]
                raise HttpError.from_reply(fault.status, text, fault.headers)
            outcome.taken.append((loop.now, tokens))
            outcome.in_flight += 1
            await asyncio.sleep(latency * chance.uniform(0.5, 1.5))
            outcome.in_flight -= 1
            pacer.read_headers(sent)
            turn.tokens = tokens

    async def rows(pacer):
        while True:
            tokens = chance.randint(200, 800)
            body = {"messages": [{"content": f"{chance.random():.9f} " * (tokens // 4)}]}
            try:
                await retry.retried_call(
                    lambda body=body, tokens=tokens: call(pacer, body, tokens),
                    settings.retries,
                    lambda error: error.retry_after,
                    str,
                )
            except HttpError:
                outcome.failed += 1

    async def run():
        pacers = [pacing.Pacer(settings) for _ in range(workers)]
        with retry.patiently(), suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await asyncio.gather(*(rows(p) for p in pacers * (settings.concurrency // workers)))

    random.seed(0)
    with patch.object(pacing, "monotonic", loop.time), patch.object(retry, "FIRST_PAUSE", 0.5):
        loop.run_until_complete(run())
    loop.close()
    return outcome
