"""What a stored result depends on, and so when it must be worked out again.

That is what the user chose, and never coficot's own source or defaults: an upgrade changes no
finished result.
"""

import glob
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

from coficot.backends.base import Identity
from coficot.batch.work import VariantInfo, digest
from coficot.files import file_sha256
from coficot.records import Trace
from coficot.solver import Settings
from coficot.solver.settings import PER_QUESTION

_TYPES = ("labels", "schema")
"""As code they are known by what they declare, even if they were given in Python."""


@dataclass(frozen=True, slots=True)
class Provenance:
    settings: Mapping[str, Any]
    """Those that the user gave, and that shape a result."""
    models: Mapping[str, Identity]
    """By role, without their addresses: a server carries a reply, but does not shape it."""
    sources: Mapping[str, str | None]
    """A hash of the database, and of each setting's code. `None` for an object given in Python."""
    seed: int

    @classmethod
    def of(cls, info: VariantInfo, settings: Settings) -> Self:
        given = {*settings.given, "strategy"}
        stated = {n: v for n, v in info.settings.items() if n.partition(".")[0] in given}
        models = {"model": info.model, **info.other_models}
        sources = {name: code.digest for name, code in settings.code.items()}
        if files := _databases(settings):
            stated.pop("database", None)
            sources["database"] = digest(*map(file_sha256, files))
        return cls(
            stated,
            {role: replace(own, server=None) for role, own in models.items() if own},
            {name: own for name, own in sources.items() if own or name not in _TYPES},
            settings.method.seed,
        )

    @property
    def key(self) -> str:
        models = {role: (m.model, m.revision, m.settings) for role, m in self.models.items()}
        return digest(self.settings, models, self.sources, self.seed)

    @property
    def unknown_code(self) -> list[str]:
        """Nothing tells whether these have changed."""
        return [name for name, own in self.sources.items() if own is None]

    def changes_since(self, before: Self) -> Iterator[str]:
        """For a user who expects merely to resume."""
        if models := _differing(before.models, self.models):
            old = before.models.get(models[0])
            unused = f", so the samples of {old.model} are not used" if old else ""
            yield f"A model or its settings changed{unused}."
        seed = ["seed"] * (before.seed != self.seed)
        for what, names in (
            ("Settings", _differing(before.settings, self.settings) + seed),
            ("Your code or database", _differing(before.sources, self.sources)),
        ):
            if names:
                yield (
                    f"{what} changed ({', '.join(names)}), so results are made anew, from stored "
                    "calls where those still fit."
                )


@dataclass(frozen=True, slots=True)
class OlderResults:
    """Of release 0.1, which kept no provenance. Their traces say most of it."""

    model: Identity | None
    written: float
    """When that release last wrote to the store."""

    def fit(
        self, traces: Iterator[Trace], now: Provenance, info: VariantInfo, settings: Settings
    ) -> bool:
        if (trace := next(traces, None)) is None:
            return False
        if not self.model or replace(self.model, server=None) != now.models.get("model"):
            return False
        code = (c.root / path for c in settings.code.values() if c.root for path in c.sources)
        if any(file.stat().st_mtime > self.written for file in (*code, *_databases(settings))):
            return False
        current = {**info.settings, "seed": now.seed, "model": self.model.model}
        if "database" in current:
            current["database"] = True
        # A trace showed these whether or not they were given.
        shown = {*trace.settings} - ({"k", "orm", "prm"} - now.settings.keys())
        given = now.settings.keys() & PER_QUESTION - {"strategy", "database"}
        return (
            trace.strategy == settings.method.strategy
            and trace.settings.get("k") == current.get("k", trace.settings.get("k"))
            and (trace.charged_cost is None) == (settings.prices.price_input is None)
            and all(trace.settings.get(name) == current.get(name) for name in shown | given)
            and _escalated(chain([trace], traces)) in (None, "escalate" in now.models)
        )


def _escalated(traces: Iterator[Trace]) -> bool | None:
    """Whether there was a stronger model. `None` if no question would have gone to it."""
    found = {trace.escalated for trace in traces if trace.unsettled or trace.escalated}
    return max(found, default=None)


def _differing(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))


def _databases(settings: Settings) -> list[Path]:
    """All that a `{column}` in the name could choose, each with its write-ahead log."""
    if not (name := settings.checks.database):
        return []
    pattern = re.sub(r"\{[^{}]+\}", "*", glob.escape(str(Path(name).expanduser())))
    found = sorted(glob.glob(pattern) + glob.glob(f"{pattern}-wal"))  # noqa: PTH207
    return [file for file in map(Path, found) if file.is_file() and file.stat().st_size]
