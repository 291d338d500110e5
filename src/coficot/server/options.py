"""The operator's choices that are not settings of the solver, and the files that hold some."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError

from coficot.errors import InputError
from coficot.jobs.settings import JobSettings
from coficot.solver.config_file import read_tables

KEY_VARIABLE = "COFICOT_API_KEY"

_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://[^/\s]+|\*")


@dataclass(frozen=True)
class Caller:
    name: str
    key: str = field(default="", repr=False)
    tokens_per_hour: int | None = None
    metrics: bool = False
    """May read `/metrics`, which shows every caller's use."""


@dataclass(frozen=True)
class ServeOptions:
    max_body_mb: float
    max_requests: int
    tokens_per_hour: int
    key: str | None = field(default=None, repr=False)
    no_key: bool = False
    """The operator has chosen to serve anyone who can reach the port."""
    log_prompts: bool = False
    callers: tuple[Caller, ...] = ()
    keys_file: Path | None = None
    origins: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    profiles: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)
    job: JobSettings = field(default_factory=JobSettings)
    allow_fields: frozenset[str] = frozenset()
    trace_store: Path | None = None
    trace_store_mb: float = 100
    otel: bool = False

    def __post_init__(self) -> None:
        if self.has_keys and self.no_key:
            raise InputError(f"--no-key contradicts {KEY_VARIABLE} and --keys; drop one of them.")
        keys = [caller.key for caller in self.callers] + [self.key]
        if len(set(keys)) < len(keys):
            raise InputError("Two callers have the same key; give each its own.")
        for origin in self.origins:
            if not _ORIGIN.fullmatch(origin):
                raise InputError(f"{origin!r} is no origin; write one as https://app.example.")
        if "*" in self.origins and not self.has_keys:
            raise InputError(
                f"Any site could spend your tokens; name origins, or set {KEY_VARIABLE}."
            )

    @property
    def has_keys(self) -> bool:
        return bool(self.key or self.callers)

    @property
    def default_caller(self) -> Caller:
        """Whoever sends the key in the environment, or anyone where there are no keys."""
        return Caller("default", self.key or "", metrics=True)


class _CallerTable(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    key: SecretStr | None = None
    key_env: str | None = None
    tokens_per_hour: int | None = Field(default=None, ge=1)
    metrics: bool = False


def read_callers(path: Path) -> tuple[Caller, ...]:
    """No error quotes a value, which may be a key."""
    callers = []
    for name, table in read_tables(path).items():
        try:
            given = _CallerTable.model_validate(table)
        except ValidationError as error:
            raise InputError(
                f"In {path}, `{error.errors()[0]['loc'][0]}` of [{name}] is not valid; a caller "
                "has `key` or `key_env`, and may have `tokens_per_hour` and `metrics`."
            ) from None
        key = given.key.get_secret_value() if given.key else os.environ.get(given.key_env or "", "")
        if not key.strip():
            raise InputError(f"In {path}, [{name}] has no key; set `key`, or `key_env`'s variable.")
        if name == "default":
            raise InputError(f"In {path}, rename [default], which is {KEY_VARIABLE}'s caller.")
        callers.append(Caller(name, key.strip(), given.tokens_per_hour, given.metrics))
    return tuple(callers)
