"""Drawing rows, so that the table itself records the draw and a later one can extend it.

Each row gets a random time, exponential with its weight as the rate, and rows are drawn in the
order of their times. That is sampling without replacement (Efraimidis and Spirakis 2006). Rows
that are added later get times too, and once they have been drawn up to the same time, the whole
is just what one draw from all the rows would have been.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Self

import numpy as np

from coficot.audit.sample import REMOVED, Flags, Floats, Integers, Sample

WEIGHT, LIKELY = 4, 16
"""Of an ordinary row, and of one that likely has a label whose recall is to be promised."""
RARE = 0.2
"""A commoner label is drawn often enough as it is."""
LEAST_LEFT = 0.5
"""A draw that has lost more of its rows could promise nothing, and so makes way for another."""

_MARK = re.compile(r"v1-([0-9a-f]{8})-(\d{1,8})-(\d{1,8})-(\d{1,8})-([1-9]\d?)-([0-9a-f]{6})")
_LAST_ZEROS = re.compile(r"\A(-?\d+\.(?:\d*[1-9])?)0*\Z")


@dataclass(frozen=True, slots=True)
class Mark:
    """What a row carries of the draw that could have picked it."""

    pool: str
    """Names the rows that were first drawn from together, and seeds their times."""
    size: int
    planned: int
    serial: int
    weight: int
    checksum: str

    @classmethod
    def read(cls, text: str) -> Self | None:
        if not (found := _MARK.fullmatch(text)):
            return None
        size, planned, serial, weight = map(int, found.groups()[1:5])
        return cls(found[1], size, planned, serial, weight, found[6]) if serial < size else None

    def __str__(self) -> str:
        return "-".join(map(str, ("v1", *astuple(self))))


@dataclass(frozen=True)
class _Pool:
    name: str
    rows: Integers
    """By serial number. `REMOVED` where a row has left the table."""
    weights: Floats
    planned: int

    @property
    def times(self) -> Floats:
        """From a hash, since a library's random numbers may change between its releases."""
        raw = hashlib.shake_128(self.name.encode()).digest(8 * len(self.rows))
        uniform = ((np.frombuffer(raw, "<u8") >> 12) + 0.5) / 2.0**52
        return np.asarray(-np.log(uniform) / self.weights)


class Draws:
    """A table's draws. Each array has an entry for each of its rows."""

    def __init__(self, marks: Mapping[int, Mark], checksums: Sequence[str]) -> None:
        """Of two rows with one mark, the earlier in `marks` keeps it."""
        self._checksums = checksums
        # If no row fits its mark, it is the prompt's columns that changed.
        marks = {i: m for i, m in marks.items() if m.checksum == checksums[i]} or marks
        found: defaultdict[tuple[str, int, int], dict[int, int]] = defaultdict(dict)
        for row, mark in marks.items():
            found[mark.pool, mark.size, mark.planned].setdefault(mark.serial, row)
        self._pools = []
        for (name, size, planned), members in found.items():
            if len(members) < LEAST_LEFT * size:
                continue
            rows, known = np.full(size, REMOVED), [marks[row].weight for row in members.values()]
            weights = np.full(size, float(max(known)))
            rows[[*members]], weights[[*members]] = [*members.values()], known
            self._pools.append(_Pool(name, rows, weights, planned))
        self._pools.sort(key=lambda pool: (pool.planned, pool.name))

    def extend(
        self, count: int, is_open: Flags, is_drawn: Flags, weights: Integers, seed: int
    ) -> tuple[Integers, dict[int, Mark]]:
        """The next `count` open rows to label, in order, and marks for those that had none."""
        is_new = is_open.copy()
        for pool in self._pools:
            is_new[pool.rows[pool.rows != REMOVED]] = False
        new, pools = np.flatnonzero(is_new), [*self._pools]
        checksums = [self._checksums[row] for row in new.tolist()]
        named = repr((seed, [pool.name for pool in pools], checksums))
        name = hashlib.sha256(named.encode()).hexdigest()[:8]
        pools.append(_Pool(name, new, weights[new].astype(float), 0))
        rows, times, _ = _in_order(pools)
        waiting = np.flatnonzero((rows != REMOVED) & is_open[rows] & ~is_drawn[rows])
        reached = waiting[count] if count < len(waiting) else len(times)
        planned = int(((is_drawn | is_open)[rows] | (rows == REMOVED))[:reached].sum())
        marks = {
            row: Mark(name, len(new), planned, serial, int(weights[row]), self._checksums[row])
            for serial, row in enumerate(new.tolist())
        }
        return rows[waiting[:count]], marks

    def sample(
        self, is_labelled: Flags, is_excluded: Flags, is_taught: Flags | None = None
    ) -> tuple[Sample, list[str]]:
        """The most labels that are one random sample, and the names of the pools that it covers.

        Which labels those are depends on no label's value. An excluded row can no longer be
        drawn, and is covered only if it is taught: a person has answered it.
        """

        def reached(pool: _Pool) -> float:
            is_waiting = (pool.rows != REMOVED) & ~(is_labelled | is_excluded)[pool.rows]
            return float(pool.times[is_waiting].min(initial=np.inf))

        def labels(choice: tuple[list[_Pool], float]) -> tuple[int, int]:
            pools, time = choice
            return sum(int((pool.times < time).sum()) for pool in pools), len(pools)

        if not self._pools:
            return Sample(np.zeros(len(is_labelled)), np.zeros(0, int)), []
        ends = [*map(reached, self._pools)]
        choices = [
            ([pool for pool, own in zip(self._pools, ends, strict=True) if own >= end], end)
            for end in ends
        ]
        pools, time = max(choices, key=labels)
        rows, times, weights = _in_order(pools)
        kept = (rows == REMOVED) | ~is_excluded[rows]
        taught = ~kept & (False if is_taught is None else is_taught[rows])
        by_row, covered = np.zeros(len(is_labelled)), (kept | taught) & (rows != REMOVED)
        by_row[rows[covered]] = weights[covered]
        sample = Sample(
            by_row,
            rows[kept & (times < time)],
            removed=int((rows == REMOVED).sum()),
            taught=rows[taught],
            passed_over=rows[taught & (times < time)],
        )
        rows, times, weights = rows[kept], times[kept], weights[kept]
        if len(set(weights.tolist())) <= 1:
            sample = replace(sample, planned=rows[: max(pool.planned for pool in pools)])
        else:
            order = np.argsort(even := times * weights)
            thinned = rows[order[even[order] < time * weights.min()]]
            simple = replace(sample, weights=np.sign(by_row), rows=thinned)
            sample = replace(sample, thinned=simple)
        return sample, [pool.name for pool in pools]


def checksum(texts: Sequence[str]) -> str:
    """Of letters and digits alone, since a spreadsheet may change the rest, or 5 to 5.0."""
    plain = (_LAST_ZEROS.sub(r"\1", text.casefold()) for text in texts)
    letters = sorted("".join(filter(str.isalnum, text)) for text in plain)
    return hashlib.sha256("|".join(letters).encode()).hexdigest()[:6]


def weights_for_recall(chances: Sequence[Floats]) -> Integers:
    """From each row's chance of having each label.

    Likely rows are drawn more, to count those that are found. No row is drawn less than the rest,
    since a miss could hide in any that is accepted.
    """
    weights = np.full(len(chances[0]), WEIGHT)
    for own in chances:
        if 0 < (count := round(1.25 * own.sum())) < RARE * len(own):
            weights[np.argsort(-own, kind="stable")[:count]] = LIKELY
    return weights


def _in_order(pools: Sequence[_Pool]) -> tuple[Integers, Floats, Floats]:
    order = np.argsort(times := np.concatenate([pool.times for pool in pools]))
    rows = np.concatenate([pool.rows for pool in pools])
    return rows[order], times[order], np.concatenate([pool.weights for pool in pools])[order]
