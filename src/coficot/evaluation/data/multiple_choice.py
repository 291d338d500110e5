"""Multiple choice: a row's options, and which of them its gold answer names."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from string import ascii_uppercase as LETTERS

from coficot.evaluation.data.problem import Option, RawProblem, spelled_out
from coficot.tables import Row, as_text, quote, text_at

_LABELLED = re.compile(r"(?:\(([A-Z])\)|([A-Z])(?:\)|[.:]\s))\s*(.+)", re.I | re.S)
_OPT_OUT = "if the file has no options, pass --choices-column ''"


def read_options(row: Row, columns: Sequence[str]) -> tuple[Option, ...]:
    """From one column that lists them, or from a column each. A row may have none."""
    if len(columns) == 1:
        labelled = _listed(row, columns[0])
    else:
        labelled = [(None, row.cells.get(column)) for column in columns]
    texts = [as_text(value, row, columns[0]) or "" for _, value in labelled]
    while texts and not texts[-1]:
        texts.pop()
    if not texts:
        return ()
    if not 2 <= len(texts) <= len(LETTERS) or not all(texts):
        raise row.error(
            f"its options are {quote(texts)}; give 2 to {len(LETTERS)} with none empty, as a JSON "
            f"list, one a line or a column each ({_OPT_OUT})."
        )
    return tuple(
        Option(str(label or letter).strip().upper(), text)
        for (label, _), letter, text in zip(labelled, LETTERS, _unlabel(texts), strict=False)
    )


def _listed(row: Row, column: str) -> list[tuple[object, object]]:
    value = row.cells.get(column)
    if not isinstance(value, list | dict):
        value = _split(text_at(row, column) or "")
    match value:
        case {"label": list(labels), "text": list(texts)} if len(labels) == len(texts):
            return list(zip(labels, texts, strict=True))
        case dict() if {str(label).upper() for label in value} == set(LETTERS[: len(value)]):
            return sorted(value.items(), key=lambda item: item[0].upper())
        case dict():
            return list(value.items())
    return [
        (item.get("label"), item.get("text")) if isinstance(item, dict) else (None, item)
        for item in value
    ]


def _split(text: str) -> list[object] | dict[str, object]:
    """A cell that spells out a list, as JSON or pandas does, or with separators."""
    if (value := spelled_out(text)) is not None:
        return value
    separators = ["\n"] if "\n" in text else [mark for mark in "|;" if mark in text]
    return list(text.split(separators[0])) if len(separators) == 1 else [text]


def _unlabel(texts: list[str]) -> list[str]:
    """Drop `(A)`, `B)` or `C.` from the start, if every option has its own."""
    matches = [match for text in texts if (match := _LABELLED.fullmatch(text))]
    labels = "".join(match[1] or match[2] for match in matches).upper()
    return [match[3] for match in matches] if labels == LETTERS[: len(texts)] else texts


def render(question: str, options: Sequence[Option]) -> str:
    lines = (f"({letter}) {option.text}" for letter, option in zip(LETTERS, options, strict=False))
    return "\n".join((question, *lines))


def _by_label(raw: RawProblem) -> int | None:
    gold = raw.gold or ""
    labels = [option.label for option in raw.options]
    match = _LABELLED.fullmatch(gold)
    label = (match[1] or match[2] if match else gold.strip("().")).upper()
    if label not in labels or (match and match[3] != raw.options[labels.index(label)].text):
        return None
    return labels.index(label)


def _by_text(raw: RawProblem) -> int | None:
    texts = [option.text for option in raw.options]
    gold = raw.gold or ""
    if gold not in texts:
        texts, gold = [text.casefold() for text in texts], gold.casefold()
    return texts.index(gold) if texts.count(gold) == 1 else None


def _by_position(first: int) -> Callable[[RawProblem], int | None]:
    def read(raw: RawProblem) -> int | None:
        number = re.fullmatch(r"([0-9]{1,2})(\.0)?", raw.gold or "")
        index = int(number[1]) - first if number else -1
        return index if 0 <= index < len(raw.options) else None

    return read


_READINGS = {
    "an option's label": _by_label,
    "an option's text": _by_text,
    "a position from 0": _by_position(0),
    "a position from 1": _by_position(1),
}


def with_letters(problems: list[RawProblem]) -> list[RawProblem]:
    """Make each gold a letter, by the one way of naming an option that fits the whole file."""
    asked = [raw for raw in problems if raw.options and raw.gold]
    fits = {name: sum(read(d) is not None for d in asked) for name, read in _READINGS.items()}
    best = max(fits, key=lambda name: fits[name])
    read = _READINGS[best]
    rivals = [] if read is _by_label else [name for name in fits if fits[name] == len(asked)]

    def letter(raw: RawProblem) -> str:
        if raw.aliases:
            raise raw.error("is one of several; where there are options, give one right answer.")
        index = read(raw)
        if index is None:
            how = f"is not {best}, as others are" if fits[best] else "names none of the options"
            raise raw.error(f"{how}; write every answer as its option's letter ({_OPT_OUT}).")
        for rival in rivals:
            if _READINGS[rival](raw) != index:
                raise raw.error(
                    f"could be {best} or {rival}; write every answer as its option's letter."
                )
        return LETTERS[index]

    return [replace(d, gold=letter(d)) if d.options and d.gold else d for d in problems]
