"""One flat namespace of settings, checked and split into the groups that use them."""

import inspect
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import ValidationError

from coficot.backends.budget import Budget
from coficot.backends.local import LocalSettings
from coficot.backends.prices import Prices
from coficot.backends.remote import ServerSettings
from coficot.backends.rewards import RewardSettings
from coficot.config import SettingsGroup
from coficot.errors import InputError
from coficot.solver.answer_settings import TYPES, AnswerSettings
from coficot.solver.built_in_panels import BUILT_IN_MEMBERS, BUILT_IN_PANELS
from coficot.solver.check_settings import CheckSettings
from coficot.solver.config_file import layered, read_schema, read_text
from coficot.solver.method_settings import MethodSettings
from coficot.solver.model_settings import ModelSettings, PanelMember
from coficot.solver.named_strategies import (
    DEFAULT_STRATEGY,
    ONE_CHAIN,
    SHARED,
    STRATEGIES,
    ChosenStrategy,
)
from coficot.solver.strategy_settings import MAY_BE_UNSET, StrategySettings
from coficot.solver.user_code import UserCode, names_code

G = TypeVar("G", bound=SettingsGroup)

GROUPS = (
    ModelSettings,
    AnswerSettings,
    CheckSettings,
    MethodSettings,
    StrategySettings,
    Budget,
    Prices,
    ServerSettings,
    LocalSettings,
    RewardSettings,
)
NAMES = frozenset(name for group in GROUPS for name in group.model_fields)
PER_QUESTION = frozenset(
    [
        *AnswerSettings.model_fields,
        *CheckSettings.model_fields,
        *MethodSettings.model_fields,
        *StrategySettings.model_fields,
        *Budget.model_fields,
    ]
)
"""The settings that can change from one question to the next, as they open no backend."""
_OPTIONAL = frozenset(
    name
    for group in GROUPS
    for name, field in group.model_fields.items()
    if name in (*TYPES, *MAY_BE_UNSET)
    or (group is not StrategySettings and type(None) in get_args(field.annotation))
)


@dataclass(frozen=True, repr=False)
class Settings:
    given: Mapping[str, Any]
    """As the user gave them, but with their code loaded. It holds keys: never show or store it."""
    models: ModelSettings
    answer: AnswerSettings
    checks: CheckSettings
    method: MethodSettings
    strategy: ChosenStrategy
    budget: Budget
    prices: Prices
    server: ServerSettings
    local: LocalSettings
    rewards: RewardSettings

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Settings":
        given = _stated(load_code(given))
        return cls(
            given,
            group_of(
                ModelSettings, {k: v for k, v in given.items() if not isinstance(v, UserCode)}
            ),
            _answer(given),
            _checks(given),
            *_method_and_strategy(given),
            group_of(Budget, given),
            group_of(Prices, given),
            group_of(ServerSettings, given),
            group_of(LocalSettings, given),
            group_of(RewardSettings, given),
        )._checked()

    @property
    def code(self) -> dict[str, UserCode]:
        """The user's own code, by setting."""
        return {name: value for name, value in self.given.items() if isinstance(value, UserCode)}

    @property
    def reads_rows(self) -> bool:
        """Whether a check or some code sees `Task.row`, so that equal questions may differ."""
        return bool(self.checks.kind or self.code.keys() - {"labels", "schema", "extract"})

    @property
    def strategy_settings(self) -> StrategySettings:
        """Those that the user gave, whether or not the strategy takes them."""
        return group_of(StrategySettings, self.given)

    @property
    def scores_chains(self) -> bool:
        """Whether the strategy may ask for outcome scores."""
        triage = self.strategy.parameters.get("triage", False)
        return self.method.selection != "count" or triage or self.strategy.scores_steps

    @property
    def panel(self) -> dict[str, PanelMember]:
        """The members that answer, by name. Empty if `model` answers alone."""
        return panel_of(self.models, self.method)

    @property
    def all_prices(self) -> dict[str, Prices]:
        """Of every language model that may be paid, by the prefix of its settings."""
        others = {"judge.": self.models.judge, "escalate.": self.models.escalate}
        own = {f"members.{name}.": m.prices(self.prices) for name, m in self.panel.items()}
        return (own or {"": self.prices}) | {prefix: m for prefix, m in others.items() if m}

    def override(self, changes: Mapping[str, Any]) -> "Settings":
        """These settings with some of `PER_QUESTION` changed.

        It loads no code, so `changes` may come from a request. Trusted ones can go through
        `load_code` first.
        """
        if not changes:
            return self
        changes = _stated(changes)
        if "strategy" in self.code and changes.get("strategy") == self.method.strategy:
            del changes["strategy"]
        if fixed := sorted(changes.keys() - PER_QUESTION):
            raise InputError(
                f"`{fixed[0]}` cannot change from one question or strategy to the next; "
                "set it once, for the whole solver or run."
            )
        # A question's own type takes the place of the solver's.
        retyped = any(changes.get(name) is not None for name in TYPES)
        replaced = (*TYPES, "multi_label") if retyped else ()
        given = layered({k: v for k, v in self.given.items() if k not in replaced}, changes)
        (method, strategy), budget = _method_and_strategy(given), group_of(Budget, given)
        changed = replace(self, given=given, method=method, strategy=strategy, budget=budget)
        if changes.keys() & AnswerSettings.model_fields.keys():
            changed = replace(changed, answer=_answer(given))
        if changes.keys() & CheckSettings.model_fields.keys():
            changed = replace(changed, checks=_checks(given))
        return changed._checked()

    def _checked(self) -> "Settings":
        if self.checks.kind and (
            self.answer.declared or (self.checks.database and self.checks.tests)
        ):
            raise InputError(
                "`database` checks a query and `tests` a program, so give only one of them, and no "
                "`labels`, `scale` or `schema`."
            )
        for prefix, model in self.all_prices.items():
            if self.budget.budget_money and model.price_input is None:
                raise InputError(
                    f"`budget_money` needs prices; set `{prefix}price_input` and "
                    f"`{prefix}price_output`, each for a million tokens."
                )
        for role in ("orm", "prm"):
            if getattr(self.rewards, f"{role}_url") and not self.models.names_reward_model(role):
                raise InputError(f"`{role}_url` needs `{role}`, the name of the model it serves.")
        return self


def panel_of(models: ModelSettings, method: MethodSettings) -> dict[str, PanelMember]:
    def member(name: str) -> PanelMember:
        given = models.members.get(name) or PanelMember()
        if built_in := BUILT_IN_MEMBERS.get(name):
            return built_in.model_copy(
                update={f: getattr(given, f) for f in given.model_fields_set}
            )
        return given

    names = method.panel or models.members
    return {own: member(own) for name in names for own in BUILT_IN_PANELS.get(name, [name])}


def load_code(given: Mapping[str, Any]) -> dict[str, Any]:
    """With a `UserCode` in place of each setting that names code, or is code."""
    loaded = dict(given)
    for name in _TAKES_CODE.keys() & given.keys():
        value = given[name]
        # A served model's name or a folder's may hold a colon too.
        if names_code(value) and not given.get(f"{name}_url") and not Path(value).is_dir():
            value = UserCode.load(value)
        elif not isinstance(value, str | os.PathLike | UserCode | None):
            value = UserCode.of(value)
        if name == "strategy" and isinstance(value, UserCode):
            value = next((own for own, known in STRATEGIES.items() if known is value.value), value)
        if isinstance(value, UserCode) or (name == "extract" and value is not None):
            fits, expected = _TAKES_CODE[name]
            if not (isinstance(value, UserCode) and fits(value.value)):
                raise InputError(f"`{name}` must be {expected}.")
        loaded[name] = value
    tests = given.get("tests")
    if isinstance(tests, os.PathLike) or re.fullmatch(r"[^\n(]+\.py", str(tests)):
        loaded["tests"] = read_text(given["tests"], "file of tests") + "\n"
    if names_code(labels := given.get("labels")) and ".py:" in str(labels):
        loaded["labels"] = UserCode.load(str(labels), instantiate=False)
    if names_code(schema := given.get("schema")):
        loaded["schema"] = UserCode.load(str(schema), instantiate=False)
    elif isinstance(schema, os.PathLike) or (
        isinstance(schema, str) and schema.lstrip()[:1] != "{"
    ):
        loaded["schema"] = read_schema(schema)
    return loaded


def _is_strategy(value: Any) -> bool:
    return any(map(inspect.iscoroutinefunction, (value, type(value).__call__))) and _takes(value, 1)


def _takes(function: Any, count: int) -> bool:
    try:
        return bool(inspect.signature(function).bind(*range(count)))
    except ValueError:
        return True  # Some built-in functions have no signature.
    except TypeError:
        return False


_TAKES_CODE: dict[str, tuple[Callable[[Any], bool], str]] = {
    "strategy": (_is_strategy, "a strategy's name, or an `async def` that takes one `run`"),
    "orm": (
        lambda value: hasattr(value, "score_chains") or _takes(value, 2),
        "a name, a function of (question, text), or an object with a `score_chains` method",
    ),
    "prm": (
        lambda value: hasattr(value, "score_steps") or _takes(value, 2),
        "a name, a function of (question, steps), or an object with a `score_steps` method",
    ),
    **dict.fromkeys(
        ("check", "compare"),
        (partial(_takes, count=2), "a function of a value and a row, or name one as file.py:name"),
    ),
    "extract": (
        partial(_takes, count=1),
        "a function of the text, or name one as file.py:name; give a regular expression as "
        "`answer_pattern`",
    ),
}


def strategy_named(name: object) -> str:
    """A built-in strategy's own spelling."""
    spelled = str(name).strip().lower().replace("_", "-")
    if spelled not in STRATEGIES:
        hint = _suggestion(spelled, STRATEGIES) or (
            f"choose from {', '.join(STRATEGIES)}, or name your own as file.py:name."
        )
        raise InputError(f"There is no strategy {name!r}; {hint}")
    return spelled


def _answer(given: Mapping[str, Any]) -> AnswerSettings:
    values = {name: v.value if isinstance(v, UserCode) else v for name, v in given.items()}
    return group_of(AnswerSettings, values)


def _checks(given: Mapping[str, Any]) -> CheckSettings:
    """Code is known here by its name alone, and never loaded: see `Settings.override`."""
    for name in ("check", "compare"):
        if not isinstance(given.get(name), UserCode | None):
            raise InputError(f"`{name}` must be {_TAKES_CODE[name][1]}.")
    return group_of(
        CheckSettings, {k: str(v) if isinstance(v, UserCode) else v for k, v in given.items()}
    )


def _method_and_strategy(given: Mapping[str, Any]) -> tuple[MethodSettings, ChosenStrategy]:
    named = given.get("strategy", DEFAULT_STRATEGY)
    is_code = isinstance(named, UserCode)
    name = named.name if is_code else strategy_named(named)
    method = group_of(MethodSettings, {**given, "strategy": name})
    values = group_of(StrategySettings, given).model_dump(exclude_unset=True)
    values |= {setting: getattr(method, setting) for setting in SHARED & given.keys()}
    strategy = ChosenStrategy(named.value if is_code else STRATEGIES[name], values)
    own = {setting: strategy.parameters[setting] for setting in SHARED & strategy.parameters.keys()}
    if name in ONE_CHAIN and not is_code:
        own["k"] = 1  # Whatever is given, so that one `k` can serve a whole comparison.
    return method.model_copy(update=own), strategy


def group_of(group: type[G], given: Mapping[str, Any]) -> G:
    try:
        return group(**{name: given[name] for name in group.model_fields if name in given})
    except ValidationError as error:
        raise InputError(_explain(error)) from None


def _explain(error: ValidationError) -> str:
    """Never with the value, which may be a key."""
    problems = error.errors()
    # A union reports each branch under a made-up name.
    path = [p for p in problems[0]["loc"] if isinstance(p, str) and p.isidentifier()]
    if problems[0]["type"] == "extra_forbidden":
        return f"There is no setting `{'.'.join(path)}`; docs/settings.md lists them all."
    branches = [p for p in problems if p["loc"][:1] == problems[0]["loc"][:1]]
    causes = dict.fromkeys(p["msg"].removeprefix("Value error, ") for p in branches)
    cause = ", or ".join(text.replace("Input should", "it should") for text in causes)
    subject = f"The setting `{'.'.join(path)}` is" if path else "The settings are"
    return f"{subject} not valid: {cause[:1].lower()}{cause[1:]}."


def check_names(given: Iterable[str], also: Collection[str] = ()) -> None:
    for name in given:
        if name not in NAMES and name not in also:
            hint = _suggestion(name, {*NAMES, *also}) or "docs/settings.md lists them all."
            raise InputError(f"There is no setting `{name}`; {hint}")


def _stated(given: Mapping[str, Any]) -> dict[str, Any]:
    """`None` unsets a setting that may be unset, and leaves any other as it was."""
    check_names(given)
    return {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in given.items()
        if value is not None or name in _OPTIONAL
    }


def _suggestion(name: str, known: Collection[str]) -> str | None:
    close = get_close_matches(name, sorted(known), n=1, cutoff=0.7)
    return f"did you mean `{close[0]}`?" if close else None
