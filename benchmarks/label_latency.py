"""How soon the labelling page shows the next row, in Chromium, from the key to the drawn frame.

    python benchmarks/label_latency.py [--rows 13000] [--labels 77] [--decisions 120]

The table is made up, and a mock in this process embeds it. The keys come far faster than a
person's, so most fall during a refit. Beside it stands the same measure of a request that does
no work, which is what the machine and the browser cost.
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
import zlib
from functools import cache
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.jobs.harness import write_csv
from tests.labelling.harness import Labelling
from tests.support.browser import launched
from tests.support.mock_server import Http, MockServer

WIDTH = 384
PAUSE_SECONDS = 0.15

TIMED_ANSWER = """async () => {
  const shown = () => document.querySelector("article");
  const press = (key) => document.activeElement.dispatchEvent(
    new KeyboardEvent("keydown", { key, bubbles: true }));
  const before = shown();
  [...before.querySelector("dd").textContent.split(" ")[0]].forEach(press);
  const began = performance.now();
  press("Enter");
  do await new Promise(requestAnimationFrame); while (shown() === before);
  return performance.now() - began;
}"""
TIMED_NOTHING = """async () => {
  const began = performance.now();
  await fetch("api/none", { method: "POST" });
  await new Promise(requestAnimationFrame);
  return performance.now() - began;
}"""


@cache
def vector(word: str) -> np.ndarray:
    return np.random.default_rng(zlib.crc32(word.encode())).normal(size=WIDTH)


def embeddings(body: dict) -> Http:
    """A row's first word is its label, which one in four hides, so that some stay in doubt."""
    words = (
        text.split()[len(text) > 40 and zlib.crc32(text.encode()) % 4 == 0 :]
        for text in body["input"]
    )
    vectors = (sum(map(vector, own)).round(2) for own in words)
    return Http(200, {"data": [{"embedding": own.tolist()} for own in vectors]})


def report(name: str, times: list[float]) -> None:
    if times:
        median, high = statistics.median(times), np.percentile(times, 95)
        print(f"{name:26}{len(times):6}{median:8.0f}{high:8.0f}{max(times):8.0f}")


def measure(own: Labelling, decisions: int) -> None:
    with launched() as browser:
        page = browser.new_page()

        def timed(tab: str) -> list[tuple[bool, float]]:
            page.goto("about:blank")
            page.goto(f"{own.url}#{tab}")
            page.wait_for_selector("article")
            times = []
            for _ in range(decisions):
                time.sleep(PAUSE_SECONDS)
                is_refitting = own.ask("status")["status"]["teach"]["refitting"]
                times.append((is_refitting, page.evaluate(TIMED_ANSWER)))
            return times

        own.settled()
        teaching = timed("teach")
        own.ask("answer", by="learner")
        own.settled()
        own.ask("audit", tab="audit", limit=0.05)
        auditing, reviewing = timed("audit"), timed("review")
        own.settled()
        print(f"{'ms':26}{'keys':>6}{'median':>8}{'95%':>8}{'most':>8}")
        report("teach", [ms for _, ms in teaching])
        report("teach, during a refit", [ms for is_refitting, ms in teaching if is_refitting])
        report("audit", [ms for _, ms in auditing])
        report("review", [ms for _, ms in reviewing])
        report("a request with no work", [page.evaluate(TIMED_NOTHING) for _ in range(50)])
        began = time.perf_counter()
        found = own.ask("find", text="word7")["found"]["total"]
        print(f"Finding {found:,} rows by a word: {1000 * (time.perf_counter() - began):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=13_000)
    parser.add_argument("--labels", type=int, default=77)
    parser.add_argument("--decisions", type=int, default=120)
    options = parser.parse_args()
    labels, draw = [f"topic{n}" for n in range(options.labels)], random.Random(0)
    words = [f"word{n}" for n in range(500)]
    rows = [
        {"id": n, "text": " ".join([draw.choice(labels), *draw.sample(words, 9)])}
        for n in range(options.rows)
    ]
    mock = MockServer(lambda *_: "", routes={"/v1/embeddings": embeddings})
    with tempfile.TemporaryDirectory() as scratch, mock as server:
        write_csv(Path(scratch, "in.csv"), rows)
        settings = ["--prompt", "{text}", "--labels", ",".join(labels), "--base-url", server.url]
        own = Labelling(Path(scratch), [*settings, "--embedder", "server:mock"])
        began = time.perf_counter()
        try:
            own.start()
            print(f"{options.rows:,} rows; the page opens in {time.perf_counter() - began:.1f} s")
            measure(own, options.decisions)
        finally:
            own.kill()


if __name__ == "__main__":
    main()
