"""The report of a large run: its size, the cost of building it, and how fast Chromium shows it.

    python benchmarks/report_size.py POOL [--questions 1319] [--k 40] [--out DIR]

POOL is a pool file whose samples have text. A loopback mock replays them to `coficot eval`, with
verdicts drawn at random, so only the text is a model's. The run goes round the pool's first 50
questions, which makes it quick to produce; the report packs each question apart, so repeats do not
shrink it. The peer is the usual static report: each trace's chains in a <details>, with no
mathematics drawn.
"""

import argparse
import gzip
import html
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import psutil

from coficot.evaluation.store import open_run
from coficot.records import text_of

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.support.browser import launched
from tests.support.mock_server import MockServer

STRATEGIES = "cot,vote,beta,adaptive,paper"
COFICOT = [sys.executable, "-m", "coficot"]
DISTINCT, OPENED = 50, 20
TYPING = """filters.text.value = "the";
    filters.text.dispatchEvent(new InputEvent("input", {bubbles: true}))"""
TIMED_STEP = """async ([script, done]) => {
    const start = performance.now();
    eval(script);
    while (!eval(done)) await new Promise(requestAnimationFrame);
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - start;
}"""


def make_run(pool: Path, directory: Path, questions: int, k: int) -> None:
    with (gzip.open if pool.suffix == ".gz" else open)(pool, "rt") as lines:
        rows = [json.loads(line) for line in islice(lines, DISTINCT)]

    def reply(body, seed):
        last = text_of(body["messages"][-1])
        if "How many reasoning steps" in last:
            return "4"
        if "Verdict" in last:
            sound = random.Random(last).random() < 0.8
            return "Verdict: correct" if sound else "Verdict: part 2 is incorrect"
        number = int(re.search(r"Question (\d+)\.", text_of(body["messages"][0]))[1])
        samples = rows[number]["samples"]
        return samples[seed % len(samples)]["text"]

    directory.mkdir(parents=True, exist_ok=True)
    dataset = directory / "questions.jsonl"
    with dataset.open("w") as file:
        for number in range(questions):
            row = rows[number % len(rows)]
            text = f"Question {number % len(rows)}. {row['question']}"
            problem = {"question": text, "answer": row["answer"], "kind": row["kind"]}
            print(json.dumps(problem), file=file)
    with MockServer(reply) as server:
        options = ["--base-url", server.url, "--strategy", STRATEGIES, "--k", str(k)]
        command = [*COFICOT, "eval", dataset, "--out", directory, *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def write_static_page(directory: Path) -> None:
    with open_run(directory) as run, (directory / "static.html").open("w") as file:
        file.write('<!doctype html><meta charset="utf-8">')
        for result in run.results():
            chains = result.trace.chains if result.trace else ()
            body = "".join(f"<pre>{html.escape(chain.text)}</pre>" for chain in chains)
            title = html.escape(f"{result.strategy}: {result.problem.question}")
            file.write(f"<details><summary>{title}</summary>{body}</details>\n")


def build(command: list) -> list[str]:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{command} failed"
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return [f"{time.perf_counter() - start:.1f} s", f"{peak / 1e6:.0f} MB"]


def browse(path: Path, openings: list[tuple[str, str]], search: bool) -> list[str]:
    """Each opening is a script, and a condition that holds once it has taken effect."""
    with launched() as browser:
        page = browser.new_page(bypass_csp=True)  # Or the timing script could not run.
        page.goto(path.resolve().as_uri(), timeout=0)
        page.wait_for_function("performance.getEntriesByName('first-contentful-paint')[0]")
        paint, load = page.evaluate(
            """[performance.getEntriesByName("first-contentful-paint")[0].startTime,
                performance.getEntriesByType("navigation")[0].loadEventStart]"""
        )
        opens = [page.evaluate(TIMED_STEP, opening) for opening in openings]
        filtered = f"{page.evaluate(TIMED_STEP, (TYPING, 'true')):.0f} ms" if search else "none"
        children = psutil.Process().children(recursive=True)
        memory = max(
            c.memory_info().rss for c in children if "--type=renderer" in " ".join(c.cmdline())
        )
        browser.close()
    opening = f"{statistics.median(opens):.0f} ms ({max(opens):.0f})"
    return [f"{paint:.0f} ms", f"{load / 1000:.1f} s", opening, filtered, f"{memory / 1e6:.0f} MB"]


def compare(directory: Path, questions: int) -> None:
    numbers = random.Random(0).sample(range(questions), min(OPENED, questions))
    arms = len(STRATEGIES.split(","))
    report, static = directory / "report.html", directory / "static.html"
    ours = build([*COFICOT, "report", directory])
    peer = build([sys.executable, __file__, "-", "--out", directory, "--static"])
    heading = "document.querySelector('#question h2')?.textContent"
    ours += browse(
        report,
        [
            (
                f"location.hash = 'questions?strategy=paper&question={n}'",
                f"{heading} == 'Question {n}'",
            )
            for n in numbers
        ],
        search=True,
    )
    details = "document.querySelectorAll('details')"
    peer += browse(
        static,
        [
            (
                f"const d = {details}[{arms * (n + 1) - 1}]; d.open = true; d.scrollIntoView()",
                "true",
            )
            for n in numbers
        ],
        search=False,
    )
    with open_run(directory) as run:
        chains = sum(strategy.chains for strategy in run.summary().strategies.values())
    print(f"{questions:,} questions; {STRATEGIES}; {chains:,} chains over all traces\n")
    print(
        "| Page | File | Build | Peak memory | First paint | Loaded | Open a question: median "
        "(worst) | Filter | Tab's memory |\n|---|---|---|---|---|---|---|---|---|"
    )
    for name, path, cells in (("coficot report", report, ours), ("Static page", static, peer)):
        print(f"| {name} | {path.stat().st_size / 1e6:.1f} MB | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pool", type=Path)
    parser.add_argument("--questions", type=int, default=1319)
    parser.add_argument("--k", type=int, default=40)
    parser.add_argument("--out", type=Path, help="keep the run here, so that it is made only once")
    parser.add_argument("--static", action="store_true", help="only write the peer's page")
    options = parser.parse_args()
    if options.static:
        write_static_page(options.out)
        return
    with tempfile.TemporaryDirectory() as scratch:
        directory = options.out or Path(scratch)
        make_run(options.pool, directory, options.questions, options.k)
        compare(directory, options.questions)


if __name__ == "__main__":
    main()
