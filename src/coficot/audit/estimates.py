"""95% intervals for what is true of a table, from its predictions and its audited rows."""

from dataclasses import dataclass

import numpy as np

from coficot.audit.sample import Flags, Floats, Sample

Z = 1.959964


@dataclass(frozen=True, slots=True)
class Interval:
    estimate: float
    low: float
    high: float


def totals(
    sample: Sample, predicted: Floats, said: Floats, true: Floats, reach: float = 1.0
) -> tuple[Floats, Floats, Floats]:
    """Each column's true sum over the covered rows, and its low and high ends.

    `predicted` holds the predictions' sums. `said` and `true` have a row for each seen one, with
    values from 0 to 1. This is prediction-powered inference: the predictions' sum, plus their
    errors on the sample. They are trusted by one factor, fitted as in PPI++ (Angelopoulos, Duchi
    and Zrnic 2023), so poor ones do no harm and labels' shares still sum to 1.
    """
    rows, stands_for = int(sample.is_covered.sum()), sample.stands_for
    shares, spreads = stands_for / stands_for.sum(), stands_for * (stands_for - 1)
    said_off, true_off = said - shares @ said, true - shares @ true
    # One imagined row with a perfect prediction, for samples in which nothing varies.
    trust = (spreads @ (said_off * true_off)).sum() + (prior := shares @ spreads / 4 + 1e-9)
    trust = np.clip(trust / ((spreads @ said_off**2).sum() + prior), 0, 1)
    estimate = trust * predicted + rows * shares @ (true - trust * said)

    # Errors on a rare label are seldom seen, so one of `reach` is imagined each way, and the
    # interval leans as the errors do.
    errors = true_off - trust * said_off
    variance = spreads @ errors**2 + 2 * reach**2 * shares @ spreads
    lean = (spreads * (stands_for - 2).clip(min=0)) @ errors**3 / (variance + 1e-9)
    centre, margin = estimate + (2 * Z**2 + 1) / 6 * lean, Z * np.sqrt(variance)
    least = true.sum(axis=0)
    ends = (np.minimum(centre - margin, estimate), np.maximum(centre + margin, estimate))
    value, low, high = np.clip([estimate, *ends], least, least + rows - len(true))
    return value, low, high


def proportion(is_hit: Flags, stands_for: Floats) -> Interval | None:
    """Wilson's interval, with Kish's effective size where rows stand for different numbers."""
    if not len(is_hit):
        return None
    size = stands_for.sum() ** 2 / (stands_for @ stands_for)
    share = float(stands_for[is_hit].sum() / stands_for.sum())
    centre = (size * share + Z**2 / 2) / (size + Z**2)
    margin = Z * np.sqrt(size * share * (1 - share) + Z**2 / 4) / (size + Z**2)
    low, high = np.clip([centre - margin, centre + margin], 0, 1).tolist()
    return Interval(share, min(low, share), max(high, share))
