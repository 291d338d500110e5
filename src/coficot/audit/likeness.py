"""Whether rows are like some others. It reads their letters alone, so it serves any job.

It can only refute: rows in the same words may still be harder, or mean something else.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from coficot.audit.error_rate import hypergeometric_cdf
from coficot.audit.sample import Flags, Floats, Integers

MOST_ROWS, LONGEST_TEXT = 2000, 2000
RUN, BITS = 5, 22
"""A text is its runs of this many bytes, each hashed to this many bits."""
UNLIKE_SHARE = 0.01
"""Of rows from the same source, this many are taken to be unlike."""
PLAINLY = 0.1
"""A batch has drifted if this much more of it is odd."""
IMPLAUSIBLE = 1e-4
"""A pattern that chance gives less often than this is not chance."""

_NUMBER, _GAP = re.compile(r"\w*\d\w*", re.ASCII), re.compile(r"[\s!-/:-@\[-`{-~]+")


@dataclass(frozen=True)
class Vocabulary:
    is_known: Flags
    """By hash: some row has this run."""
    novelties: Floats
    """Of each row that it was made from, to the others."""

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        rows, counts = [*map(_runs, texts)], np.zeros(1 << BITS, np.uint16)
        for runs in rows:
            counts[runs] += 1
        return cls(counts > 0, np.array([_novelty(counts[runs] > 1) for runs in rows]))

    def novelty(self, text: str) -> float:
        return _novelty(self.is_known[_runs(text)])

    def is_unlike(self, novelties: Floats) -> Flags:
        return novelties > np.quantile(self.novelties, 1 - UNLIKE_SHARE, method="higher")

    def has_drifted(self, novelties: Floats) -> bool:
        """By the oddest hundredth or tenth: a few rows may differ a lot, or many a little."""
        ends = np.quantile(self.novelties, [1 - UNLIKE_SHARE, 0.9], method="higher")
        return any(
            is_plainly_more(novelties > end, self.novelties > end, margin)
            for end, margin in zip(ends, (PLAINLY, 2 * PLAINLY), strict=True)
        )


def is_plainly_more(now: Flags, before: Flags, margin: float) -> bool:
    """Whether the share is higher by `margin`, and by more than chance: Fisher's exact test."""
    if not (len(now) and len(before)) or now.mean() < before.mean() + margin:
        return False
    found, rows = int(now.sum()), len(now) + len(before)
    return (
        1 - hypergeometric_cdf(found - 1, rows, found + int(before.sum()), len(now)) < IMPLAUSIBLE
    )


def stand_together(is_picked: Flags) -> bool:
    """As when someone labels the top of a file, or adds rows below the labelled ones."""
    places = np.flatnonzero(is_picked)
    if (count := len(places)) < 2:
        return False
    share = (places[-1] - places[0] + 1) / len(is_picked)
    in_one_part = count * share ** (count - 1) < IMPLAUSIBLE
    return bool(in_one_part) or differ(np.arange(len(is_picked), dtype=float), is_picked)


def differ(values: Floats, is_picked: Flags) -> bool:
    """Whether the picked rows' values are not those of a random sample: Kolmogorov and Smirnov's
    distance, under the bound of Dvoretzky, Kiefer and Wolfowitz."""
    ranked, picked = np.sort(values), np.sort(values[is_picked])
    if not len(picked):
        return False
    below = [np.searchsorted(own, ranked, "right") / len(own) for own in (ranked, picked)]
    return 2 * math.exp(-2 * len(picked) * abs(below[0] - below[1]).max() ** 2) < IMPLAUSIBLE


def were_copied(contents: Sequence[str], is_picked: Flags) -> bool:
    """In a random draw, a row is no likelier to be picked because its first copy is."""
    _, first, group = np.unique(contents, return_index=True, return_inverse=True)
    is_copy = is_picked[first[group]] & (first[group] != np.arange(len(is_picked)))
    if not (both := int(is_picked[is_copy].sum())):
        return False
    others, picked = len(is_picked) - 1, int(is_picked.sum()) - 1
    return 1 - hypergeometric_cdf(both - 1, others, picked, int(is_copy.sum())) < IMPLAUSIBLE


def _runs(text: str) -> Integers:
    """Numbers and codes are all alike, since each row may well have its own."""
    plain = _GAP.sub(" ", f" {_NUMBER.sub('0', text[:LONGEST_TEXT].casefold())} ").ljust(RUN)
    letters = np.frombuffer(plain.encode(errors="replace"), np.uint8).astype(np.uint64)
    runs = np.zeros(len(letters) - RUN + 1, np.uint64)
    for place in range(RUN):
        runs = runs << np.uint64(8) | letters[place : place + len(runs)]
    return np.unique(runs * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - BITS))


def _novelty(is_known: Flags) -> float:
    """The share of new runs, with a few old ones imagined so that one odd word proves little."""
    return float((~is_known).sum() / (len(is_known) + 10))
