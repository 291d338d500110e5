"""Where to draw each strategy, on accuracy against a logarithmic scale of what it spent."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

LETTER_WIDTH, LINE_HEIGHT = 7.5, 14
"""Generous for 13px type, since the reader's font is unknown."""

_Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""


@dataclass(frozen=True, slots=True)
class Frame:
    name: str
    width: int
    height: int
    left: int = 44
    top: int = 12

    @property
    def right(self) -> int:
        return self.width - 8

    @property
    def bottom(self) -> int:
        return self.height - 44


FRAMES = Frame("wide", 960, 380), Frame("narrow", 340, 320)
"""The page holds both, since a wide chart that is shrunk to a phone cannot be read."""


@dataclass(frozen=True, slots=True)
class Measure:
    strategy: str
    family: int
    spent: float
    accuracy: float
    interval: tuple[float, float]
    coverage: str = ""
    """Such as "5 of 60", where the strategy has not finished every question."""

    @property
    def name(self) -> str:
        return f"{self.strategy} ({self.coverage})" if self.coverage else self.strategy


@dataclass(frozen=True, slots=True)
class Point:
    measure: Measure
    x: float
    y: float
    top: float
    bottom: float


@dataclass(frozen=True, slots=True)
class Name:
    x: float
    y: float
    anchor: str


@dataclass(frozen=True, slots=True)
class Chart:
    frame: Frame
    points: Sequence[Point]
    curves: Mapping[int, Sequence[Point]]
    """By family, from the cheapest."""
    names: Mapping[str, Name]
    """A strategy's name with no room shows only when its point is pointed at."""
    x_ticks: Mapping[float, float]
    y_ticks: Mapping[float, float]


def families(strategies: Mapping[str, Mapping[str, Any]]) -> dict[str, int]:
    """Strategies that differ only in k share a number, and so a colour and a curve."""
    apart_from_k = {name: {**settings, "k": None} for name, settings in strategies.items()}
    distinct: list[dict[str, Any]] = []
    for settings in apart_from_k.values():
        if settings not in distinct:
            distinct.append(settings)
    return {name: distinct.index(settings) for name, settings in apart_from_k.items()}


def lay_out(measures: Sequence[Measure], frame: Frame) -> Chart:
    logs = [math.log10(measure.spent) for measure in measures]
    margin = max(0.15, (max(logs) - min(logs)) / 8)
    least, most = min(logs) - margin, max(logs) + margin
    shares = _share_ticks(
        min(m.interval[0] for m in measures), max(m.interval[1] for m in measures)
    )

    def x(spent: float) -> float:
        part = (math.log10(spent) - least) / (most - least)
        return round(frame.left + (frame.right - frame.left) * part, 1)

    def y(share: float) -> float:
        part = (share - shares[0]) / (shares[-1] - shares[0])
        return round(frame.bottom - (frame.bottom - frame.top) * part, 1)

    points = [
        Point(m, x(m.spent), y(m.accuracy), y(m.interval[1]), y(m.interval[0])) for m in measures
    ]
    curves: dict[int, list[Point]] = {}
    for point in sorted(points, key=lambda point: point.x):
        curves.setdefault(point.measure.family, []).append(point)
    return Chart(
        frame,
        points,
        curves,
        dict(_place_names(points, curves.values(), frame)),
        x_ticks={tick: x(tick) for tick in _log_ticks(least, most, frame)},
        y_ticks={share: y(share) for share in shares},
    )


def _share_ticks(low: float, high: float) -> list[float]:
    step = next(step for step in (1, 2, 5, 10, 20) if 100 * (high - low) <= 7 * step)
    first, last = math.floor(100 * low / step), math.ceil(100 * high / step)
    return [step * n / 100 for n in range(first, last + 1)]


def _log_ticks(least: float, most: float, frame: Frame) -> list[float]:
    decade = (frame.right - frame.left) / (most - least)
    digits = (1,) if decade < 200 else (1, 2, 5) if decade < 450 else (1, 1.5, 2, 3, 5, 7)
    powers = range(math.floor(least), math.ceil(most), math.ceil(60 / decade))
    ticks = (digit * 10.0**power for power in powers for digit in digits)
    return [tick for tick in ticks if least <= math.log10(tick) <= most]


def _place_names(
    points: Sequence[Point], curves: Iterable[Sequence[Point]], frame: Frame
) -> Iterator[tuple[str, Name]]:
    """Beside the point or its interval, clear of the others, and of the curves if it can be."""
    taken: list[_Box] = [(p.x - 3, p.top, p.x + 3, p.bottom) for p in points]
    lines = [box for curve in curves for ends in pairwise(curve) for box in _along(*ends)]
    for point in points:
        free = {
            name: box
            for name, box in _places(point, frame)
            if not any(_overlap(box, other) for other in taken)
        }
        if free:
            name = min(free, key=lambda name: any(_overlap(free[name], box) for box in lines))
            taken.append(free[name])
            yield point.measure.strategy, name


def _places(point: Point, frame: Frame) -> Iterator[tuple[Name, _Box]]:
    width = LETTER_WIDTH * len(point.measure.name)
    sides = ((point.x + 9, "start"), (point.x - 9, "end"))
    names = [Name(x, point.y + n * LINE_HEIGHT, side) for n in (0, -1, 1) for x, side in sides]
    middle = min(max(point.x, frame.left + width / 2), frame.width - width / 2)
    names += [Name(middle, y, "middle") for y in (point.top - 9, point.bottom + 9)]
    for name in names:
        left = name.x - width * {"start": 0, "middle": 0.5, "end": 1}[name.anchor]
        top = name.y - LINE_HEIGHT / 2
        if frame.left <= left <= frame.width - width and 0 <= top <= frame.bottom - LINE_HEIGHT:
            yield name, (left, top, left + width, top + LINE_HEIGHT)


def _along(start: Point, end: Point) -> Iterator[_Box]:
    for n in range(20):
        x, y = start.x + (end.x - start.x) * n / 20, start.y + (end.y - start.y) * n / 20
        yield x, y, x, y


def _overlap(one: _Box, other: _Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]
