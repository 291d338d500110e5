"""`coficot run` before mocks with a rate limit or an outage, beside a loop on the `openai` SDK.

    python -m benchmarks.rate_limits
    python -m benchmarks.rate_limits --sdk

The cases mostly wait, so they run side by side. A table has a little more than its mock allows in
three minutes. "Of the limit" is what the mock took in the first three minutes, over the most that
it could have. The SDK has 16 calls in flight and 4 retries, as coficot does, and one call a row.
"""

import argparse
import asyncio
import csv
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from multiprocessing import get_context
from pathlib import Path

from tests.support.mock_server import MockServer, error
from tests.support.rate_limits import RateLimit

WORDS = 500
LATENCY = 0.5
OUTAGE = (10, 130)
TOKENS, REQUESTS = RateLimit(200_000, "tokens"), RateLimit(300, "requests")
CASES = [
    replace(TOKENS, tells="headers"),
    replace(TOKENS, tells="nothing"),
    replace(TOKENS, counting="sliding", tells="wait"),
    replace(TOKENS, counting="sliding", tells="nothing"),
    replace(REQUESTS, counting="sliding", tells="headers"),
    replace(REQUESTS, counting="fixed", tells="nothing"),
    replace(REQUESTS, tells="nothing"),
    None,
]


@dataclass
class Provider:
    """With no limit, it has the outage."""

    limit: RateLimit | None
    seconds: float
    start: float | None = None
    taken: list[tuple[float, int]] = field(default_factory=list)
    refused: int = 0

    @property
    def allowed(self) -> float:
        assert self.limit
        return self.limit.limit * (self.seconds / 60 + (self.limit.counting == "bucket"))

    @property
    def rows(self) -> int:
        if self.limit is None:
            return 1200
        return int(1.03 * self.allowed / (WORDS if self.limit.unit == "tokens" else 1))

    def fault(self, body):
        self.start = self.start or time.monotonic()
        now = time.monotonic() - self.start
        tokens = sum(len(message["content"].split()) for message in body["messages"]) + 2
        if self.limit:
            refusal = self.limit.refusal(now, tokens)
        else:
            refusal = OUTAGE[0] <= now < OUTAGE[1] and error(503, "Service unavailable.")
        if refusal:
            self.refused += 1
        else:
            self.taken.append((now, tokens if self.limit and self.limit.unit == "tokens" else 1))
        return refusal

    def figures(self, answered: int) -> list[str]:
        used = sum(amount for at, amount in self.taken if at < self.seconds)
        return [
            f"{self.rows - answered:,} of {self.rows:,}",
            f"{used / self.allowed:.0%}" if self.limit else "",
            f"{self.refused / (self.refused + len(self.taken)):.1%}",
        ]


def with_coficot(url: str, texts: list[str]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        table, out = Path(folder, "in.jsonl"), Path(folder, "out.csv")
        table.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        flags = f"--out {out} --base-url {url} --prompt {{text}} --labels yes,no --strategy cot"
        command = [sys.executable, "-m", "coficot", "run", table, *flags.split()]
        subprocess.run(command, capture_output=True)
        with out.open(encoding="utf-8-sig") as file:
            return sum(row["coficot_answer"] == "yes" for row in csv.DictReader(file))


def with_sdk(url: str, texts: list[str]) -> int:
    return asyncio.run(sdk_loop(url, texts))


async def sdk_loop(url: str, texts: list[str]) -> int:
    import openai

    slots = asyncio.Semaphore(16)

    async def ask(text: str) -> bool:
        async with slots:
            try:
                messages = [{"role": "user", "content": text}]
                return bool(await client.chat.completions.create(model="mock", messages=messages))
            except openai.APIError:
                return False

    async with openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=4) as client:
        return sum(await asyncio.gather(*map(ask, texts)))


async def measure(limit: RateLimit | None, client, seconds: float) -> list[str]:
    provider = Provider(limit and replace(limit), seconds)
    headers = provider.limit.headers if provider.limit else dict
    mock = MockServer(lambda *_: "Answer: yes", latency=LATENCY, faults=provider.fault)
    # A client in this process would take the mocks' time.
    with (
        replace(mock, headers=headers) as server,
        ProcessPoolExecutor(1, get_context("spawn")) as own,
    ):
        texts = [f"Row {n}." + " word" * WORDS for n in range(provider.rows)]
        return provider.figures(await asyncio.wrap_future(own.submit(client, server.url, texts)))


async def main(client, seconds: float) -> None:
    async def show(case: RateLimit | None) -> None:
        name = f"{case.limit:,} {case.unit}, {case.counting}" if case else "503 for two minutes"
        cells = [name, case.tells if case else "nothing", *await measure(case, client, seconds)]
        print(f"| {' | '.join(cells)} |", flush=True)

    print("| Mock | It tells | Rows failed | Of the limit | Refused |\n" + "|---" * 5 + "|")
    await asyncio.gather(*map(show, CASES))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--minutes", type=int, default=3)
    parser.add_argument("--sdk", action="store_true", help="measure the SDK, and not coficot")
    options = parser.parse_args()
    asyncio.run(main(with_sdk if options.sdk else with_coficot, 60.0 * options.minutes))
