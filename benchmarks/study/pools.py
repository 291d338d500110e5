"""Copy runs' pools with each question's id in place of its text, which is its publisher's.

python benchmarks/study/pools.py runs/main/gsm8k runs/main/svamp --out results/pools
"""

import argparse
from dataclasses import replace
from pathlib import Path

from coficot.evaluation.data import PoolEntry, read_pool, write_pool
from coficot.evaluation.exports import POOL


def without_question(entry: PoolEntry) -> PoolEntry:
    return replace(entry, problem=replace(entry.problem, question=f"Question {entry.problem.id}"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for run in args.runs:
        write_pool(args.out / f"{run.name}.jsonl.gz", map(without_question, read_pool(run / POOL)))


if __name__ == "__main__":
    main()
