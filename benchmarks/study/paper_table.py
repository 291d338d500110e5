"""The paper's table on the default model: four strategies on its seven benchmarks.

    python benchmarks/study/paper_table.py DATA --out runs/table

DATA holds the publishers' files, as `BENCHMARKS` lists them. Run again, it resumes. Any further
option goes to `coficot eval`, such as `--base-url` or `--cap-tokens`.

At the defaults, expect about 0.6 million written tokens: 875 samples of about 300, and as much
again for the rollouts and repairs of `paper`.
"""

import argparse
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from markdown import table
from strategies import finished, show_strategies

from coficot.answers import matches
from coficot.evaluation.store import Result

BENCHMARKS = {
    "mmlu": "mmlu",
    "math": "math500/test500.jsonl",
    "svamp": "svamp/SVAMP.json",
    "gsm8k": "gsm8k/test.jsonl",
    "sat": "agieval/sat-math.jsonl",
    "arc": "arc/ARC-Challenge-Test.jsonl",
    "date": "date/bigbench_task.json",
}
SIGNALS = ("confidence_label", "reliability_label", "complexity_label", "label")
LABELS = ("easy", "medium", "hard", None)


def show_paper(results: Sequence[Result]) -> None:
    """Whether all three signals are at work, and what the repairs did to the vote."""
    traces = [(result.trace, result) for result in results if result.trace]
    triages = [trace.rounds[0].triage for trace, _ in traces if trace.rounds[0].triage]
    counts = {signal: Counter(getattr(own, signal) for own in triages) for signal in SIGNALS}
    table(
        "The triage of `paper`",
        ["Signal", "Easy", "Medium", "Hard", "Abstained"],
        ([signal, *(str(own[label]) for label in LABELS)] for signal, own in counts.items()),
    )
    flips = Counter(
        (any(matches(v.key, result.gold_key) for v in trace.rounds[0].votes[:1]), result.correct)
        for trace, result in traces
    )
    repaired = sum(len(trace.rounds) > 1 for trace, _ in traces)
    print(
        f"Of {repaired} questions with repairs, {flips[False, True]} became right and "
        f"{flips[True, False]} wrong."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--sample", default="25", help="questions of each benchmark")
    args, further = parser.parse_known_args()
    for name, file in BENCHMARKS.items():
        command = [
            *(sys.executable, "-m", "coficot", "eval", args.data / file, "--out", args.out / name),
            *("--strategy", "cot,vote,paper,adaptive", "--sample", args.sample),
            *("--k", "5", "--max-tokens", "512", *further),
        ]
        if status := subprocess.call(command, stdout=sys.stderr):
            sys.exit(status)
    runs = {name: finished(args.out / name) for name in BENCHMARKS}
    show_strategies(runs)
    show_paper([result for run in runs.values() for result in run["paper"]])


if __name__ == "__main__":
    main()
