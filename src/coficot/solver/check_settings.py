"""The settings that name checks, and the checks that they give one question."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from coficot.checks.functions import FunctionCheck
from coficot.checks.python import PythonTests
from coficot.checks.python.template import filled
from coficot.checks.sql import DatabaseCheck
from coficot.config import SettingsGroup
from coficot.errors import InputError
from coficot.method.checking import Check
from coficot.records import Kind
from coficot.solver.user_code import UserCode

_COLUMN = re.compile(r"\{([^{}]+)\}")


class CheckSettings(SettingsGroup):
    check: str | None = None
    """Your own `f(value, row)`, as `file.py:name` or `module:name`. `True` accepts an answer,
    `None` lets it vote, and `False` or a text rejects it."""
    compare: str | None = None
    """Your own `f(value, row)` that gives what two answers must share to agree."""
    database: str | None = None
    """A SQLite file that each query is run on. It may hold a `{column}` of the row."""
    show_values: int = Field(default=0, ge=0, le=100)
    """How many example texts of each column of `database` the model sees. Any number also lets
    feedback name the values nearest to one that matches no row."""
    tests: str | None = None
    """Python tests that a program must pass: a `.py` file or text, which may hold a `{column}`
    of the row."""
    check_seconds: float = Field(default=10, gt=0, le=3600)
    """The longest that one check of one answer may take."""
    on_rejection: Literal["auto", "repair", "resample"] = "auto"
    """What `adaptive` does about a rejected chain. `auto` repairs while the feedback is news."""
    hide_rejected: bool = False
    """A repair sees the feedback, but not the rejected reply."""

    @property
    def kind(self) -> Kind | None:
        return "sql" if self.database else "code" if self.tests else None

    @property
    def shown(self) -> dict[str, Any]:
        """A trace may reach the endpoint's callers, who must see neither the tests nor a path."""
        shown = self.model_dump(exclude_defaults=True)
        return shown | dict.fromkeys(shown.keys() & {"database", "tests"}, True)

    def database_for(self, row: Mapping[str, Any]) -> DatabaseCheck | None:
        if not self.database:
            return None
        path = _COLUMN.sub(lambda match: _file_name(row, match[1]), self.database)
        return DatabaseCheck(Path(path).expanduser(), self.check_seconds, self.show_values)

    def checks_for(self, row: Mapping[str, Any], code: Mapping[str, UserCode]) -> list[Check]:
        """The built-in ones come first, so that the user's never sees what they reject."""
        checks: list[Check | None] = [self.database_for(row)]
        if self.tests:
            source = filled(self.tests, row.keys(), partial(_cell, row))
            checks.append(PythonTests(source, self.check_seconds))
        for name in ("check", "compare"):
            if own := code.get(name):
                checks.append(FunctionCheck(own.value, row, self.check_seconds, name == "compare"))
        return [check for check in checks if check]


def _cell(row: Mapping[str, Any], column: str) -> str:
    if row.get(column) in (None, ""):
        raise InputError(f"A check needs the column {column!r:.60}, which this question lacks.")
    value = row[column]
    return "\n".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _file_name(row: Mapping[str, Any], column: str) -> str:
    """A cell chooses among the user's files, and must not lead out of their folder."""
    if re.search(r"[/\\\0]|^\.\.$|^~", name := _cell(row, column)):
        raise InputError(f"The column {column!r:.60} must hold a file's name, without a folder.")
    return name
