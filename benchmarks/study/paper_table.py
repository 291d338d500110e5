"""The paper's table on the default model: four strategies on its seven benchmarks.

    python benchmarks/study/paper_table.py DATA --out runs/table

DATA holds the publishers' files, as `BENCHMARKS` lists them. Run again, it resumes. The benchmarks
are solved side by side, since a rollout or a repair alone would leave most of a batch empty.
"""

import argparse
import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

from markdown import gain, share, table
from stored import solve_arms

from coficot import Solver, Trace
from coficot.answers import matches
from coficot.batch.store import open_store
from coficot.evaluation.data import load_dataset
from coficot.evaluation.grading import questions_of
from coficot.solver.solver import settings_of

BENCHMARKS = {
    "mmlu": "mmlu",
    "math": "math500/test500.jsonl",
    "svamp": "svamp/SVAMP.json",
    "gsm8k": "gsm8k/test.jsonl",
    "sat": "agieval/sat-math.jsonl",
    "arc": "arc/ARC-Challenge-Test.jsonl",
    "date": "date/bigbench_task.json",
}
SETTINGS = {"k": 3, "max_tokens": 512, "prm": "rollouts", "precision": "int8", "cache_gb": 6}
ARMS = {name: {"strategy": name} for name in ("vote", "cot", "paper", "adaptive")}
AT_ONCE = 40
SIGNALS = ("confidence_label", "reliability_label", "complexity_label", "label")
LABELS = ("easy", "medium", "hard", None)


def is_right(trace: Trace, gold: str | None, round_number: int = -1) -> bool:
    return any(matches(vote.key, gold) for vote in trace.rounds[round_number].votes[:1])


def show_table(arms: Mapping[str, Sequence[Trace]], golds: Sequence[str | None]) -> None:
    right = {name: [*map(is_right, traces, golds)] for name, traces in arms.items()}
    count = len(BENCHMARKS)

    def row(name: str) -> list[str]:
        bills = [trace.charged for trace in arms[name]]
        return [
            f"`{name}`",
            *(str(sum(right[name][place::count])) for place in range(count)),
            share(right[name]),
            "" if name == "vote" else gain(right[name], right["vote"]),
            f"{fmean(bill.completion_tokens for bill in bills):,.0f}",
            f"{fmean(bill.prompt_tokens for bill in bills):,.0f}",
        ]

    header = ["Strategy", *BENCHMARKS, "All, %", "Minus `vote`", "Written", "Read"]
    table(f"Right of {len(golds) // count}", header, map(row, arms))
    for name in ("paper", "adaptive"):
        pairs = [(t, gold) for t, gold in zip(arms[name], golds, strict=True) if t.rounds[1:]]
        flips = Counter((is_right(*pair, 0), is_right(*pair)) for pair in pairs)
        print(
            f"`{name}` repaired {len(pairs)} questions: {flips[False, True]} became right, and "
            f"{flips[True, False]} wrong.\n"
        )


def show_triage(traces: Sequence[Trace], golds: Sequence[str | None]) -> None:
    """Whether each signal is at work: how often the first vote is right under each label."""

    def cell(signal: str, label: str | None) -> str:
        right = [
            is_right(trace, gold, 0)
            for trace, gold in zip(traces, golds, strict=True)
            if getattr(trace.rounds[0].triage, signal, None) == label
        ]
        return f"{sum(right)} of {len(right)}"

    rows = ([signal, *(cell(signal, label) for label in LABELS)] for signal in SIGNALS)
    table("The triage of `paper`", ["Signal", "Easy", "Medium", "Hard", "Abstained"], rows)


async def study(args: argparse.Namespace) -> None:
    with open_store(args.out) as store:
        async with Solver(**SETTINGS) as solver:
            each = [
                await questions_of(
                    load_dataset(args.data / file, sample=args.sample), settings_of(solver)
                )
                for file in BENCHMARKS.values()
            ]
            questions = [own for turn in zip(*each, strict=True) for own in turn][: args.limit]
            arms = await solve_arms(solver, store, [own.task for own in questions], AT_ONCE, ARMS)
    golds = [own.gold_key for own in questions]
    show_table(arms, golds)
    show_triage(arms["paper"], golds)
    for question, trace in zip(questions, arms["paper"], strict=True) if args.show else ():
        for chain in trace.chains:
            read = chain.answer and chain.answer.text
            print(repr(chain.text[-120:]), f"read as {read!r}; gold {question.gold_text!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--sample", type=int, default=25, help="questions of each benchmark")
    parser.add_argument("--limit", type=int, help="only the first so many of them all")
    parser.add_argument("--show", action="store_true", help="print how each reply was read")
    asyncio.run(study(parser.parse_args()))


if __name__ == "__main__":
    main()
