"""The built-in strategies and their parts, for use in your own. See docs/strategies.md."""

from coficot.method.flagging import Flagging
from coficot.method.refiners import Continue, Repair, RepairOrContinue, Resample, Rewrite
from coficot.method.stopping import BetaPosterior, Doubling, ExpectedGain
from coficot.method.strategies import (
    adaptive,
    always_refine,
    best_of_k,
    beta,
    cot,
    doubling,
    esc,
    paper,
    race,
    resample,
    sample_until,
    scored_vote,
    self_refine,
    self_refine_vote,
    vote,
)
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
    "RepairOrContinue",
    "Resample",
    "Rewrite",
    "adaptive",
    "always_refine",
    "best_chain",
    "best_of_k",
    "beta",
    "cot",
    "doubling",
    "esc",
    "keep_better",
    "keep_newer",
    "keep_top_k",
    "majority_vote",
    "paper",
    "race",
    "resample",
    "sample_until",
    "scored_vote",
    "self_refine",
    "self_refine_vote",
    "vote",
    "weighted_vote",
]
