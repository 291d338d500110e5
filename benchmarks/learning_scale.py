"""How the time and memory of learning grow with a table.

    python benchmarks/learning_scale.py TABLES

The rows are Banking77's, made different by a greeting and a closing, with 400 random labels. The
model is learning.py's, and so takes no time. Each size runs in a fresh process, from a file to a
file. The peer only embeds the same rows, which any learner must.
"""

import argparse
import asyncio
import csv
import itertools
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from learning import Recorded, random_rows, read

from coficot import Job
from coficot.backends.embedding.local import ENGLISH_MODEL, LocalEmbedder

GREETINGS = ("", "Hi. ", "Hello, ", "Good morning. ")
CLOSINGS = ("", " Thanks.", " Please help.")


def measure(tables: Path, size: int, only_embeds: bool) -> None:
    source = read(tables, "banking77")
    forms = random.Random(0).sample([*itertools.product(GREETINGS, source, CLOSINGS)], size)
    rows = [(f"{before}{row['text']}{after}", row) for before, row, after in forms]
    started, calls = time.monotonic(), 0
    if only_embeds:
        embedder = LocalEmbedder(ENGLISH_MODEL)
        for start in range(0, size, 512):
            asyncio.run(embedder.embed([text for text, _ in rows[start : start + 512]]))
    else:
        with tempfile.TemporaryDirectory() as folder:
            labelled = set(random_rows(size, 0))
            with (table := Path(folder, "in.csv")).open("w", encoding="utf-8", newline="") as file:
                cells = ((t, row["gold"] * (n in labelled)) for n, (t, row) in enumerate(rows))
                csv.writer(file).writerows([("text", "gold"), *cells])
            job = Job(
                generator=Recorded({text: row["deepseek"] for text, row in rows}),
                prompt="<text>{text}</text>",
                labels=sorted({row["gold"] for row in source}),
                gold="gold",
                progress=False,
            )
            calls = job.run(table, Path(folder, "out.csv")).figures.paid.calls
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    figures = size, calls, time.monotonic() - started, time.process_time(), peak
    name = "embedding alone" if only_embeds else "coficot"
    print(f"| {name} |", " | ".join(f"{figure:,.0f}" for figure in figures), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--only", choices=["embedding", "job"], help="in this process")
    args = parser.parse_args()
    if args.only:
        measure(args.tables, args.rows[0], args.only == "embedding")
        return
    print("| | Rows | Calls | Seconds | CPU seconds | Peak MB |\n|---|" + "--:|" * 5, flush=True)
    for only, size in [("embedding", args.rows[0]), *(("job", size) for size in args.rows)]:
        command = [sys.executable, __file__, args.tables, "--only", only, "--rows", str(size)]
        subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
