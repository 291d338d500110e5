"""How often the promised error rate is broken on recorded pools, and how many rows it accepts.

    python benchmarks/error_promise.py POOL...

Each pool is replayed with the default strategy, which gives each question an answer and a
confidence. A split then shows the procedure the gold answers of a random part of the rows.
"""

import argparse
import asyncio
import math
from pathlib import Path

import numpy as np
from coficot.method.error_promise import cuts_of, widest
from coficot.solver.table_promise import DIGITS

from coficot.evaluation.data import read_pool
from coficot.evaluation.replay import ReplaySettings, read_question, replay
from coficot.solver import Settings

HEADER = (
    *("Pool", "Rows", "Gold", "Wrong", "Limit", "Promised", "Broken", "Broken on the others"),
    *("Accepted", "With hindsight", "Broken with no test"),
)


async def table_of(pool: Path, rows: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Confidence, and whether wrong. For `rows`, each question is replayed in several orders."""
    settings, entries = Settings.of({}), list(read_pool(pool))
    shuffles = math.ceil(rows / len(entries)) if rows else 0
    results = []
    for entry in entries:
        question = await read_question(entry, settings)
        results += await replay(question, ReplaySettings.of(settings), shuffles)
    confidence = np.array([result.confidence for result in results], float).round(DIGITS)
    return confidence, np.array([not result.correct for result in results])


def best_threshold(confidence: np.ndarray, wrong: np.ndarray, limit: float) -> float:
    """The lowest at which these very rows are within the limit."""
    known = ~np.isnan(confidence)
    values, group = np.unique(-confidence[known], return_inverse=True)
    errors, rows = np.bincount(group, wrong[known]).cumsum(), np.bincount(group).cumsum()
    return -values[errors <= limit * rows + 1e-9].max(initial=-math.inf)


def measure(
    confidence: np.ndarray, wrong: np.ndarray, labels: int, limit: float, splits: int
) -> list[float]:
    def is_broken(accepted: np.ndarray) -> bool:
        return bool(wrong[accepted].sum() > limit * accepted.sum() + 1e-9)

    outcomes = []
    for seed in range(splits):
        gold = np.random.default_rng(seed).permutation(len(wrong)) < labels
        cut = widest(cuts_of(confidence, gold, wrong), labels / len(wrong), limit)
        accepted = confidence >= (cut.threshold if cut else math.inf)
        untested = confidence >= best_threshold(confidence[gold], wrong[gold], limit)
        broken = is_broken(accepted), is_broken(accepted & ~gold)
        outcomes.append((cut is not None, *broken, accepted.mean(), is_broken(untested)))
    *own, untested_broken = np.mean(outcomes, axis=0)
    return [*own, (confidence >= best_threshold(confidence, wrong, limit)).mean(), untested_broken]


def main(options: argparse.Namespace) -> None:
    print("|", " | ".join(HEADER), "|")
    print("|---" + "|--:" * (len(HEADER) - 1) + "|")
    for pool in options.pools:
        confidence, wrong = asyncio.run(table_of(pool, options.rows))
        labels = options.gold or len(wrong) // 2
        for limit in options.limits:
            shares = measure(confidence, wrong, labels, limit, options.splits)
            cells = [pool.name.partition(".jsonl")[0], f"{len(wrong):,}", f"{labels:,}"]
            cells += [f"{100 * wrong.mean():.1f}", f"{100 * limit:g}"]
            print("|", " | ".join([*cells, *(f"{100 * s:.1f}" for s in shares)]), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pools", nargs="+", type=Path)
    parser.add_argument("--limits", nargs="+", type=float, default=[0.05, 0.2])
    parser.add_argument("--splits", type=int, default=1000)
    parser.add_argument("--rows", type=int, help="make tables of at least this many rows")
    parser.add_argument("--gold", type=int, help="rows with a gold answer (half)")
    main(parser.parse_args())
