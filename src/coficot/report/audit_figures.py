"""What the gold rows show, in the words that the terminal and the review page share."""

from collections.abc import Iterator

from coficot.audit.estimates import Interval
from coficot.jobs.summary import TableSummary
from coficot.plurals import counted

LABEL_HEADER = ("label", "true share", "precision", "recall", "gold rows")
SHOWN_CONFUSIONS = 3


def audit_lines(summary: TableSummary) -> Iterator[str]:
    if mean := summary.mean:
        yield f"The true mean is about {mean.estimate:.3g} ({mean.low:.3g} to {mean.high:.3g})."
    if summary.win_rate:
        rates = (f"{label} wins {_percent(own)}" for label, own in summary.win_rate.items())
        yield f"By the gold rows, and with a tie as half: {', '.join(rates)}."
    if confusions := summary.confusions[:SHOWN_CONFUSIONS]:
        listed = (f"{own.gold} as {own.answer} ({own.rows:,})" for own in confusions)
        yield f"Most often confused: {', '.join(listed)}."
    if against := summary.comparison:
        cost = "" if against.cost is None else f" and {against.cost:+.3g} in cost"
        yield (
            f"Against the baseline, {against.changed:,} of {counted(against.rows, 'row')} changed, "
            f"at {against.tokens:+,.0f} tokens{cost} a row."
        )
        if gain := against.accuracy:
            yield (
                f"Of the gold rows, {against.fixed:,} were fixed and {against.broken:,} broken: "
                f"{100 * gain.value:+.1f} points ({100 * gain.low:+.1f} to {100 * gain.high:+.1f})."
            )


def label_rows(summary: TableSummary) -> list[tuple[str, ...]]:
    """Under `LABEL_HEADER`, the label that is missed most often first."""
    labels, shares = summary.labels or {}, summary.shares or {}

    def missed(label: str) -> float:
        own = labels[label]
        return own.gold * (1 - own.recall.estimate) if own.recall else 0

    return [
        (
            label,
            *map(_percent, (shares.get(label), labels[label].precision, labels[label].recall)),
            f"{labels[label].gold:,}",
        )
        for label in sorted(labels, key=missed, reverse=True)
    ]


def _percent(own: Interval | None) -> str:
    if own is None:
        return "-"
    digits = 1 if own.high < 0.1 else 0
    value, low, high = (f"{100 * end:.{digits}f}" for end in (own.estimate, own.low, own.high))
    return f"{value}% ({low} to {high})"
