"""How close `coficot run` comes to its concurrency limit on a large table, and in how much memory.

    python benchmarks/run_throughput.py

The server is a loopback mock with a fixed latency, in a process of its own. The peer is the bare
OpenAI client, which makes one call for each row of the small table and keeps nothing. Each row of
the result is a fresh process, timed from start to exit.
"""

import argparse
import csv
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import eval_throughput
from eval_throughput import timed

from tests.support.mock_server import mock_process

REPLY = "The customer was charged twice, and asks for the money back.\nAnswer: billing"
TEXT = "Order {:06}: my card was charged twice, once on Monday and again today. Please refund one."


def label(url: str, rows: int, concurrency: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        table, out = Path(folder, "tickets.csv"), Path(folder, "labelled.csv")
        with table.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["id", "text", "truth"])
            writer.writerows([n, TEXT.format(n), "billing" * (n % 50 == 0)] for n in range(rows))
        measured = timed(
            *("-m", "coficot", "run", table, "--out", out, "--base-url", url, "--json"),
            *("--prompt", "What is this about? {text}", "--labels", "billing,shipping,other"),
            *("--gold", "truth", "--max-error", 0.05, "--concurrency", concurrency),
        )
        with out.open(newline="") as file:
            assert sum(row["coficot_answer"] == "billing" for row in csv.DictReader(file)) == rows
        return measured


def compare(options: argparse.Namespace) -> None:
    print(
        "| Client | Rows | Calls | Seconds | Of the limit | Peak MB |", "|---" * 6 + "|", sep="\n"
    )
    small, concurrency = options.rows // 10, options.concurrency
    for client, rows in (("bare client", small), ("coficot", small), ("coficot", options.rows)):
        with mock_process(REPLY, dialect="vllm", latency=options.latency) as server:
            if client == "coficot":
                seconds, peak = label(server.url, rows, concurrency)
            else:
                shape = "--k", 3, "--concurrency", concurrency
                seconds, peak = timed(eval_throughput.__file__, *shape, "--bare", server.url, rows)
            ledger = server.ledger
        assert ledger["most_in_flight"] <= concurrency
        share = ledger["calls"] * options.latency / concurrency / seconds
        cells = client, f"{rows:,}", f"{ledger['calls']:,}", f"{seconds:.0f}", f"{share:.0%}"
        print("|", " | ".join(cells), f"| {peak:.0f} |", flush=True)
    print(f"\n{concurrency} in flight, {options.latency} s a call, {os.cpu_count()} cores.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--concurrency", type=int, default=128)
    parser.add_argument("--latency", type=float, default=2.5, help="seconds for each call")
    compare(parser.parse_args())
