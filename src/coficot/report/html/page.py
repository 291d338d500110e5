"""A run or a trace as one HTML file. A run's figures are plain markup, and need no script."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from coficot.errors import InputError
from coficot.evaluation.manifest import Manifest
from coficot.evaluation.store import StoredRun
from coficot.evaluation.summary import StrategySummary, Summary
from coficot.files import atomic_write
from coficot.plurals import counted
from coficot.records import Trace
from coficot.report import display_names
from coficot.report.html import chart, difficulty_breakdown, questions, viewer
from coficot.report.sanitize import sanitize

_SPENDING: dict[str, Callable[[StrategySummary], float | None]] = {
    "Completion tokens": lambda strategy: strategy.tokens,
    "All tokens": lambda strategy: strategy.tokens + strategy.prompt_tokens,
    "Cost": lambda strategy: strategy.cost,
}


def write(run: StoredRun, path: Path) -> None:
    summary, manifest = run.summary(), run.manifest
    families, index = chart.families(manifest.strategies), questions.index(run)
    write_page(
        path,
        "report.html",
        scripts=[*viewer.SCRIPTS, "list.js", "question.js", "report.js"],
        styles=["trace.css", "report.css"],
        summary=summary,
        manifest=manifest,
        manifest_json=json.dumps(asdict(manifest), indent=2, ensure_ascii=False),
        families=families,
        charts=dict(_charts(summary, families)),
        baseline=_baseline(summary, manifest),
        routes=difficulty_breakdown.routes(run.rows()),
        changes=_counts(run),
        index=index,
        parcels=questions.parcels(run),
    )


def write_trace(trace: Trace, path: Path) -> None:
    write_page(
        path,
        "trace.html",
        scripts=[*viewer.SCRIPTS, "trace_page.js"],
        styles=["trace.css"],
        trace=trace,
        payload=viewer.payload(trace, paid=True),
    )


def write_page(
    path: Path, template: str, scripts: Sequence[str], styles: Sequence[str], **values: object
) -> None:
    """An earlier page at `path` is replaced only by a whole new one."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path} does not end in .html; name the report as a web page.")
    with atomic_write(path, "choose another --out") as partial:
        path.parent.mkdir(parents=True, exist_ok=True)
        # The policy holds hashes of the script and the style, so no line ending may change.
        with partial.open("w", encoding="utf-8", errors="replace", newline="") as file:
            file.writelines(page_pieces(template, scripts, styles, **values))


def page_pieces(
    template: str, scripts: Sequence[str], styles: Sequence[str], **values: object
) -> Iterator[str]:
    script = viewer.bundle(*scripts)
    style = "".join(map(viewer.asset, ["base.css", "page.css", *styles]))
    values |= {"script": Markup(script), "style": Markup(style)}
    values["policy"] = viewer.policy([script], [style])
    return _templates().get_template(template).generate(values)


def _counts(run: StoredRun) -> dict[str, Counter[str]]:
    """By strategy. The summary has only those that need a gold answer."""
    counts = {name: Counter[str]() for name in run.manifest.strategies}
    for row in run.rows():
        for outcome in row.outcomes:
            counts[outcome.strategy].update(outcome.counts(row.gold_key))
    return counts


def _baseline(summary: Summary, manifest: Manifest) -> str | None:
    """What the others are compared with at first: the largest vote, if there is a vote."""
    paired = {name: own for name, own in summary.strategies.items() if own.pairs}
    votes = [name for name in paired if manifest.strategies[name]["strategy"] == "vote"]
    return max(votes or paired, key=lambda name: paired[name].samples, default=None)


def _charts(summary: Summary, families: dict[str, int]) -> Iterator[tuple[str, list[chart.Chart]]]:
    def coverage(own: StrategySummary) -> str:
        missing = own.errors + own.pending
        return f"{own.finished:,} of {own.finished + missing:,}" if missing else ""

    for title, spent_by in _SPENDING.items():
        measures = [
            chart.Measure(name, families[name], spent, own.accuracy, own.interval, coverage(own))
            for name, own in summary.strategies.items()
            if own.accuracy is not None and own.interval and (spent := spent_by(own))
        ]
        if measures:
            yield title, [chart.lay_out(measures, frame) for frame in chart.FRAMES]


def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: sanitize(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(display_names=display_names, link=_link)
    environment.filters.update(
        counted=counted, figure=_figure, percent=_percent, points=_points, money=_money
    )
    return environment


def _link(**filters: str) -> str:
    return f"#questions?{urlencode(filters)}"


def _figure(number: float | None, places: int = 0) -> str:
    return "–" if number is None else f"{number:,.{places}f}"


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def _points(difference: float) -> str:
    return f"{100 * difference:+.1f}".replace("-", "−")


def _money(amount: float | None) -> str:
    """Three significant digits, never with an exponent."""
    if not amount:
        return _figure(amount)
    return _figure(amount, max(2 - int(f"{amount:e}".partition("e")[2]), 0))
