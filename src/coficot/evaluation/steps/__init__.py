"""How well a step scorer finds a solution's first wrong step. See docs/reward-models.md."""

from coficot.evaluation.steps.f1 import figures
from coficot.evaluation.steps.scoring import score_solutions
from coficot.evaluation.steps.solutions import read_solutions

__all__ = ["figures", "read_solutions", "score_solutions"]
