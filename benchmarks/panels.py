"""Redraws the tables and the figure of panels and races in docs/results.md.

    python benchmarks/panels.py PANELS --figure docs/images/panels.svg

PANELS is the folder that convert_panels.py writes. The figure needs matplotlib.
"""

import argparse
import asyncio
import itertools
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean, geometric_mean
from unittest.mock import patch

from stopping import PoolResults, load, named, play, table
from stopping_ideas import giving_up_as_tokens_grow

from coficot import strategies
from coficot.evaluation.replay import RecordedQuestion
from coficot.solver.named_strategies import ChosenStrategy

TUNING, UNSEEN = ("gpqa", "aime2024", "math500"), "date"
EFFORTS = (4, 7, 12, 20, 40)
LOW, MEDIUM = "effort 7", "effort 20"
ALONE = {
    "vote": {"strategy": "vote"},
    LOW: {"strategy": "adaptive", "effort": 7},
    MEDIUM: {"strategy": "adaptive"},
    "effort 20, spare 2": {"strategy": "adaptive", "spare": 2},
}
TOGETHER = {f"effort {effort}": {"effort": effort} for effort in EFFORTS} | {
    "effort 7, spare 1": {"effort": 7, "spare": 1},
    "effort 20, spare 1": {"spare": 1},
}
ABLATIONS = {
    "equal turns": {"panel.MOST_TURNS_RATIO": 1},
    "no bonus": {"voting.AGREEMENT_BONUS": 0, "stopping.AGREEMENT_BONUS": 0},
}


@dataclass(frozen=True)
class PanelResults:
    alone: Mapping[str, Mapping[str, PoolResults]]
    """By member, then by strategy."""
    together: Mapping[str, PoolResults]

    def mean_member(self, strategy: str) -> PoolResults:
        """The members' results side by side, so that every mean is over members too."""
        own = (played[strategy].results for played in self.alone.values())
        return PoolResults([[*itertools.chain(*orders)] for orders in zip(*own, strict=True)])

    @property
    def best_vote(self) -> PoolResults:
        votes = (played["vote"] for played in self.alone.values())
        return max(votes, key=lambda vote: vote.mean("correct"))


async def play_panel(pool: Sequence[RecordedQuestion], orders: int, ideas: bool) -> PanelResults:
    members = list(dict.fromkeys(chain.source for chain in pool[0].chains))
    alone = {
        member: {
            n: await play(pool, named(**how, panel=member), orders) for n, how in ALONE.items()
        }
        for member in members
    }
    panel = partial(named, "adaptive", panel=members)
    together = {name: await play(pool, panel(**how), orders) for name, how in TOGETHER.items()}
    if not ideas:
        return PanelResults(alone, together)

    briefest = sorted(members, key=lambda member: alone[member]["vote"].mean("tokens"))
    compared = {
        "effort 7, briefest first": panel(effort=7, panel=briefest),
        "effort 7, longest first": panel(effort=7, panel=briefest[::-1]),
    }
    for effort in (20, 40):
        rule = giving_up_as_tokens_grow(effort)
        strategy = ChosenStrategy(partial(strategies.sample_until, rule=rule), {})
        name = f"effort {effort}, giving up sooner"
        compared[name] = replace(panel(), strategy=strategy)
        for member, played in alone.items():
            played[name] = await play(pool, replace(panel(panel=member), strategy=strategy), orders)
    together |= {name: await play(pool, how, orders) for name, how in compared.items()}
    for name, constants in ABLATIONS.items():
        with ExitStack() as patches:
            for constant, value in constants.items():
                patches.enter_context(patch(f"coficot.method.{constant}", value))
            together[f"effort 7, {name}"] = await play(pool, panel(effort=7), orders)
    return PanelResults(alone, together)


def show_pools(results: Mapping[str, PanelResults]) -> None:
    def row(pool: str, played: PanelResults) -> list[str]:
        ours, mean, best = played.together[LOW], played.mean_member("vote"), played.best_vote
        votes = ", ".join(
            f"{100 * own['vote'].mean('correct'):.1f}" for own in played.alone.values()
        )
        gaps = [ours.against(mean), f"{ours.saving(mean):.1f}x"]
        return [
            pool,
            votes,
            ours.accuracy(),
            *gaps,
            ours.against(best),
            f"{ours.saving(best):.1f}x",
        ]

    header = ["Pool", "Members' votes", "Panel", "Minus their mean", "Saving"]
    table(
        "By pool", [*header, "Minus the best", "Saving"], (row(*item) for item in results.items())
    )


def show_rules(results: Sequence[PanelResults]) -> None:
    votes, best = [own.mean_member("vote") for own in results], [own.best_vote for own in results]

    def row(name: str, played: Sequence[PoolResults]) -> list[str]:
        pairs = list(zip(played, votes, strict=True))
        return [
            name,
            f"{geometric_mean(own.saving(vote) for own, vote in pairs):.1f}x",
            f"{-fmean(own.lost(vote) for own, vote in pairs):+.2f}",
            f"{-fmean(map(PoolResults.lost, played, best)):+.2f}",
            f"{fmean(own.mean('wait') / vote.mean('wait') for own, vote in pairs):.2f}",
        ]

    _, *alone = next(iter(results[0].alone.values()))
    rows = [row(f"One member, {n}", [own.mean_member(n) for own in results]) for n in alone]
    rows += [row(f"Panel, {n}", [own.together[n] for own in results]) for n in results[0].together]
    table("Rules", ["Rule", "Saving", "Minus the mean", "Minus the best", "Wait"], rows)


def show_settled(results: Mapping[str, PanelResults]) -> None:
    def cells(played: PoolResults) -> list[str]:
        orders = [result for own in played.results for result in own]
        settled = [result.correct for result in orders if result.stop == "settled"]
        shares = (len(settled) / len(orders), 1 - fmean(settled))
        return [f"{100 * shares[1]:.1f} of {100 * shares[0]:.0f}", f"{played.mean('samples'):.1f}"]

    rows = (
        [
            pool,
            *cells(own.mean_member(MEDIUM)),
            *cells(own.together[MEDIUM]),
            *cells(own.together["effort 40"]),
        ]
        for pool, own in results.items()
    )
    header = ["One member", "Samples", "Three", "Samples", "Three, effort 40", "Samples"]
    table("Wrong, of the settled, %", ["Pool", *header], rows)


def show_races(races: Mapping[str, tuple[PoolResults, PoolResults]]) -> None:
    """Each is whole waves, and then the race."""

    def ratios(waves: PoolResults, race: PoolResults) -> list[float]:
        return [race.mean(name) / waves.mean(name) for name in ("wait", "tokens")]

    rows = [
        [name, *(f"{ratio:.2f}" for ratio in ratios(waves, race)), race.against(waves)]
        for name, (waves, race) in races.items()
    ]
    means = map(fmean, zip(*(ratios(*pair) for pair in races.values()), strict=True))
    gain = -fmean(race.lost(waves) for waves, race in races.values())
    rows.append(["Mean", *(f"{mean:.2f}" for mean in means), f"{gain:+.2f}"])
    table("Races", ["Model", "Wait", "Tokens", "Accuracy"], rows)


def draw(results: Mapping[str, PanelResults], path: Path) -> None:
    from matplotlib import pyplot, ticker

    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "coficot", "font.size": 9}
    figure, grid = pyplot.subplots(2, 3, figsize=(9, 5.5), sharey="col", layout="constrained")
    for column, pool in zip(grid.T, TUNING, strict=True):
        own = results[pool]
        series = {
            "panel, effort 4 to 40": ("o-", [own.together[f"effort {e}"] for e in EFFORTS]),
            "panel, spare 1": ("^-", [own.together[f"{e}, spare 1"] for e in (LOW, MEDIUM)]),
            "mean member, effort 7 and 20": ("s-", [*map(own.mean_member, (LOW, MEDIUM))]),
            "mean member, spare 2": ("D", [own.mean_member("effort 20, spare 2")]),
            "each member's vote of 40": ("k*", [played["vote"] for played in own.alone.values()]),
        }
        for axes, cost in zip(column, ("tokens", "wait"), strict=True):
            for label, (style, points) in series.items():
                right = [100 * point.mean("correct") for point in points]
                axes.plot([p.mean(cost) for p in points], right, style, label=label, markersize=5)
            axes.set(ylabel="accuracy, %")
            if cost == "tokens":
                axes.set(title=pool, xlabel="tokens a question", xscale="log")
                axes.xaxis.set_minor_formatter(ticker.NullFormatter())
                axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
            else:
                axes.set(xlabel="wait, in tokens", xlim=0)
            axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path, metadata={"Date": None})


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panels", type=Path)
    parser.add_argument("--orders", type=int, default=6_000, help="at least this many a pool")
    parser.add_argument("--figure", type=Path)
    given = parser.parse_args()

    results = {
        name: await play_panel(await load(given.panels, name), given.orders, name in TUNING)
        for name in (*TUNING, UNSEEN)
    }
    show_pools(results)
    show_rules([results[name] for name in TUNING])
    show_settled(results)
    show_races(
        {
            f"{pool}, {member}": (played[MEDIUM], played["effort 20, spare 2"])
            for pool in ("gpqa", "aime2024")
            for member, played in results[pool].alone.items()
        }
    )
    if given.figure:
        draw(results, given.figure)


if __name__ == "__main__":
    asyncio.run(main())
