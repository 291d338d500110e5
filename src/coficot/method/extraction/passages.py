"""A long document as passages, and which of them to read next."""

import math
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import zip_longest

from coficot.answers import ENGLISH
from coficot.method.extraction.source_text import SourceText, Span

PASSAGE = 400
"""Characters, at most."""
OPENING = 3
"""Passages that are read first whatever is asked: a document says there what it is."""
GAP = "\n[...]\n"

_BREAKS = (r"\n\s*\n|[.!?:;]\s*\n", r"[.!?]\s+(?=[A-Z])|[。！？]", r"\n|[,;]\s", r"\s")
_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[^\W\d_a-z]{2}[^\W\d_]*|[^\W\d_]{3,}")
_COMMON = frozenset(ENGLISH.common_words.split())


class Document:
    """The parts of a question that are a document. What lies around them is always shown."""

    def __init__(self, question: str, parts: Sequence[Span] = ()) -> None:
        self.question, self.parts = question, parts or [(0, len(question))]
        long = [part for part in self.parts if part[1] - part[0] > 2 * PASSAGE]
        self.passages = [own for part in long for own in _split(question, *part)]
        if not parts:  # Nothing tells the instructions from the document, but they are at an end.
            self.passages = self.passages[2:-2]
        self.unread = set(self.passages)

    @property
    def share_read(self) -> float:
        return 1 - size(self.unread) / size(self.parts)

    def ranked(self, queries: Sequence[str]) -> list[Span]:
        """The unread passages: the opening, then in turn the nearest to each query."""
        rankings = zip_longest(*map(self._nearest, queries))
        turns = [passage for turn in rankings for passage in turn if passage]
        order = dict.fromkeys([*self.passages[:OPENING], *turns, *self.passages])
        return [passage for passage in order if passage in self.unread]

    def excerpt(self, chosen: Iterable[Span]) -> tuple[str, SourceText]:
        """The question with only these of its passages, and the words that may be evidence."""
        gaps = _joined({*self.passages} - {*chosen})
        shown = _without([(0, len(self.question))], gaps)
        text = GAP.join(self.question[start:end] for start, end in shown)
        return text, SourceText(self.question, _without(self.parts, gaps))

    def _nearest(self, query: str) -> list[Span]:
        """By BM25, among those that have a word of the query."""
        scores: dict[Span, float] = defaultdict(float)
        for term in dict.fromkeys(terms(query)):
            counts = self._index.get(term, {})
            rarity = math.log(1 + (len(self.passages) - len(counts) + 0.5) / (len(counts) + 0.5))
            for passage, count in counts.items():
                scores[passage] += rarity * count / (count + 1.2)
        return sorted(scores.keys() & self.unread, key=lambda own: (-scores[own], own))

    @cached_property
    def _index(self) -> dict[str, dict[Span, int]]:
        """A passage with a date has the word "date", which it need not spell."""
        index: dict[str, dict[Span, int]] = {}
        dates = SourceText(self.question, self.parts).dates
        starts = sorted(start for own in dates.values() for start, _ in own)
        for start, end in self.passages:
            counts = Counter(terms(self.question[start:end]))
            counts["date"] += 3 * (bisect_left(starts, start) < bisect_left(starts, end))
            for term, count in (+counts).items():
                index.setdefault(term, {})[start, end] = count
        return index


def terms(text: str) -> list[str]:
    """A word's first letters stand for its stem, in any language."""
    words = (word.lower() for word in _WORD.findall(text))
    return [word.removesuffix("s")[:6] for word in words if word not in _COMMON]


def size(spans: Iterable[Span]) -> int:
    return sum(end - start for start, end in spans)


def _split(text: str, start: int, end: int) -> Iterator[Span]:
    """Each ends at the strongest break in its second half."""
    while end - start > PASSAGE:
        window = start + PASSAGE // 2, start + PASSAGE
        breaks = ([m.end() for m in re.compile(own).finditer(text, *window)] for own in _BREAKS)
        cut = next(filter(None, breaks), window)[-1]
        yield start, cut
        start = cut
    yield start, end


def _joined(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        joined.append((joined.pop()[0] if joined and joined[-1][1] == start else start, end))
    return joined


def _without(parts: Sequence[Span], gaps: Sequence[Span]) -> list[Span]:
    kept: list[Span] = []
    for start, end in parts:
        edges = [start, *(at for gap in gaps if start <= gap[0] < end for at in gap), end]
        kept += zip(edges[::2], edges[1::2], strict=True)
    return kept
