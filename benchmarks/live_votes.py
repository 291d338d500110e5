"""How many of the stored live replies cast a vote, and how many another version reads otherwise.

    PYTHONPATH=OTHER/src python benchmarks/live_votes.py DATA --save before.json
    python benchmarks/live_votes.py DATA --against before.json

The replies in results/calls hold only a hash of their question. DATA has the questions, as
benchmarks/{gsm8k/{test,train}.jsonl,svamp/SVAMP.json,mgsm/*.tsv}, and the labels, as
tasks/banking77/categories.json. A reply whose question is not found is read without it.
"""

import argparse
import asyncio
import hashlib
import json
import lzma
from collections.abc import Iterator
from pathlib import Path

from coficot.answers import AnswerReader
from coficot.answers.declared import DeclaredReader, Labels, Schema

CALLS = Path(__file__).parent.parent / "results/calls"
LEFT_OUT = ("steps", "verifiers", "queries")
"""These hold scores and SQL, and no value to read."""
BOOKING = ("date", "time", "people", "first_name", "last_name")
MOST_LOST = 0.01


def questions(folder: Path) -> Iterator[str]:
    for file in (folder / "gsm8k").glob("*.jsonl"):
        yield from (json.loads(line)["question"] for line in file.read_bytes().splitlines())
    for row in json.loads((folder / "svamp/SVAMP.json").read_bytes()):
        yield from (f"{row['Body'].strip()}{gap}{row['Question'].strip()}" for gap in (" ", ". "))
    for file in (folder / "mgsm").glob("*.tsv"):
        yield from (line.partition("\t")[0] for line in file.read_text("utf-8").splitlines())


def digest(question: str) -> str:
    return hashlib.sha256(json.dumps([question.strip()]).encode()).hexdigest()[:32]


async def read_all(data: Path) -> dict[str, list[str | None]]:
    """Each file's answers: a typed one's text, and any other's key."""
    intents = json.loads((data / "tasks/banking77/categories.json").read_bytes())
    types = {
        "typed/banking": Labels({name: name for name in intents}),
        "typed/pairs": Labels({"A": "A", "B": "B"}),
        "typed/bookings": Schema(
            {"properties": {n: {"type": ["string", "null"]} for n in BOOKING}}
        ),
    }
    asked = {digest(question): question for question in questions(data / "benchmarks")}
    answers: dict[str, list[str | None]] = {}
    for file in sorted(CALLS.rglob("*.xz")):
        if (name := str(file.relative_to(CALLS)).partition(".")[0]) in LEFT_OUT:
            continue
        readers, answers[name] = {}, []
        for question, _, reply in map(
            json.loads, lzma.decompress(file.read_bytes()).splitlines()[1:]
        ):
            if question not in readers:
                untyped = AnswerReader("number", asked.get(question, ""))
                readers[question] = DeclaredReader(types[name]) if name in types else untyped
            answer = await readers[question].read(reply["text"], finished=not reply["truncated"])
            answers[name].append(answer and (answer.text if name in types else answer.key))
    return answers


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("--save", type=Path)
    choice.add_argument("--against", type=Path)
    arguments = parser.parse_args()
    now = asyncio.run(read_all(arguments.data))
    if arguments.save:
        arguments.save.write_text(json.dumps(now))
        return 0

    before = json.loads(arguments.against.read_text())
    pairs = {name: [*zip(before[name], now[name], strict=True)] for name in before}
    pairs["All"] = [pair for own in pairs.values() for pair in own]
    print("| Replies | Votes before | Lost | Gained | Changed |\n|---|--:|--:|--:|--:|")
    for name, own in pairs.items():
        votes = sum(bool(old) for old, _ in own)
        lost = sum(bool(old and not new) for old, new in own)
        gained = sum(bool(new and not old) for old, new in own)
        changed = sum(bool(old and new and old != new) for old, new in own)
        print(f"| {name} | {votes:,} | {lost} | {gained} | {changed} |")
    return int(lost > MOST_LOST * votes)


if __name__ == "__main__":
    raise SystemExit(main())
