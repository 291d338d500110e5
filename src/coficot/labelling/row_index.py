"""Finding a table's rows: those that are equal, and those that hold some words."""

import re
import sqlite3
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator

from coficot.api.sources import FileSource
from coficot.jobs.prompt import find_column
from coficot.jobs.run import JobRun

LONGEST_NAME = 80

_NAMES_ROWS = re.compile(r"(?i:id|key|uuid|file|.*[ _-]id)|.*[a-z]I[Dd]")
_ROW_NUMBER = re.compile(r"(?:row |#)?(\d[\d,]{0,11})")
_BETWEEN_CELLS = "\x1f"


class RowIndex:
    def __init__(self, run: JobRun, source: FileSource) -> None:
        columns, job = source.columns, run.job
        gold = job.gold and find_column(columns, job.gold)
        self._source = source
        self._columns = {own for own in columns if own != gold and not own.startswith(job.prefix)}
        self._naming = next(
            (n for n in columns if n in self._columns and _NAMES_ROWS.fullmatch(n)), None
        )
        self.contents = [""] * len(run.table.rows)
        """By index, each row's `content_id`, if it can be asked about."""
        self.equal = defaultdict[str, list[int]](list)
        """By `content_id`, the indices."""
        self.gold: dict[int, str] = {}
        """The answers that the file itself gives."""
        # A file of its own, so that the texts stay out of memory and a search out of the store.
        self._texts = sqlite3.connect("", check_same_thread=False)
        self._texts.execute("CREATE TABLE texts (row INTEGER PRIMARY KEY, text TEXT)")
        self._texts.executemany("INSERT INTO texts VALUES (?, ?)", self._read(run))

    def close(self) -> None:
        self._texts.close()

    def name(self, index: int) -> str | None:
        """The row's own id, if the table has a column of them."""
        return self._source.cells(index).get(self._naming or "", "")[:LONGEST_NAME] or None

    def copy_number(self, index: int) -> int:
        return bisect_left(self.equal[self.contents[index]], index)

    def search(self, query: str) -> list[int]:
        """First any row with just this in a cell, then the row of this number, then the rest."""
        text = _folded(query)
        words = text.split()[:20] or [""]
        has_each = " AND ".join(["instr(text, ?)"] * len(words))
        found = self._texts.execute(
            f"SELECT row, instr(text, ?) FROM texts WHERE {has_each}",
            [f"{_BETWEEN_CELLS}{text}{_BETWEEN_CELLS}", *words],
        ).fetchall()
        number = _ROW_NUMBER.fullmatch(text)
        index = int(number[1].replace(",", "")) - 1 if number else -1
        numbered = [index] if 0 <= index < len(self.contents) and self.contents[index] else []
        whole = [row for row, is_whole in found if is_whole]
        return [*dict.fromkeys([*whole, *numbered, *(row for row, _ in found)])]

    def _read(self, run: JobRun) -> Iterator[tuple[int, str]]:
        for row in run.table.askable_rows():
            self.contents[row.index] = content = row.content_id
            self.equal[content].append(row.index)
            if row.gold and not row.is_from_page:
                self.gold[row.index] = row.gold.text
            cells = self._source.cells(row.index).items()
            texts = {*row.texts.values(), *(text for name, text in cells if name in self._columns)}
            yield row.index, _BETWEEN_CELLS.join(["", *map(_folded, texts), ""])


def _folded(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text).casefold().replace("\0", " ")
    return " ".join(plain.split()).encode(errors="replace").decode()
