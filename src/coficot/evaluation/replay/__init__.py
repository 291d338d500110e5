"""Strategies over recorded samples, with no model. See docs/adaptive.md."""

from coficot.evaluation.replay.comparison import StrategyComparison
from coficot.evaluation.replay.recorded_samples import RecordedQuestion, read_question
from coficot.evaluation.replay.strategy_replay import ReplayResult, ReplaySettings, replay

__all__ = [
    "RecordedQuestion",
    "ReplayResult",
    "ReplaySettings",
    "StrategyComparison",
    "read_question",
    "replay",
]
