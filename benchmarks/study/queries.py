"""Repair against fresh samples on GeoQuery, with the database as the check.

    python benchmarks/study/queries.py geoquery/ --out runs/queries

The folder holds `questions.jsonl` and `geography.sqlite`. A query is right if its result is the
gold query's. The arms share their samples through the store, and a stopped run goes on.
"""

import argparse
import asyncio
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, pairwise
from pathlib import Path
from statistics import fmean

from markdown import gain, share, table
from programs import at_tokens
from stored import shuffled, solve_arms

from coficot import Solver, Task, Trace
from coficot.batch.store import open_store
from coficot.checks.sql import DatabaseCheck

CONFIG = Path(__file__).with_name("smollm3.toml")
K = 4
EXAMPLES = 3
AT_ONCE = 16
ARMS = {
    "one": ("One sample", {"k": 1}),
    "values": ("One sample, shown two values of each column", {"k": 1, "show_values": 2}),
    "fresh": ("Fresh samples", {"on_rejection": "resample"}),
    "repair": ("Repair", {"on_rejection": "repair"}),
    "default": ("The default", {}),
    "examples-one": ("One sample, with examples", {"k": 1}),
    "examples-default": ("The default, with examples", {}),
}


@dataclass(frozen=True)
class Scores:
    """By question."""

    right: Sequence[float]
    tokens: Sequence[int]
    settled: Sequence[bool]


async def scored(check: DatabaseCheck, rows: Sequence[dict], traces: Sequence[Trace]) -> Scores:
    right = [
        bool(trace.answer) and await check.matches(trace.answer, row["answer"])
        for row, trace in zip(rows, traces, strict=True)
    ]
    return Scores(
        right, [own.charged.total_tokens for own in traces], [not own.unsettled for own in traces]
    )


async def with_examples(check: DatabaseCheck, question: str, known: Sequence[dict]) -> Task:
    """The training questions that share the most words with it, the nearest last."""

    def words(text: str) -> set[object]:
        return {*text.split(), *pairwise(text.split())}

    def overlap(row: dict) -> float:
        own, other = words(question), words(row["question"])
        return len(own & other) / len(own | other)

    examples = []
    for row in sorted(known, key=overlap)[-EXAMPLES:]:
        # The gold queries name an alias at each column, which trebles their tokens.
        short = re.sub(r" as \w+alias\d+|\w+alias\d+\.", "", row["answer"].lower())
        is_same = await check.matches(short, row["answer"])
        examples.append((row["question"], short if is_same else row["answer"]))
    return replace(Task.ask(question), examples=tuple(examples))


async def study(args: argparse.Namespace) -> None:
    lines = (args.folder / "questions.jsonl").read_text(encoding="utf-8").splitlines()
    everything = list(map(json.loads, lines))
    rows = shuffled([row for row in everything if row["split"] == args.split])[: args.limit]
    known = [row for row in everything if row["split"] == "train"]
    check = DatabaseCheck(args.folder / "geography.sqlite", 60)
    settings = {"database": check.path, "check_seconds": 60, "direct": True, "k": K}

    with open_store(args.out) as store:
        async with Solver(config=CONFIG, concurrency=24, **settings) as solver:

            async def run(has_examples: bool = False, **changes: object) -> Scores:
                tasks = [Task.ask(row["question"]) for row in rows]
                if has_examples:
                    tasks = [await with_examples(check, own.question, known) for own in tasks]
                traces = await solve_arms(solver, store, tasks, AT_ONCE, {"": changes})
                return await scored(check, rows, traces[""])

            arms = {
                arm: await run(arm.startswith("examples"), **ARMS[arm][1])
                for arm in args.arms.split(",")
            }
            by_cap = []
            if "fresh" in arms:
                most = max(fmean(arms[arm].tokens) for arm in {"fresh", "repair"} & {*arms})
                while not by_cap or (fmean(by_cap[-1].tokens) < most and len(by_cap) < 2 * K):
                    by_cap.append(await run(on_rejection="resample", k=len(by_cap) + 1))

    def row(arm: str, scores: Scores) -> list[str]:
        fresh = arm not in ("one", "fresh") and at_tokens(by_cap, fmean(scores.tokens))
        wrong = [not right for right in compress(scores.right, scores.settled)]
        return [
            ARMS[arm][0],
            share(scores.right),
            f"{fmean(scores.tokens):,.0f}",
            gain(scores.right, fresh) if fresh else "",
            gain(scores.right, arms[args.versus].right) if arm != args.versus else "",
            str(len(wrong)),
            share(wrong) if wrong else "",
        ]

    header = ["Method", "Right, %", "Tokens", "Minus fresh samples at equal tokens"]
    header += [f"Minus {ARMS[args.versus][0].lower()}", "Settled", "Wrong among those, %"]
    title = f"{len(rows)} {args.split} questions, at most {K} attempts"
    table(title, header, [row(*pair) for pair in arms.items()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--limit", type=int, help="take the first so many of a seeded order")
    parser.add_argument("--arms", default=",".join(ARMS))
    parser.add_argument("--versus", default="values", help="the arm to compare the others with")
    parser.add_argument("--out", type=Path, required=True)
    asyncio.run(study(parser.parse_args()))


if __name__ == "__main__":
    main()
