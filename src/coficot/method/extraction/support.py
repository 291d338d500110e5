"""Whether a text supports a field's value, and with which words."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from coficot.answers.declared.field_votes import is_reasoning
from coficot.answers.declared.json_values import Shape
from coficot.method.extraction.passages import PASSAGE, terms
from coficot.method.extraction.source_text import SourceText, Span

MOST_PLACES = 50
SHORTEST_QUOTE = 3
"""Bytes. Any text has "a" or "no" somewhere."""


@dataclass(frozen=True)
class Support:
    source: SourceText
    topic: str
    """What the field is about, which chooses among the places that have its value."""
    quotes: Sequence[str]

    def of(self, value: Any, shape: Shape, near: int | None = None) -> tuple[list[Span], list[Any]]:
        """The evidence for a value, and those of its parts that have none."""
        if value in (None, "") or value in shape.defaults:
            return [], []
        if isinstance(value, list):
            parts = [self.of(item, shape.inner) for item in value]
            missing = [item for item, (_, own) in zip(value, parts, strict=True) if own]
            return [span for own, lacks in parts if not lacks for span in own], missing
        if isinstance(value, dict):
            return self._of_item(value, shape)
        places = self.source.places(value)
        if _is_choice(value, shape):
            said = [*self.quotes, *[value] * isinstance(value, str)]
            telling = (
                own for own in said if len(re.sub(r"\W", "", own).encode()) >= SHORTEST_QUOTE
            )
            unquoted = [] if isinstance(value, str) and not value.isupper() else places
            places = next(filter(None, map(self.source.words, telling)), unquoted)
        if not places:
            return [], [value]
        if near is not None:
            return [min(places, key=lambda span: abs(span[0] - near))], []
        return [max(places[:MOST_PLACES], key=self._relevance)], []

    def start_of(self, value: Any, shape: Shape) -> int:
        return min(self.of(value, shape)[0], default=(0,))[0]

    def _of_item(self, item: Mapping[str, Any], shape: Shape) -> tuple[list[Span], list[Any]]:
        """Its values are looked for near its first. A choice rests on the item's own words."""
        spans, missing = list[Span](), list[Any]()
        shapes = {name: shape.fields.get(name, shape.inner) for name in item}
        for name in sorted(
            item, key=lambda n: (_is_choice(item[n], shapes[n]), not isinstance(item[n], str))
        ):
            if not (is_reasoning(name, item) or (spans and _is_choice(item[name], shapes[name]))):
                own, lacks = self.of(item[name], shapes[name], spans[0][0] if spans else None)
                spans, missing = spans + own, missing + lacks
        return spans, missing

    def _relevance(self, place: Span) -> int:
        around = self.source.text[max(place[0] - PASSAGE // 3, 0) : place[1] + PASSAGE // 8]
        return len({*terms(self.topic)} & {*terms(around)})


def _is_choice(value: Any, shape: Shape) -> bool:
    return isinstance(value, bool) or value in shape.choices
