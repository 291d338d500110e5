"""Redraws the replayed tables and the figure of docs/results.md.

    python benchmarks/stopping.py POOLS --figure docs/images/stopping.svg

POOLS is a folder with the pools that the page names. The figure needs matplotlib.
"""

import argparse
import asyncio
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

from stopping_ideas import ideas

from coficot import strategies
from coficot.backends.prices import USUAL_PROMPT_PRICE
from coficot.evaluation.data import read_pool
from coficot.evaluation.replay import (
    RecordedQuestion,
    ReplayResult,
    ReplaySettings,
    read_question,
    replay,
)
from coficot.evaluation.statistics import accuracy, paired_difference
from coficot.method.stopping import EFFORTS
from coficot.solver import Settings
from coficot.solver.named_strategies import ChosenStrategy

TUNING = ("gsm8k-gpt-4o-mini", "math500-phi-4-reasoning", "math100-llama-3.1-8b")
UNSEEN = "date-gpt-3.5"
POOLS = (*TUNING, UNSEEN)
SCORED = "math300-gemini-1.5-flash"
EFFORT_GRID = (4.0, 7.0, 10.0, 13.0, 20.0, 40.0, 100.0)
PEERS = ("beta", "esc", "doubling")
PROMPTS = (100, 4000)
BANDS = (0.0, 0.5, 0.7, 0.85, 0.95, 1.01)
DEFAULT = f"effort {EFFORTS['medium']:g}"


@dataclass(frozen=True)
class PoolResults:
    """A strategy on a pool: each question's results, in orders that all strategies share."""

    results: list[list[ReplayResult]]

    def by_question(self, name: str) -> list[float]:
        return [fmean([getattr(result, name) for result in own]) for own in self.results]

    def mean(self, name: str) -> float:
        return fmean(self.by_question(name))

    def half(self, which: int) -> "PoolResults":
        return PoolResults(self.results[which::2])

    def saving(self, full: "PoolResults") -> float:
        return full.mean("tokens") / self.mean("tokens")

    def lost(self, full: "PoolResults") -> float:
        return 100 * (full.mean("correct") - self.mean("correct"))

    def accuracy(self) -> str:
        right = accuracy(self.by_question("correct"))
        assert right
        return f"{100 * right.value:.1f} ({100 * right.low:.1f} to {100 * right.high:.1f})"

    def against(self, other: "PoolResults") -> str:
        pairs = zip(self.by_question("correct"), other.by_question("correct"), strict=True)
        gap = paired_difference(own - theirs for own, theirs in pairs)
        assert gap
        return f"{100 * gap.value:+.2f} ({100 * gap.low:+.1f} to {100 * gap.high:+.1f})"


Results = Mapping[str, Mapping[str, PoolResults]]
"""By pool, then by strategy."""


def named(strategy: str, **settings: Any) -> ReplaySettings:
    return ReplaySettings.of(Settings.of({"strategy": strategy, **settings}))


async def load(folder: Path, name: str) -> list[RecordedQuestion]:
    settings = Settings.of({})
    return [
        await read_question(entry, settings) for entry in read_pool(folder / f"{name}.jsonl.gz")
    ]


async def play(pool: Sequence[RecordedQuestion], how: ReplaySettings, orders: int) -> PoolResults:
    shuffles = math.ceil(orders / len(pool))
    return PoolResults([await replay(question, how, shuffles) for question in pool])


async def play_counts(pool: Sequence[RecordedQuestion], orders: int) -> dict[str, PoolResults]:
    adaptive = named("adaptive")
    compared = {name: named(name) for name in ("cot", "vote", *PEERS)}
    compared |= {f"effort {effort:g}": named("adaptive", effort=effort) for effort in EFFORT_GRID}
    compared |= {f"prompt {size}": replace(adaptive, prompt_tokens=size) for size in PROMPTS}
    tried = ideas(fmean(chain.tokens for question in pool for chain in question.chains))
    compared |= {
        name: replace(
            adaptive, strategy=ChosenStrategy(partial(strategies.sample_until, rule=rule), {})
        )
        for name, rule in tried.items()
    }
    played = {name: await play(pool, how, orders) for name, how in compared.items()}
    for name, how, which in (("even samples", adaptive, 0), ("odd samples", compared["vote"], 1)):
        half = [replace(question, chains=question.chains[which::2]) for question in pool]
        played[name] = await play(half, how, orders)
    return played


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    rule = ["---", *["--:"] * (len(header) - 1)]
    lines = (f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    print(f"### {title}\n", *lines, "", sep="\n", flush=True)


def show_rules(title: str, results: Results, names: Iterable[str]) -> None:
    def row(name: str) -> list[str]:
        savings = [played[name].saving(played["vote"]) for played in results.values()]
        losses = [played[name].lost(played["vote"]) for played in results.values()]
        waves = fmean(played[name].mean("waves") for played in results.values())
        saving = f"{geometric_mean(savings):.2f}x"
        return [name, saving, f"{fmean(losses):.2f}", f"{max(losses):.2f}", f"{waves:.1f}"]

    table(title, ["Rule", "Saving", "Mean lost", "Most lost", "Waves"], map(row, names))


def show_pools(results: Results) -> None:
    def row(pool: str, played: Mapping[str, PoolResults]) -> list[str]:
        ours, vote = played[DEFAULT], played["vote"]
        accuracies = [played["cot"].accuracy(), vote.accuracy(), ours.against(vote)]
        costs = [f"{ours.mean('samples'):.1f}", f"{ours.mean('waves'):.1f}"]
        return [pool, *accuracies, f"{ours.saving(vote):.1f}x", *costs]

    header = ["Pool", "`cot`", "`vote`", "`adaptive` minus `vote`", "Saving", "Samples", "Waves"]
    table("By pool", header, (row(*item) for item in results.items()))


def show_money(results: Results) -> None:
    def saving(played: PoolResults, vote: PoolResults, prompt: int) -> float:
        def cost(own: PoolResults) -> float:
            return own.mean("tokens") + USUAL_PROMPT_PRICE * prompt * own.mean("waves")

        return cost(vote) / cost(played)

    def row(prompt: int, name: str) -> list[str]:
        own = f"prompt {prompt}" if name == "adaptive" else name
        savings = [saving(played[own], played["vote"], prompt) for played in results.values()]
        lost = fmean(played[own].lost(played["vote"]) for played in results.values())
        waves = fmean(played[own].mean("waves") for played in results.values())
        cells = [f"{value:.1f}x" for value in (*savings, geometric_mean(savings))]
        return [f"{prompt:,}, `{name}`", *cells, f"{lost:.2f}", f"{waves:.1f}"]

    rows = (row(prompt, name) for prompt in PROMPTS for name in ("adaptive", *PEERS))
    table("Money", ["Prompt, rule", *results, "All", "Mean lost", "Waves"], rows)


def show_confidence(title: str, results: Results, ours: str, vote: str) -> None:
    def cell(played: Mapping[str, PoolResults], low: float, high: float) -> str:
        orders = zip(played[ours].results, played[vote].results, strict=True)
        pairs = [pair for own, full in orders for pair in zip(own, full, strict=True)]
        band = [
            (c, t.key == full.key) for t, full in pairs if low <= (c := t.confidence or -1) < high
        ]
        if not band:
            return ""
        said, matched = (fmean(column) for column in zip(*band, strict=True))
        return f"{said:.2f} / {matched:.2f} ({len(band) / len(pairs):.0%})"

    rows = (
        [f"{low:g} to {min(high, 1):g}", *(cell(played, low, high) for played in results.values())]
        for low, high in pairwise(BANDS)
    )
    table(f"Confidence: stated / matched {title} (share)", ["Band", *results], rows)


def least_effort(pools: Sequence[Mapping[str, PoolResults]], points: float) -> str:
    names = [f"effort {effort:g}" for effort in EFFORT_GRID]
    fitting = (n for n in names if fmean(p[n].lost(p["vote"]) for p in pools) <= points)
    return next(fitting, names[-1])


def show_fitted_efforts(results: Results) -> None:
    """Each pool is measured with an effort that none of its measured questions chose."""

    def row(pool: str, played: Mapping[str, PoolResults]) -> list[str]:
        name = least_effort([results[other] for other in TUNING if other != pool], 0.2)
        cells = [pool, name, figures(played[name], played["vote"])]
        if pool == UNSEEN:
            return [*cells, "", ""]
        halves = [{n: own.half(which) for n, own in played.items()} for which in (0, 1)]
        chosen = [least_effort([half], 0.1) for half in reversed(halves)]
        crossed = PoolResults(halves[0][chosen[0]].results + halves[1][chosen[1]].results)
        return [*cells, ", ".join(chosen), figures(crossed, played["vote"])]

    def figures(own: PoolResults, vote: PoolResults) -> str:
        return f"{own.saving(vote):.1f}x, {own.lost(vote):.2f}"

    header = ["Pool", "From other pools", "Saving, lost", "From its other half", "Saving, lost"]
    table("A fitted effort", header, (row(*item) for item in results.items()))


async def show_scored(pool: Sequence[RecordedQuestion], orders: int) -> None:
    compared = {
        "`vote`": named("vote"),
        "`weighted-vote`": named("weighted-vote"),
        "`adaptive`": named("adaptive"),
        "`adaptive`, `score_agreement` off": named("adaptive", score_agreement=False),
    }
    played = {label: await play(pool, how, orders) for label, how in compared.items()}

    def row(label: str, own: PoolResults) -> list[str]:
        gap = "" if label == "`weighted-vote`" else own.against(played["`weighted-vote`"])
        return [label, own.accuracy(), gap, *(f"{own.mean(n):.1f}" for n in ("samples", "scored"))]

    header = ["Strategy", "Accuracy", "Minus `weighted-vote`", "Samples", "Scored"]
    table("With scores", header, (row(*item) for item in played.items()))


def draw(results: Results, path: Path) -> None:
    from matplotlib import pyplot, ticker

    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "coficot", "font.size": 9}
    figure, panels = pyplot.subplots(2, 2, figsize=(8, 5.5), layout="constrained")
    for panel, (pool, played) in zip(panels.flat, results.items(), strict=True):
        series = {"adaptive, effort 4 to 100": [f"effort {effort:g}" for effort in EFFORT_GRID]}
        series |= {name: [name] for name in (*PEERS, "vote")}
        for (label, names), style in zip(series.items(), ("o-", "s", "^", "D", "k*"), strict=True):
            tokens = [played[name].mean("tokens") for name in names]
            right = [100 * played[name].mean("correct") for name in names]
            panel.plot(tokens, right, style, label=label, markersize=5)
        panel.set(title=pool, xlabel="tokens a question", ylabel="accuracy, %", xlim=0)
        panel.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.savefig(path, metadata={"Date": None})


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools", type=Path)
    parser.add_argument("--orders", type=int, default=20_000, help="at least this many a pool")
    parser.add_argument("--figure", type=Path)
    given = parser.parse_args()

    results = {p: await play_counts(await load(given.pools, p), given.orders) for p in POOLS}
    show_rules("Rules", results, [*(f"effort {effort:g}" for effort in EFFORT_GRID), *PEERS])
    show_pools(results)
    show_money(results)
    show_confidence("the vote of 40", results, DEFAULT, "vote")
    show_confidence("a vote on other samples", results, "even samples", "odd samples")
    show_rules("Other ideas", results, [DEFAULT, *ideas(1)])
    show_fitted_efforts(results)
    await show_scored(await load(given.pools, SCORED), given.orders)
    if given.figure:
        draw(results, given.figure)


if __name__ == "__main__":
    asyncio.run(main())
