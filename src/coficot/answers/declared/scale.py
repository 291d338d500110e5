"""A rating: a number between two ends."""

import re
from collections.abc import Collection

from coficot.answers import gold
from coficot.answers.declared.base import DOUBT, AnswerType, stated_value
from coficot.answers.declared.labels import folded
from coficot.answers.retraction import later_verdicts
from coficot.records import Answer, Constraint

MOST_POINTS = 101
"""A scale with more whole numbers than this is sampled, and never listed."""
TOLERANCE = 1 / 8
"""Ratings within this share of the scale are as good as equal: half a point of 1 to 5."""

_NUMBER = r"[-−]?\d{1,15}(?:\.\d{1,15}|,\d\d?(?!\d))?"
_RATING = rf"\(?({_NUMBER})\)?(?: ?(?:stars?|points?))?(?: ?(?:/|out of|of) ?({_NUMBER}))?"
_ALONE = re.compile(rf"{_RATING}(?: stars?| points?)?[.!]?")
# A reason may follow, but "3 or 4", "3-4", "80%" and "2 errors" are no single point of the scale.
_BEFORE_REASON = re.compile(
    rf"(?:an? )?(?>{_RATING}(?: stars?| points?)?)"
    r"(?= ?(?:$|[,;:.!(—–-]|(?:because|since|as)\b))"
    r"(?![ ,;:(—–-]*(?:\d|(?:to|out of|on a|scale)\b))"
)

# Prose holds many numbers that are no rating.
_RATES = re.compile(
    r"\b(?:I|make|total|overall|final|deserves|should|(?:lower|rais|adjust|revis)\w*)\b"
    r"(?:[^.\n]|\.\d)*",
    re.IGNORECASE,
)


class Scale(AnswerType):
    kind = "rating"

    def __init__(self, low: float, high: float) -> None:
        self.low, self.high = low, high
        # From 0 to 1, people mean a fraction.
        whole = low.is_integer() and high.is_integer() and high - low > 1
        self.form = f"one {'whole ' * whole}number from {shown(low)} to {shown(high)}"
        bounds = {"minimum": int(low), "maximum": int(high)} if whole else {}
        self.constraint = Constraint(
            {"type": "integer" if whole else "number", "minimum": low, "maximum": high, **bounds}
        )
        if whole and high - low < MOST_POINTS:
            self.candidates = tuple(map(str, range(int(low), int(high) + 1)))

    def parse(self, bare: str) -> Answer | None:
        return self._rating(_ALONE.fullmatch(folded(bare)))

    def find(self, reply: str, finished: bool) -> Answer | None:
        return stated_value(reply, finished, self.parse, self._leading, self._is_overruled)

    def value(self, text: str) -> float:
        return float(text)

    def read_gold(self, bare: str, vote_on: Collection[str] = ()) -> Answer | None:
        """It may lie between two points, as the mean of several people's ratings does."""
        if (answer := self._rating(_ALONE.fullmatch(folded(bare)))) is None:
            return None
        rating, reach = float(answer.text), TOLERANCE * (self.high - self.low) + 1e-9
        return Answer(answer.text, gold.between(rating - reach, rating + reach))

    def grade(self, shown: str, gold_key: str) -> bool:
        return gold.matches(shown, gold_key)

    def _is_overruled(self, answer: Answer, text: str) -> bool:
        return next(later_verdicts("\n".join(_RATES.findall(text)), self.parse), answer) != answer

    def _leading(self, text: str) -> Answer | None:
        line, _, below = text.partition("\n")
        if re.match(r"1[.)] ", line) and re.search(r"(?m)^2[.)] ", below):
            return None  # A numbered list.
        found = _BEFORE_REASON.match(said := folded(line[:200]))
        # A reason may well say "good, but long".
        is_hedged = found and DOUBT.match(re.sub(r"(\w)\b.*", r"\1", said[found.end() :]))
        return None if is_hedged else self._rating(found)

    def _rating(self, match: re.Match[str] | None) -> Answer | None:
        """`7/10` is 7 on a scale to 10. On any other it is none: the model used another scale."""
        if match is None:
            return None
        rating, top = (text and _number(text) for text in match.groups())
        if top not in (None, self.high) or not self.low <= float(rating) <= self.high:
            return None
        return Answer(shown(float(rating)), shown(float(rating)))


def shown(number: float) -> str:
    return f"{number + 0.0:.15g}"


def _number(text: str) -> float:
    return float(text.replace("−", "-").replace(",", "."))
