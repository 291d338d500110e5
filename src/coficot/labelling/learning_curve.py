"""Estimated accuracy against the labels given, and whether more of them would pay."""

from collections.abc import Sequence
from statistics import linear_regression

Point = tuple[int, float]

STRETCH = 50
LEAST_GAIN = 0.01
"""For each `STRETCH` of labels."""
GOOD_ENOUGH = 0.97
MOST_POINTS = 400


def extended(curve: Sequence[Point], labels: int, accuracy: float | None) -> list[Point]:
    """Labels that were taken back take their points with them."""
    kept = [(count, own) for count, own in curve if count < labels]
    kept = kept[::2] if len(kept) >= MOST_POINTS else kept
    return kept if accuracy is None else [*kept, (labels, round(accuracy, 4))]


def recent_gain(curve: Sequence[Point]) -> float | None:
    """For each `STRETCH`. By a line through the last third, as one estimate is noisy."""
    if not curve or curve[-1][0] - curve[0][0] < STRETCH:
        return None
    since = curve[-1][0] - max(STRETCH, curve[-1][0] // 3)
    start = max(place for place, (count, _) in enumerate(curve) if count <= since or not place)
    labels, accuracies = zip(*curve[start:], strict=True)
    return STRETCH * linear_regression(labels, accuracies).slope


def has_levelled(curve: Sequence[Point], options: int) -> bool:
    """With under two labels for each option, a flat stretch is chance."""
    if not curve or curve[-1][0] < 2 * options:
        return False
    gain = recent_gain(curve)
    return curve[-1][1] >= GOOD_ENOUGH or (gain is not None and gain < LEAST_GAIN)
