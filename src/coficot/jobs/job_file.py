"""A saved job's record, `job.json`. It holds no key, address or code, and loading it runs none."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from coficot.errors import InputError
from coficot.solver.answer_settings import AnswerSettings
from coficot.solver.method_settings import MethodSettings
from coficot.solver.named_strategies import STRATEGIES
from coficot.solver.settings import Settings
from coficot.solver.strategy_settings import StrategySettings

FORMAT = 1
RECORD, ARRAYS = "job.json", "job.npz"
LARGEST_RECORD = 1 << 28

_SAVED = {
    *AnswerSettings.model_fields,
    *MethodSettings.model_fields,
    *StrategySettings.model_fields,
}
_NOT_SAVED = ("database", "tests", "extra_body", "judge", "members", "orm", "prm", "probe")
"""They shape the answers too, but name files or servers, or may hold keys."""


@dataclass(frozen=True, kw_only=True)
class NewRowsPromise:
    max_error: float
    against: str
    threshold: float
    graded: int
    graded_accepted: int
    graded_errors: int


@dataclass(frozen=True)
class Audited:
    """The rows that new ones are taken to be like."""

    rows: int = 0
    reaching: int = 0
    """The promise's threshold."""
    labels: Mapping[str, int] = field(default_factory=dict)
    promise: NewRowsPromise | None = None


@dataclass(frozen=True, kw_only=True)
class Stages:
    """The choices that the job's own table led to."""

    embedder: str | None = None
    examples: Sequence[tuple[str, str]] = ()
    taught: Mapping[str, str] = field(default_factory=dict)
    """People's answers, by `content_id`. The audit saw equal rows get them."""
    shortlists: bool = False
    least_learned: float | None = None
    """The learner's confidence from which a row needs no call."""
    has_one_call: bool = False
    resamples_doubtful: bool = False
    resamples_unranked: bool = False
    usual_accuracy: float | None = None
    usual_support: float = 1.0


@dataclass(frozen=True, kw_only=True)
class JobRecord:
    format: int = FORMAT
    settings: Mapping[str, Any]
    needs: Mapping[str, str | None] = field(default_factory=dict)
    """The settings that the user must give again, each with a hash of its code if it has any."""
    model: str
    chosen_model: str | None = None
    """The setting, if the user gave it."""
    on_a_server: bool
    stages: Stages
    audited: Audited = field(default_factory=Audited)
    answers: str = ""
    """A hash of its own table's."""
    arrays: str = ""
    """The SHA-256 of that file."""


def saved_settings(prompt: str | None, settings: Settings) -> dict[str, Any]:
    """Those that were given and shape an answer, in one spelling."""
    given = settings.given.keys() - settings.code.keys()
    answer = {name: own for name, own in settings.answer.shown.items() if name not in settings.code}
    own = settings.method.model_dump(mode="json", include=given, exclude_none=True)
    own |= settings.strategy_settings.model_dump(mode="json", exclude_unset=True)
    plain: dict[str, Any] = json.loads(json.dumps({"prompt": prompt, **answer, **own}))
    return plain


def needed_settings(settings: Settings) -> dict[str, str | None]:
    others = dict.fromkeys(name for name in _NOT_SAVED if settings.given.get(name))
    return others | {name: code.digest for name, code in settings.code.items()}


def read_record(folder: str | os.PathLike[str]) -> JobRecord:
    path = Path(folder).expanduser() / RECORD
    try:
        with path.open("rb") as file:
            table = json.loads(file.read(LARGEST_RECORD))
        if isinstance(version := table["format"], int) and version > FORMAT:
            raise InputError(f"{path} has format {version}, which is newer; upgrade coficot.")
        record = TypeAdapter(JobRecord).validate_python(table)
    except OSError as error:
        raise InputError(
            f"{folder} holds no saved job ({error.strerror}); give the store of a finished run, "
            "such as out.csv.coficot."
        ) from error
    except (ValueError, RecursionError, LookupError, TypeError, ValidationError):
        raise InputError(f"{path} is damaged; run its table again, or copy it anew.") from None
    if unsafe := [name for name, value in record.settings.items() if not _is_data(name, value)]:
        raise InputError(f"{path} sets `{unsafe[0]:.60}` as no saved job does; copy it anew.")
    return record


def with_saved(given: Mapping[str, Any]) -> dict[str, Any]:
    """The user's settings, over those of the job that `job` names."""
    if not isinstance(folder := given.get("job"), str | os.PathLike):
        return dict(given)
    record = read_record(folder)
    model = {"model": record.chosen_model} if record.chosen_model else {}
    return {**model, **record.settings, **{n: v for n, v in given.items() if v is not None}}


def check_settings(record: JobRecord, prompt: str | None, settings: Settings) -> None:
    """Before any call. With other settings it would be another job."""
    now, needs = saved_settings(prompt, settings), needed_settings(settings)
    for name in sorted({*now, *record.settings, *needs, *record.needs}):
        if name in record.needs and name not in needs:
            raise InputError(f"A saved job does not hold its `{name}`; give that setting again.")
        if now.get(name) != record.settings.get(name) or (name in needs) > (name in record.needs):
            raise InputError(f"The saved job has settled `{name}` already; leave it out.")
    if record.on_a_server and not settings.server.base_url:
        raise InputError(
            f"A saved job holds no address, and this one asks {record.model} on a server; give "
            "--base-url."
        )


def _is_data(name: str, value: Any) -> bool:
    """As text, these three could name a file or some code."""
    if name == "strategy":
        return isinstance(value, str) and value in STRATEGIES
    if name in ("labels", "schema"):
        return isinstance(value, list | dict)
    return name == "prompt" or name in _SAVED
