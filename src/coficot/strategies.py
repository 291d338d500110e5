"""The built-in strategies and their parts, for use in your own. See docs/strategies.md."""

from coficot.method.flagging import Flagging
from coficot.method.refiners import Continue, Repair, Resample, Rewrite
from coficot.method.stopping import BetaPosterior, Doubling, ExpectedGain
from coficot.method.strategies import adaptive, always_refine, esc, paper, race, vote
from coficot.method.triage import DifficultyClassifier
from coficot.method.voting import (
    best_chain,
    keep_better,
    keep_newer,
    keep_top_k,
    majority_vote,
    weighted_vote,
)

__all__ = [
    "BetaPosterior",
    "Continue",
    "DifficultyClassifier",
    "Doubling",
    "ExpectedGain",
    "Flagging",
    "Repair",
    "Resample",
    "Rewrite",
    "adaptive",
    "always_refine",
    "best_chain",
    "esc",
    "keep_better",
    "keep_newer",
    "keep_top_k",
    "majority_vote",
    "paper",
    "race",
    "vote",
    "weighted_vote",
]
