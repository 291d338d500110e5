"""A program or a query, without its fence."""

import ast
import hashlib
import re
import textwrap
import warnings
from dataclasses import dataclass
from itertools import dropwhile
from typing import ClassVar

from coficot.answers.declared.base import MARKER, AnswerType
from coficot.answers.reader import MAX_TEXT
from coficot.answers.thinking import visible
from coficot.records import Answer, DeclaredKind

_FENCE = re.compile(r"```([\w+#-]*)[ \t]*\r?\n?")
_CLOSING_FENCE = re.compile(r"```(?=[ \t\r]*$)|^[ \t]*```", re.MULTILINE)
_AFTER_MARKER = re.compile(rf"(?:^|(?<=[.!] ))(?:Final )?{MARKER}", re.MULTILINE)
_NOT_CODE = ("text", "txt", "plaintext", "output", "console", "json", "markdown")
_DEFINES = re.compile(r"^\s*(?:async )?(?:def|class|function|fn|func) (?!test|Test|main\b)", re.M)
_QUERY = re.compile(r"\s*(?:--.*\n\s*)*\(*\s*(?:select|with|values|insert|update|delete)\b", re.I)
_SENTENCE = re.compile(r"(?:[A-Z][a-z']+|I|A)\b[^=;]*[\w)`][.:!]\s*|\s*")
_QUERY_IN_PROSE = re.compile(
    r"`(?P<quoted>(?i:select|with) [^`]+)`"
    r"|(?:^[ \t]*(?=select\b|SELECT\b|WITH\b)|(?<=[.:] )(?=SELECT |WITH )|(?<=: )(?=select ))"
    r"(?P<bare>(?:'[^']*+'|[^;])++;?)",
    re.MULTILINE,
)
_ASIDE = re.compile(
    r"(?i)\b(?:if you|alternativ\w+|another way|example usage|common mistake|optional\w*"
    r"|to (?:check|test|verify|inspect|preview))\b|^\W*or\b"
)
_FINAL = re.compile(
    r"(?i)\b(?:final|answer|correct(?:ed)?|fix(?:ed)?|revised|updated|together)\b"
    r"|\b(?:complete|full) (?:query|code|solution|program)"
)
_SQL_TOKEN = re.compile(r"""--.*|('[^']*'|"[^"]*")|\w+|\S""")


@dataclass(frozen=True, slots=True)
class _Block:
    language: str
    text: str
    lead_in: str
    """The sentence before it."""

    @property
    def is_final(self) -> bool:
        return bool(_FINAL.search(self.lead_in))


class Code(AnswerType):
    kind: ClassVar[DeclaredKind] = "code"
    form = "the whole program in one fenced code block"
    constraint = None

    def parse(self, bare: str) -> Answer | None:
        if not (text := textwrap.dedent(bare).strip()):
            return None
        return Answer(
            text, hashlib.sha256(self._canonical(text).encode(errors="replace")).hexdigest()
        )

    def find(self, reply: str, finished: bool) -> Answer | None:
        """Of several solutions, the last counts only if the reply calls it final."""
        text = visible(reply)[-MAX_TEXT:]
        if "```" not in text:
            bare = self._without_prose(_AFTER_MARKER.split(text)[-1].strip()).strip("`")
            return self.parse(bare) if finished and self._is_solution(bare) else None
        blocks, is_closed = _blocks(text)
        if not (is_closed or finished):
            return None
        blocks = [block for block in blocks if block.language not in _NOT_CODE]
        solutions = [block for block in blocks if self._is_solution(block.text)]
        later = [own for own in solutions[1:] if own.is_final or not _ASIDE.search(own.lead_in)]
        offered = solutions[:1] + later or blocks[-1:]
        answers = [answer for own in offered if (answer := self.parse(own.text))]
        is_clear = answers and (offered[-1].is_final or len({own.key for own in answers}) == 1)
        return answers[-1] if is_clear else None

    def value(self, text: str) -> str:
        return text

    def _without_prose(self, text: str) -> str:
        """Without the sentences before and after code that has no fence."""
        lines = [*dropwhile(_SENTENCE.fullmatch, text.splitlines())]
        return "\n".join([*dropwhile(_SENTENCE.fullmatch, lines[::-1])][::-1]) or text

    def _is_solution(self, text: str) -> bool:
        return bool(_DEFINES.search(text))

    def _canonical(self, text: str) -> str:
        """Python's layout and comments do not matter. In another language, only blank lines."""
        try:
            return ast.dump(parse_python(text))
        except SyntaxError:
            return "\n".join(line.rstrip() for line in text.splitlines() if line.strip())


class Sql(Code):
    kind = "sql"
    form = "one SQL query in a fenced code block"

    def __init__(self, tables: str = "") -> None:
        self.description = tables and f"The SQLite database has these tables:\n{tables}"

    def _without_prose(self, text: str) -> str:
        """Of two queries with no fence, neither is the answer."""
        if self._is_solution(whole := super()._without_prose(text)) and ";\n" not in whole:
            return whole
        queries = {own["quoted"] or own["bare"] for own in _QUERY_IN_PROSE.finditer(whole)}
        return super()._without_prose(queries.pop()) if len(queries) == 1 else ""

    def _is_solution(self, text: str) -> bool:
        return bool(_QUERY.match(text))

    def _canonical(self, text: str) -> str:
        tokens = (m[1] or m[0].lower() for m in _SQL_TOKEN.finditer(text) if m[0][:2] != "--")
        return " ".join(tokens).rstrip("; ")


def parse_python(text: str) -> ast.Module:
    """It runs nothing. Any text that Python cannot take is a `SyntaxError`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error) or "it is nested too deeply") from None


def _blocks(text: str) -> tuple[list[_Block], bool]:
    """And whether the last one is closed."""
    blocks, position = [], 0
    while opening := _FENCE.search(text, position):
        # In ```SELECT 1```, the first word is no language.
        named = opening[0].endswith("\n") or opening[1].lower() in ("sql", "python")
        start = opening.end() if named else opening.start() + 3
        # A fence in the middle of a line is part of one of the program's strings.
        closing = _CLOSING_FENCE.search(text, start) if opening[0].endswith("\n") else None
        end = closing.end() - 3 if closing else text.find("```", start)
        lead_in = re.split(r"\n|[.!] ", text[position : opening.start()].strip())[-1]
        code = text[start : None if end < 0 else end]
        blocks.append(_Block(opening[1].lower() * named, code, lead_in))
        if end < 0:
            return blocks, False
        position = end + 3
    return blocks, True
