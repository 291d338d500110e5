"""Typed answers on the default model: banking intents, bookings, and pairs of replies.

    python benchmarks/study/typed.py TASKS banking --limit 300 --out runs/typed

TASKS holds the publishers' banking77/{test.csv,categories.json} and llmbar-natural.json, and
restaurant8k.jsonl, whose lines have a message's `text` and its spans' words by field as `gold`.
"""

import argparse
import asyncio
import csv
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from markdown import gain, share, table
from pydantic import BaseModel
from stored import shuffled, solve_arms

from coficot import Solver, Task, Trace
from coficot.batch.store import open_store

CONFIG = Path(__file__).with_name("smollm3.toml")
GREEDY, VOTE = "One greedy call", "A vote of 10"
ARMS = {
    "greedy": (GREEDY, {"strategy": "cot", "temperature": 0}),
    "vote": (VOTE, {"strategy": "vote"}),
    "adaptive": ("`adaptive`", {}),
    "direct": ("`direct`", {"direct": True}),
    "direct-first": ("`direct_first`", {"direct_first": True}),
}
ASK_INTENT = "A bank's customer writes: {}\nWhich label fits this message best?"
ASK_BOOKING = (
    "Extract the booking from a restaurant customer's message. Copy the message's own words "
    "into each field, and write null for what it does not say.\n\nMessage: {}"
)
RESAMPLES = 2000
AT_ONCE = 16
_FILLERS = re.compile(r"\b(at|on|in|for|the|people|persons?|guests?)\b|\W")


@dataclass(frozen=True)
class Job:
    rows: Sequence[tuple[Task, Any]]
    """Each with its gold value."""
    settings: dict[str, Any]
    normalised: Callable[[Any], Any] = lambda value: value


class Booking(BaseModel):
    date: str | None
    time: str | None
    people: str | None
    first_name: str | None
    last_name: str | None


def banking(folder: Path) -> Job:
    with (folder / "banking77/test.csv").open(encoding="utf-8", newline="") as file:
        rows = [
            (Task.ask(ASK_INTENT.format(row["text"].strip())), row["category"])
            for row in csv.DictReader(file)
        ]
    return Job(rows, {"labels": json.loads((folder / "banking77/categories.json").read_text())})


def bookings(folder: Path) -> Job:
    def normalised(booking: Booking) -> list[str]:
        """The labellers' spans sometimes take in a word such as "at" or "people"."""
        return [_FILLERS.sub("", (text or "").lower()) for _, text in booking]

    lines = (folder / "restaurant8k.jsonl").read_text(encoding="utf-8").splitlines()
    rows = [
        (Task.ask(ASK_BOOKING.format(r["text"])), Booking(**r["gold"]))
        for r in map(json.loads, lines)
    ]
    return Job(rows, {"schema": Booking}, normalised)


def pairs(folder: Path) -> Job:
    rows = [
        (Task.pair(row["input"], row["output_1"], row["output_2"]), "AB"[row["label"] - 1])
        for row in json.loads((folder / "llmbar-natural.json").read_text(encoding="utf-8"))
    ]
    return Job(rows, {})


def sureness(trace: Trace) -> float:
    """A greedy call has no confidence, so its mean log-probability ranks it."""
    if trace.settings.get("temperature") == 0 and trace.best:
        return float(np.exp(trace.best.logprob or 0))
    return trace.confidence or 0.0


def auroc(sure: Sequence[float], right: Sequence[bool]) -> str:
    """The chance that a right row is surer than a wrong one, with a bootstrap interval."""

    def of(scores: np.ndarray, marks: np.ndarray) -> float:
        gaps = scores[marks, None] - scores[None, ~marks]
        return float(np.mean(np.sign(gaps)) / 2 + 0.5) if gaps.size else np.nan

    scores, marks = np.array(sure), np.array(right)
    if marks.all() or not marks.any():
        return ""
    draws = np.random.default_rng(0).integers(len(marks), size=(RESAMPLES, len(marks)))
    low, high = np.nanquantile([of(scores[rows], marks[rows]) for rows in draws], [0.025, 0.975])
    return f"{of(scores, marks):.2f} ({low:.2f} to {high:.2f})"


def show(title: str, job: Job, golds: Sequence[Any], arms: dict[str, list[Trace]]) -> None:
    right = {
        name: [
            trace.value is not None and job.normalised(trace.value) == job.normalised(gold)
            for trace, gold in zip(traces, golds, strict=True)
        ]
        for name, traces in arms.items()
    }

    def row(name: str, traces: list[Trace]) -> list[str]:
        # A tie is wrong and has no confidence, so ranking it would flatter the confidence.
        decided = [i for i, trace in enumerate(traces) if trace.value not in (None, "tie")]
        return [
            name,
            share(right[name]),
            gain(right[name], right[VOTE]) if VOTE in right and name != VOTE else "",
            str(len(traces) - len(decided)),
            f"{fmean(trace.charged.completion_tokens for trace in traces):,.0f}",
            f"{fmean(trace.charged.prompt_tokens for trace in traces):,.0f}",
            auroc([sureness(traces[i]) for i in decided], [right[name][i] for i in decided]),
        ]

    header = ["Method", "Accuracy", "Minus the vote", "Undecided", "Written", "Read", "AUROC"]
    table(title, header, [row(*arm) for arm in arms.items()])


async def study(args: argparse.Namespace) -> None:
    job = JOBS[args.job](args.tasks)
    rows = shuffled(job.rows)
    tasks, golds = zip(*(rows[-args.limit :] if args.tuning else rows[: args.limit]), strict=True)
    chosen = dict(ARMS[arm] for arm in args.arms.split(","))
    with open_store(args.out / args.job) as store:
        async with Solver(config=CONFIG, cache_gb=4, **job.settings) as solver:
            arms = await solve_arms(solver, store, tasks, AT_ONCE, chosen)
            if tasks[0].swapped and GREEDY in arms:
                # That arm has asked in both orders, and one call asks in the given order alone.
                alone = [replace(task, swapped=()) for task in tasks]
                one = {GREEDY: {**chosen[GREEDY], "labels": ["A", "B"]}}
                arms = {"A greedy call in each order": arms.pop(GREEDY), **arms}
                arms = await solve_arms(solver, store, alone, AT_ONCE, one) | arms
    show(f"{args.job}: {len(tasks)} rows", job, golds, arms)


JOBS = {job.__name__: job for job in (banking, bookings, pairs)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--limit", type=int, default=100)
    parser.add_argument("--arms", default=",".join(ARMS))
    parser.add_argument("--tuning", action="store_true", help="take rows from the other end")
    parser.add_argument("--out", type=Path, required=True)
    asyncio.run(study(parser.parse_args()))


if __name__ == "__main__":
    main()
