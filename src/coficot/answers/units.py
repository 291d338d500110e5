"""Numbers with a unit, and which unit a question takes for granted.

In the unit that the question asks for or uses, a quantity has the key of its bare number, so "3
hours" and "3" agree. In any other, its key holds the unit, as `5 [kilometer]` does.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, cached_property

from coficot.answers import number
from coficot.answers.languages import ENGLISH, SPACED_LETTERS, Language, language_of
from coficot.answers.markup import plain

# By dimension: each unit's name in CLDR, its size, and other spellings that CLDR may lack.
_TABLE = {
    "length": {
        "millimeter": ("0.001", "mm millimetre"),
        "centimeter": ("0.01", "cm centimetre"),
        "meter": ("1", "m metre"),
        "kilometer": ("1000", "km kilometre 千米"),
        "inch": ("0.0254", "inches"),
        "foot": ("0.3048", "ft feet"),
        "yard": ("0.9144", "yd"),
        "mile": ("1609.344", "mi"),
    },
    "mass": {
        "milligram": ("0.001", "mg"),
        "gram": ("1", "g"),
        "kilogram": ("1000", "kg kilo 千克 公斤"),
        "tonne": ("1000000", ""),
        "ounce": ("28.349523125", "oz"),
        "pound": ("453.59237", "lb"),
        "ton": ("907184.74", ""),
    },
    "volume": {
        "milliliter": ("0.001", "ml millilitre"),
        "liter": ("1", "l L litre"),
        "pint": ("0.473176473", ""),
        "quart": ("0.946352946", ""),
        "gallon": ("3.785411784", "gal"),
    },
    "duration": {
        "millisecond": ("0.001", "ms"),
        "second": ("1", "s sec"),
        "minute": ("60", "min"),
        "hour": ("3600", "h hr"),
        "day": ("86400", ""),
        "week": ("604800", ""),
        "month": ("2628000", ""),
        "year": ("31536000", "yr"),
    },
    "digital": {
        "byte": ("1", ""),
        "kilobyte": ("1e3", "kb"),
        "megabyte": ("1e6", "mb"),
        "gigabyte": ("1e9", "gb"),
        "terabyte": ("1e12", "tb"),
    },
    "energy": {"joule": ("1", "J"), "kilojoule": ("1000", "kj")},
    "power": {"watt": ("1", "W"), "kilowatt": ("1000", "kw")},
    "temperature": {"celsius": ("9", "°c"), "fahrenheit": ("5", "°f")},
    "money": {"cent": ("0.01", "¢"), "dollar": ("1", "euro")},
    "concentr": {"percent": ("0.01", "% percentage")},
}
_DIMENSIONS = {name: dimension for dimension, units in _TABLE.items() for name in units}
_SIZES = {name: Fraction(unit[0]) for units in _TABLE.values() for name, unit in units.items()}
_ZEROS = {"fahrenheit": 32}
_ABBREVIATED = {"mph": "mi/h", "kph": "km/h", "kmh": "km/h", "per cent": "%"}
_ABBREVIATION = re.compile(rf"(?<![a-z])(?:{'|'.join(_ABBREVIATED)})\b")
_DEGREES = re.compile(r" ?(?:°|\^\{? ?\\circ ?\}?|degrees?) ?(?:([CF])\b|(?=[Cc]els|[Ff]ahr))")
_ASKS_FRACTION = re.compile(r"\b(?:probability|fraction|decimal|proportion|ratio)\b")
_PERCENTAGE = re.compile(r"(?<!\d )percent|百分|процент|\b[a-z] ?%", re.IGNORECASE)
_KEY = re.compile(r"(-?\d{1,1500}(?:/[1-9]\d{0,1500})?) \[([a-z]+)(?:\^([23]))?(?:/([a-z]+))?\]")


@dataclass(frozen=True, slots=True)
class Unit:
    name: str
    power: int = 1
    per: str | None = None
    """The unit of time in a speed."""

    def __str__(self) -> str:
        return self.name + f"^{self.power}" * (self.power > 1) + f"/{self.per}" * bool(self.per)

    @property
    def dimension(self) -> tuple[str, int, bool]:
        return _DIMENSIONS[self.name], self.power, bool(self.per)

    @property
    def size(self) -> Fraction:
        return _SIZES[self.name] ** self.power / (_SIZES[self.per] if self.per else 1)


PERCENT, _DOLLAR = Unit("percent"), Unit("dollar")


@dataclass(frozen=True, slots=True)
class Quantity:
    value: Fraction
    unit: Unit

    @classmethod
    def from_key(cls, key: str) -> "Quantity | None":
        match = _KEY.fullmatch(key)
        if not match or not {match[2], match[4] or match[2]} <= _SIZES.keys():
            return None
        return cls(Fraction(match[1]), Unit(match[2], int(match[3] or 1), match[4]))

    @property
    def key(self) -> str:
        return f"{self.value} [{self.unit}]"

    def to(self, unit: Unit) -> Fraction:
        absolute = (self.value - _ZEROS.get(self.unit.name, 0)) * self.unit.size
        return absolute / unit.size + _ZEROS.get(unit.name, 0)


class UnitSpellings:
    """The spellings of the units in English and one other language."""

    def __init__(self, language: Language) -> None:
        self._names = _cldr_spellings(language) if language is not ENGLISH else {}
        for units in _TABLE.values():
            for name, (_, others) in units.items():
                for spelling in (name, *others.split()):
                    self._names[spelling] = name
                    if len(spelling) > 1:
                        self._names.setdefault(f"{spelling}s", name)
        ordered = sorted(self._names, key=len, reverse=True)
        words = "|".join(_in_any_case(spelling) for spelling in ordered if len(spelling) > 1)
        signs = "".join(spelling for spelling in ordered if len(spelling) == 1)
        name = rf"(?:{words}|[{signs}])(?![{SPACED_LETTERS}'’])"
        self.pattern = (
            rf"(?:(?P<square>square |sq\.? ?|平方)|(?P<cubic>cubic |立方))?(?P<name>{name})"
            rf"(?: ?\^\{{?(?P<power>[23])\}}?)?"
            rf"(?:(?: ?/ ?| per | pro | par | an? )(?P<per>{name}))?"
        )
        self._how_many = language.how_many or "how many"

    @cached_property
    def after_number(self) -> re.Pattern[str]:
        return re.compile(rf"[ 个-]?{self.pattern}")

    @cached_property
    def asked(self) -> re.Pattern[str]:
        return re.compile(
            rf"(?:(?<![a-z])(?i:{self._how_many}) ?(?:[^\W\d]+[ '’]|个)??"
            rf"|(?:\b[Ii]n|number of|nearest|\b[Ww]hat|as an?|\ben|\bв) ){self.pattern}"
        )

    def unit(self, match: re.Match[str]) -> Unit:
        name, per = (
            s and self._names.get(s, self._names.get(s.lower())) for s in match.group("name", "per")
        )
        name = name or "dollar"  # A spelling that only Unicode's case folding matched.
        if _DIMENSIONS[name] != "length":
            return Unit(name)
        power = 2 if match["square"] else 3 if match["cubic"] else int(match["power"] or 1)
        return Unit(name, power, per if per and _DIMENSIONS[per] == "duration" else None)


def _in_any_case(spelling: str) -> str:
    """A first letter that is spelled out lets a search skip the alternative at once."""
    first = re.escape(spelling[0] + spelling[0].upper()[0])
    return f"[{first}](?i:{re.escape(spelling[1:])})"


_spellings = cache(UnitSpellings)


def _cldr_spellings(language: Language) -> dict[str, str]:
    from babel.units import UnknownUnitError, format_unit

    spellings = {}
    for name, dimension in _DIMENSIONS.items():
        # These counts bring out each plural form.
        for length in ("short", "long"):
            for count in (1, 2, 5, 11, 1.5):
                with suppress(UnknownUnitError):
                    text = format_unit(count, f"{dimension}-{name}", length, "0", language.locale)
                    spelling = " ".join(re.sub(r"\d", "", text).split()).lower().rstrip(".")
                    if re.search(r"\d", text) and (len(spelling) > 2 or not spelling.isascii()):
                        spellings[spelling] = name
    return spellings


def _normalized(text: str) -> str:
    text = plain(text)
    if "ph" in text or "kmh" in text or "per cent" in text:
        text = _ABBREVIATION.sub(lambda match: _ABBREVIATED[match[0]], text)
    if "°" in text or "\\circ" in text or "degree" in text:
        text = _DEGREES.sub(lambda match: f" °{match[1]}" if match[1] else " ", text)
    return text


class QuestionUnits:
    """Reads the quantities in the answers to one question."""

    def __init__(self, question: str) -> None:
        self._question = question

    def parse(self, answer: str, letters: bool, alone: bool) -> Quantity | None:
        """Of "2 hours 30 minutes", and unless `alone` of "5 km away". Lone `letters` count as
        units, where in algebra they are variables."""
        text = _normalized(answer).rstrip(". ")
        found = self._leading(text, letters)
        if not found or re.search("." if alone else r"[\d\\=+*^]", text[found[1] :]):
            return None
        return found[0]

    def key(self, quantity: Quantity) -> str:
        unit = quantity.unit
        if unit == PERCENT and self.asks_fraction:
            return str(quantity.value / 100)
        usual = self.usual(unit)
        if usual == unit or (usual and _DIMENSIONS[unit.name] in self._asked):
            return str(quantity.to(usual))
        # `$5` has lost its sign by now, so "5 dollars" must be a bare number too.
        return str(quantity.value) if unit == _DOLLAR else quantity.key

    def usual(self, unit: Unit) -> Unit | None:
        """What a bare number is in, if it measures what `unit` does."""
        dimension = _DIMENSIONS[unit.name]
        if asked := self._asked.get(dimension):
            return asked if asked.dimension == unit.dimension else replace(unit, name=asked.name)
        used = self._used.get(dimension)
        return replace(unit, name=used.name) if used else None

    @property
    def implied(self) -> list[Unit]:
        """The units that the question uses, where it asks for no other."""
        return [unit for dimension, unit in self._used.items() if dimension not in self._asked]

    @cached_property
    def asks_fraction(self) -> bool:
        return bool(_ASKS_FRACTION.search(self._request) and not _PERCENTAGE.search(self._text))

    @property
    def asks_probability(self) -> bool:
        return "probability" in self._question and self.asks_fraction

    def with_unit(self, value: str, sentence: str, letters: bool) -> str:
        """The number and the unit that follows it in the sentence, if that changes its key."""
        text = _normalized(sentence)
        results = text.rpartition("=")[2]
        place = rf"(?<![\d.]){re.escape(plain(value))}(?![.,]?\d)"
        for part in (results, text):
            if at := re.search(place, part):
                # The 30 of "2 hours 30 minutes" belongs to the quantity that starts before it.
                before = re.search(r"\d+ ?[^\W\d]+,? ?(?:and )?$", part[: at.start()][-40:])
                for start in (at.start() - len(before[0]) if before else at.start(), at.start()):
                    found = self._leading(part[start:], letters)
                    if found and start + found[1] > at.end():
                        changes = self.key(found[0]) != number.key(plain(value))
                        return part[start : start + found[1]] if changes else value
                break
        return value

    def _leading(self, text: str, letters: bool) -> tuple[Quantity, int] | None:
        """The quantity that a text starts with, and where it ends."""
        total, end, start = None, 0, 0
        while (digits := number.leading(text[start:])) and (value := number.key(digits)):
            match = self._spellings.after_number.match(text, start + len(digits))
            if not match or not (letters or len(match["name"]) > 1 or match["name"] == "%"):
                break
            part = Quantity(Fraction(value), self._spellings.unit(match))
            if total is None:
                total = part
            elif part.unit.dimension == total.unit.dimension and part.unit.size < total.unit.size:
                total = replace(total, value=total.value + part.to(total.unit))
            else:
                break
            end = match.end()
            start = end + len(re.split(r"\d", text[end : end + 7])[0])
            if text[end:start].strip(", ") not in ("", "and", "und", "et", "y", "e", "и"):
                break
        return (total, end) if total else None

    @cached_property
    def _spellings(self) -> UnitSpellings:
        return _spellings(language_of(self._question))

    @cached_property
    def _text(self) -> str:
        return _normalized(self._question)

    @cached_property
    def _request(self) -> str:
        """The sentence that asks, and any after it."""
        sentences = re.split(r"(?<=[^A-Z][^A-Z]{2}\.) |(?<=[?!。？])", self._text)
        asks = [place for place, sentence in enumerate(sentences) if sentence.endswith(("?", "？"))]
        return " ".join(sentences[asks[-1] :] if asks else sentences[-2:])

    @cached_property
    def _asked(self) -> dict[str, Unit]:
        """By dimension, from "how many hours" or "in feet"."""
        request = self._request
        matches = self._spellings.asked.finditer(request)
        units = [self._spellings.unit(m) for m in matches if len(m["name"]) > 1 or _is_sign(m)]
        if _PERCENTAGE.search(request) or re.search(r"\b[a-z] ?%", self._text):
            units.append(PERCENT)
        if not units and re.search(r"\b(?:[Hh]ow old|age)\b", request):
            return {} if "duration" in self._used else {"duration": Unit("year")}
        return {_DIMENSIONS[unit.name]: unit for unit in reversed(units)}

    @cached_property
    def _used(self) -> dict[str, Unit]:
        """Of each dimension, the only unit in which the question gives numbers."""
        names: dict[str, set[str]] = {"money": {"dollar"}} if "$" in self._question else {}
        text, spellings = self._text, self._spellings
        for digits in re.finditer("[0-9]+", text):
            if match := spellings.after_number.match(text, digits.end()):
                name = spellings.unit(match).name
                names.setdefault(_DIMENSIONS[name], set()).add(name)
        names.pop("concentr", None)  # "10% off" does not make the answer a percentage.
        return {dimension: Unit(own.pop()) for dimension, own in names.items() if len(own) == 1}


def _is_sign(match: re.Match[str]) -> bool:
    """A lone letter after "in" is a variable, unless it starts a speed."""
    return bool(match["per"]) or not re.fullmatch("[A-Za-zА-я]", match["name"])
