"""Comparing today's output with the release's, where additions are allowed."""

import json
import math
from pathlib import Path

FIXTURES = Path(__file__).with_name("fixtures")


def recorded(name):
    text = (FIXTURES / name).read_text(encoding="utf-8")
    return [*map(json.loads, text.splitlines())] if name.endswith(".jsonl") else json.loads(text)


def differences(released, today, ignore=(), tolerance=1e-9, path=""):
    """A line for each value of `released` that `today` lacks or has changed."""
    if isinstance(released, dict) and isinstance(today, dict):
        lost = [f"{path}.{key} is missing" for key in released if key not in today]
        pairs = [(key, released[key], today[key]) for key in released if key in today]
    elif isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        lost, pairs = [], zip(range(len(today)), released, today, strict=True)
    elif isinstance(released, float) and isinstance(today, int | float):
        close = math.isclose(released, today, rel_tol=tolerance, abs_tol=tolerance)
        return [] if close else [f"{path} was {released}, and is {today}"]
    else:
        return [] if released == today else [f"{path} was {released!r}, and is {today!r}"]
    return lost + [
        line
        for key, old, new in pairs
        if key not in ignore
        for line in differences(old, new, ignore, tolerance, f"{path}.{key}")
    ]
