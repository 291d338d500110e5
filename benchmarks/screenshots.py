"""The README's pictures: the labelling page, and the summary of an evaluation's report.

    python benchmarks/screenshots.py [--report DIR] [--out docs/images]

The labelling page is shown on examples/messages.csv, with the default embedder and no model. It is
taught that table's own labels, which are model-labelled, one at a time. Nothing is mocked.

With `--report`, it shows that run instead. The one in docs/images is the default model's study.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from coficot.evaluation.store import open_run
from coficot.report.html.page import write

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.jobs.harness import read_csv, write_csv
from tests.labelling.harness import Labelling
from tests.support.browser import launched

WIDTH, TALLEST = 1280, 1500


def photograph_report(directory: Path, out: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch, open_run(directory) as run:
        write(run, report := Path(scratch, "report.html"))
        with launched() as browser:
            for scheme in ("light", "dark"):
                page = browser.new_page(color_scheme=scheme, device_scale_factor=1.5)
                page.set_viewport_size({"width": WIDTH, "height": TALLEST})
                page.goto(f"{report.as_uri()}#summary")
                box = page.locator("#differences, #stops").first.bounding_box()
                height = min(round(box["y"] + box["height"]) + 24, TALLEST)
                page.set_viewport_size({"width": WIDTH, "height": height})
                page.screenshot(path=(path := out / f"report-summary-{scheme}.png"))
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
    parser.add_argument("--report", type=Path)
    parser.add_argument("--out", type=Path, default=Path("docs/images"))
    options = parser.parse_args()
    if options.report:
        photograph_report(options.report, options.out)
    else:
        photograph_labelling(options.out)


if __name__ == "__main__":
    main()
