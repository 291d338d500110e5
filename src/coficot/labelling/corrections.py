"""What a person decided on the review page. It replaces answers, and never sets a threshold."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from coficot.errors import InputError
from coficot.labelling.paths import RunPaths
from coficot.solver import Settings
from coficot.solver.grading import TIE
from coficot.tables import limits, quote


@dataclass(frozen=True, slots=True)
class Correction:
    id: str
    """The row's `content_id`."""
    row: int
    """Where it stood, for people who read the file."""
    answer: str


@dataclass(frozen=True, slots=True)
class _CorrectionsFile:
    format: Literal[1]
    corrections: list[Correction]


def read_corrections(paths: RunPaths, settings: Settings) -> dict[str, Correction]:
    """By id. A file that is named wins over the one beside the output."""
    files = [paths.corrections] if os.access(paths.corrections, os.F_OK) else []
    files += filter(None, [paths.own_corrections])
    return {own.id: _checked(own, file, settings) for file in files for own in _read(file)}


def _read(path: Path) -> list[Correction]:
    with limits.open_text(path, limits.MAX_DOCUMENT_BYTES) as file:
        text = file.read()
    try:
        return TypeAdapter(_CorrectionsFile).validate_json(text).corrections
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "the text"
        raise InputError(
            f"{path} is not a format 1 file of corrections ({place}: {problem['msg']}); "
            "save it again from the review page."
        ) from None


def _checked(own: Correction, file: Path, settings: Settings) -> Correction:
    declared, text = settings.answer.declared, own.answer.strip()
    if declared and (answer := declared.parse(text)):
        return Correction(own.id, own.row, answer.text)
    if text and (declared is None or (settings.answer.swap and text == TIE)):
        return Correction(own.id, own.row, text)
    raise InputError(
        f"{file} gives row {own.row} the answer {quote(text)}, which is not "
        f"{declared.form if declared else 'an answer'}; correct or remove it."
    )
