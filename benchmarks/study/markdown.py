"""Figures as docs/results.md writes them."""

from collections.abc import Iterable, Sequence

from coficot.evaluation.statistics import accuracy, paired_difference


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    rule = ["---", *["--:"] * (len(header) - 1)]
    lines = (f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    print(f"### {title}\n", *lines, "", sep="\n", flush=True)


def share(scores: Iterable[float]) -> str:
    right = accuracy(scores)
    assert right
    return f"{100 * right.value:.1f} ({100 * right.low:.1f} to {100 * right.high:.1f})"


def gain(own: Iterable[float], other: Iterable[float]) -> str:
    gap = paired_difference(a - b for a, b in zip(own, other, strict=True))
    assert gap
    return f"{100 * gap.value:+.1f} ({100 * gap.low:+.1f} to {100 * gap.high:+.1f})"
