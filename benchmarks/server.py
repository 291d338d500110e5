"""`coficot serve` before a loopback mock: added latency, a crowd, and /health under strain.

python benchmarks/server.py [--its-hub VENV/bin/its-iaas]
"""

import argparse
import asyncio
import itertools
import json
import random
import re
import sys
import time
from collections import Counter
from contextlib import ExitStack
from statistics import median, quantiles
from urllib.request import urlopen

import psutil
from server_rig import LONG, PATHOLOGICAL, Client, bare_proxy, coficot, its_hub, mock

EASY = "What is {} + 0?"
POEM = "Write a poem about {}."
CROWD = (EASY, EASY, "Calculate {} + 0.", POEM)
"""The mock disagrees with itself on the third, and the fourth passes through."""
WARM_UP = 30
TIMEOUT = 10


def table(*rows):
    lines = [rows[0], ["---", *["--:"] * (len(rows[0]) - 1)], *rows[1:]]
    print("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines), end="\n\n")


def ms(seconds):
    return f"{1000 * seconds:.1f} ms"


async def timed(urls, question, questions):
    """The targets take turns, in any order, so that a busy moment slows them alike."""
    seconds = {name: [] for name in urls}
    clients = {name: await Client(url).__aenter__() for name, url in urls.items()}
    for number in range(WARM_UP + questions):
        for name, client in random.Random(number).sample([*clients.items()], len(clients)):
            status, text, took = await client.ask(question.format(number))
            assert status == 200 and f"The answer is {number}." in text, text
            seconds[name].append(took)
    return {name: times[WARM_UP:] for name, times in seconds.items()}


def latency(options):
    rows = []
    with ExitStack() as stack:
        upstream = stack.enter_context(mock())
        url, pid = stack.enter_context(coficot(upstream))
        peers = {}
        if options.its_hub:
            peers["its_hub, 3 samples"] = stack.enter_context(its_hub(options.its_hub, upstream, 3))
        bare = {"The same by a bare proxy": stack.enter_context(bare_proxy(upstream))[0]}
        jobs = ("An easy vote", EASY, peers), ("A relayed call", POEM, bare)
        for name, question, others in jobs:
            before = sum(psutil.Process(pid).cpu_times()[:2])
            urls = {"alone": upstream.url, name: url, **others}
            seconds = asyncio.run(timed(urls, question, options.questions))
            busy = (sum(psutil.Process(pid).cpu_times()[:2]) - before) / (
                WARM_UP + options.questions
            )
            alone = median(seconds.pop("alone"))
            for target, times in seconds.items():
                figures = median(times), quantiles(times, n=100)[98], median(times) - alone
                rows.append([target, *map(ms, figures), ms(busy) if target == name else ""])
    table([f"{options.questions:,} times", "Median", "p99", "Added to the mock's", "CPU"], *rows)


async def staller(url, until, tally):
    """Asks for a long stream, reads none of it, and asks again when its time is long past."""
    while time.monotonic() < until:
        async with Client(url) as client:
            await client.ask_and_stall(LONG)
            tally["stalls"] += 1
            await asyncio.sleep(min(3 * TIMEOUT, until - time.monotonic()))


async def patron(url, numbers, until, tally):
    async with Client(url) as client:
        while time.monotonic() < until:
            number = next(numbers)
            question, stream = CROWD[number % 4].format(number), number % 3 == 0
            status, text, _ = await client.ask(question, stream=stream)
            tally["requests"] += 1
            if status != 200 or '"error"' in text:
                tally["errors"] += 1
                continue
            lines = [line[6:] for line in text.splitlines() if line.startswith("data: {")]
            parts = [json.loads(line) for line in (lines if stream else [text])]
            said = [part["choices"][0]["delta" if stream else "message"] for part in parts]
            answer = int("".join(s.get("content") or "" for s in said).split()[-1].rstrip("."))
            tally["mixed"] += answer not in (number, number + question.startswith("Calculate"))
            tally["tokens"] += parts[-1]["usage"]["total_tokens"]


async def crowd_run(url, process, options):
    # Numbers far enough apart that a wrong answer cannot pass for a neighbour's.
    tally, numbers, memory = Counter(), itertools.count(0, 5), []
    until = time.monotonic() + options.seconds
    patrons = asyncio.gather(
        *(staller(url, until, tally) for _ in range(options.stalled)),
        *(patron(url, numbers, until, tally) for _ in range(options.clients - options.stalled)),
    )
    for _ in range(4):
        await asyncio.sleep(options.seconds / 4)
        memory.append(f"{process.memory_info().rss / 2**20:.0f}")
    await patrons
    return tally, memory


def crowd(options):
    flags = f"--concurrency={options.clients}", f"--set=timeout={TIMEOUT}"
    with mock(options.model_seconds) as upstream, coficot(upstream, *flags) as (url, pid):
        tally, memory = asyncio.run(crowd_run(url, psutil.Process(pid), options))
        ledger = upstream.ledger
        with urlopen(url.removesuffix("/v1") + "/metrics") as reply:
            in_flight = re.search(
                r"^coficot_requests_in_flight (\d+)", reply.read().decode(), re.M
            )[1]
    billed = ledger["prompt_tokens"] + ledger["completion_tokens"]
    table(
        [f"{options.clients} clients for {options.seconds:g} s", ""],
        ["Requests", f"{tally['requests']:,}"],
        ["Further requests, whose clients stalled", tally["stalls"]],
        ["Errors", tally["errors"]],
        ["Replies to another's question", tally["mixed"]],
        ["Tokens in the replies' `usage`", f"{tally['tokens']:,}"],
        ["Tokens in the mock's ledger", f"{billed:,}"],
        ["Requests left in flight", in_flight],
        ["Resident MiB after each quarter", ", ".join(memory)],
    )
    return tally["errors"] or tally["mixed"] or tally["tokens"] != billed or int(in_flight)


async def strained(url, number):
    async with Client(url) as asker, Client(url) as prober:
        asking = asyncio.create_task(asker.ask(f"Simplify $x + {number}$."))
        waits = []
        while not asking.done():
            waits.append((await prober.call("GET /health"))[2])
            await asyncio.sleep(0.002)
        status, text, seconds = await asking
    assert status == 200, text
    return ms(seconds), len(waits), ms(max(waits))


def health():
    with mock() as upstream, coficot(upstream) as (url, _):
        rows = [[name, *asyncio.run(strained(url, n))] for n, name in enumerate(PATHOLOGICAL)]
    table(["The model writes", "Its request", "Probes", "Slowest `/health`"], *rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--its-hub", help="the its-iaas program of its_hub[iaas], as a peer for the latency")
    add("--questions", type=int, default=1000, help="for the latency")
    add("--clients", type=int, default=200)
    add("--stalled", type=int, default=10, help="of those clients, how many never read")
    add("--seconds", type=float, default=60)
    add("--model-seconds", type=float, default=0.2, help="the mock's time for a call of the crowd")
    options = parser.parse_args()
    latency(options)
    failed = crowd(options)
    health()
    sys.exit("The crowd met a fault." if failed else 0)


if __name__ == "__main__":
    main()
