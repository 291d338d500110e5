"""The strategies by name, and how settings reach a strategy's parameters.

A setting goes to the parameter of its name. Where a parameter is a part, such as a stopping rule,
the part's fields are parameters too.
"""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property, partial
from typing import Any

from coficot.method import refiners, stopping, strategies, voting
from coficot.method.flagging import Flagging
from coficot.method.strategies import Strategy
from coficot.solver.strategy_settings import StrategySettings

DEFAULT_STRATEGY = "adaptive"
STRATEGIES: dict[str, Strategy] = {
    "adaptive": strategies.adaptive,
    "paper": strategies.paper,
    "resample": strategies.resample,
    "cot": strategies.cot,
    "vote": strategies.vote,
    "weighted-vote": strategies.scored_vote,
    "best-of-k": strategies.best_of_k,
    "self-refine": strategies.self_refine,
    "self-refine-vote": strategies.self_refine_vote,
    "beta": strategies.beta,
    "esc": strategies.esc,
    "doubling": strategies.doubling,
}
ONE_CHAIN = ("cot", "self-refine")

SHARED = frozenset(("selection", "self_verify", "repair_by_default", "settled_confidence"))
"""Settings that every run has, and for which a strategy may have a default of its own."""

_SETTINGS = StrategySettings.model_fields.keys() | SHARED
_PARTS: dict[str, dict[str, Any]] = {
    "stopping": {
        "never": stopping.NeverStop(),
        "settled": stopping.ExpectedGain(),
        "beta": stopping.BetaPosterior(),
        "esc": stopping.UnanimousWindow(),
        "doubling": stopping.Doubling(),
    },
    "refine": {
        "auto": refiners.RepairOrContinue(),
        "repair": refiners.Repair(),
        "continue": refiners.Continue(),
        "cut": refiners.Continue(from_random_step=True),
        "resample": refiners.Resample(),
        "rewrite": refiners.Rewrite(),
        "none": None,
    },
    "merge": {
        "top_k": voting.keep_top_k,
        "better": voting.keep_better,
        "newer": voting.keep_newer,
    },
}
"""The settings whose values name parts."""
_LONGER_NAMES: dict[Any, dict[str, str]] = {
    stopping.ExpectedGain: {"confidence": "settled_confidence"},
    stopping.BetaPosterior: {"confidence": "beta_confidence"},
    stopping.UnanimousWindow: {"size": "esc_window"},
    stopping.Doubling: {"agreement": "doubling_agreement"},
    Flagging: {"threshold": "step_threshold", "limit": "max_repairs", "mode": "flagging"},
    refiners.Repair: {"one_call": "one_call_repair"},
    strategies.esc: {"window": "esc_window"},
}
"""Settings share one namespace, where a part's short names would say too little."""


@dataclass(frozen=True)
class ChosenStrategy:
    """A strategy's function, with the settings that the user gave for it."""

    function: Strategy
    given: Mapping[str, Any]

    def changed(self, **settings: Any) -> "ChosenStrategy":
        return replace(self, given={**self.given, **settings})

    @property
    def is_built_in(self) -> bool:
        return self.function in STRATEGIES.values()

    @property
    def bound(self) -> Strategy:
        return partial(self.function, **self.arguments)

    @property
    def arguments(self) -> Mapping[str, Any]:
        return self._binding[0]

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """By setting, as JSON values. Of a user's own strategy, only those that were given."""
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in self._binding[1].items()
            if self.is_built_in or name in self.given
        }

    @property
    def ignored(self) -> list[str]:
        return sorted(self.given.keys() - self.parameters.keys() - SHARED)

    @property
    def refines(self) -> bool:
        rewrites = self.function in (strategies.self_refine, strategies.self_refine_vote)
        return rewrites or self.parameters.get("refine", "none") != "none"

    @property
    def scores_steps(self) -> bool:
        """Whether it may ask for step scores. Nobody can tell what a user's own will ask for."""
        refine = self.parameters.get("refine", "none")
        return not self.is_built_in or refine not in ("rewrite", "none")

    @cached_property
    def _binding(self) -> tuple[dict[str, Any], dict[str, Any]]:
        _, *own = inspect.signature(self.function).parameters.values()
        defaults = {p.name: p.default for p in own if p.default is not p.empty}
        found: dict[str, Any] = {}
        return _arguments(self.function, defaults, self.given, found), found


def _arguments(
    owner: object, defaults: Mapping[str, Any], given: Mapping[str, Any], found: dict[str, Any]
) -> dict[str, Any]:
    """The arguments that settings reach. `found` gets each such setting, with its value."""
    kinds = getattr(owner, "__mro__", [owner])
    names = next((own for known, own in _LONGER_NAMES.items() if known in kinds), {})
    arguments = {}
    for name, value in defaults.items():
        setting = "stopping" if name == "rule" else names.get(name, name)
        if setting in _PARTS:
            found[setting] = given.get(setting) or _name_of(value, _PARTS[setting])
            value = _swapped(value, _PARTS[setting][given[setting]]) if setting in given else value
        elif setting in _SETTINGS and not _is_part(value):
            found[setting] = value = given.get(setting, value)
        elif not _is_part(value):
            continue
        if _is_part(value):
            own = {field.name: getattr(value, field.name) for field in fields(value)}
            reached = _arguments(type(value), own, given, found)
            changed = {field: new for field, new in reached.items() if new is not own[field]}
            value = replace(value, **changed) if changed else value
        arguments[name] = value
    return arguments


def _is_part(value: Any) -> bool:
    homes = (kind.__module__ for kind in type(value).__mro__)
    return is_dataclass(value) and any(home.startswith("coficot.method.") for home in homes)


def _name_of(part: Any, parts: Mapping[str, Any]) -> str | None:
    same = (
        n for n, own in parts.items() if own is part or (_is_part(own) and type(own) is type(part))
    )
    return next(same, None)


def _swapped(old: Any, new: Any) -> Any:
    """Another refiner still picks and rewrites steps as the strategy's own would."""
    kept = (name for name in ("flagging", "one_call") if hasattr(old, name) and hasattr(new, name))
    return replace(new, **{name: getattr(old, name) for name in kept}) if _is_part(new) else new
