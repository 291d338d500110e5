"""Several strategies in one option: `paper,vote:k=120,mine.py:lead:label=mine`."""

import re
from itertools import takewhile
from typing import Any

from coficot.batch.work import Strategies
from coficot.cli.options import parse_assignment
from coficot.errors import InputError
from coficot.evaluation.comparison_presets import preset
from coficot.solver.config_file import layered
from coficot.solver.named_strategies import DEFAULT_STRATEGY, STRATEGIES
from coficot.solver.settings import load_code, strategy_named
from coficot.solver.user_code import names_code

# A list or a quoted text may hold the separators.
_WHOLE = r'"(?:\\.|[^"\\])*"|\[[^\][]*\]'


def chosen_strategies(named: object, preset_name: str | None = None, k: int = 40) -> Strategies:
    """A preset's rows, and then those of the setting `strategy`: a text, or a list of texts."""
    chosen = {} if preset_name is None else dict(preset(preset_name, k))
    if named is None:
        return chosen or {DEFAULT_STRATEGY: {"strategy": DEFAULT_STRATEGY}}
    texts = named if isinstance(named, list) else [named]
    for text in (part for whole in texts for part in _split(str(whole), ",")):
        label, changes = _parse(text)
        if chosen.setdefault(label, changes) != changes:
            raise InputError(f"Two different strategies are labelled {label!r}; relabel one.")
    if not chosen:
        raise InputError("No strategy is named; give some, such as --strategy adaptive,vote.")
    return chosen


def _parse(text: str) -> tuple[str, dict[str, Any]]:
    parts = _split(text, ":") or [text]
    plain = len(list(takewhile(lambda part: "=" not in part, parts)))
    is_code = names_code(":".join(parts[:plain])) and parts[0].lower() not in STRATEGIES
    name, assignments = (
        (":".join(parts[:plain]), parts[plain:]) if is_code else (parts[0], parts[1:])
    )
    if "=" in name or not all("=" in assignment for assignment in assignments):
        raise InputError(
            f"The strategy {text!r:.80} cannot be read; put a colon before each of its settings, "
            "as in vote:k=120:temperature=0.6."
        )
    changes: dict[str, Any] = {}
    for assignment in assignments:
        changes = layered(changes, parse_assignment(assignment))
    strategy = name if is_code else strategy_named(name)
    label = changes.pop("label", None) or ":".join([strategy, *assignments])
    return str(label), load_code({**changes, "strategy": strategy})


def _split(text: str, separator: str) -> list[str]:
    parts = re.findall(f"(?:{_WHOLE}|[^{separator}])+", text)
    return [part.strip() for part in parts if part.strip()]
