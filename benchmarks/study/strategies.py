"""Print the table of strategies from finished runs, one for each data set.

python benchmarks/study/strategies.py runs/main/gsm8k runs/main/svamp
"""

import argparse
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

from markdown import gain, share, table

from coficot.evaluation.store import Result, open_run

BASELINES = ("cot", "vote")


def finished(directory: Path) -> dict[str, list[Result]]:
    """By strategy."""
    results = defaultdict(list)
    with open_run(directory) as run:
        if not run.summary().is_finished:
            raise SystemExit(f"The run in {directory} is not finished; run its command again.")
        for result in run.results():
            results[result.strategy].append(result)
    return results


def show_strategies(runs: Mapping[str, Mapping[str, list[Result]]]) -> None:
    first = next(iter(runs.values()))
    together = {label: [r for run in runs.values() for r in run[label]] for label in first}

    def marks(results: list[Result]) -> list[bool]:
        return [bool(result.correct) for result in results]

    def row(label: str) -> list[str]:
        own = together[label]
        traces = [result.trace for result in own if result.trace]
        return [
            f"`{label}`",
            *(share(marks(run[label])) for run in runs.values()),
            *("" if b == label else gain(marks(own), marks(together[b])) for b in BASELINES),
            f"{fmean(len(trace.chains) for trace in traces):.1f}",
            f"{fmean(trace.charged.completion_tokens for trace in traces):,.0f}",
            f"{fmean(trace.charged.prompt_tokens for trace in traces):,.0f}",
        ]

    sizes = ", ".join(f"{len(run['vote'])} of {name}" for name, run in runs.items())
    minus = [f"Minus `{label}`" for label in BASELINES]
    table(sizes, ["Strategy", *runs, *minus, "Chains", "Written", "Read"], map(row, together))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+")
    show_strategies({directory.name: finished(directory) for directory in parser.parse_args().runs})


if __name__ == "__main__":
    main()
