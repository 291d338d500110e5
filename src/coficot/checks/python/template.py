"""Tests with a row's cells in them, such as `{test}\\ncheck({entry_point})`."""

import ast
import re
from collections.abc import Callable, Collection
from contextlib import suppress

from coficot.answers.declared.code import parse_python

_COLUMN = re.compile(r"\{([^{}\n]+)\}")
_PART = re.compile(
    r"""(?P<text>(?P<prefix>\b[a-zA-Z]{1,2})?(?P<quote>\'\'\'|\"\"\"|['"])"""
    r"""(?:\\.|[^\\])*?(?P=quote))"""
    r"|(?P<newline>\\n)|#(?:(?!\\n)[^\n])*|\{(?P<column>[^\W\d][\w .-]*)\}",
    re.DOTALL,
)


def filled(template: str, columns: Collection[str], cell: Callable[[str], str]) -> str:
    """Braces that are Python's own, as in a set or an f-string, stay as they are."""
    if whole := _COLUMN.fullmatch(template):
        return cell(whole[1])
    own = _own_names(template)

    def in_text(match: re.Match[str]) -> str:
        if match[1] not in columns or match[1] in own:
            return match[0]
        return re.sub("['\"]", r"\\\g<0>", cell(match[1]).encode("unicode_escape").decode())

    def part(match: re.Match[str]) -> str:
        if match["newline"]:  # A shell passes these two characters on as they are.
            return "\n"
        if match["text"]:
            return match[0] if match["prefix"] else _COLUMN.sub(in_text, match[0])
        if (name := match["column"]) is None or name in own:
            return match[0]
        is_a_line = re.search(rf"(^|\\n){re.escape(match[0])}($|\\n)", template, re.MULTILINE)
        is_misspelt = columns and name.isidentifier() and name[0].islower()
        return cell(name) if name in columns or is_a_line or is_misspelt else match[0]

    return _PART.sub(part, template)


def _own_names(template: str) -> set[str]:
    """The variables that the tests set."""
    with suppress(SyntaxError):
        nodes = list(ast.walk(parse_python(template)))
        stored = (own for own in nodes if isinstance(own, ast.Name) and type(own.ctx) is ast.Store)
        return {own.id for own in stored} | {own.arg for own in nodes if isinstance(own, ast.arg)}
    return set()
