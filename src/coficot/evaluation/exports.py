"""The files that a run writes beside its store. Each appears whole or not at all."""

import csv
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Any, TextIO

from coficot.evaluation.data import PoolEntry, Sample, write_pool
from coficot.evaluation.store import StoredRun, open_run
from coficot.evaluation.summary import Summary
from coficot.files import atomic_write
from coficot.method.confidence import recalibrated
from coficot.records import Chain
from coficot.tables.writing import defused

FORMAT = 1
POOL = "pool.jsonl.gz"
COLUMNS = (
    *("id", "strategy", "seed", "answer", "gold", "correct", "confidence", "label", "stop"),
    *("samples", "tokens", "prompt_tokens", "calls", "waves", "cost", "seconds"),
    *("complete", "error", "question"),
)


def export(directory: Path, *, pool: bool = False) -> Summary:
    with open_run(directory) as run:
        summary = run.summary()
        with _writing(directory / "summary.json") as out:
            print(summary.to_json(indent=2), file=out)
        with _writing(directory / "manifest.json") as out:
            print(json.dumps(asdict(run.manifest), indent=2), file=out)
        with (
            _writing(directory / "results.jsonl") as lines,
            # Excel reads UTF-8 only after a byte-order mark.
            _writing(directory / "results.csv", "utf-8-sig") as sheet,
        ):
            table = csv.writer(sheet)
            table.writerow(COLUMNS)
            for record in _records(run):
                print(json.dumps({"format": FORMAT, **record}), file=lines)
                table.writerow(map(defused, record.values()))
        if pool:
            write_pool(directory / POOL, _pool(run, summary))
    return summary


def _records(run: StoredRun) -> Iterator[dict[str, Any]]:
    for row in run.rows():
        for outcome in row.outcomes:
            record: dict[str, Any] = dict.fromkeys(COLUMNS) | {
                "id": row.problem.id,
                "strategy": outcome.strategy,
                "seed": outcome.seed,
                "gold": row.problem.answer,
                "correct": outcome.is_correct(row.gold_key),
                "complete": outcome.complete,
                "error": outcome.error,
                "question": row.problem.question,
            }
            if trace := outcome.summary:
                record |= {
                    "answer": trace.answer,
                    "confidence": trace.confidence,
                    "label": trace.label,
                    "stop": trace.stop,
                    "samples": trace.chains,
                    "tokens": trace.charged.completion_tokens,
                    "prompt_tokens": trace.charged.prompt_tokens,
                    "calls": trace.charged.calls,
                    "waves": trace.charged.waves,
                    "cost": trace.cost,
                    "seconds": round(trace.seconds, 3),
                }
            yield record


def _pool(run: StoredRun, summary: Summary) -> Iterator[PoolEntry]:
    """The samples of the strategy that drew most. Two strategies may sample differently."""

    def tokens_drawn(label: str) -> tuple[float, bool]:
        roles, settings = summary.strategies[label].roles, run.manifest.strategies[label]
        drawn = roles["sampling"].completion_tokens if "sampling" in roles else 0.0
        return drawn, "orm" in settings

    results = run.results(max(summary.strategies, key=tokens_drawn))
    for problem, own in groupby(results, key=lambda result: result.problem):
        samples = tuple(
            sample_of(chain, trace.settings.get("score_map"))
            for result in own
            if (trace := result.trace)
            for chain in trace.chains
            if chain.id.startswith("0.")
        )
        if samples:
            yield PoolEntry(problem, samples)


def sample_of(chain: Chain, score_map: Sequence[float] | None = None) -> Sample:
    """With the scorer's own score, since a replay applies `score_map` itself."""
    answer, score = chain.answer.text if chain.answer else None, chain.score
    if score is not None and score_map and score_map[0]:
        slope, intercept = score_map
        score = recalibrated(score, (1 / slope, -intercept / slope))
    return Sample(chain.text, answer, True, chain.tokens, chain.logprob, score, chain.source)


@contextmanager
def _writing(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    fix = (
        "free some space or close the file, and run the same command again, which pays nothing "
        "twice"
    )
    with (
        atomic_write(path, fix) as partial,
        partial.open("w", encoding=encoding, newline="") as out,
    ):
        yield out
