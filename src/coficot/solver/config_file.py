"""Settings in files: a TOML config, and the schema or the tests that a setting names."""

import json
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from coficot.errors import InputError

FORMAT = 1
LARGEST_FILE = 1 << 20
OTHER_MODELS = ("judge", "escalate")


def read_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    return respelled(_read_toml(path), f"The config {path}")


def read_tables(path: str | os.PathLike[str]) -> dict[str, dict[str, Any]]:
    """A file that holds only named tables, whose names are data."""
    tables = _read_toml(path)
    if not tables or not all(isinstance(table, dict) for table in tables.values()):
        raise InputError(f"{path} must hold only tables; start each with a line such as [name].")
    return {name: respelled(table, f"[{name}] in {path}") for name, table in tables.items()}


def read_text(path: str | os.PathLike[str], what: str) -> str:
    try:
        with Path(path).expanduser().open(encoding="utf-8-sig") as file:
            text = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"The {what} {path} is not UTF-8 text; save it as UTF-8.") from error
    if len(text) > LARGEST_FILE:
        raise InputError(f"The {what} {path} is over 1 MiB; is it the right file?")
    return text


def _read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    text = read_text(path, "config")
    try:
        table = tomllib.loads(text)
        repr(table)  # A hexadecimal number of any length is read, but could not be shown.
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"The config {path} is not valid TOML: {error}.") from error
    except ValueError as error:  # Python converts no integer of over 4,300 digits.
        raise InputError(f"The config {path} has a number that is too long; shorten it.") from error

    spelled = next((key for key in table if setting_name(key) == "format"), "format")
    version = table.pop(spelled, FORMAT)
    if type(version) is not int or not 1 <= version < 1000:
        raise InputError(
            f"In the config {path}, `format` must be a whole number from 1, without quotes; "
            f"write format = {FORMAT}."
        )
    if version > FORMAT:
        raise InputError(
            f"The config {path} has format {version!r}, and this coficot reads format {FORMAT}; "
            "upgrade coficot."
        )
    return table


def read_schema(path: str | os.PathLike[str]) -> Any:
    if Path(path).suffix == ".py":
        raise InputError(f"Name the model in {path} too, as in {path}:Name.")
    text = read_text(path, "schema")
    try:
        schema = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The schema {path} is not valid JSON: {error}.") from error
    if not isinstance(schema, dict):
        raise InputError(f"{path} holds no JSON Schema, which is an object.")
    return schema


def setting_name(spelled: str) -> str:
    """People copy names from the command line, where they have hyphens."""
    return spelled.strip().lower().replace("-", "_")


def respelled(table: Mapping[str, Any], source: str) -> dict[str, Any]:
    """With each setting under its own name. The keys of `headers` and `extra_body` are data."""
    settings = {setting_name(key): value for key, value in table.items()}
    if len(settings) < len(table):
        raise InputError(f"{source} spells one setting in two ways; keep one.")
    for name in (*OTHER_MODELS, "prompts"):
        if isinstance(settings.get(name), Mapping):
            settings[name] = respelled(settings[name], source)
    if isinstance(members := settings.get("members"), Mapping):
        settings["members"] = {
            name: respelled(own, source) if isinstance(own, Mapping) else own
            for name, own in members.items()
        }
    return settings


def layered(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """`over` wins, and tables merge, so that a flag can change one field of a config's table."""
    merged = dict(under)
    for name, value in over.items():
        below = merged.get(name)
        if name in OTHER_MODELS:
            below, value = ({"model": v} if isinstance(v, str) else v for v in (below, value))
        is_whole = name in ("schema", "labels")
        if isinstance(below, Mapping) and isinstance(value, Mapping) and not is_whole:
            value = layered(below, value)
        merged[name] = value
    return merged
