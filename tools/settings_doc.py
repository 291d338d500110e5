"""Rewrites the reference half of docs/settings.md from the settings' own docstrings.

python tools/settings_doc.py
"""

import ast
import inspect
import json
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from textwrap import dedent

from coficot.config import SettingsGroup
from coficot.jobs.settings import JobSettings
from coficot.method.prompts import Prompts
from coficot.solver.presets import DEFAULT_STRATEGY, STRATEGIES
from coficot.solver.settings import GROUPS

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
MARKER = "<!-- The rest of this page is written by tools/settings_doc.py. -->\n"

_TITLES = {
    "ModelSettings": "Models",
    "AnswerSettings": "Answer type",
    "JobSettings": "Tables",
    "CheckSettings": "Checks",
    "MethodSettings": "Method",
    "ServerSettings": "Server",
    "LocalSettings": "Embedded model",
    "RewardSettings": "Reward models",
}
_TYPES = {"boolean": "true or false", "string": "text", "object": "table", "array": "list"}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def current_page() -> str:
    written, _, _ = PAGE.read_text(encoding="utf-8").partition(MARKER)
    return written + MARKER + "".join(f"\n{block}\n" for block in _reference())


def _reference() -> Iterator[str]:
    for group in (JobSettings, *GROUPS):
        yield f"## {_TITLES.get(group.__name__, group.__name__)}"
        yield _table(("Setting", "Takes", "Default", "Meaning"), _rows(group))
    yield "## Strategies"
    yield "Each is the defaults above with these changes."
    yield _table(
        ("Strategy", "Sets"),
        (
            (f"`{name}`", ", ".join(f"`{k} = {json.dumps(v)}`" for k, v in preset.items()))
            for name, preset in STRATEGIES.items()
        ),
    )
    yield "## Prompts"
    yield f"{Prompts.__doc__} One with `{{question}}` takes the question's place."
    yield _table(
        ("Name", "Default"),
        ((f"`prompts.{name}`", f"`{json.dumps(text)}`") for name, text in Prompts()),
    )


def _rows(group: type[SettingsGroup]) -> Iterator[tuple[str, ...]]:
    schemas = group.model_json_schema()["properties"]
    docstrings = _docstrings(group)
    for name in group.model_fields:
        if name not in docstrings:
            raise SystemExit(f"The setting {name} needs a docstring.")
        default = DEFAULT_STRATEGY if name == "strategy" else schemas[name].get("default")
        shown = "" if default is None or isinstance(default, dict) else f"`{json.dumps(default)}`"
        yield f"`{name}`", _takes(schemas[name]), shown, " ".join(docstrings[name].split())


def _docstrings(group: type[SettingsGroup]) -> dict[str, str]:
    """Pydantic can read them too, but would do so at every start."""
    classes = (own for own in group.__mro__[::-1] if issubclass(own, SettingsGroup))
    return {
        field.target.id: text.value.value
        for own in classes
        for field, text in pairwise(ast.parse(dedent(inspect.getsource(own))).body[0].body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def _takes(schema: dict) -> str:
    if "anyOf" in schema:
        return " or ".join(_takes(one) for one in schema["anyOf"] if one.get("type") != "null")
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if "prefixItems" in schema:
        return f"{len(schema['prefixItems'])} {schema['prefixItems'][0]['type']}s"
    kind = schema.get("type", "object")
    bounds = [f"{sign} {schema[bound]:g}" for bound, sign in _BOUNDS.items() if bound in schema]
    return f"{_TYPES.get(kind, kind)} {', '.join(bounds)}".strip()


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [header, ("---",) * len(header), *rows]
    return "\n".join(
        f"| {' | '.join(cell.replace('|', '&#124;') for cell in line)} |" for line in lines
    )


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
