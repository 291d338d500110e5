"""Write runs' pools for `coficot replay`, with nothing in them that the questions' publishers own.

    python benchmarks/study/pools.py runs/main/gsm8k runs/main/svamp --out results/pools

A question is given by its id, and its answer only where some sample found it. The chains' texts
are left to `calls.py`.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from strategies import finished

from coficot.answers import matches
from coficot.evaluation.data import PoolEntry, Problem, write_pool
from coficot.evaluation.exports import sample_of
from coficot.evaluation.store import Result

SCORED = "weighted-vote"
NEVER_FOUND = "-999999999"


def entry(result: Result) -> PoolEntry:
    assert result.trace
    chains = result.trace.chains
    right = (c.answer.text for c in chains if c.answer and matches(c.answer.key, result.gold_key))
    number = result.problem.id
    return PoolEntry(
        Problem(number, f"Question {number}", next(right, NEVER_FOUND), result.trace.kind),
        tuple(replace(sample_of(chain), text=None) for chain in chains),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for run in args.runs:
        write_pool(args.out / f"{run.name}.jsonl.gz", map(entry, finished(run)[SCORED]))


if __name__ == "__main__":
    main()
