"""Repair against fresh samples on MBPP, with each task's first test as the check.

    python benchmarks/study/programs.py mbpp-sanitized.jsonl --limit 165 --out runs/programs

The other tests grade the answer. A task is left out if the sandbox cannot pass its own reference
solution, or if it has only one test. So is one where the sandbox cannot run some arm's answer.
"""

import argparse
import ast
import asyncio
import json
import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from itertools import compress, pairwise
from pathlib import Path
from statistics import fmean

from markdown import gain, share, table
from stored import shuffled, solve_all

from coficot import Solver, Task, Trace
from coficot.batch.store import open_store
from coficot.checks.python import PythonTests

CONFIG = Path(__file__).with_name("smollm3.toml")
K = 4
SECONDS = 10
FRESH = "Fresh samples"
ARMS = {
    "one": ("One sample", {"k": 1}),
    "fresh": (FRESH, {"on_rejection": "resample"}),
    "repair": ("Repair", {"on_rejection": "repair"}),
    "hidden": (
        "Repair, with the rejected text hidden",
        {"on_rejection": "repair", "hide_rejected": True},
    ),
}
_DOCSTRING = re.compile(r"    '''(.*?)'''\n", re.DOTALL)


@dataclass(frozen=True)
class Exercise:
    task: Task
    grading: PythonTests


@dataclass(frozen=True)
class Scores:
    """By task."""

    right: Sequence[float]
    tokens: Sequence[float]
    passed: Sequence[bool]
    """The check, which is the first test alone."""
    graded: Sequence[bool]

    def among(self, kept: Sequence[bool]) -> "Scores":
        return Scores(*([*compress(column, kept)] for column in astuple(self)))


async def exercises(lines: Sequence[str], limit: int, tuning: bool) -> list[Exercise]:
    rows = shuffled(lines)
    found = []
    for row in map(json.loads, rows[::-1] if tuning else rows):
        (check,) = [own for own in ast.parse(row["test"]).body if isinstance(own, ast.FunctionDef)]
        first, *others = map(ast.unparse, check.body)
        if not others or len(found) == limit:
            continue
        grading = PythonTests("\n".join(["import math", *others]), SECONDS)
        reference = _DOCSTRING.sub("", row["prompt"], 1) + row["canonical_solution"]
        if (await grading(reference)).status == "passed":
            text = (
                f"{_DOCSTRING.findall(row['prompt'])[0].strip()}\nIt must pass this test:\n{first}"
            )
            found.append(
                Exercise(replace(Task.ask(text), row={"test": f"import math\n{first}"}), grading)
            )
    return found


async def scored(tasks: Sequence[Exercise], traces: Sequence[Trace]) -> Scores:
    """No answer is wrong."""
    grades = [
        "rejected" if trace.answer is None else (await own.grading(trace.answer)).status
        for own, trace in zip(tasks, traces, strict=True)
    ]
    return Scores(
        [grade == "passed" for grade in grades],
        [trace.charged.total_tokens for trace in traces],
        [trace.stop == "passed" for trace in traces],
        [grade != "unchecked" for grade in grades],
    )


def at_tokens(by_cap: Sequence[Scores], tokens: float) -> Sequence[float] | None:
    """Fresh samples' scores at a mean cost, by choosing at random between two neighbouring caps."""
    for low, high in pairwise(by_cap):
        least, most = fmean(low.tokens), fmean(high.tokens)
        if least <= tokens <= most and least < most:
            part = (tokens - least) / (most - least)
            return [a + part * (b - a) for a, b in zip(low.right, high.right, strict=True)]
    return None


async def study(args: argparse.Namespace) -> None:
    tasks = await exercises(
        args.mbpp.read_text(encoding="utf-8").splitlines(), args.limit, args.tuning
    )
    with open_store(args.out) as store:
        async with Solver(config=CONFIG, tests="{test}", k=K) as solver:

            async def run(**settings: object) -> Scores:
                asked = [own.task for own in tasks]
                return await scored(tasks, await solve_all(solver, store, asked, 32, **settings))

            arms = {ARMS[arm][0]: await run(**ARMS[arm][1]) for arm in args.arms.split(",")}
            by_cap = [await run(on_rejection="resample", k=1)]
            most = max(fmean(scores.tokens) for scores in arms.values())
            while fmean(by_cap[-1].tokens) < most and len(by_cap) < 3 * K:
                by_cap.append(await run(on_rejection="resample", k=len(by_cap) + 1))

    kept = [all(own) for own in zip(*(s.graded for s in [*arms.values(), *by_cap]), strict=True)]
    arms = {name: scores.among(kept) for name, scores in arms.items()}
    by_cap = [scores.among(kept) for scores in by_cap]

    def row(name: str, scores: Scores) -> list[str]:
        fresh = (
            at_tokens(by_cap, fmean(scores.tokens)) if name not in (FRESH, "One sample") else None
        )
        over = gain(scores.right, fresh) if fresh else ""
        return [
            name,
            str(sum(scores.passed)),
            share(scores.right),
            f"{fmean(scores.tokens):,.0f}",
            over,
        ]

    header = [
        "Method",
        "Pass the check",
        "Accuracy",
        "Tokens",
        "Minus fresh samples at equal tokens",
    ]
    table(
        f"{sum(kept)} of {len(tasks)} tasks, at most {K} attempts",
        header,
        [row(*pair) for pair in arms.items()],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mbpp", type=Path)
    parser.add_argument("--limit", type=int, default=165)
    parser.add_argument("--arms", default=",".join(ARMS))
    parser.add_argument("--tuning", action="store_true", help="take tasks from the other end")
    parser.add_argument("--out", type=Path, required=True)
    asyncio.run(study(parser.parse_args()))


if __name__ == "__main__":
    main()
