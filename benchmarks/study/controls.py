"""Print repair against its controls, from finished runs of one round of refinement.

python benchmarks/study/controls.py runs/main/gsm8k runs/main/svamp
"""

import argparse
from collections import defaultdict
from itertools import compress, product
from pathlib import Path
from statistics import fmean

from markdown import gain, share, table
from strategies import finished
from trials import FRESH, Trial, show_chains

from coficot.answers import matches
from coficot.evaluation.store import Result
from coficot.records import FREE, Chain
from coficot.strategies import keep_top_k, weighted_vote


def chains(result: Result, refined: bool) -> list[Chain]:
    assert result.trace
    return [chain for chain in result.trace.chains if bool(chain.origin) == refined]


def trial(result: Result, fresh: Result) -> Trial:
    """All treatments flag the same chains, and only a fresh chain is sure to give each a child."""
    assert result.trace and result.gold_key
    children = {child.origin.parent: child for child in chains(result, True) if child.origin}
    parents = [result.trace.chain(c.origin.parent) for c in chains(fresh, True) if c.origin]
    assert children.keys() <= {parent.id for parent in parents}
    pairs = [(parent, children.get(parent.id, parent)) for parent in parents]
    return Trial(result.gold_key, pairs, result.trace.charged.roles.get("repair", FREE))


def chance_right(result: Result, treated: float) -> float:
    """Of the final vote, if each flagged chain were treated with this probability."""
    pool, children = chains(result, False), chains(result, True)
    chance = 0.0
    for kept in product((False, True), repeat=len(children)):
        votes = weighted_vote(keep_top_k(pool, list(compress(children, kept))))
        if votes and matches(votes[0].key, result.gold_key):
            chance += treated ** sum(kept) * (1 - treated) ** kept.count(False)
    return chance


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+")
    results: dict[str, list[Result]] = defaultdict(list)
    for directory in parser.parse_args().runs:
        for label, own in finished(directory).items():
            results[label] += own
    trials = {label: list(map(trial, own, results[FRESH])) for label, own in results.items()}
    show_chains(trials)
    traces = [result.trace for result in results[FRESH] if result.trace]
    flagging = sum((trace.charged.roles.get("step_scoring", FREE) for trace in traces), FREE)
    flagged = sum(len(own.pairs) for own in trials[FRESH])
    print(
        f"Flagging wrote {flagging.completion_tokens / flagged:.0f} tokens and read "
        f"{flagging.prompt_tokens / flagged:.0f} for each flagged chain.\n"
    )

    written = {label: fmean(t.usage.completion_tokens for t in trials[label]) for label in trials}
    before = [chance_right(result, 0) for result in results[FRESH]]

    def row(label: str) -> list[str]:
        treated = min(written.values()) / written[label]
        return [
            label,
            gain((chance_right(result, 1) for result in results[label]), before),
            f"{treated:.0%}",
            gain((chance_right(result, treated) for result in results[label]), before),
        ]

    table(
        f"The vote on {len(before)} questions, from {share(before)}",
        ["Treatment", "Gain", "Chains treated at equal tokens", "Gain at equal tokens"],
        map(row, results),
    )


if __name__ == "__main__":
    main()
