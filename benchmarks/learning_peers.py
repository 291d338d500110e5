"""TRACER and SetFit on the tables of learning.py, whose embeddings TRACER is given.

    pip install tracer-llm==0.3.3 setfit==1.2.0    # In an environment of their own.
    python benchmarks/learning_peers.py TABLES tracer banking77 deepseek --out runs/recorded

TRACER has no labels, and is fitted on the model's answers to a random fifth of the rows. SetFit has
400 random labels and asks no model. To run in minutes on a CPU, TRACER skips its trees, and SetFit
draws 5 pairs of each kind for a row. Their other settings are the defaults.
"""

import argparse
import csv
import gzip
import json
import random
import tempfile
import time
from pathlib import Path

import numpy as np

LABELLED = 400


def with_tracer(rows: list[dict], model: str, vectors: np.ndarray) -> tuple[dict[int, str], int]:
    import tracer

    taught = random.Random(0).sample(range(len(rows)), len(rows) // 5)
    answers, calls = {index: row[model] for index, row in enumerate(rows)}, len(rows)
    with tempfile.TemporaryDirectory() as folder:
        traces, saved = Path(folder, "traces.jsonl"), Path(folder, "router")
        lines = (json.dumps({"input": rows[at]["text"], "teacher": answers[at]}) for at in taught)
        traces.write_text("\n".join(lines))
        config = tracer.FitConfig(skip_candidates=("dt", "rf", "et", "gbt", "xgb"))
        if tracer.fit(traces, saved, vectors[taught], config).manifest.selected_method:
            others = np.setdiff1d(np.arange(len(rows)), taught)
            routed = tracer.load_router(saved).predict_batch(vectors[others])["labels"]
            handled = {int(at): own for at, own in zip(others, routed, strict=True) if own}
            answers, calls = answers | handled, calls - len(handled)
    return answers, calls


def with_setfit(rows: list[dict]) -> dict[int, str]:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    taught = random.Random(0).sample(range(len(rows)), LABELLED)
    data = Dataset.from_list([{"text": rows[i]["text"], "label": rows[i]["gold"]} for i in taught])
    learner = SetFitModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder, num_iterations=5, save_strategy="no", report_to="none"
        )
        Trainer(learner, arguments, train_dataset=data).train()
    others = np.setdiff1d(np.arange(len(rows)), taught).tolist()
    answers = learner.predict([rows[index]["text"] for index in others])
    return dict(zip(others, map(str, answers), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("peer", choices=["tracer", "setfit"])
    parser.add_argument("table")
    parser.add_argument("model")
    parser.add_argument("--out", type=Path, required=True, help="that of learning.py")
    args = parser.parse_args()
    with gzip.open(args.tables / f"{args.table}.csv.gz", "rt", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    if args.peer == "tracer":
        answers, calls = with_tracer(rows, args.model, np.load(args.out / f"{args.table}.npy"))
    else:
        answers, calls = with_setfit(rows), 0
    right = 100 * np.mean([answer == rows[index]["gold"] for index, answer in answers.items()])
    print(
        f"{args.peer} on {args.table}: {right:.1f}% right, {calls / len(rows):.2f} calls a row, "
        f"{time.process_time():.0f} CPU seconds"
    )


if __name__ == "__main__":
    main()
