"""Removing the Markdown, LaTeX and Unicode formatting around an answer."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

_SYMBOLS = str.maketrans(
    {"−": "-", "–": "-", "‑": "-", "’": "'", "“": '"', "”": '"', "。": ". ", "º": "°", "\u200b": ""}
)
_SUPERSCRIPT = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+")
_SUBSCRIPT = re.compile("[₀-₉]+")
_VULGAR_FRACTION = re.compile("[¼-¾⅐-⅞]")
_PYTHON_POWER = re.compile(r"(?<=[\w)])\*\*(?=[\d(])")
_EMPHASIS = re.compile(r"(?<![\w)])\*\*|\*\*(?![\d(])")
_DECORATION = re.compile(
    r"(?P<row>\\\\(?![a-z]{3}))"  # A matrix's row break, whose second half starts no command.
    r"|(?P<space>\\q?quad|\\[ ;:]|\\(?=[-\d])|(?<=[\w}])~|~(?![A-Za-z(~]))"
    r"|\\?\$|\\[()\[\],!]|\*\*|__|`|</?(?:b|strong)>"
    r"|\\(?:left|right|[bB]igg?[lr]?|displaystyle)(?![a-zA-Z])"
)
_STYLE = re.compile(r"\\(?:mathbf|boldsymbol|bm|underline|boxed|fbox) ?\{([^{}]*)\}")
_TEXT = re.compile(r"\\(?:text(?:bf|it|rm|tt|normal)?|mathrm|mbox) ?\{([^{}]*)\}")
_BOLD = re.compile(r"\*\*([^*\n]{1,200})\*\*")
_UNFORMATTED = re.compile(r"[A-Za-z0-9 .,/+=-]*")
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
_BRACKET = re.compile(r"[(\[{]|(?P<close>[)\]}])")


@lru_cache(maxsize=256)  # One answer is tidied many times on its way to a key.
def tidy(text: str) -> str:
    """One line without emphasis or delimiters. `\\text{}` stays: it tells units from variables."""
    if _UNFORMATTED.fullmatch(text):
        return " ".join(text.split())
    if not text.isascii():
        text = _SUPERSCRIPT.sub(lambda run: f"^{{{_normal(run[0])}}}", text)
        text = _SUBSCRIPT.sub(lambda run: f"_{{{_normal(run[0])}}}", text)
        text = _VULGAR_FRACTION.sub(lambda sign: " " + _normal(sign[0]), text)
        text = _normal(text.translate(_SYMBOLS)).replace("⁄", "/").replace("−", "-")
    if not _EMPHASIS.search(text):
        text = _PYTHON_POWER.sub("^", text)
    text = _DECORATION.sub(lambda mark: mark["row"] or (" " if mark["space"] else ""), text)
    text = re.sub(r"\\[dtc]frac", r"\\frac", text).replace("{,}", ",").replace("\\%", "%")
    return " ".join(_STYLE.sub(r"\1", text).split())


def _normal(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


@lru_cache(maxsize=256)
def plain(text: str) -> str:
    """Tidy, and with `\\text{}` unwrapped."""
    return " ".join(_TEXT.sub(r" \1 ", tidy(text)).split())


def has_text_command(text: str) -> bool:
    return bool(_TEXT.search(text))


def symbols(text: str) -> str | None:
    """An answer such as `] ) }` or `!=`, without its spaces; `None` for words or mere markup."""
    if _LETTER_OR_DIGIT.search(text.replace("\\text", "")):
        return None
    signs = "".join(plain(text).replace("\\{", "{").replace("\\}", "}").split())
    signs = signs.removesuffix(".").strip("\"'").replace("<=", "≤").replace(">=", "≥")
    return signs if signs.strip(".:,_?…\\") and signs not in ("---", "###") else None


def bold(text: str) -> list[str]:
    """What is set in bold, headings such as `**Total:**` aside."""
    return [
        match[1]
        for match in _BOLD.finditer(text)
        if not match[1].rstrip().endswith(":")
        and not text.startswith(":", match.end())
        and not match[1].startswith("Step")
    ]


def outside_brackets(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """The matches that no bracket encloses. Any bracket closes any other, as in `[0, 1)`."""
    depth = position = 0
    for match in pattern.finditer(text):
        for bracket in _BRACKET.finditer(text, position, match.start()):
            depth = max(depth - 1, 0) if bracket["close"] else depth + 1
        position = match.start()
        if depth == 0:
            yield match


def split(pattern: re.Pattern[str], text: str) -> list[str]:
    """Split outside brackets only."""
    parts, start = [], 0
    for match in outside_brackets(pattern, text):
        parts.append(text[start : match.start()].strip())
        start = match.end()
    return [*parts, text[start:].strip()]


def closing(text: str, start: int) -> int | None:
    """Where the bracket that opens at `start` closes."""
    depth = 0
    for bracket in _BRACKET.finditer(text, start):
        depth += -1 if bracket["close"] else 1
        if depth == 0:
            return bracket.start()
    return None
