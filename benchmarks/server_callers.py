"""A quiet caller's latency beside each kind of noisy one, before a loopback mock.

python benchmarks/server_callers.py [--earlier OTHER_CHECKOUT/src]
"""

import argparse
import asyncio
import os
import sys
import tempfile
from collections import defaultdict
from contextlib import AsyncExitStack, ExitStack, suppress
from pathlib import Path
from statistics import median

from server import EASY, POEM, ms, table, timed
from server_rig import ENDLESS, LONG, OBJECTS, Client, bare_proxy, coficot, mock

KEYS = """
quiet = {key = "quiet"}
noisy = {key = "noisy"}
capped = {key = "capped", tokens_per_hour = 1000}
"""
ITEM = {"type": "object", "properties": {"name": {"type": "string"}, "n": {"type": "integer"}}}
SCHEMA = {"type": "object", "properties": {"items": {"type": "array", "items": ITEM}}}
MOST_ROUNDS = 200
"""Of each noisy client. It is cancelled sooner, when the quiet one is done."""


async def asks(url, question, key="noisy", rounds=MOST_ROUNDS, **fields):
    async with Client(url, key) as client:
        for _ in range(rounds):
            status, *_ = await client.ask(question, **fields)
            await asyncio.sleep(0 if status == 200 else 1)


async def hangs_up(url):
    for _ in range(MOST_ROUNDS):
        with suppress(TimeoutError):
            await asyncio.wait_for(asks(url, ENDLESS, rounds=1), 0.6)


async def holds(url, count, send):
    async with AsyncExitStack() as stack:
        for _ in range(count):
            await send(await stack.enter_async_context(Client(url, "noisy")))
        await asyncio.sleep(60)


def merges(url):
    wanted = {"type": "json_schema", "json_schema": {"name": "items", "schema": SCHEMA}}
    return asks(url, OBJECTS, response_format=wanted, coficot={"route": "vote"})


NOISE = {
    "Nothing": lambda url: [],
    "Votes on lists of 300 differing objects": lambda url: [merges(url) for _ in range(4)],
    "300 requests at once, over its quota": lambda url: [
        asks(url, POEM.format(1), "capped") for _ in range(300)
    ],
    "16 clients that hang up after 0.6 s": lambda url: [hangs_up(url) for _ in range(16)],
    "16 streams that it never reads": lambda url: [holds(url, 16, lambda c: c.ask_and_stall(LONG))],
    "512 half-sent bodies": lambda url: [holds(url, 512, Client.half_send)],
    "500 queued requests": lambda url: [asks(url, POEM.format(1)) for _ in range(500)],
}


async def beside(url, noise, requests):
    """The quiet caller's median seconds for a vote and for a relayed call, and its failures."""
    tasks, medians, failures = [*map(asyncio.create_task, noise(url))], [], 0
    await asyncio.sleep(1.5)
    async with Client(url, "quiet") as client:
        for question in (EASY, POEM):
            replies = [await client.ask(question.format(n)) for n in range(requests)]
            medians.append(median(seconds for *_, seconds in replies))
            failures += sum(status != 200 for status, *_ in replies)
    for task in tasks:
        task.cancel()
    for ended in await asyncio.gather(*tasks, return_exceptions=True):
        if isinstance(ended, Exception):
            raise ended
    return medians, failures


def noisy(options, keys):
    rows, alone, worst = [], None, 0.0
    with mock(options.model_seconds) as upstream:
        for name, noise in NOISE.items():
            with coficot(upstream, f"--keys={keys}") as (url, _):
                medians, failures = asyncio.run(beside(url, noise, options.requests))
            alone = alone or medians
            ratios = [own / usual for own, usual in zip(medians, alone, strict=True)]
            shown = [f"{ms(own)} ({r:.2f}×)" for own, r in zip(medians, ratios, strict=True)]
            rows.append([name, *shown, failures])
            worst = max(worst, *ratios, 9 * failures)
    table(["Another key sends", "An easy vote", "A relayed call", "Failures"], *rows)
    return worst <= 2


def overhead(options):
    """Each server is started several times, since two starts of one differ by a few percent."""
    medians = defaultdict(list)
    for _ in range(options.starts):
        with ExitStack() as stack:
            upstream = stack.enter_context(mock())
            servers = {"coficot": coficot(upstream), "A bare proxy": bare_proxy(upstream)}
            if options.earlier:
                servers["The earlier coficot"] = coficot(upstream, PYTHONPATH=options.earlier)
            urls = {name: stack.enter_context(server)[0] for name, server in servers.items()}
            for question in (EASY, POEM):
                for name, seconds in asyncio.run(timed(urls, question, options.questions)).items():
                    medians[name, question].append(1000 * median(seconds))
    shown = {
        key: f"{median(own):.2f} ({min(own):.2f} to {max(own):.2f})" for key, own in medians.items()
    }
    shown["A bare proxy", EASY] = ""
    header = [f"Median ms, over {options.starts} starts", "An easy vote", "A relayed call"]
    table(header, *([name, shown[name, EASY], shown[name, POEM]] for name in urls))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--earlier", help="the src folder of another version, as a peer for the overhead")
    add("--questions", type=int, default=300, help="for the overhead, at each start")
    add("--starts", type=int, default=5)
    add("--requests", type=int, default=21, help="of each kind, by the quiet caller")
    add("--model-seconds", type=float, default=0.1, help="the mock's time for a call")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        (keys := Path(folder, "keys.toml")).write_text(KEYS)
        overhead(options)
        is_fair = noisy(options, keys)
    sys.exit(0 if is_fair else "A noisy caller failed another's request, or doubled its latency.")


if __name__ == "__main__":
    main()
