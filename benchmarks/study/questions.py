"""Write the study's questions from their publishers' files.

    python benchmarks/study/questions.py DATA runs/questions

Each file is shuffled, so that its first N questions are a fair sample, and a longer run holds
every shorter one.
"""

import argparse
import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

from coficot.evaluation.data import Problem, load_dataset

PROBE_QUESTIONS = 320
"""The shipped probe was fitted on the first so many training questions, in this same order."""


def shuffled(path: Path) -> list[Problem]:
    problems = load_dataset(path).problems
    return sorted(problems, key=lambda p: hashlib.sha256(f"0:{p.id}".encode()).digest())


def seen() -> set[str]:
    lines = Path(__file__).with_name("seen.txt").read_text().splitlines()
    return {number for line in lines if not line.startswith("#") for number in line.split()}


def write(path: Path, problems: Iterable[Problem]) -> None:
    path.write_text(
        "".join(json.dumps(asdict(replace(problem, row={}))) + "\n" for problem in problems)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds gsm8k/{train,test}.jsonl, svamp/SVAMP.json")
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    used = seen()
    test = shuffled(args.data / "gsm8k/test.jsonl")
    write(args.out / "gsm8k.jsonl", (problem for problem in test if problem.id not in used))
    write(args.out / "svamp.jsonl", shuffled(args.data / "svamp/SVAMP.json"))
    write(args.out / "tuning.jsonl", shuffled(args.data / "gsm8k/train.jsonl")[PROBE_QUESTIONS:])


if __name__ == "__main__":
    main()
