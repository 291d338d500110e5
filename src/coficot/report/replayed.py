"""A replay's result as a terminal table."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.text import Text

from coficot.counts import counted
from coficot.evaluation.statistics import Estimate
from coficot.report.plain import plain
from coficot.report.tables import difference, mean, percent, print_table


def show_replay(name: str, result: Mapping[str, Any], console: Console) -> None:
    labels, rows = [*result["strategies"]], [*result["strategies"].values()]
    questions, shuffles = result["questions"], result["shuffles"]
    gaps = [difference(Estimate(**row["difference"], questions=questions)) for row in rows[1:]]
    accuracies = {
        "accuracy": [percent(row["accuracy"]) for row in rows],
        "interval": [" to ".join(map(percent, row["interval"])) for row in rows],
        f"paired with {labels[0]}": ["", *gaps],
    }
    costs = {
        "samples": [mean(row["samples"], 1) for row in rows],
        "scored": [mean(row["scored"], 1) for row in rows],
        "written": [mean(row["tokens"]) for row in rows],
        "read": [mean(row["prompt_tokens"]) for row in rows],
        "waves": [mean(row["waves"], 1) for row in rows],
        "cost": ["" if row["cost"] is None else f"{row['cost']:.3g}" for row in rows],
    }
    orders = counted(shuffles, "shuffle") if shuffles else "in the recorded order"
    console.print(Text(plain(f"{name}: {counted(questions, 'question')}, {orders}\n")))
    print_table(console, "Accuracy, %, with 95% intervals", labels, accuracies)
    print_table(console, "A question's mean cost", labels, costs)
    for note in result["notes"]:
        console.print(Text(plain(note)))
