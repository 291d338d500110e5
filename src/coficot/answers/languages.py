"""Which language a text is in, and the few words of each that reading an answer needs.

Number formats, scale words, units and months come from Unicode's CLDR, through Babel.
"""

import re
import tomllib
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from babel import Locale


@dataclass(frozen=True, eq=False)
class Language:
    code: str
    script: str
    """The first word of its letters' Unicode names."""
    common_words: str = ""
    """They tell it from the other languages of its script."""
    answer: str = ""
    """Its nouns for "answer". This and the fields below are regular expressions."""
    copula: str = ""
    """What stands between that noun and the answer."""
    question: str = ""
    how_many: str = ""
    negation: str = ""
    minus: str = ""

    def has(self, field: str, text: str) -> bool:
        """Whether the text holds one of a field's words. Only letters with case continue a word."""
        pattern = getattr(self, field)
        return bool(pattern and re.search(rf"(?<![a-zà-ӿ])(?:{pattern})(?![a-z])", text.lower()))

    @cached_property
    def locale(self) -> "Locale":
        from babel import Locale  # English never needs it.

        return Locale.parse("en" if self is UNKNOWN else self.code)

    @property
    def name(self) -> str | None:
        """In English."""
        return None if self is UNKNOWN else self.locale.english_name

    @cached_property
    def decimal_mark(self) -> str | None:
        if self in (ENGLISH, UNKNOWN):
            return "." if self is ENGLISH else None
        # Spain writes a comma and Mexico a point, so the language alone does not tell.
        return None if self.code == "es" else str(self.locale.number_symbols["latn"]["decimal"])


_TABLE = tomllib.loads(Path(__file__).with_name("languages.toml").read_text(encoding="utf-8"))
ENGLISH, *OTHER_LANGUAGES = (Language(code, **fields) for code, fields in _TABLE.items())
UNKNOWN = Language("und", "")
"""Not English, and none of the others."""

SPACED_LETTERS = "A-Za-zÀ-ÖØ-öø-\u0963\u0970-\u0dff"
"""Those of the scripts that put spaces between words, as Thai and Chinese do not."""

SAMPLE_CHARACTERS = 2_000
"""How much of a text's end shows its language."""

_COMMON_WORDS = {each: frozenset(each.common_words.split()) for each in (ENGLISH, *OTHER_LANGUAGES)}
_FOREIGN_WORDS = frozenset().union(*_COMMON_WORDS.values()) - _COMMON_WORDS[ENGLISH]
_NOT_PROSE = re.compile(r"```.*?```|\\[A-Za-z]+|\"[^\"\n]*\"|“[^”\n]*”", re.DOTALL)
_ONLY_ENGLISH = (" the ", " and ", "ow many ", "ow much ", "What ")
_WORD = re.compile(r"[^\s!-@\[-`{-¿’，。？।؟،]+")


@lru_cache(maxsize=256)
def language_of(text: str) -> Language:
    """English, unless the text has clearly more of another language than of English."""
    if text.isascii() and any(phrase in text for phrase in _ONLY_ENGLISH):
        return ENGLISH
    written = _WORD.findall(_NOT_PROSE.sub(" ", text[-SAMPLE_CHARACTERS:]))
    words = [word.lower() for word in written]
    if text.isascii() and _FOREIGN_WORDS.isdisjoint(words):
        return ENGLISH
    # A lone letter, unless it is Chinese, may be a variable.
    prose = [word for word in words if len(word) > 1 or word >= "\u3000"]
    script, letters = _main_script(prose)
    language = _likeliest(script, words)
    own = _COMMON_WORDS.get(language, frozenset())
    english = [word for word in prose if word in _COMMON_WORDS[ENGLISH] and word not in own]
    if english and english[0] == words[0] and len(words[0]) > 2:
        return ENGLISH  # An English instruction about a foreign text.
    if script != "LATIN":
        return language if letters > 8 * len(english) + 2 else ENGLISH
    # Capitals mark names, such as Las Vegas.
    lower = [word for word in (*words[:1], *written[1:]) if len(word) > 1 and word.islower()]
    foreign = [word for word in lower if word in own and word in _FOREIGN_WORDS]
    is_clear = len(set(foreign)) >= 2 or language.has("how_many", " ".join(lower))
    if is_clear and len(foreign) > 2 * len(english):
        return language
    accented = sum(not word.isascii() for word in lower)
    if not english and len(prose) >= 3 and accented >= 2 - bool(foreign):
        return language if foreign else UNKNOWN
    return ENGLISH


def _main_script(words: list[str]) -> tuple[str, int]:
    """With its count of letters. Latin must be most of them, since any text may quote it."""
    scripts: Counter[str] = Counter()
    for letter, count in Counter("".join(words)).items():
        if letter.isalpha():
            scripts[re.split("[ -]", unicodedata.name(letter, ""))[0]] += count
    latin = scripts.pop("LATIN", 0)
    if scripts["HIRAGANA"]:  # Japanese also writes with the other two.
        scripts["HIRAGANA"] += scripts.pop("CJK", 0) + scripts.pop("KATAKANA", 0)
    other = max(scripts.items(), key=lambda item: item[1], default=("LATIN", 0))
    return other if 2 * other[1] > latin else ("LATIN", latin)


def _likeliest(script: str, words: list[str]) -> Language:
    candidates = [language for language in OTHER_LANGUAGES if language.script == script]
    if len(candidates) == 1 and not candidates[0].common_words:
        return candidates[0]
    counts = {each: len(_COMMON_WORDS[each].intersection(words)) for each in candidates}
    return max(counts, key=lambda each: counts[each]) if any(counts.values()) else UNKNOWN


def in_any_language(field: str) -> str:
    """One regular expression for a field of every language but English."""
    return "|".join(filter(None, (getattr(language, field) for language in OTHER_LANGUAGES)))
