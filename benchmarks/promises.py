"""How often each promise is broken on recorded tables, and how much it accepts.

    python benchmarks/promises.py TABLES --out runs/recorded [errors recall shares saved]

TABLES and --out are those of learning.py. A `Job` at its default settings is taught suggested rows
and answers the table. Seeded audits are then drawn from the other rows, by a user who looks after
every 25 labels. Each job's answers are kept in --out, so the command resumes.
"""

import argparse
import asyncio
import random
import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from learning import Recorded, embedded, read

from coficot import Job
from coficot.answers.declared.scale import TOLERANCE
from coficot.api.table_work import TableWork
from coficot.audit.acceptance import Acceptance
from coficot.audit.draws import Mark
from coficot.audit.estimates import Z, proportion, totals
from coficot.audit.recall import RecallGoal
from coficot.audit.sample import Sample
from coficot.batch.runner import NoProgress
from coficot.jobs.stages import answer_table

LOOK, TEACHINGS = 25, 4
USUAL = {"prompt": "<text>{text}</text>", "gold": "gold", "progress": False}


class Case(NamedTuple):
    table: str
    model: str
    limits: Sequence[float]
    label: str | None = None
    recall: float = 0.9
    taught: int = 400
    audited: int = 400


RARE = Case("banking77", "deepseek", (), "yes", 0.8, taught=200, audited=600)
"""Random intents that together have 3% of the rows, against all the others."""
CASES = (
    Case("banking77", "deepseek", (0.05, 0.1)),
    Case("stance", "gpt-4o", (0.1, 0.2), "disagrees", 0.8),
    Case("bias", "gpt-4", (0.05, 0.1), "biased"),
    Case("sentiment", "gpt-4o", (0.2, 0.3)),
)


def rare_intents(rows: Sequence[dict[str, str]], seed: int) -> set[str]:
    counts, rng = Counter(row["gold"] for row in rows), random.Random(seed)
    while True:
        intents = rng.sample(sorted(counts), rng.randint(2, 3))
        if abs(sum(map(counts.get, intents)) / len(rows) - 0.03) < 0.001:
            return set(intents)


def labelled(table: list[dict[str, Any]], mark: str, golds: Sequence[str]) -> list[dict[str, Any]]:
    return [row | {"gold": g} if row[mark] else row for row, g in zip(table, golds, strict=True)]


def answered(case: Case, seed: int, folder: Path, out: Path) -> dict[str, np.ndarray]:
    """What the job says of each row that did not teach it, and that row's weight in a draw."""
    if (file := out / f"promise-{case.table}-{case.label}-{seed}.npz").exists():
        return dict(np.load(file))
    rows = read(folder, case.table)
    embedded(rows, out / case.table)
    if case is RARE:
        intents = rare_intents(rows, seed)
        for row in rows:
            row |= {name: "yes" if row[name] in intents else "no" for name in ("gold", case.model)}
    golds, model = [row["gold"] for row in rows], Recorded({r["text"]: r[case.model] for r in rows})
    kind = {"scale": "0:1"} if case.table == "sentiment" else {"labels": sorted(set(golds))}
    goal = {"min_recall": {case.label: case.recall}} if case.label else {"max_error": 0.05}
    with tempfile.TemporaryDirectory() as store:
        shutil.copytree(out / case.table, store, dirs_exist_ok=True)
        job = Job(store, generator=model, seed=seed, **USUAL, **kind, **goal)
        table = job.suggest([{"text": row["text"]} for row in rows], case.taught).table
        table = labelled(table, "coficot_suggest", golds)
        weights = [0.0 if row["coficot_suggest"] else 1.0 for row in table]
        if case.label:
            marks = (row["coficot_drawn_from"] for row in job.draw(table, case.audited).table)
            weights = [float(Mark.read(mark).weight if mark else 0) for mark in marks]

        async def predictions() -> list[Any]:  # The table has no column for a label's chance.
            work = TableWork.of(table, None, Path(store), *job._settings({}), NoProgress())
            async with work.start() as run:
                await answer_table(run)
                return list(run.predictions)

        found = list(compress(asyncio.run(predictions()), weights))
    np.savez(
        file,
        answer=[own.answer or "" for own in found],
        gold=list(compress(golds, weights)),
        confidence=np.array([own.confidence for own in found], float),
        chance=np.array([own.chances.get(case.label) for own in found], float),
        weight=list(filter(None, weights)),
        known=sum(row.get("gold") == case.label for row in table),
        rows=len(rows),
    )
    return dict(np.load(file))


def is_wrong(job: dict[str, np.ndarray]) -> np.ndarray:
    if job["gold"][0][0].isalpha():
        return job["answer"] != job["gold"]
    return abs(ratings(job["answer"]) - ratings(job["gold"])) > TOLERANCE + 1e-9


def ratings(texts: np.ndarray) -> np.ndarray:
    return np.where(texts == "", "0.5", texts).astype(float)


def audits(case: Case, args: argparse.Namespace) -> Iterator[tuple[dict, np.random.Generator]]:
    for seed in range(TEACHINGS):
        job = answered(case, seed, args.tables, args.out)
        job |= {"is_wrong": is_wrong(job), "order": np.argsort(-job["confidence"], kind="stable")}
        for number in range(args.audits // TEACHINGS):
            yield job, np.random.default_rng([seed, number])


def looks(weights: np.ndarray, size: int, rng: np.random.Generator) -> list[Sample]:
    rows = np.flatnonzero(weights)
    rows = rows[np.argsort(rng.exponential(size=len(rows)) / weights[rows])[:size]]
    whole = Sample(weights, rows, rows)
    if len(np.unique(weights[weights > 0])) > 1:  # Only the test of errors reads the thinned part.
        whole = replace(whole, thinned=whole)
    return [replace(whole, rows=rows[:labels]) for labels in range(LOOK, size + 1, LOOK)]


def decisions(first: Acceptance, samples: Sequence[Sample]) -> Iterator[Acceptance]:
    for sample in samples:
        own = replace(first, sample=sample)
        vars(own)["steps"] = first.steps  # No label moves them, and they take most of the time.
        yield own


def show(header: str, rows: Sequence[tuple[str, dict[str, list]]]) -> None:
    names = list(rows[0][1])
    print(f"\n| {header} | {' | '.join(names)} |\n|---|" + "--:|" * len(names))
    for title, figures in rows:
        cells = (f"{100 * np.mean(own):.1f}" if own else "" for own in figures.values())
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


def errors(args: argparse.Namespace) -> None:
    rows = []
    for case, limit in [(own, limit) for own in CASES for limit in own.limits]:
        found = defaultdict(list)
        for job, rng in audits(case, args):
            for name, value in one_audit(job, limit, case.audited, rng).items():
                found[name].append(value)
        rows.append((f"`{case.table}`, {limit:.0%}", found))
    show("Table, limit", rows)


def one_audit(job: dict, limit: float, size: int, rng: np.random.Generator) -> dict[str, float]:
    wrong, confidence, rows = job["is_wrong"], job["confidence"], len(job["gold"])

    def is_broken(is_in: np.ndarray, less: int = 0) -> bool:
        return (wrong & is_in).sum() > limit * max(is_in.sum() - less, 0)

    def unseen(own: Acceptance) -> np.ndarray:
        is_in = own.is_accepted
        is_in[own.sample.rows] = False
        return is_in

    samples = looks(np.ones(rows), size, rng)
    last = Acceptance(samples[-1], confidence, wrong, limit)
    # A set that passes at one look passes at the last, so most audits need no other.
    is_close = any(is_broken(last.steps <= step, size) for step in last.error_steps)
    every = list(decisions(last, samples)) if is_close else []
    excess = np.bincount(last.steps[last.sample.rows], wrong[last.sample.rows] - limit).cumsum()

    # For new rows the table is the source, and a table of independent draws from it is audited.
    own = rng.integers(rows, size=rows)
    old = Acceptance(looks(np.ones(rows), size, rng)[-1], confidence[own], wrong[own], limit)
    thresholds = (old.confidence[old.steps <= step].min() for step in old.error_steps)
    best = np.flatnonzero((wrong[job["order"]] - limit).cumsum() <= 0).max(initial=-1) + 1
    return {
        "Accepted": 1 - (rows - size - unseen(last).sum()) / job["rows"],
        "Of the unlabelled": unseen(last).sum() / (rows - size),
        "Hindsight": best / rows,
        "Broken": any(is_broken(own.is_accepted) for own in every),
        "On the unlabelled": any(is_broken(unseen(own)) for own in every),
        "On new rows": any(is_broken(confidence >= least) for least in thresholds),
        "With no test": is_broken(last.steps <= np.flatnonzero(excess <= 0).max(initial=-1)),
    }


def recall(args: argparse.Namespace) -> None:
    rows = []
    for case, is_weighted in ((RARE, True), (RARE, False), (CASES[1], True), (CASES[2], True)):
        found = defaultdict(list)
        for job, rng in audits(case, args):
            has, given, known = job["gold"] == case.label, job["answer"] == case.label, job["known"]
            goal = RecallGoal(case.recall, given, job["chance"], has, int(known))
            samples = looks(job["weight"] if is_weighted else np.ones(len(has)), case.audited, rng)
            first = Acceptance(samples[0], job["confidence"], job["is_wrong"], None, [goal])
            # Its evidence is the most at any look, so the last look breaks it if any does.
            (last,) = decisions(first, samples[-1:])
            is_let_go = last.is_accepted & ~given
            flagged = ((~is_let_go).sum() + known) / job["rows"]
            found["Promised"].append(last.step >= 0)
            found["With at most a quarter flagged"].append(flagged <= 0.25)
            found["Flagged, if promised"].extend([flagged] * (last.step >= 0))
            found["Broken"].append(
                (has & is_let_go).sum() > (1 - case.recall) * (has.sum() + known)
            )
            found["Recall of the answers alone"].append(given[has].mean())
        name = "a label on 3%" if case is RARE else case.label
        title = f"`{case.table}`, {name}, {case.recall:.0%}{'' if is_weighted else ', even draw'}"
        rows.append((title, found))
    show("Table, label, recall", rows)


def shares(args: argparse.Namespace) -> None:
    """Over all of a table's labels. The user stops at the first look that makes a promise."""
    rows = []
    for case in (*CASES, RARE):
        found, vectors = defaultdict(list), (None, None, None)
        for job, rng in audits(case, args):
            is_rating, size = case.table == "sentiment", len(job["gold"])
            if vectors[0] is not job:
                labels = np.unique(job["gold"])
                vectors = (
                    job,
                    *(
                        ratings(job[name])[:, None]
                        if is_rating
                        else 1.0 * (job[name][:, None] == labels)
                        for name in ("answer", "gold")
                    ),
                )
                sums = [own.sum(axis=0) for own in vectors[1:]]
            (_, said, true), (predicted, truth) = vectors, sums
            samples = looks(job["weight"] if case is RARE else np.ones(size), case.audited, rng)
            stop = samples[-1]
            if case.limits:
                first = Acceptance(samples[0], job["confidence"], job["is_wrong"], case.limits[-1])
                stop = next(
                    (own.sample for own in decisions(first, samples) if own.step >= 0), stop
                )
            for name, sample in (
                ("at 100", samples[3]),
                ("on stopping", stop),
                ("at the end", samples[-1]),
            ):
                seen, reach = true[sample.rows], 0.5 if is_rating else 1
                _, low, high = totals(sample, predicted, said[sample.rows], seen, reach)
                found[f"Covered {name}"].append(np.mean((low <= truth) & (truth <= high)))
            if is_rating:
                alone = 2 * Z * seen.std(ddof=1) / len(seen) ** 0.5
            else:
                ends = [proportion(column > 0, sample.stands_for) for column in seen.T]
                alone = np.mean([own.high - own.low for own in ends])
            found["Width"].append(np.mean(high - low) / size)
            found["Gold alone"].append(alone)
            found["Counting answers is off by"].append(abs(predicted - truth).mean() / size)
        rows.append((f"`{case.table}`{', a label on 3%' * (case is RARE)}", found))
    show("Table", rows)


def saved(args: argparse.Namespace) -> None:
    """Banking77's `train` rows make the job. The endpoint gets the rows in the file's order."""
    sys.path.append(str(Path(__file__).parents[1]))
    from tests.server.support import serving

    rows, others = read(args.tables, "banking77"), read(args.tables, "stance")[:200]
    train, test = ([row for row in rows if row["split"] == name] for name in ("train", "test"))
    golds, answers = [row["gold"] for row in train], {r["text"]: r["deepseek"] for r in rows}
    model = Recorded(answers | {row["text"]: golds[0] for row in others})
    embedded(rows, args.out / "banking77")

    def report(name: str, sent: list[dict], replies: list[dict], are_made: list[bool]) -> None:
        kept = [
            own["answer"] != row["gold"]
            for row, own in zip(sent, replies, strict=True)
            if not own["review"]
        ]
        free = np.mean([own["status"] == "learned" for own in replies])
        figures = np.mean(are_made), len(kept) / len(sent), np.mean(kept or 0), free
        print(f"| {name} |", " | ".join(f"{100 * own:.1f}" for own in figures), "|", flush=True)

    print("\n| New rows | Under the promise | Accepted | Wrong, of those | With no call |")
    print("|---|" + "--:|" * 4)
    is_served = False
    for seed in range(3):
        with tempfile.TemporaryDirectory() as store, tempfile.TemporaryDirectory() as second:
            for own in (store, second):
                shutil.copytree(args.out / "banking77", own, dirs_exist_ok=True)
            job = Job(store, generator=model, seed=seed, labels=sorted(set(golds)), **USUAL)
            table = job.suggest([{"text": row["text"]} for row in train], 400).table
            table = job.draw(labelled(table, "coficot_suggest", golds), 400).table
            if not job.run(
                labelled(table, "coficot_draw", golds), max_error=0.05
            ).figures.promise.made:
                print(f"| Seed {seed} made no promise | | | | |")
                continue
            for name, sent in (("`test`", test), ("`stance`", others)):
                again = Job(second, job=store, generator=model, progress=False)
                result = again.run([{"text": row["text"]} for row in sent])
                replies = [
                    {n.removeprefix("coficot_"): row[n] for n in row} for row in result.table
                ]
                report(f"{name} by file, seed {seed}", sent, replies, [result.figures.promise.made])
            if is_served:
                continue
            with serving(None, {"profiles": {"job": {"job": store}}}, generator=model) as proxy:
                for name, sent in (("`test`", test), ("`stance`", others)):
                    replies = [proxy.post(r["text"], model="job").json()["coficot"] for r in sent]
                    are_made, is_served = [own["promise"]["made"] for own in replies], True
                    report(f"{name} by the endpoint, seed {seed}", sent, replies, are_made)


def main() -> None:
    parts = {part.__name__: part for part in (errors, recall, shares, saved)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--audits", type=int, default=1000)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_intermixed_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.parts or parts:
        parts[name](args)


if __name__ == "__main__":
    main()
