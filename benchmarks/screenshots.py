"""The README's pictures: a run's report (the summary and one trace), and the labelling page.

    python benchmarks/screenshots.py DIR [--out docs/images] [--question ID] [--strategy NAME]
        [--only summary|trace]
    python benchmarks/screenshots.py --only label

Unless told which, it shows the trace that has the most to show, so the picture is not typical:
first one whose answer a repair put right, then one with a chain put right, and the shortest.

The summary in docs/images is of the default model's study. The trace is from this run:

    coficot eval examples/word_problems.csv --model HuggingFaceTB/SmolLM2-1.7B-Instruct \\
        --strategy cot,vote,adaptive,paper --k 5 --max-tokens 200 --out runs/words

The labelling page is shown on examples/messages.csv, with the default embedder and no model. It is
taught that table's own labels, which are model-labelled, one at a time. Nothing is mocked.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlencode

from coficot.answers import matches
from coficot.evaluation.store import Result, open_run
from coficot.report.html.page import write

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.jobs.harness import read_csv, write_csv
from tests.labelling.harness import Labelling
from tests.support.browser import launched

WIDTH, TALLEST = 1280, 1500


def interest(result: Result) -> tuple[bool, bool, bool, int]:
    trace = result.trace
    right = {c.id for c in trace.chains if c.answer and matches(c.answer.key, result.gold_key)}
    repairs = [chain for chain in trace.chains if chain.origin and chain.origin.rejected]
    fixes = [c for c in repairs if c.origin.kept and c.id in right and c.origin.parent not in right]
    first_votes = trace.rounds[0].votes
    turned = result.correct and not (first_votes and matches(first_votes[0].key, result.gold_key))
    length = sum(len(chain.text) for chain in trace.chains)
    return bool(fixes and turned), bool(fixes), bool(repairs), -length


def photograph(report: Path, shown: Result, out: Path, only: str | None) -> None:
    link = urlencode({"strategy": shown.strategy, "question": shown.problem.id, "seed": shown.seed})
    with launched() as browser:
        for scheme in ("light", "dark"):
            page = browser.new_page(color_scheme=scheme, device_scale_factor=1.5)
            for name, address, last in (
                ("summary", "summary", "#differences, #stops"),
                ("trace", f"questions?{link}", ".repair[open], .chain"),
            ):
                if only not in (None, name):
                    continue
                page.set_viewport_size({"width": WIDTH, "height": TALLEST})
                page.goto(f"{report.as_uri()}#{address}")
                box = page.locator(last).first.bounding_box()
                height = min(round(box["y"] + box["height"]) + 24, TALLEST)
                page.set_viewport_size({"width": WIDTH, "height": height})
                page.screenshot(path=(path := out / f"report-{name}-{scheme}.png"))
                print(path)


def photograph_labelling(out: Path) -> None:
    rows = read_csv(Path("examples/messages.csv"))
    with tempfile.TemporaryDirectory() as scratch, launched() as browser:
        write_csv(Path(scratch, "messages.csv"), [row | {"team": ""} for row in rows])
        own = Labelling(Path(scratch), ["--config", "examples/messages.toml"], "messages.csv")
        try:
            own.start()
            for number, row in enumerate(rows, 1):
                if answer := row["team"]:
                    own.ask(
                        "decide", tab="teach", step="teach", rows=[number], answer=answer, id="a"
                    )
                    own.settled()
            page = browser.new_page(viewport={"width": 1120, "height": 620})
            page.goto(own.url)
            page.wait_for_selector("article")
            page.screenshot(path=(path := out / "label.png"), full_page=True)
            print(path)
        finally:
            own.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path, nargs="?")
    parser.add_argument("--out", type=Path, default=Path("docs/images"))
    parser.add_argument("--question")
    parser.add_argument("--strategy")
    parser.add_argument("--only", choices=("summary", "trace", "label"))
    options = parser.parse_args()
    if options.only == "label":
        return photograph_labelling(options.out)
    if not options.directory:
        parser.error("name a run's directory, or give --only label")
    with tempfile.TemporaryDirectory() as scratch, open_run(options.directory) as run:
        results = (r for r in run.results(options.strategy) if r.trace)
        wanted = (r for r in results if options.question in (None, r.problem.id))
        if not (shown := max(wanted, key=interest, default=None)):
            parser.error("the run has no such trace")
        print(f"Question {shown.problem.id}, by {shown.strategy}")
        write(run, report := Path(scratch, "report.html"))
        photograph(report, shown, options.out, options.only)


if __name__ == "__main__":
    main()
