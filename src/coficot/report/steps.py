"""A step scorer's figures as a terminal table."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.text import Text

from coficot.counts import counted
from coficot.report.plain import plain
from coficot.report.tables import percent, print_table

REASONS_SHOWN = 3


def show_steps(result: Mapping[str, Any], console: Console) -> None:
    rows, charged = result["rules"].values(), result["charged"]
    columns = {
        "wrong located": [percent(row["located"]) for row in rows],
        "right passed": [percent(row["passed"]) for row in rows],
        "F1": [percent(row["f1"]) for row in rows],
        "95% interval": [" to ".join(map(percent, row["interval"])) for row in rows],
    }
    heading = f"{result['solutions']:,} solutions, {result['right']:,} of them right; in %"
    print_table(console, heading, [*result["rules"]], columns)
    console.print(
        f"The scorer took {charged['prompt_tokens']:,} prompt and "
        f"{charged['completion_tokens']:,} completion tokens.",
        highlight=False,
    )
    if result["unscored"]:
        console.print(
            f"It abstained on {counted(result['unscored'], 'solution')}, taken as passed."
        )
    for reason in result["abstentions"][:REASONS_SHOWN]:
        console.print(Text(plain(f"It abstained: {reason}")))
