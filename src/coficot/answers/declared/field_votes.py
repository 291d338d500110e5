"""Merging JSON values by a vote for each field, through nested objects and lists."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from statistics import median_low
from typing import Any

from coficot.answers.declared.json_values import Digits, Number, Unordered
from coficot.answers.json_answers import number_key

LEAST_OVERLAP = 1 / 3
"""Two samples' objects are versions of one item if they share this much of their fields."""
MOST_SHARING = 8
"""A field's value that more items have than this tells none apart, and is not searched by."""
MOST_GRADED_WORDS = 3

_REASONING = re.compile(
    r"reasoning(_steps)?|rationale|explanation|justification|(chain_of_)?thoughts?|thinking"
)
_WORKING = ("steps", "analysis")
_ANSWERS = {"answer", "final_answer"}
_ABSENT: Any = object()

Column = Mapping[int, Any]
"""Each sample's value at one place, by the sample's index. A sample without one abstains."""


@dataclass(frozen=True)
class Ballot:
    """One choice between the samples, such as a field's value or whether a list has an item."""

    keys: Mapping[int, str]
    winner: str
    on_order: bool = False


@dataclass
class Field:
    path: str
    value: Any
    runner_up: Any = None
    ballots: list[Ballot] = field(default_factory=list)
    """All the choices that its value rests on. Reasoning has none."""


@dataclass
class FieldMerger:
    samples: Sequence[Any]
    """Best first: a tie goes to the earlier one, which also supplies the reasoning."""
    weights: Sequence[float]
    always_voted: Collection[str] = ()
    keep_first: bool = False
    """The first sample wins every ballot, so that the fields describe it."""
    item_keys: dict[int, list[str]] = field(default_factory=dict)
    """By the `id` of a list in a sample. A caller that keeps the samples may keep these too."""

    def merge(self) -> tuple[Any, list[Field]]:
        return self._merge("", dict(enumerate(self.samples)), [])

    def _merge(self, path: str, column: Column, above: list[Ballot]) -> tuple[Any, list[Field]]:
        ballot, (value, *others) = self._vote(column, {i: _key(v) for i, v in column.items()})
        ballots = [*above, ballot]
        alike = {i: column[i] for i, key in ballot.keys.items() if key == ballot.winner}
        if isinstance(value, dict) and any(alike.values()):
            return self._merge_object(path, alike, ballots)
        if isinstance(value, list):
            value, inner = self._merge_list(path, alike)
            ballots, others = ballots + inner, self._other_lists(value, alike)
        return value, [Field(path, _present(value), _present(next(iter(others), None)), ballots)]

    def _merge_object(
        self, path: str, column: Column, above: list[Ballot]
    ) -> tuple[Any, list[Field]]:
        merged, fields = {}, []
        for name in dict.fromkeys(name for own in column.values() for name in own):
            values = {i: own.get(name, _ABSENT) for i, own in column.items()}
            own_path = f"{path}.{name}" if path else name
            parent: Any = next((own for own in column.values() if own.get(name)), {})
            if is_reasoning(name, parent) and not is_under(own_path, self.always_voted):
                value = values[min(values)]
                inner = [Field(own_path, _present(value))]
            else:
                value, inner = self._merge(own_path, values, above)
            fields += inner
            if value is not _ABSENT:
                merged[name] = value
        return merged, fields

    def _merge_list(self, path: str, column: Column) -> tuple[list[Any], list[Ballot]]:
        """An item is kept if most samples have it. Unless it is a set, they vote on the order."""
        keys = {i: self._keys_of(own) for i, own in column.items()}
        kept, presence = [], dict[frozenset[int], Ballot]()
        for item in _aligned(column, keys):
            if (holders := frozenset(item)) not in presence:
                has_it = {i: str(i in item) for i in column}
                presence[holders], _ = self._vote(has_it, has_it)
            if presence[holders].winner == "True":
                kept.append(item)
        lengths = [len(own) for own in column.values()]
        is_set = isinstance(column[min(column)], Unordered)
        whole = {i: _list_key(own, keys[i]) for i, own in column.items()}
        usual = median_low(lengths)
        if 2 * len(kept) < usual or len(kept) != min(lengths) == max(lengths):
            # Item by item, the vote would give a list that is like none of the samples'.
            ballot, (winner, *_) = self._vote(column, whole)
            return winner, [ballot]

        order, on_order = self._order(kept, column)
        merged, ballots = [], [*presence.values(), *[on_order] * (not is_set)]
        if len(kept) < usual:  # Most say that an item is missing, though not which.
            more = {i: whole[i] if len(own) > len(kept) else "all" for i, own in keys.items()}
            ballots.append(Ballot(more, "all"))
        for item in map(kept.__getitem__, order):
            versions = {i: column[i][place] for i, place in item.items()}
            value = versions[min(versions)]
            if len({keys[i][place] for i, place in item.items()}) > 1:
                value, inner = self._merge(path, versions, [])
                ballots += [ballot for own in inner for ballot in own.ballots]
            merged.append(value)
        return Unordered(merged) if is_set else merged, ballots

    def _order(
        self, items: Sequence[Mapping[int, int]], column: Column
    ) -> tuple[list[int], Ballot]:
        """The commonest order. An item that it lacks follows what it follows in the next one."""
        orders = {
            i: tuple(n for _, n in sorted((own[i], n) for n, own in enumerate(items) if i in own))
            for i in column
        }
        ranks: dict[int, tuple[int, ...]] = {}
        _, commonest = self._vote(orders, {i: repr(own) for i, own in orders.items()})
        for turn, order in enumerate(commonest):
            before: tuple[int, ...] = (-1,) * bool(turn)
            for place, item in enumerate(order):
                if item in ranks:
                    before = ranks[item]
                ranks.setdefault(item, (*before, -turn, place) if turn else (place,))
        keys = {
            i: "kept" if [*own] == sorted(own, key=ranks.__getitem__) else repr(own)
            for i, own in orders.items()
        }
        return sorted(ranks, key=ranks.__getitem__), Ballot(keys, "kept", on_order=True)

    def _other_lists(self, merged: list[Any], column: Column) -> list[Any]:
        """The lists that differ from the merged one, the commonest first."""
        own_key = whole_key(merged)
        keys = {i: _list_key(own, self._keys_of(own)) for i, own in column.items()}
        others = {i: key for i, key in keys.items() if key != own_key}
        return self._vote(column, others)[1] if others else []

    def _keys_of(self, items: list[Any]) -> list[str]:
        if id(items) not in self.item_keys:
            self.item_keys[id(items)] = list(map(whole_key, items))
        return self.item_keys[id(items)]

    def _vote(self, column: Column, keys: Mapping[int, str]) -> tuple[Ballot, list[Any]]:
        """The ballot, and each choice in its commonest spelling, winner first."""
        totals: dict[str, float] = defaultdict(float)
        spellings: dict[str, list[Any]] = defaultdict(list)
        for index in sorted(keys):
            totals[keys[index]] += self.weights[index]
            spellings[keys[index]].append(column[index])
        order = sorted(totals, key=lambda key: -round(totals[key], 9))
        if self.keep_first:
            order.sort(key=lambda key: key != keys.get(0))
        choices = [
            s[0] if self.keep_first else _commonest(s) for s in map(spellings.__getitem__, order)
        ]
        return Ballot(keys, order[0]), choices


def is_under(path: str, roots: Collection[str]) -> bool:
    return any(path == root or path.startswith(f"{root}.") for root in roots)


def whole_key(value: Any) -> str:
    """JSON that is equal for values that agree in every field but their reasoning."""
    if isinstance(value, dict):
        names = sorted(name for name, own in value.items() if own is not None)
        names = [name for name in names if not is_reasoning(name, value)] or names
        return f"{{{','.join(f'{json.dumps(name)}:{whole_key(value[name])}' for name in names)}}}"
    if isinstance(value, list):
        return _list_key(value, list(map(whole_key, value)))
    return _key(value)


def _list_key(items: list[Any], keys: Sequence[str]) -> str:
    if isinstance(items, Unordered):
        keys = sorted(keys, key=lambda key: (key.lower(), key))
    return f"[{','.join(keys)}]"


def graded_fields(
    gold: Any, vote_on: Collection[str], path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], str]]:
    """The path and key of each field of a true value, but for prose that `vote_on` leaves out."""
    is_prose = isinstance(gold, str) and len(gold.split()) > MOST_GRADED_WORDS
    if isinstance(gold, dict) and (gold or not path):
        for name, value in gold.items():
            if not is_reasoning(name, gold):  # An answer's key leaves it out.
                yield from graded_fields(value, vote_on, (*path, name))
    elif not (is_prose and vote_on) or is_under(".".join(path), vote_on):
        yield path, whole_key(gold)


def is_reasoning(name: str, parent: Mapping[str, Any]) -> bool:
    """By its name alone, but not a number or a one-word label that happens to have such a name."""
    is_named = _REASONING.fullmatch(name.lower()) or (name in _WORKING and parent.keys() & _ANSWERS)
    return bool(is_named) and any(
        " " in text or not text.isascii() for text in _texts([parent.get(name)])
    )


def _key(value: Any) -> str:
    """Objects are all alike here, and so are lists: their contents have ballots of their own."""
    if value is _ABSENT or isinstance(value, dict | list):
        return "null" if value is _ABSENT else "dict" if isinstance(value, dict) else "list"
    if isinstance(value, Digits | float):
        return number_key(Decimal(value.digits if isinstance(value, Number) else str(value)))
    if isinstance(value, str):
        return json.dumps(" ".join(unicodedata.normalize("NFC", value).split()))
    return str(value) if type(value) is int else json.dumps(value)


def _commonest(spellings: list[Any]) -> Any:
    if isinstance(spellings[0], dict | list):
        return spellings[0]
    return Counter(spellings).most_common(1)[0][0]


def _present(value: Any) -> Any:
    return None if value is _ABSENT else value


def _texts(values: Collection[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, list | dict):
            yield from _texts(value.values() if isinstance(value, dict) else value)


def _aligned(lists: Column, keys: Mapping[int, Sequence[str]]) -> list[dict[int, int]]:
    """The different items of several lists. Each says which samples have it, and at what place."""
    items: list[dict[int, int]] = []
    leaves_of: list[set[tuple[str, str]]] = []
    by_key: dict[str, list[int]] = defaultdict(list)
    by_leaf: dict[tuple[str, str], set[int]] = defaultdict(set)
    for sample in sorted(lists):
        own, unmatched = lists[sample], []
        equals = {key: iter(by_key[key]) for key in keys[sample]}
        for place, key in enumerate(keys[sample]):
            equal = next((i for i in equals[key] if sample not in items[i]), None)
            if equal is None:
                unmatched.append(place)
            else:
                items[equal][sample] = place
        leaves = {place: set(_leaves(own[place])) for place in unmatched}
        pairs = [
            (-overlap, abs(place - next(iter(items[i].values()))), place, i)
            for place, has in leaves.items()
            for i in set().union(*(by_leaf[n] for n in has if len(by_leaf[n]) <= MOST_SHARING))
            if (overlap := len(has & leaves_of[i]) / len(has)) >= LEAST_OVERLAP
        ]
        matched: dict[int, int] = {}
        for *_, place, i in sorted(pairs):
            if place not in matched and sample not in items[i]:
                matched[place], items[i][sample] = i, place
        for place in unmatched:
            if (i := matched.get(place, len(items))) == len(items):
                items.append({sample: place})
                leaves_of.append(set())
            by_key[keys[sample][place]].append(i)
            leaves_of[i] |= leaves[place]
            for leaf in leaves[place]:
                by_leaf[leaf].add(i)
    return items


def _leaves(item: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(item, dict):
        for name, value in item.items():
            yield from _leaves(value, f"{path}.{name}")
    elif path and item is not None:
        yield path, whole_key(item)
