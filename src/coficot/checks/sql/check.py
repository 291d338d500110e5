"""The check. Two queries agree when their results do, unless they found nothing."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from coficot.checks.sql import results
from coficot.checks.sql.database import MOST_ROWS, Database, QueryFailed, describe, reading
from coficot.method.checking import Shared
from coficot.records import CheckResult, QueryResult

MOST_KEPT_ROWS = 1000
MOST_KEPT_CHARACTERS = 1 << 18
LONGEST_FEEDBACK = 2000

_ONLY_TEXT = re.compile(r"(?is)\s*select\s+(?:null\b|'(?:[^']|'')*+')(?!.*\bfrom\b)")
_AGGREGATE = re.compile(r"\b(count|sum|total|avg|min|max|group_concat|exists)\s*\(", re.IGNORECASE)
_NOT_THE_QUERYS_FAULT = (
    *("BUSY", "LOCKED", "IOERR", "CANTOPEN", "CORRUPT", "NOTADB", "TOOBIG", "NOMEM"),
    "READONLY_",
)


@dataclass(frozen=True)
class DatabaseCheck:
    path: Path
    seconds: float
    shown_values: int = 0
    can_pass = False

    async def prepare(self) -> None:
        """Reading its tables for the prompt has shown that it works."""

    async def __call__(self, query: str) -> CheckResult | Shared:
        return await reading(self.path, self.seconds, lambda own: self._check(own, query))

    def tables(self) -> str:
        """Their definitions, for the prompt."""
        return describe(self.path, self.seconds, self.shown_values)

    async def runs(self, query: str) -> bool:
        return await self.matches(query, query)

    async def matches(self, query: str, gold: str) -> bool:
        """Whether `query` gives what the gold query does. If either fails, it does not."""
        return await reading(self.path, self.seconds, lambda own: self._matches(own, query, gold))

    def _check(self, database: Database, query: str) -> CheckResult | Shared:
        from coficot.checks.sql.feedback import Diagnosis  # Its parser is slow to import.

        diagnosis = Diagnosis(database, query, bool(self.shown_values))
        try:
            if '"' in query and (strict := diagnosis.with_strict_names()) != query:
                database.run(f"EXPLAIN {strict}", most_rows=0)
            result = database.run(query)
        except QueryFailed as error:
            if error.code.startswith(_NOT_THE_QUERYS_FAULT) or "no such module" in str(error):
                return CheckResult("unchecked", f"The database could not run the query: {error}.")
            if error.code == "INTERRUPT":
                return CheckResult("rejected", f"{error}.")
            if error.code in ("AUTH", "READONLY"):
                return CheckResult("rejected", "It may only read; write one SELECT.")
            return CheckResult("rejected", diagnosis.of_error(str(error))[:LONGEST_FEEDBACK])
        if not result.columns:
            return CheckResult("rejected", "It is no query; write one SELECT.")
        if not result.is_whole:
            return CheckResult("unchecked", f"The query returns over {MOST_ROWS:,} rows or 64 MiB.")

        # A count of 0, or a sum of NULL, is also what most wrong queries return.
        total = result.rows[0] if len(result.rows) == 1 and _AGGREGATE.search(query) else (1,)
        is_empty = not (result.rows and any(total))
        findings = diagnosis.of_conditions(is_empty or not all(total))
        said = " ".join(own.text for own in findings)[:LONGEST_FEEDBACK]
        if findings and all(own.is_certain for own in findings):
            return CheckResult("rejected", said)
        doubt = said or ("The query finds nothing." if is_empty else "")
        if _ONLY_TEXT.match(query):  # A model's way to say that it cannot answer.
            doubt = "The query reads no table."
        return Shared(results.vote_key(query, result), doubt, _kept(result))

    def _matches(self, database: Database, query: str, gold: str) -> bool:
        try:
            wanted = database.run(gold)
            found = wanted if query == gold else database.run(query)
        except QueryFailed:
            return False
        are_whole = bool(wanted.columns) and wanted.is_whole and found.is_whole
        return are_whole and results.matches(database, found, gold, wanted)


def _kept(result: QueryResult) -> QueryResult:
    """Its start, in values that JSON can hold."""
    rows, size = [], 0
    for row in result.rows[:MOST_KEPT_ROWS]:
        if (size := size + len(repr(row))) > MOST_KEPT_CHARACTERS:
            break
        rows.append(tuple(cell.hex() if isinstance(cell, bytes) else cell for cell in row))
    return replace(result, rows=tuple(rows), is_whole=len(rows) == len(result.rows))
