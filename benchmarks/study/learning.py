"""Learning from labels, on the default model and the rows of typed.py.

    python benchmarks/study/learning.py TASKS banking --out runs/learning

The labelled rows are those that `suggest` picks from the task's other rows, with their publishers'
labels. Every token counts against the graded rows, those that weigh the model too.
"""

import argparse
import json
from pathlib import Path

import typed
from markdown import share, table
from stored import shuffled

from coficot import Job

SIZES = {"banking": (300, 400), "bookings": (100, 100)}
"""How many rows are graded, and how many others are labelled."""
PROMPTS = {"banking": typed.ASK_INTENT, "bookings": typed.ASK_BOOKING}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("job", choices=SIZES)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--tuning", action="store_true", help="grade rows from the other end")
    args = parser.parse_args()

    study, (graded, labelled) = typed.JOBS[args.job](args.tasks), SIZES[args.job]
    before, after = PROMPTS[args.job].split("{}")
    rows = [
        {"text": task.question.removeprefix(before).removesuffix(after), "answer": gold}
        for task, gold in shuffled(study.rows)
    ]
    if args.tuning:
        rows = rows[graded:][::-1]
    prompt = PROMPTS[args.job].format("{text}")
    job = Job(
        args.out / args.job, config=typed.CONFIG, prompt=prompt, gold="gold", **study.settings
    )
    examples = [
        {"text": row["text"], "gold": as_text(row["answer"])}
        for row in job.suggest(rows[graded:], labelled).table
        if row["coficot_suggest"]
    ]
    result = job.run([{"text": row["text"]} for row in rows[:graded]], examples=examples)

    def is_right(answer: str | None, gold: object) -> bool:
        if answer is None or isinstance(gold, str):
            return answer == gold
        return study.normalised(typed.Booking(**json.loads(answer))) == study.normalised(gold)

    answers = (row["coficot_answer"] for row in result.table)
    right = list(map(is_right, answers, (row["answer"] for row in rows)))
    paid = result.figures.paid
    line = [share(right), f"{paid.calls / graded:.2f}", f"{paid.total_tokens / graded:,.0f}"]
    title = f"{args.job}: {graded} rows, and {labelled} others labelled"
    table(title, ["Accuracy", "Calls a row", "Tokens a row"], [line])
    for row, own, is_same in zip(rows, result.table, right, strict=False) if args.tuning else ():
        if not is_same:
            print(row["text"], as_text(row["answer"]), own["coficot_answer"], sep="\n  ")
    print(json.dumps(result.summary["stages"]), *result.summary["notes"], sep="\n")


def as_text(gold: str | typed.Booking) -> str:
    return gold if isinstance(gold, str) else gold.model_dump_json()


if __name__ == "__main__":
    main()
