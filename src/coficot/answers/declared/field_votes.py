"""Merging JSON values by a vote for each field, through nested objects and lists."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Any

MOST_ALIGNED_ITEMS = 300
"""In a longer list, objects count as the same item only if they are equal."""
LEAST_OVERLAP = 1 / 3
"""Two samples' objects are versions of one item if they share this much of their fields."""

_REASONING = re.compile(
    r"(\w+_)?(reasoning|rationale|explanation|justification|thoughts?|thinking|steps|analysis)"
)
_PROSE = re.compile(r"(\w+_)?(reason|summary|description|comments?|notes?|feedback|critique)")
_RESULT = re.compile(r"(\w+_)?(answer|result|output|response|solution|conclusion|verdict|value)")
_ABSENT: Any = object()

Column = Mapping[int, Any]
"""Each sample's value at one place, by the sample's index. A sample without one abstains."""


@dataclass(frozen=True)
class Ballot:
    """One choice between the samples, such as a field's value or whether a list has an item."""

    keys: Mapping[int, str]
    winner: str


@dataclass
class Field:
    path: str
    value: Any
    runner_up: Any = None
    ballots: list[Ballot] = field(default_factory=list)
    """All the choices that its value rests on. Free text has none."""


@dataclass
class FieldMerger:
    samples: Sequence[Any]
    """Best first: a tie goes to the earlier one, which also supplies free text."""
    weights: Sequence[float]
    always_voted: Collection[str] = ()
    keep_first: bool = False
    """The first sample wins every ballot, so that the fields describe it."""

    def merge(self) -> tuple[Any, list[Field]]:
        return self._merge("", dict(enumerate(self.samples)), [])

    def _merge(self, path: str, column: Column, above: list[Ballot]) -> tuple[Any, list[Field]]:
        if not is_under(path, self.always_voted) and _is_free_text(path, column):
            value = column[min(column)]
            return value, [Field(path, _present(value))]
        ballot, (value, *others) = self._vote(column, {i: _key(v) for i, v in column.items()})
        ballots = [*above, ballot]
        alike = {i: column[i] for i, key in ballot.keys.items() if key == ballot.winner}
        if isinstance(value, dict) and any(alike.values()):
            return self._merge_object(path, alike, ballots)
        if isinstance(value, list):
            value, inner = self._merge_list(path, alike)
            ballots, others = ballots + inner, _other_lists(value, alike)
        return value, [Field(path, _present(value), _present(next(iter(others), None)), ballots)]

    def _merge_object(
        self, path: str, column: Column, above: list[Ballot]
    ) -> tuple[Any, list[Field]]:
        merged, fields = {}, []
        for name in dict.fromkeys(name for own in column.values() for name in own):
            values = {i: own.get(name, _ABSENT) for i, own in column.items()}
            value, inner = self._merge(f"{path}.{name}" if path else name, values, above)
            fields += inner
            if value is not _ABSENT:
                merged[name] = value
        return merged, fields

    def _merge_list(self, path: str, column: Column) -> tuple[list[Any], list[Ballot]]:
        """An item is kept if most samples have it, and stands where they put it on average."""
        placed, ballots = [], []
        for item in _aligned(column):
            has_it = {i: i in item for i in column}
            ballot, (kept, *_) = self._vote(has_it, {i: str(has) for i, has in has_it.items()})
            ballots.append(ballot)
            if kept:
                versions = {i: column[i][place] for i, place in item.items()}
                value = next(iter(versions.values()))
                if isinstance(value, dict):
                    value, inner = self._merge(path, versions, [])
                    ballots += [ballot for own in inner for ballot in own.ballots]
                places = [item[0]] if self.keep_first else item.values()
                placed.append((fmean(places), value))
        return [value for _, value in sorted(placed, key=lambda pair: pair[0])], ballots

    def _vote(self, column: Column, keys: Mapping[int, str]) -> tuple[Ballot, list[Any]]:
        """The ballot, and each choice in its commonest spelling, winner first."""
        totals: dict[str, float] = defaultdict(float)
        spellings: dict[str, list[Any]] = defaultdict(list)
        for index in sorted(keys):
            totals[keys[index]] += self.weights[index]
            spellings[keys[index]].append(column[index])
        order = sorted(totals, key=lambda key: -round(totals[key], 9))
        if self.keep_first:
            order.sort(key=lambda key: key != keys[0])
        choices = [
            s[0] if self.keep_first else _commonest(s) for s in map(spellings.__getitem__, order)
        ]
        return Ballot(keys, order[0]), choices


def is_under(path: str, roots: Collection[str]) -> bool:
    return any(path == root or path.startswith(f"{root}.") for root in roots)


def whole_key(value: Any) -> str:
    """Equal for values that agree in every field, whatever their lists' order or reasoning."""
    if isinstance(value, dict):
        keys = {name: whole_key(v) for name, v in value.items() if v is not None}
        kept = {n: key for n, key in keys.items() if not _is_reasoning(n, [value[n]])} or keys
        return f"{{{','.join(f'{json.dumps(name)}:{kept[name]}' for name in sorted(kept))}}}"
    if isinstance(value, list):
        return f"[{','.join(sorted(map(_item_key, value)))}]"
    return _key(value)


def graded_fields(
    gold: Any, vote_on: Collection[str], path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], str]]:
    """The path and key of each field of a true value, but for free text that `vote_on` omits."""
    name = ".".join(path)
    if path and _is_reasoning(path[-1], [gold]):
        return  # An answer's key leaves it out.
    if isinstance(gold, dict) and (gold or not path):
        for own, value in gold.items():
            yield from graded_fields(value, vote_on, (*path, own))
    elif is_under(name, vote_on) or not _is_free_text(name, {0: gold}):
        yield path, whole_key(gold)


def _item_key(item: Any) -> str:
    """A list in a list is a row or a pair, whose order matters."""
    return f"[{','.join(map(_item_key, item))}]" if isinstance(item, list) else whole_key(item)


def _key(value: Any) -> str:
    """Objects are all alike here, and so are lists: their contents have ballots of their own."""
    if value is _ABSENT or isinstance(value, dict | list):
        return "null" if value is _ABSENT else type(value).__name__
    if isinstance(value, str):
        text = " ".join(unicodedata.normalize("NFC", value).split())
        # Case tells codes apart, but not words.
        return json.dumps(text if any(map(str.isdigit, text)) else text.casefold())
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)


def _commonest(spellings: list[Any]) -> Any:
    if isinstance(spellings[0], dict | list):
        return spellings[0]
    return Counter(spellings).most_common(1)[0][0]


def _present(value: Any) -> Any:
    return None if value is _ABSENT else value


def _other_lists(merged: list[Any], column: Column) -> list[Any]:
    """The commonest list that differs from the merged one, if there is one."""
    by_key = {whole_key(own): own for own in column.values()}
    counts = Counter(map(whole_key, column.values()))
    del counts[whole_key(merged)]
    return [by_key[key] for key, _ in counts.most_common(1)]


def _is_reasoning(name: str, values: Collection[Any]) -> bool:
    """Not a number or a one-word label that happens to have such a name."""
    return bool(_REASONING.fullmatch(name.lower())) and any(
        " " in text or not text.isascii() for text in _texts(values, nested=True)
    )


def _is_free_text(path: str, column: Column) -> bool:
    """Reasoning, and any long text on which most samples differ, unless it is named the result."""
    name = path.rpartition(".")[2].lower()
    if _is_reasoning(name, column.values()):
        return True
    if not (texts := list(_texts(column.values()))) or not path or _RESULT.fullmatch(name):
        return False
    words = median(max(len(text.split()), len(text.encode()) // 12) for text in texts)
    agreeing = max(Counter(map(_key, texts)).values())
    is_long = words > (3 if _PROSE.fullmatch(name) else 12)
    return is_long and 2 * len(texts) > len(column) and 2 * agreeing <= max(len(column), 2)


def _texts(values: Collection[Any], nested: bool = False) -> Iterator[str]:
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, list) or (nested and isinstance(value, dict)):
            yield from _texts(value.values() if isinstance(value, dict) else value, nested)


def _aligned(lists: Column) -> list[dict[int, int]]:
    """The different items of several lists. Each says which samples have it, and at what place."""
    items: list[dict[int, int]] = []
    by_key: dict[str, list[int]] = defaultdict(list)
    by_leaf: dict[tuple[str, str], set[int]] = defaultdict(set)
    for sample in sorted(lists):
        own, unmatched = lists[sample], []
        keys = list(map(_item_key, own))
        for place, key in enumerate(keys):
            equal = next((i for i in by_key[key] if sample not in items[i]), None)
            if equal is None:
                unmatched.append(place)
            else:
                items[equal][sample] = place
        leaves = {
            p: set(_leaves(own[p])) if len(own) <= MOST_ALIGNED_ITEMS else set() for p in unmatched
        }
        pairs = [
            (-shared / len(leaves[place]), abs(place - next(iter(items[i].values()))), place, i)
            for place in unmatched
            for i, shared in Counter(i for leaf in leaves[place] for i in by_leaf[leaf]).items()
            if shared >= LEAST_OVERLAP * len(leaves[place])
        ]
        matched: dict[int, int] = {}
        for *_, place, i in sorted(pairs):
            if place not in matched and sample not in items[i]:
                matched[place], items[i][sample] = i, place
        for place in unmatched:
            if place not in matched:
                matched[place] = len(items)
                items.append({sample: place})
            by_key[keys[place]].append(matched[place])
            for leaf in leaves[place]:
                by_leaf[leaf].add(matched[place])
    return items


def _leaves(item: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(item, dict):
        for name, value in item.items():
            yield from _leaves(value, f"{path}.{name}")
    elif path and item is not None:
        yield path, whole_key(item)
