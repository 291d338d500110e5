"""Keys of mathematical answers. Lists, tuples, intervals and matrices are taken apart here, so that
only the expressions inside them that are not plain numbers go to the SymPy process.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from coficot.answers import clock, date, formula, number, words
from coficot.answers.latex import GROUPED, VARIABLE, as_latex
from coficot.answers.markup import closing, split
from coficot.answers.sympy_process import symbolic_key

MAX_NESTING = 8
MAX_EXPRESSIONS = 64
"""How many one answer may send to the worker."""

_SPELLINGS = [
    (re.compile(pattern), spelling)
    for pattern, spelling in {
        r"\\le(?:q|qslant)?(?![a-z])|<=": "≤",
        r"\\ge(?:q|qslant)?(?![a-z])|>=": "≥",
        r"\\lt(?![a-z])": "<",
        r"\\gt(?![a-z])": ">",
        r"\\approx": "≈",
        r"\\pm|\+/-": "±",
        r"\\mp": "∓",
        r"\\in(?![ft])": "∈",
        r"\\cup|(?<=[)\]]) ?U ?(?=[(\[])": "∪",
        r"\\infty|\binfinity\b|\binf\b": "∞",
        r"\\langle": "(",
        r"\\rangle": ")",
        r"\\emptyset|\\varnothing|∅": r"\\{\\}",
        r"\\mathbb ?\{R\}|^all real numbers$": "(-∞,∞)",
    }.items()
]
_COMMA = re.compile(",")
_LIST = re.compile(r"[,;] ?(?:(?:and|or) )?| (?:and|or) ")
_SPACED_LIST = re.compile(r"[,;] (?:(?:and|or) )?| (?:and|or) ")
_UNION = re.compile("∪| or ")
_EQUALS = re.compile("[=∈]")
_ABOUT = re.compile("≈")
_ORDER = re.compile("[<≤>≥]")
_COLON = re.compile(":")
_NAME = re.compile(
    rf"{VARIABLE}(?:_\{{?\w+\}}?)?(?:(?:'|\^\{{-1\}})?\([^()]*\))?|(?:m? ?\\angle ?)?[A-Z]{{1,4}}"
    rf"|[A-Za-z]{{3}}[A-Za-z ]*|\({VARIABLE}(?:, ?{VARIABLE})+\)"
)
_MATRIX = re.compile(r"([^=]*?)\\begin\{([pb]?matrix)\}(.*)\\end\{\2\}")
_NUMERAL = re.compile(
    r"\(?([\dA-F]+(?:\.\d+)?)\)?(?:_\{? ?(\d\d?) ?\}?| \(?(?:in )?base (\d\d?)\)?)"
)
_ASKS_ORDER = re.compile(
    r"(?:^|[.?:] |\n)(?:sort|order|rank|arrange) (?:the|these|from)\b"
    r"|\b(?:ascending|descending|increasing|decreasing|alphabetical) order",
    re.IGNORECASE,
)
_ASKS_EQUATION = re.compile(r"\b(?:find|give|write|what is) (?:the|an) equation\b", re.IGNORECASE)
_NAMED_BASE = re.compile(r"\bbase[ -]\$?(\w{1,8})", re.IGNORECASE)


@dataclass(slots=True)
class _KeyBuilder:
    letter_units: bool
    question: str
    expressions: int = 0

    async def key(self, answer: str, depth: int = 0) -> str:
        answer = answer.strip()
        if simple := date.key(answer) or number.key(answer) or clock.key(answer):
            return simple
        if depth > MAX_NESTING:
            return _spelling(answer)
        depth += 1
        if len(pieces := split(_UNION, answer)) > 1 and (
            "∪" in answer or all(_ORDER.search(piece) for piece in pieces)
        ):
            return "∪".join(sorted(set(await self._keys(pieces, depth))))
        if len(items := _items(answer)) > 1:
            if _ASKS_ORDER.search(self.question):
                return f"({','.join(await self._keys(items, depth))})"
            return await self._list(items, depth)
        if (value := _stated_value(answer)) != answer:
            if asks_equation(self.question) and answer[0] in "xz" and number.key(value):
                return f"{answer[0]}={number.key(value)}"  # The line x = 3 is not y = 3.
            return await self.key(value, depth)
        if "±" in answer and not answer.startswith("\\{"):
            return await self._list([answer], depth)
        return await self._compound(_as_interval(answer), depth) or await self._single(answer)

    async def _keys(self, answers: Iterable[str], depth: int) -> list[str]:
        return [await self.key(answer, depth) for answer in answers]

    async def _list(self, items: list[str], depth: int) -> str:
        """In any order, unless the items name different variables: `y = 2, x = 1` is (1, 2)."""
        names = {item.partition("=")[0].strip() for item in items if "=" in item}
        if len(names) == len(items) > 1 and all(re.fullmatch(VARIABLE, name) for name in names):
            return f"({','.join(await self._keys(sorted(items), depth))})"
        keys = set(await self._keys((one for item in items for one in _signs(item)), depth))
        return keys.pop() if len(keys) == 1 else f"{{{','.join(sorted(keys))}}}"

    async def _compound(self, answer: str, depth: int) -> str | None:
        if matrix := _MATRIX.fullmatch(answer):
            rows = [row.split("&") for row in matrix[3].split("\\\\") if row.strip()]
            if factor := matrix[1].strip():
                factor = "-1" if factor == "-" else factor
                rows = [[f"({factor})*({cell})" for cell in row] for row in rows]
            keys = [",".join(await self._keys(row, depth)) for row in rows]
            is_vector = all(len(row) == 1 for row in rows)
            return f"({(',' if is_vector else ';').join(keys)})"
        answer = answer[1:-2] + "}" if answer[:2] + answer[-2:] == "\\{\\}" else answer
        if answer.startswith(("(", "[", "{")) and closing(answer, 0) == len(answer) - 1:
            inner = answer[1:-1].strip()
            if answer[0] == "{":
                return await self._list(_items(inner), depth) if inner else "{}"
            # (12,102) is a pair, and so is (1,000, 2).
            keys = await self._keys(_items(inner) if ", " in inner else split(_COMMA, inner), depth)
            return keys[0] if len(keys) == 1 else f"{answer[0]}{','.join(keys)}{answer[-1]}"
        return None

    async def _single(self, answer: str) -> str:
        if (numeral := _NUMERAL.fullmatch(answer)) and not numeral[1].isalpha():
            digits, base = numeral[1].lstrip("0") or "0", numeral[2] or numeral[3]
            return (base == _asked_base(self.question) and number.key(digits)) or f"{digits}_{base}"
        value = formula.without_unit(answer, self.letter_units)
        if simple := number.key(value):
            return simple
        if value in ("∞", "+∞", "-∞"):
            return value.lstrip("+")
        if len(terms := split(_COLON, value)) > 1:
            return ":".join(number.key(term) or _spelling(term) for term in terms)
        if _is_words(value):
            return words.key(value) or value
        self.expressions += 1
        if self.expressions > MAX_EXPRESSIONS:
            return _spelling(value)
        return await symbolic_key(as_latex(value)) or _spelling(value)


def asks_equation(question: str) -> bool:
    return bool(_ASKS_EQUATION.search(question))


def _asked_base(question: str) -> str:
    """Where a question asks for base 8, the subscript of 52₈ may be left out."""
    named = [number.key(name) for name in _NAMED_BASE.findall(question)]
    return next(filter(None, reversed(named)), "10")


async def key(answer: str, letter_units: bool, question: str) -> str | None:
    answer = formula.without_text_units(answer).strip(" ,;\"'*").rstrip(". ")
    for pattern, spelling in _SPELLINGS:
        answer = pattern.sub(spelling, answer)
    return await _KeyBuilder(letter_units, question).key(answer) or None


def _items(answer: str) -> list[str]:
    """The comma of 1,000 separates nothing."""
    if (_MATRIX.fullmatch(answer) and answer.count("\\begin") == 1) or _is_words(answer):
        return [answer]
    items = []
    for item in split(_SPACED_LIST, answer):
        grouped = GROUPED.search(item)
        items += [item] if grouped else split(_LIST, item)
    return [item for item in items if item] or [answer]


def _signs(item: str) -> list[str]:
    if "±" not in item:
        return [item]
    return [item.translate(str.maketrans("±∓", signs)) for signs in ("+-", "-+")]


def _stated_value(answer: str) -> str:
    """The 5 of `x = 5` and of `2 + 3 = 5`; the exact side of `√2 ≈ 1.41`."""
    exact, *rounded = split(_ABOUT, answer)
    if rounded:
        is_sum = re.fullmatch(r"[\d.,\s+*/×÷()-]+", exact) and not number.key(exact)
        return rounded[-1] if not exact or is_sum or _NAME.fullmatch(exact) else exact
    first, *others = split(_EQUALS, answer)
    if not others or not others[-1]:
        return answer
    if _NAME.fullmatch(first):
        # `x = 2y` and `y = 1 - y` are equations to be solved.
        unknowns = {first, "y"} if first == "x" else {first}
        is_equation = unknowns & set(re.findall(r"\\[a-z]+|[A-Za-z]", others[-1]))
        return answer if is_equation and len(others) == 1 else others[-1]
    has_variable = re.search(r"(?<![\\A-Za-z])[A-Za-z]{1,2}\b", first.replace(" x ", " "))
    return answer if has_variable and len(others) == 1 else others[-1]


def _as_interval(answer: str) -> str:
    """`1 < x ≤ 2` is `(1, 2]`."""
    sides, signs = split(_ORDER, answer), _ORDER.findall(answer)
    if not signs or len(sides) != len(signs) + 1:
        return answer
    if set(signs) <= set(">≥"):
        sides, signs = sides[::-1], [{">": "<", "≥": "≤"}[sign] for sign in reversed(signs)]
    variables = [bool(re.fullmatch(rf"{VARIABLE}(?:\(x\))?", side)) for side in sides]
    if variables == [True, False]:
        sides, signs = ["-∞", *sides], ["<", *signs]
    elif variables == [False, True]:
        sides, signs = [*sides, "∞"], [*signs, "<"]
    elif variables != [False, True, False]:
        return answer
    if not set(signs) <= set("<≤"):
        return answer
    left, right = "(" if signs[0] == "<" else "[", ")" if signs[1] == "<" else "]"
    return f"{left}{sides[0]},{sides[2]}{right}"


def _is_words(answer: str) -> bool:
    """Letters alone are a word and no product, or "no" would equal "on"."""
    if re.search(rf"[\\=^+/π]|\b(?:{formula.FUNCTIONS})\b", answer):
        return False
    if answer.isalpha():
        return True
    return bool(re.match(r"[^\W\d]{2}|[AaI] ", answer)) and formula.has_words(answer)


def _spelling(answer: str) -> str:
    return answer.replace(" ", "")
