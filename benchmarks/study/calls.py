"""Carry a run's replies in a compact file, so that nobody has to sample them again.

    python benchmarks/study/calls.py pack runs results/calls
    python benchmarks/study/calls.py unpack results/calls runs
    python benchmarks/study/calls.py compare results/calls/main/gsm8k.jsonl.xz runs/again

A command that finds its replies in the store samples nothing. The files hold no question, only its
hash. Each token's numbers are rounded, which makes the files a quarter of the size.
"""

import argparse
import json
import lzma
import re
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

from coficot.batch.database import FILE
from coficot.batch.store import open_store

FORMAT = 1
SUFFIX = ".jsonl.xz"
DIGITS = 3
DICTATED = "steps"
"""This run's texts are ProcessBench's solutions, and only their tokens' numbers are needed."""
CRITIQUED = "verifiers"
"""This run's critiques copy ProcessBench's solutions, and only their verdicts are needed."""


def pack(store: Path, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(store)) as connection, lzma.open(file, "wt") as out:
        print(json.dumps({"format": FORMAT}), file=out)
        for question, key, blob in connection.execute("SELECT * FROM calls ORDER BY 1, 2"):
            reply = json.loads(zlib.decompress(blob))
            if store.parent.name == DICTATED:
                reply["text"] = ""
            elif store.parent.name == CRITIQUED and re.search(r"Verdict|\[Part", reply["text"]):
                reply["text"] = "".join(re.findall(r"Verdict.*", reply["text"])[-1:])
            # Numbers of one kind compress better side by side.
            tokens = [(end, logprob, *probe) for end, logprob, probe in reply["tokens"]]
            reply["tokens"] = [[round(n, DIGITS) for n in own] for own in zip(*tokens, strict=True)]
            print(json.dumps([question, key, reply], separators=(",", ":")), file=out)


def unpack(file: Path, store: Path) -> None:
    """Replies that the store already has are left as they are."""
    with (
        open_store(store.parent),
        closing(sqlite3.connect(store)) as connection,
        connection,
        lzma.open(file, "rt") as lines,
    ):
        if json.loads(next(lines)) != {"format": FORMAT}:
            raise SystemExit(f"{file} does not have format {FORMAT}.")
        for question, key, reply in map(json.loads, lines):
            tokens = zip(*reply["tokens"], strict=True)
            reply["tokens"] = [(end, logprob, probe) for end, logprob, *probe in tokens]
            row = question, key, zlib.compress(json.dumps(reply).encode())
            connection.execute("INSERT OR IGNORE INTO calls VALUES (?, ?, ?)", row)


def compare(file: Path, store: Path) -> None:
    """Print how many of a store's replies have the text that the file has under their key."""
    with lzma.open(file, "rt") as lines:
        next(lines)
        kept = {key: reply["text"] for _, key, reply in map(json.loads, lines)}
    with closing(sqlite3.connect(store)) as connection:
        rows = connection.execute("SELECT key, reply FROM calls").fetchall()
    same = [
        kept[key] == json.loads(zlib.decompress(blob))["text"] for key, blob in rows if key in kept
    ]
    print(f"The file has {len(same)} of the store's {len(rows)} replies; {sum(same)} are the same.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["pack", "unpack", "compare"])
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    args = parser.parse_args()
    if args.action == "pack":
        for store in args.source.rglob(FILE):
            pack(store, args.target / f"{store.parent.relative_to(args.source)}{SUFFIX}")
    elif args.action == "compare":
        compare(args.source, args.target / FILE)
    else:
        for file in args.source.rglob(f"*{SUFFIX}"):
            name = str(file.relative_to(args.source)).removesuffix(SUFFIX)
            unpack(file, args.target / name / FILE)


if __name__ == "__main__":
    main()
