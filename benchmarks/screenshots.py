"""The README's pictures of a run's report: the summary and one trace, light and dark.

    python benchmarks/screenshots.py DIR [--out docs/images] [--question ID] [--strategy NAME]
        [--only summary|trace]

Unless told which, it shows the trace that has the most to show, so the picture is not typical:
first one whose answer a repair put right, then one with a chain put right, and the shortest.

The summary in docs/images is of the default model's study. The trace is from this run:

    coficot eval examples/word_problems.csv --model HuggingFaceTB/SmolLM2-1.7B-Instruct \\
        --strategy cot,vote,adaptive,paper --k 5 --max-tokens 200 --out runs/words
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--out", type=Path, default=Path("docs/images"))
    parser.add_argument("--question")
    parser.add_argument("--strategy")
    parser.add_argument("--only", choices=("summary", "trace"))
    options = parser.parse_args()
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
