"""A quiz, a mock model that knows it, and `coficot eval` run in this process or its own."""

import json
import random
import re
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from coficot.records import text_of

USERS_CODE = """
async def three(run):
    await run.sample(3)
    await run.score()

def score(question, text):
    return 0.8 if text.endswith(("0.", "2.", "4.", "6.", "8.")) else 0.3

def score_steps(question, steps):
    return [0.1 if "Zebra" in step else 0.9 for step in steps]
"""


def write_quiz(path: Path, size: int = 6, gold=lambda n: 2 * n) -> Path:
    rows = [
        {"id": f"q{n}", "question": f"What is {n} + {n}?", "answer": gold(n)} for n in range(size)
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def number_of(body: dict) -> int:
    return int(re.search(r"What is (\d+) \+", json.dumps(body["messages"]))[1])


def model(body: dict, seed: int) -> str:
    """Right six times in ten, and an honest judge of whether a solution says so."""
    prompt, right = text_of(body["messages"][-1]), 2 * number_of(body)
    if "Verdict:" in prompt:
        flaw = "part 2 is incorrect" if "part N" in prompt else "incorrect"
        return f"Verdict: {'correct' if f'The answer is {right}.' in prompt else flaw}"
    chance = random.Random(seed)
    answer = right if chance.random() < 0.6 else right + chance.choice([1, 3])
    return f"Step 1: Add them.\nStep 2: Try {seed:010}.\nThe answer is {answer}."


def delivered(*servers) -> Counter:
    """How often each sample was written."""
    return Counter(
        (json.dumps(call.body["messages"]), seed)
        for server in servers
        for call in server.calls
        for seed in call.seeds
    )


def assert_accounted_for(paid: dict, server) -> None:
    """The server's own count lies between what is known to be paid and the most that may be."""
    known = paid["prompt_tokens"] + paid["completion_tokens"]
    assert known <= server.ledger.total_tokens <= known + paid["unconfirmed_tokens"]
    assert paid["calls"] - paid["unconfirmed_calls"] <= len(server.calls) <= paid["calls"]


def figures(summary: dict) -> dict:
    """All that must be the same however a run was made: everything but the clock."""
    return {label: {**own, "seconds": None} for label, own in summary["strategies"].items()}


def start(*arguments: object, **options) -> subprocess.Popen:
    command = [sys.executable, "-m", "coficot", "eval", *map(str, arguments), "--json"]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, **options)


def wait_until(condition, process: subprocess.Popen, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


@dataclass(frozen=True)
class Ran:
    status: int
    out: str
    err: str

    @property
    def summary(self) -> dict:
        return json.loads(self.out)

    def __getitem__(self, label: str) -> dict:
        return self.summary["strategies"][label]
