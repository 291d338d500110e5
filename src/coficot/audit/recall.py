"""The test of a label's recall: betting against its being too low.

A row that has the label scores 1 − r if it is caught and −r if it is not, so recall reaches r just
if the table's scores sum to 0 or more. If they do not, no bet below gains on average, so the wealth
ever reaches 1/risk with a chance of at most `risk` (Ville's inequality). The bets are those of
Stark's ALPHA (2023), with each score divided by its row's weight in the draw.
"""

import math
from dataclasses import dataclass

import numpy as np

from coficot.audit.sample import REMOVED, Flags, Floats, Integers, Sample

STAKES = {0.99: 0.85, 0.6: 0.12, 0.25: 0.03}
"""The share of its wealth that each bettor loses on a miss, and the share that it starts with.
The boldest needs the fewest labels, and the others outlast some misses."""


@dataclass(frozen=True)
class RecallGoal:
    """Each array has an entry for each row."""

    recall: float
    is_given: Flags
    """The row's answer has the label."""
    chances: Floats
    """Of having it. They only rank the rows."""
    has_label: Flags
    """Read only on audited rows."""
    known: int = 0
    """Rows outside the draw that a person gave the label."""
    is_unsure: Flags | None = None
    """A person could not tell. Such a row has the label just where that would be a miss."""


def evidence(goal: RecallGoal, sample: Sample, is_accepted: Flags) -> float:
    """The most wealth that a look at the labels has shown, from 1 at the start."""
    weights = sample.weights[is_accepted & ~goal.is_given]
    if not (len(weights) and len(sample.rows)):
        return 1.0 if len(weights) else math.inf
    rows, r, is_seen = sample.rows, goal.recall, sample.rows != REMOVED
    worst = -r / weights.min()
    drawn = np.where(is_seen, sample.weights[rows], 1.0)
    is_caught = goal.is_given[rows] | ~is_accepted[rows]
    has_label = goal.has_label[rows]
    if goal.is_unsure is not None:
        has_label = np.where(goal.is_unsure[rows], ~is_caught, has_label)
    scores = np.where(is_seen, has_label * (is_caught - r), worst)

    # If recall is too low, the rows that are left score less than `unseen` together.
    floor = (1 - r) * (sample.removed - goal.known)
    unseen = floor - (scores.cumsum() - scores)
    left = sample.weights.sum() - ((drawn * is_seen).cumsum() - drawn * is_seen)
    if not sample.is_ordered:  # No order of these rows would have allowed more.
        unseen = np.full(len(rows), floor - scores[scores < 0].sum())
        left = left[-1:] if unseen[0] > 0 else left[:1]
    left = left - (unseen > 0) * sample.weights[sample.taught].sum()  # A top-up skips them.
    if sample.removed:  # Their weights are not known.
        unseen = unseen.clip(min=0)
    mean = np.maximum(unseen / left.clip(min=1), 0.999 * worst)
    gains = (scores / drawn - mean) / (mean - worst)
    wealth = np.zeros(len(rows))
    for stake, share in STAKES.items():
        wealth += share * np.exp(np.log1p(stake * gains).cumsum().clip(-50, 50))
    return float(wealth.max() if sample.is_ordered else wealth[-1])


def widest_step(goal: RecallGoal, sample: Sample, steps: Integers, count: int, risk: float) -> int:
    """The last of `count` nested sets that may be accepted, or -1.

    Recall only falls from one to the next, so a wrong choice passes the first that is too wide.
    """
    fails = (evidence(goal, sample, steps <= step) < 1 / risk for step in range(count))
    step = next((step for step, failed in enumerate(fails) if failed), count) - 1
    # To review every row that lacks the label takes no evidence, and is of no use.
    lacking = steps[~goal.is_given & (steps < count)]
    return step if step >= lacking.min(initial=count - 1) else -1


def positives_needed(recall: float, risk: float) -> int:
    """In a simple random sample of a large table, if none of them is missed."""
    gain, found = (1 - recall) / recall, math.floor(math.log(risk) / math.log(recall))
    while sum(share * (1 + stake * gain) ** found for stake, share in STAKES.items()) < 1 / risk:
        found += 1
    return found


def labels_needed(recall: float, risk: float, chances: Floats, weights: Floats) -> int:
    """About, and a quarter more for luck. An ordinary row's weight is 1."""
    gain = (1 - recall) / recall
    growth = (weights * chances) @ np.log1p(gain / weights) / weights.sum()
    wanted = 1.25 * positives_needed(recall, risk) * math.log1p(gain)
    return math.ceil(wanted / max(float(growth), 1e-9))


def more_labels(goal: RecallGoal, sample: Sample, steps: Integers, risk: float) -> int | None:
    """About how many it takes in all to accept half of the rows. `None` if they hold misses."""
    is_accepted = steps <= np.median(steps[sample.is_covered])
    found = sample.seen[goal.has_label[sample.seen]]
    if (is_accepted & ~goal.is_given)[found].sum() > (1 - goal.recall) * len(found) / 2:
        return None
    shown = math.log(max(evidence(goal, sample, is_accepted), 1 / goal.recall))
    wanted = 1.25 * max(len(sample.rows), 1) * max(-math.log(risk) / shown, 1)
    return min(math.ceil(wanted), int(sample.is_covered.sum()))
