"""Rewrites the reference half of docs/settings.md from the settings' own docstrings.

python tools/settings_doc.py
"""

import ast
import inspect
import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from textwrap import dedent

from coficot.config import SettingsGroup
from coficot.jobs.settings import JobSettings
from coficot.solver.named_strategies import STRATEGIES, ChosenStrategy
from coficot.solver.settings import GROUPS
from coficot.solver.strategy_settings import StrategySettings

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
MARKER = "<!-- The rest of this page is written by tools/settings_doc.py. -->\n"

_TITLES = {
    "ModelSettings": "Models",
    "AnswerSettings": "Answer type",
    "JobSettings": "Tables",
    "CheckSettings": "Checks",
    "MethodSettings": "Method",
    "StrategySettings": "Strategies",
    "ServerSettings": "Server",
    "LocalSettings": "Embedded model",
    "RewardSettings": "Reward models",
}


def current_page() -> str:
    written, _, _ = PAGE.read_text(encoding="utf-8").partition(MARKER)
    return written + MARKER + "".join(f"\n{block}\n" for block in _reference())


def _reference() -> Iterator[str]:
    for group in (JobSettings, *GROUPS):
        yield f"## {_TITLES.get(group.__name__, group.__name__)}"
        if group is StrategySettings:
            yield from _strategies()
        else:
            yield _table(("Setting", "Meaning"), _rows(group))
    yield "## Prompts"
    yield (
        "`prompts.NAME` replaces one of [the templates](../src/coficot/method/prompts.py), such as "
        "`solve`. One with `{question}` takes the question's place."
    )


def _strategies() -> Iterator[str]:
    """The defaults are read from the functions."""
    paper, adaptive = (ChosenStrategy(STRATEGIES[n], {}).parameters for n in ("paper", "adaptive"))
    changes = ", ".join(
        f"`{name}={_compact(value)}`"
        for name, value in adaptive.items()
        if value is not None and name != "settled_confidence" and paper.get(name) != value
    )
    yield (
        "A strategy says which of these it ignores. The defaults below are `paper`'s, and "
        f"`adaptive` has {changes}."
    )
    yield _table(("Setting", "Meaning"), _rows(StrategySettings, paper))


def _rows(
    group: type[SettingsGroup], defaults: Mapping[str, object] | None = None
) -> Iterator[tuple[str, ...]]:
    schemas = group.model_json_schema()["properties"]
    docstrings = _docstrings(group)
    for name in group.model_fields:
        if name not in docstrings:
            raise SystemExit(f"The setting {name} needs a docstring.")
        default = (defaults or {}).get(name, schemas[name].get("default"))
        shown = "" if default is None or default in ({}, []) else f"={_compact(default)}"
        meaning = " ".join(docstrings[name].split())
        others = (f"`{own}`" for own in _choices(schemas[name]) if own != default)
        if choices := ", ".join(own for own in others if own not in meaning):
            meaning += f" {'Also' if default or '`' in meaning else 'Takes'} {choices}."
        yield f"`{name}{shown}`", meaning


def _docstrings(group: type[SettingsGroup]) -> dict[str, str]:
    """Pydantic can read them too, but would do so at every start."""
    classes = (own for own in group.__mro__[::-1] if issubclass(own, SettingsGroup))
    return {
        field.target.id: text.value.value
        for own in classes
        for field, text in pairwise(ast.parse(dedent(inspect.getsource(own))).body[0].body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def _choices(schema: dict) -> list[str]:
    return [value for one in schema.get("anyOf", [schema]) for value in one.get("enum", ())]


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [
        f"| {' | '.join(cell.replace('|', '&#124;') for cell in line)} |"
        for line in (header, *rows)
    ]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
