"""Whole tables through `Job` at its default settings, with a real model's recorded answers.

    python benchmarks/learning.py TABLES --out runs/recorded

TABLES holds NAME.csv.gz, with `text`, `gold` and a column for each model; study/README.md names
their sources. A recorded answer cannot react to the prompt, so examples gain nothing here, and an
answer that a shortlist lacks costs a second call. Only rows that nobody labelled are graded, and
every call counts. Each result is kept in --out, so the command resumes.
"""

import argparse
import asyncio
import csv
import gzip
import json
import random
import shutil
import tempfile
from collections.abc import AsyncGenerator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression, RidgeCV

from coficot import Completion, Job, Request
from coficot.backends.embedding.local import ENGLISH_MODEL
from coficot.batch.runner import NoProgress
from coficot.batch.store import open_store
from coficot.jobs.embeddings import Embeddings
from coficot.jobs.settings import JobSettings
from coficot.learning import Evidence, Form, Space, fit
from coficot.records import NONE_OF_THESE, estimate_tokens, text_of
from coficot.solver import Settings

LABELLED = 400
BIAS_MODELS = ("gpt-4", "gpt-3.5", "zephyr", "mistral-7b")


class Case(NamedTuple):
    table: str
    model: str
    labels: str


CASES = (
    Case("banking77", "deepseek", "suggested"),
    Case("stance", "gpt-4o", "random"),
    *(Case("bias", model, "random") for model in BIAS_MODELS),
    Case("sentiment", "gpt-4o", "random"),
    Case("banking77", "deepseek", "none"),
    Case("stance", "gpt-4o", "none"),
    *(Case("bias", model, "none") for model in BIAS_MODELS),
)


class Recorded:
    """A model with no log-probabilities, which always gives a text its one recorded answer."""

    def __init__(self, answers: dict[str, str]) -> None:
        self._answers = answers

    async def generate(self, requests: Sequence[Request]) -> AsyncGenerator[Completion, None]:
        for request in requests:
            prompt = text_of(request.messages[-1])
            answer = self._answers[prompt.partition("<text>")[2].rpartition("</text>")[0]]
            offered = request.constraint.labels if request.constraint else ()
            if NONE_OF_THESE in offered and answer not in offered:
                answer = NONE_OF_THESE
            read = sum(estimate_tokens(text_of(message)) for message in request.messages)
            yield Completion(request, answer, read, estimate_tokens(answer))


def read(folder: Path, table: str) -> list[dict[str, str]]:
    with gzip.open(folder / f"{table}.csv.gz", "rt", encoding="utf-8", newline="") as file:
        return [{**row, "text": " ".join(row["text"].split())} for row in csv.DictReader(file)]


def random_rows(count: int, seed: int) -> list[int]:
    return random.Random(seed).sample(range(count), LABELLED)


def score(table: str, answers: Sequence[Any], golds: Sequence[str]) -> float:
    """The percentage that is right, or for ratings the mean error."""
    pairs = zip(answers, golds, strict=True)
    if table == "sentiment":
        return fmean(abs(float(answer) - float(gold)) for answer, gold in pairs)
    return 100 * fmean(answer == gold for answer, gold in pairs)


def embedded(rows: Sequence[dict[str, str]], store: Path) -> np.ndarray:
    with open_store(store) as opened:
        stored = Embeddings(ENGLISH_MODEL, opened, JobSettings(), Settings.of({}), NoProgress())
        return asyncio.run(stored.of(len(rows), lambda at: rows[at]["text"])).astype(np.float32)


def learner_alone(
    vectors: np.ndarray, golds: Sequence[str], labelled: Sequence[int], is_rating: bool
) -> list[str]:
    """On the same labels, with no answer of the model's and without the labels' names."""
    levels = tuple(str(level / 100) for level in range(101))
    form = Form("rating", levels) if is_rating else Form("label", tuple(sorted(set(golds))))
    points = Space.of(np.random.default_rng(0).permutation(vectors)).points(vectors)
    known, said = np.full((2, len(golds), form.width), np.nan, np.float32)
    known[labelled] = [form.vector({golds[index]: 1}) for index in labelled]
    return list(map(form.text, fit(Evidence(form, points, points[:0], known, said)).alone.choices))


def measure(case: Case, seed: int, folder: Path, out: Path) -> dict[str, float]:
    rows, is_rating = read(folder, case.table), case.table == "sentiment"
    golds, model = [row["gold"] for row in rows], {r["text"]: r[case.model] for r in rows}
    vectors = embedded(rows, out / case.table)
    np.save(out / f"{case.table}.npy", vectors)  # For learning_peers.py.
    with tempfile.TemporaryDirectory() as store:
        shutil.copytree(out / case.table, store, dirs_exist_ok=True)
        job = Job(
            store,
            generator=Recorded(model),
            prompt="<text>{text}</text>",
            gold="gold",
            seed=seed,
            progress=False,
            **({"scale": "0:1"} if is_rating else {"labels": sorted(set(golds))}),
        )
        table = [{"text": row["text"], "gold": None} for row in rows]
        labelled = random_rows(len(rows), seed) if case.labels == "random" else []
        if case.labels == "suggested":
            table = job.suggest(table, LABELLED).table
            labelled = [index for index, row in enumerate(table) if row["coficot_suggest"]]
        for index in labelled:
            table[index]["gold"] = golds[index]
        result = job.run(table)

    others = np.setdiff1d(np.arange(len(rows)), labelled)
    ours, truth = [result.table[index] for index in others], [golds[index] for index in others]
    figures = {
        "coficot": score(case.table, [row["coficot_answer"] for row in ours], truth),
        "calls": result.figures.paid.calls / len(rows),
        "model": score(case.table, [model[row["text"]] for row in ours], truth),
    }
    if labelled:
        plain = RidgeCV() if is_rating else LogisticRegression(C=10, max_iter=1000)
        targets = np.array(golds, float if is_rating else str)
        plain.fit(vectors[labelled], targets[labelled])
        figures["plain"] = score(case.table, plain.predict(vectors[others]), truth)
        alone = learner_alone(vectors, golds, labelled, is_rating)
        figures["alone"] = score(case.table, [alone[index] for index in others], truth)
    if labelled and not is_rating:
        figures["claimed"] = 100 * fmean(row["coficot_confidence"] or 0 for row in ours)
    return figures


def shown(values: Sequence[float], with_range: bool = False) -> str:
    if not values:
        return ""
    digits = 1 if max(values) > 2 else 3
    spread = f" ({min(values):.{digits}f} to {max(values):.{digits}f})" * with_range
    return f"{fmean(values):.{digits}f}{spread}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)

    results: dict[Case, list[dict[str, float]]] = {case: [] for case in CASES}
    for seed in range(args.seeds):
        for case in CASES:
            if not (file := args.out / f"{'-'.join(case)}-{seed}.json").exists():
                file.write_text(json.dumps(measure(case, seed, args.tables, args.out)))
            results[case].append(json.loads(file.read_text()))

    header = ["Table, model", "Labels", "The model", "Regression", "Learner alone", "coficot"]
    print("|", " | ".join([*header, "Calls a row", "Confidence"]), "|\n|---|---|" + "--:|" * 6)
    for case, runs in results.items():
        cells = [
            shown([run[name] for run in runs if name in run], name in ("coficot", "calls"))
            for name in ("model", "plain", "alone", "coficot", "calls", "claimed")
        ]
        print(f"| `{case.table}`, {case.model} | {case.labels} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
