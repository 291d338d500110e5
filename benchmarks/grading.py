"""How often grading agrees with public labels, beside Math-Verify alone.

    python benchmarks/grading.py DATA [--show]

DATA, or its folder `grading`, holds `gsm8k_example_model_solutions.jsonl` from
openai/grade-school-math and `{MATH,gsm8k,aqua_rat,date}_100.json` from lz1oceani/verify_cot.
"""

import argparse
import asyncio
import json
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import math_verify

from coficot.answers import AnswerReader, matches
from coficot.records import Kind

# The labels come from their authors' parsers. These were read, by a model, and found wrong.
WRONG_LABELS = {
    "MATH/13": "marked right, but cut off before any answer",
    "MATH/22": "marked right, but answers b for 1",
    "MATH/45": "marked right, but answers 4 for 2",
    "MATH/66": "marked right, but answers a formula in h for 28",
    "MATH/73": "marked right, but answers 3/4 for 1",
}


@dataclass(frozen=True)
class Case:
    id: str
    """The set, and the row's index from 0."""
    kind: Kind
    question: str
    text: str
    gold: str
    correct: bool


def gsm8k_solutions(folder: Path) -> Iterator[Case]:
    lines = (folder / "gsm8k_example_model_solutions.jsonl").read_bytes().splitlines()
    for index, row in enumerate(map(json.loads, lines)):
        question, gold = row.pop("question"), row.pop("ground_truth").rpartition("A: ")[2]
        for model, reply in row.items():
            name = f"solutions/{index}/{model}"
            yield Case(name, "number", question, reply["solution"], gold, reply["is_correct"])


def verify_cot(folder: Path, name: str, kind: Kind) -> Iterator[Case]:
    for index, row in enumerate(json.loads((folder / f"{name}_100.json").read_bytes())):
        options = zip("ABCDE", row.get("choices", ()), strict=False)
        question = row["question"] + "".join(f"\n({label}) {text}" for label, text in options)
        gold = str(row["final_answer"])
        yield Case(f"{name}/{index}", kind, question, row["answer"], gold, row["correct"])


async def grade(case: Case) -> bool:
    reader = AnswerReader(case.kind, case.question)
    answer = await reader.read(case.text)
    return matches(answer and answer.key, await reader.gold_key(case.gold))


async def grade_all(cases: list[Case]) -> list[bool]:
    return [await grade(case) for case in cases]


def peer(case: Case) -> bool:
    """With its defaults, or its own extractor of letters for multiple choice."""
    if case.kind == "choice":
        letters = [math_verify.StringExtractionConfig(strings=tuple("ABCDE"))]
        gold, answer = (math_verify.parse(text, letters) for text in (case.gold, case.text))
    else:
        gold, answer = math_verify.parse(f"\\boxed{{{case.gold}}}"), math_verify.parse(case.text)
    return math_verify.verify(gold, answer)


def agreement(cases: list[Case], verdicts: dict[str, bool]) -> str:
    agreed = sum(verdicts[case.id] == case.correct for case in cases)
    return f"{agreed / len(cases):.2%}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--show", action="store_true", help="print each disagreement's ending")
    arguments = parser.parse_args()
    folder = arguments.data / "grading" if (arguments.data / "grading").is_dir() else arguments.data
    logging.disable(logging.WARNING)
    try:
        sets = {
            "GSM8K, GPT-3": list(gsm8k_solutions(folder)),
            "GSM8K, GPT-3.5": list(verify_cot(folder, "gsm8k", "number")),
            "MATH, GPT-3.5": list(verify_cot(folder, "MATH", "math")),
            "AQuA, GPT-3.5": list(verify_cot(folder, "aqua_rat", "choice")),
            "Date, GPT-3.5": list(verify_cot(folder, "date", "date")),
        }
    except FileNotFoundError as error:
        parser.error(f"{error.filename} is missing; this script's first lines name its source.")
    everything = [case for cases in sets.values() for case in cases]
    ids = [case.id for case in everything]

    start = time.perf_counter()
    ours = dict(zip(ids, asyncio.run(grade_all(everything)), strict=True))
    middle = time.perf_counter()
    theirs = {case.id: peer(case) for case in everything}
    end = time.perf_counter()

    print("| Chains | Labels | Found wrong | coficot | Math-Verify | coficot, wrong labels too |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, cases in {**sets, "All": everything}.items():
        sound = [case for case in cases if case.id not in WRONG_LABELS]
        shares = agreement(sound, ours), agreement(sound, theirs), agreement(cases, ours)
        print(f"| {name} | {len(cases):,} | {len(cases) - len(sound)} | {' | '.join(shares)} |")
    print(f"\nSeconds: coficot {middle - start:.1f}, Math-Verify {end - middle:.1f}.")

    print("\nLabels found wrong:\n")
    for name, reason in WRONG_LABELS.items():
        print(f"- `{name}`: {reason}")
    sound = [case for case in everything if case.id not in WRONG_LABELS]
    missed = [case for case in sound if ours[case.id] != case.correct]
    print("\nOther disagreements:", ", ".join(f"`{case.id}`" for case in missed) or "none")
    for case in missed if arguments.show else ():
        print(f"\n{case.id}: gold {case.gold}, label {case.correct}\n{case.text[-300:]!r}")
    return int(len(missed) > 0.01 * len(sound))


if __name__ == "__main__":
    raise SystemExit(main())
