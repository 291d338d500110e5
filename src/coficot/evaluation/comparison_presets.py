"""The rows of the paper's tables and figures. Its k = 40 is the run's `k`, and its 120 is 3k."""

import re
from collections.abc import Callable
from typing import Any

from coficot.batch.work import Strategies
from coficot.errors import InputError

Rows = dict[str, dict[str, Any]]


def _at(strategy: str, *sizes: int) -> Rows:
    return {f"{strategy}:k={k}": {"strategy": strategy, "k": k} for k in sizes}


def _plain(*strategies: str) -> Rows:
    return {strategy: {"strategy": strategy} for strategy in strategies}


def _ablations(rows: Rows) -> Rows:
    """The whole method comes first, so that the differences shown are from it."""
    return _plain("paper") | {label: {"strategy": "paper", **row} for label, row in rows.items()}


def _curve(k: int) -> Rows:
    fewer = (max(k // 4, 1), max(k // 2, 1), k)
    more = (*fewer, 2 * k, 3 * k)
    return _at("vote", *more) | _at("best-of-k", *more) | _at("paper", *fewer)


PRESETS: dict[str, Callable[[int], Rows]] = {
    "table1": lambda k: (
        _plain("cot", "self-refine")
        | _at("best-of-k", 3 * k)
        | _at("vote", 3 * k)
        | _plain("self-refine-vote", "paper")
    ),
    "table2": lambda k: _plain("cot") | _at("vote", k, 3 * k) | _plain("paper"),
    "table3": lambda k: (
        _plain("cot") | _at("vote", k, 3 * k) | _at("best-of-k", 3 * k) | _plain("paper")
    ),
    "table5": lambda k: _ablations(
        {"no coarse stage": {"triage": False}, "no fine stage": {"refine": "none"}}
    ),
    "table6": lambda k: _ablations(
        {
            "confidence": {"metric_weights": (1, 0, 0)},
            "complexity": {"metric_weights": (0, 0, 1)},
            "reliability + complexity": {"metric_weights": (0, 1, 1)},
            "confidence + complexity": {"metric_weights": (1, 0, 1)},
        }
    ),
    "table8": lambda k: _ablations(
        {rule: {"synthesis": rule} for rule in ("pessimistic", "optimistic", "democratic")}
    ),
    "table9": lambda k: _ablations(
        {"ORM only": {"step_feedback": "self"}, "PRM only": {"outcome_from": "steps"}}
    ),
    "figure3": _curve,
    "figure4": lambda k: _at("vote", k, 3 * k) | _plain("paper"),
    "appendix-b": lambda k: _ablations(
        {
            "alpha 1.5": {"alpha": 1.5},
            "alpha 2.5": {"alpha": 2.5},
            "confidence doubled": {"metric_weights": (2, 1, 1)},
            "reliability doubled": {"metric_weights": (1, 2, 1)},
            "complexity doubled": {"metric_weights": (1, 1, 2)},
        }
    ),
    "stopping": lambda k: _plain("vote", "adaptive", "beta", "esc", "doubling"),
    "control": lambda k: _plain("paper", "resample", "weighted-vote"),
}


def preset(name: str, k: int) -> Strategies:
    for known, rows in PRESETS.items():
        if _letters(known) == _letters(name):
            return rows(k)
    raise InputError(f"There is no preset {name!r}; choose from {', '.join(PRESETS)}.")


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
