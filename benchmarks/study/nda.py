"""Long documents on the default model: four fields from each of Kleister NDA's contracts.

    python benchmarks/study/nda.py TASKS --split test --limit 40 --out runs/nda
    python benchmarks/study/nda.py TASKS --split train --retrieval

TASKS holds nda/{train,test}.jsonl.gz, whose lines have a contract's `text` and `gold`, from
applicaai/kleister-nda (`train` and `dev-0`). The same command resumes. `--retrieval` asks no model:
it says how much of the gold is in the passages that are read first.

F1 is over (field, value) pairs, with each party a pair, as in Kleister's own evaluation. Case,
punctuation and "&" for "and" do not count. Tokens are those read and written.
"""

import argparse
import asyncio
import gzip
import json
import re
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from markdown import table
from pydantic import BaseModel, Field
from stored import shuffled, solve_arms

from coficot import Solver, Task, Trace
from coficot.answers.declared import Schema
from coficot.batch.store import open_store
from coficot.method.extraction import queries
from coficot.method.extraction.passages import Document, size

CONFIG = Path(__file__).with_name("smollm3.toml")
ASK = "Extract the facts of this non-disclosure agreement.\n\n"
WHOLE = "One call on the whole document"
PART = {"evidence": True, "most_read": 0.15, "k": 3}
ARMS = {
    "whole": (WHOLE, {"strategy": "cot", "temperature": 0}),
    "part": ("`evidence`, `most_read=0.15`, k = 3", PART),
    "fresh": ("The same, with fresh samples for repair", {**PART, "on_rejection": "resample"}),
    "default": ("`evidence`", {"evidence": True}),
    "all": ("`evidence`, `most_read=1`", {"evidence": True, "most_read": 1}),
}
RESAMPLES = 2000


class Agreement(BaseModel):
    effective_date: date | None = Field(description="When it takes effect or is dated")
    jurisdiction: str | None = Field(description="The state whose laws govern it, by name alone")
    term: str | None = Field(
        description="The period after which it terminates or expires, as N years, months or days"
    )
    parties: list[str] = Field(description="The names of the companies or people that sign it")


def task_of(text: str) -> Task:
    text = text.strip()
    return Task(Task.ask(ASK + text).messages, text_spans=((len(ASK), len(ASK + text)),))


def pairs(fields: Mapping[str, Any]) -> set[tuple[str, str]]:
    return {
        (name, re.sub(r"\W", "", str(own).lower().replace("&", "and")))
        for name, value in fields.items()
        for own in (value if isinstance(value, list) else [value])
        if own
    }


def counts(traces: Sequence[Trace], golds: Sequence[Any]) -> np.ndarray:
    """For each contract, twice its right pairs, and its given and gold ones together."""
    given = [pairs(json.loads(trace.answer or "{}")) for trace in traces]
    both = zip(given, map(pairs, golds), strict=True)
    return np.array([(2 * len(own & gold), len(own) + len(gold)) for own, gold in both])


def f1(own: np.ndarray, other: np.ndarray | None = None) -> str:
    """Or its gain over `other`, with a bootstrap interval over contracts."""
    draws = np.random.default_rng(0).integers(len(own), size=(RESAMPLES, len(own)))
    draws = np.vstack([np.arange(len(own)), draws])

    def of(rows: np.ndarray) -> np.ndarray:
        right, total = rows[draws].sum(axis=1).T
        return 100 * right / total

    scores = of(own) - (0 if other is None else of(other))
    low, high = np.quantile(scores[1:], [0.025, 0.975])
    return f"{scores[0]:.1f} ({low:.1f} to {high:.1f})"


def show(golds: Sequence[Any], arms: dict[str, list[Trace]]) -> None:
    scores = {name: counts(traces, golds) for name, traces in arms.items()}

    def row(name: str, traces: list[Trace]) -> list[str]:
        accepted = [
            own
            for trace in traces
            for own in trace.fields
            if own.value and (own.confidence or 0) >= 0.85
        ]
        return [
            name,
            f1(scores[name]),
            f1(scores[name], scores[WHOLE]) if WHOLE in arms and name != WHOLE else "",
            f"{fmean(trace.charged.total_tokens for trace in traces):,.0f}",
            f"{sum(bool(own.evidence) for own in accepted)} of {len(accepted)}",
            str(sum(not trace.unsettled for trace in traces)),
        ]

    header = [
        "Method",
        "F1",
        "Minus one call",
        "Tokens",
        "Accepted values with evidence",
        "Settled",
    ]
    table(f"{len(golds)} contracts", header, [row(*arm) for arm in arms.items()])
    if (part := ARMS["part"][0]) in arms and (fresh := ARMS["fresh"][0]) in arms:
        print(f"Repair minus fresh samples: {f1(scores[part], scores[fresh])}")


def retrieval(rows: Sequence[Any]) -> None:
    """Among the gold values that coficot can find in the whole contract."""
    schema, lines = Schema(Agreement), []
    topics = [query for name in schema.shape.fields for query in queries(name, schema)]
    documents = [Document((task := task_of(r["text"])).question, task.text_spans) for r in rows]
    for count in (8, 12, 16, 10_000):
        found: dict[str, list[bool]] = {name: [] for name in schema.shape.fields}
        chosen = [document.ranked(topics)[:count] for document in documents]
        for row, document, passages in zip(rows, documents, chosen, strict=True):
            _, source = document.excerpt(passages)
            for name, value in row["gold"].items():
                values = value if isinstance(value, list) else [value]
                found[name] += [bool(source.places(own)) for own in values if own]
        share = sum(map(size, chosen)) / sum(size(own.parts) for own in documents)
        lines.append([f"{share:.0%}", *(f"{sum(own)} of {len(own)}" for own in found.values())])
    table(f"Gold values found in {len(rows)} contracts", ["Read", *schema.shape.fields], lines)


async def study(args: argparse.Namespace, rows: Sequence[Any]) -> None:
    chosen = dict(ARMS[arm] for arm in args.arms.split(","))
    with open_store(args.out) as store:
        async with Solver(config=CONFIG, schema=Agreement, direct=True) as solver:
            arms = await solve_arms(solver, store, [task_of(r["text"]) for r in rows], 1, chosen)
    show([row["gold"] for row in rows], arms)
    for name, traces in arms.items() if args.show else ():
        for row, trace in zip(rows, traces, strict=True):
            print(name, row["gold"], trace.answer, *trace.notes, sep="\n  ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--split", choices=["train", "test"], default="test")
    parser.add_argument("--skip", type=int, default=0, help="contracts to leave out at the start")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--arms", default="whole,part,fresh", help=f"of {','.join(ARMS)}")
    parser.add_argument("--out", type=Path, default=Path("runs/nda"))
    parser.add_argument("--retrieval", action="store_true")
    parser.add_argument("--show", action="store_true", help="print each answer")
    args = parser.parse_args()
    lines = gzip.decompress((args.tasks / f"nda/{args.split}.jsonl.gz").read_bytes()).splitlines()
    rows = shuffled([*map(json.loads, lines)])[args.skip :][: args.limit]
    if args.retrieval:
        retrieval(rows)
    else:
        asyncio.run(study(args, rows))


if __name__ == "__main__":
    main()
