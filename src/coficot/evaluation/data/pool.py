"""The pool format: JSON Lines, with a question and its recorded samples on each line."""

import gzip
import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from coficot.errors import InputError
from coficot.evaluation.data.problem import Problem, UniqueIds, accepted_answers, kind_at
from coficot.files import atomic_write
from coficot.tables import HeaderFinder, Row, quote, read_json_lines, text_at
from coficot.tables.rows import encodable

FORMAT = 1
MAX_TOKENS = 10**9
_FIELDS = {"text", "answer", "tokens", "logprob", "score", "source"}


@dataclass(frozen=True, slots=True)
class Sample:
    """One recorded chain: its text, its extracted answer, or both."""

    text: str | None = None
    answer: str | None = None
    has_answer_field: bool = False
    """Whether `answer` holds even if it is `None`. If not, the answer is to be found in `text`."""
    tokens: int | None = None
    logprob: float | None = None
    """The mean over its tokens."""
    score: float | None = None
    source: str | None = None
    """The model or prompt that wrote it, which `--panel` may name."""

    def __post_init__(self) -> None:
        if self.answer is not None or self.text is None:
            object.__setattr__(self, "has_answer_field", True)


@dataclass(frozen=True, slots=True)
class PoolEntry:
    problem: Problem
    samples: tuple[Sample, ...]


def read_pool(path: str | Path, encoding: str | None = None) -> Iterator[PoolEntry]:
    """Yield a pool's questions one at a time. A fault is raised when its line is reached."""
    ids, empty = UniqueIds(), True
    for row in read_json_lines(Path(path), HeaderFinder("question"), encoding):
        empty = False
        yield _entry(_lower_case(row), ids)
    if empty:
        raise InputError(f"{path} holds no questions; a pool has one on each line.")


def write_pool(path: str | Path, entries: Iterable[PoolEntry]) -> None:
    """Write a pool, gzipped if its name ends in `.gz`. It appears whole or not at all."""
    path = Path(path)
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with (
        atomic_write(path, "free some space or choose another path") as partial,
        opener(partial, "wt", encoding="utf-8", newline="\n") as out,
    ):
        out.writelines(map(_line, entries))


def _line(entry: PoolEntry) -> str:
    samples = [_fields(sample) for sample in entry.samples]
    line = {"format": FORMAT, **asdict(entry.problem), "samples": samples}
    if not entry.problem.aliases:
        del line["aliases"]
    return encodable(json.dumps(line, ensure_ascii=False)) + "\n"


def _fields(sample: Sample) -> dict[str, Any]:
    names = ("text", "answer", "tokens", "logprob", "score", "source")
    return {
        name: value
        for name in names
        if (value := getattr(sample, name)) is not None
        or (name == "answer" and sample.has_answer_field)
    }


def _lower_case(row: Row) -> Row:
    """So that `Tokens` is not skipped as an unknown field. The exact name comes first."""
    if row.cells.keys() <= _FIELDS:
        return row
    return Row(row.place, {**{k.strip().lower(): v for k, v in row.cells.items()}, **row.cells})


def _entry(row: Row, ids: UniqueIds) -> PoolEntry:
    version = row.cells.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise row.error(f"this is pool format {version}, not {FORMAT}; upgrade coficot.")
    question = text_at(row, "question")
    if question is None:
        raise row.error("'question' is missing or empty; every line of a pool needs one.")
    samples = row.cells.get("samples")
    if not isinstance(samples, list) or not samples:
        raise row.error(
            f"'samples' is {'missing' if samples is None else quote(samples)}; a pool lists "
            'recorded samples for each question, such as [{"text": "... The answer is 18."}].'
        )
    accepted = accepted_answers(row, "answer")
    gold, aliases = next(iter(accepted), None), (*accepted[1:], *accepted_answers(row, "aliases"))
    problem = Problem(
        ids.take(row, text_at(row, "id")), question, gold, kind_at(row, "kind"), aliases
    )
    return PoolEntry(
        problem,
        tuple(
            _usual_sample(fields) or _sample(fields, f"{row.place}, samples[{i}]")
            for i, fields in enumerate(samples)
        ),
    )


def _usual_sample(fields: object) -> Sample | None:
    """The large pools hold only short answers and token counts, which need no converting."""
    if not (isinstance(fields, dict) and len(fields) == 2):
        return None
    answer, tokens = fields.get("answer"), fields.get("tokens")
    if type(tokens) is int and 0 <= tokens <= MAX_TOKENS and type(answer) is str:
        is_tidy = len(answer) < 100 and answer.isascii() and answer.isprintable()
        return Sample(None, answer.strip() or None, True, tokens) if is_tidy else None
    return None


def _sample(fields: object, place: str) -> Sample:
    if not isinstance(fields, dict):
        raise InputError(f'{place}: {quote(fields)} is not an object; write {{"text": ...}}.')
    row = _lower_case(Row(place, fields))
    text = row.cells.get("text")
    if text is None and "answer" not in row.cells:
        raise row.error("it has neither 'text' nor 'answer'; give one or both.")
    if not isinstance(text, str | None):
        raise row.error(f"'text' is {quote(text)}; it must be a string.")
    tokens = _number(row, "tokens", 0, MAX_TOKENS, "a whole number from 0")
    if tokens is not None and not tokens.is_integer():
        raise row.error(f"'tokens' is {tokens}; it must be a whole number from 0.")
    return Sample(
        text=None if text is None else encodable(text),
        answer=text_at(row, "answer"),
        has_answer_field="answer" in row.cells,
        tokens=None if tokens is None else int(tokens),
        logprob=_number(row, "logprob", -1e300, 0, "a mean log-probability, 0 or below"),
        score=_number(row, "score", 0, 1, "a number from 0 to 1"),
        source=(text_at(row, "source") or "").strip() or None,
    )


def _number(row: Row, field: str, low: float, high: float, expected: str) -> float | None:
    value = row.cells.get(field)
    if value is None:
        return None
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not low <= number <= high:
        raise row.error(f"'{field}' is {quote(value)}; it must be {expected}, or null.")
    return number
