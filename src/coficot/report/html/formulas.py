"""Finding the TeX in a text, and turning it into MathML, which browsers draw by themselves."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from math_core import LatexError, LatexToMathML

LONGEST_FORMULA = 4000
"""In characters. A longer one stays text, so that unclosed delimiters cost linear time."""
LONGEST_BARE_BOX = 300


@dataclass(frozen=True, slots=True)
class Formula:
    source: str
    """As it was written, delimiters included."""
    mathml: str


_OPENING = re.compile(
    r"\\[\\$]|```|(?<!`)`[^`\n]{1,200}`(?!`)|\$\$?|\\[(\[]|\\begin\{[a-zA-Z*]{1,20}\}|\\boxed\{"
)
"""Escapes and code are matched too, to be stepped over."""
_CLOSING = {"$": "$", "$$": "$$", "\\(": "\\)", "\\[": "\\]"}
_DOLLAR = re.compile(r"(?<!\\)\$")
_BRACE = re.compile(r"\\.|[{}]")
_PRICE = re.compile(r"\.?\d|<<")
_PROSE = re.compile(r"[ /][A-Za-z]{2}|[-+*/=(]$")
"""What lies between two prices holds a word, or ends in a dangling sign."""
_LEADS_ON = re.compile(r"(?:[-+*/=(:,;&|.\s]|(?<![\\A-Za-z])[A-Za-z]{3,40})\Z")
"""What lies between two cells or variables, as in `$A1:$B2` and `$first$last`."""
_COMMANDS = re.compile(
    r"\\(?:text\w{0,6}|mbox|math\w{2,4}|operatorname|begin|end)\{[^{}]*\}|\\(?:[a-zA-Z]+|.)"
)
_GARBLED = re.compile(
    r"%\s*[A-Za-z]{2}|[A-Za-z]{2}_[A-Za-z]{2}|[a-z]{3}[.,;:?]? +\w|\w[.,;:?]? +[A-Za-z][a-z]{2}"
    r"|[^\W\d\x00-\xbf\u0370-\u03ff\u2070-\u214f\u3040-\u9fff]|[\u0370-\u03ff]{3}"
)
"""TeX would drop the words after a `%` and the spaces between words, make a subscript of a name
such as `user_name`, and set other scripts' letters one by one, from the left."""
_CJK = re.compile(r"[\u3000-\u9fff]")
_AFTER_AMOUNT = re.compile(r"\d[^\S\n]?\Z")
_SURELY_TEX = re.compile(r"\\[A-Za-z{]|[\w)}]\^[\w{]|_\{")
_NOT_BARE_TEX = re.compile(
    r"""\A\{|["`$#]|[A-Za-z]{4}|[A-Za-z]{2} [A-Za-z]|[A-Za-z]{2}_|_[A-Za-z]{2}|[_^](?:\d\d|[-(])"""
)
"""Signs of JSON, code, words, or powers as a calculator takes them."""
_PERCENT = re.compile(r"(?<!\\)%")
_ROW_SPACING = re.compile(r"\\renewcommand\{\\arraystretch\}\{[\d.]+\}")
_DEFINITION = re.compile(r"\\(?:[a-z]*def|[a-z]*command|let)(?![a-zA-Z])")
"""A macro that doubles its argument can fill any memory, so a text may define none."""
_STYLE = re.compile(r'(<[^<>]*) style="')
_CONVERTER = LatexToMathML(
    macros={
        "mbox": r"\text{#1}",
        "hbox": r"\text{#1}",
        "textnormal": r"\text{#1}",
        "dotsb": r"\cdots",
        "dotsm": r"\cdots",
    },
    allow_unreliable_rendering=True,
    fancy_error=False,
)


def split(text: str) -> Iterator[str | Formula]:
    """The pieces' sources join into the text. TeX that cannot be read stays as it was written."""
    done = at = 0
    while opening := _OPENING.search(text, at):
        start, at = opening.span()
        if opening[0] == "```":
            at = max(text.find("```", at) + 3, at)
        elif found := _formula_at(text, start, opening[0]):
            source, tex, block = found
            at = start + len(source)
            if mathml := _convert(tex, block):
                if start > done:
                    yield text[done:start]
                yield Formula(source, mathml)
                done = at
    if done < len(text):
        yield text[done:]


def split_answer(text: str) -> Iterator[str | Formula]:
    """An extracted answer has lost its delimiters. With only a `_`, it may be a name like `P_1`."""
    bare = _SURELY_TEX.search(text) and len(text) <= LONGEST_FORMULA
    if (
        bare
        and not _NOT_BARE_TEX.search(_without_commands(text))
        and (mathml := _convert(text, False))
    ):
        return iter([Formula(text, mathml)])
    return split(text)


def _formula_at(whole: str, start: int, opening: str) -> tuple[str, str, bool] | None:
    """The source that starts there, its TeX, and whether it stands on a line of its own."""
    before, text = whole[max(start - 2, 0) : start], whole[start : start + LONGEST_FORMULA]
    if opening == "\\boxed{":
        source = text[: _end_of_group(text[:LONGEST_BARE_BOX])]
        return (source, source, False) if source else None
    if opening.startswith("\\begin"):
        body, closing, _ = text.partition(opening.replace("begin", "end", 1))
        return (body + closing, body + closing, True) if closing else None
    if opening == "$":
        dollar = _DOLLAR.search(text, 1)
        if dollar and _is_mathematics(before, text[1 : dollar.start()], text[dollar.end() :][:2]):
            return text[: dollar.end()], text[1 : dollar.start()], False
    elif opening in _CLOSING:
        tex, closing, _ = text[len(opening) :].partition(_CLOSING[opening])
        if closing and tex.strip():
            return opening + tex + closing, tex, opening != "\\("
    return None


def _is_mathematics(before: str, inside: str, after: str) -> bool:
    """Prices, cells and variables have dollars too, so a pair must earn its reading as TeX."""
    following = after[:1]
    if not inside.strip() or "\n\n" in inside or following.isdigit():
        return False
    if (following.isalpha() or following in ("{", "_")) and _LEADS_ON.search(inside):
        return False
    if _PRICE.match(inside) and inside[-1].isspace():
        return False
    if _SURELY_TEX.search(inside) or inside.startswith("^"):
        return True
    is_currency = before[-1:].isascii() and before[-1:].isalnum()  # As in `R$` and `5$`.
    if is_currency or "\n" in inside or _CJK.search(inside):
        return False
    if inside != inside.strip():
        is_even = inside[0].isspace() and inside[-1].isspace()
        by_amount = _AFTER_AMOUNT.search(before) or after.strip().isdigit()
        return is_even and not by_amount and not _PROSE.search(inside.rstrip())
    if _AFTER_AMOUNT.search(before) and not inside[0].isalnum():
        return False
    return not (_PRICE.match(inside) and _PROSE.search(inside))


def _without_commands(tex: str) -> str:
    return _COMMANDS.sub("…", tex)


def _end_of_group(text: str) -> int:
    depth = 0
    for brace in _BRACE.finditer(text):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if brace[0] == "}" and not depth:
            return brace.end()
    return 0


@lru_cache(maxsize=4096)
def _convert(tex: str, block: bool) -> str | None:
    tex = _ROW_SPACING.sub("", tex).replace("{split}", "{aligned}").replace("√", r"\surd ")
    if _DEFINITION.search(tex) or _GARBLED.search(_without_commands(tex)):
        return None
    tex = _PERCENT.sub(r"\\%", tex)  # Models mean a percentage, not a comment.
    try:
        mathml = _CONVERTER.convert_with_local_state(tex, displaystyle=block)
    except (LatexError, UnicodeError):
        return None
    # A strict Content-Security-Policy refuses style attributes, so the page's script applies them.
    return _STYLE.sub(r'\1 data-style="', mathml) if "style=" in mathml else mathml
