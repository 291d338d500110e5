"""The settings that every strategy shares: sampling, scoring, and what counts as settled."""

import re
from typing import Annotated, Literal

from pydantic import Field, field_validator

from coficot.config import SettingsGroup
from coficot.method.prompts import Prompts
from coficot.method.voting import Selection
from coficot.records import Kind
from coficot.solver.strategy_settings import Share

Line = tuple[Annotated[float, Field(ge=0, le=1000)], Annotated[float, Field(ge=-1000, le=1000)]]

MOST_MEMBERS = 32


class MethodSettings(SettingsGroup):
    strategy: str = "adaptive"
    """A built-in one, or your own as `file.py:name`."""

    # Sampling
    k: int = Field(default=40, ge=1, le=1024)
    """Chains to sample, or the most."""
    seed: int = 0
    """The same seed gives the same samples."""
    temperature: float = Field(default=0.8, ge=0, le=5)
    """At 0, only one chain is drawn."""
    top_p: float = Field(default=0.95, gt=0, le=1)
    """Nucleus sampling's share."""
    max_tokens: int | None = Field(default=None, ge=1)
    """Tokens a chain. Unset: the server's own limit, or 1,024 in process."""
    system_prompt: str | None = None
    """Goes before the question."""
    prompts: Prompts = Prompts()
    """Replacement prompt templates, by name."""
    kind: Kind | None = None
    """The kind of answer. Unset: inferred from the question."""
    answer_pattern: str | None = None
    """A regular expression that finds the answer."""

    panel: tuple[str, ...] | None = None
    """[Members](panels.md) that answer in turn."""

    # Scores and the final answer
    selection: Selection = "weighted"
    """The most score, the most chains (`count`), or the `best` chain wins."""
    self_verify: bool = True
    """With no scorer named, a server's model verifies itself."""
    repair_by_default: bool = True
    """With no `prm` named, still repair steps."""
    verdict_tokens: int = Field(default=512, ge=1)
    """For a verdict or rollout, if `max_tokens` is lower."""
    step_feedback: Literal["prm", "self"] = "prm"
    """`self` has the model check its own steps."""
    outcome_from: Literal["orm", "steps"] = "orm"
    """`steps` ranks chains by their step scores."""
    step_aggregate: Literal["min", "product", "mean", "last"] = "min"
    """How step scores become a chain's score."""
    score_map: Line | None = None
    """Calibrates scores: a slope and intercept on the log-odds."""

    # What becomes of a doubtful answer
    confidence_map: Line | None = None
    """The same for the confidence."""
    settled_confidence: Share = 0.85
    """An answer is unsettled below this confidence."""
    escalate_k: int = Field(default=1, ge=1, le=1024)
    """Chains that `escalate` writes."""

    @field_validator("panel", mode="before")
    @classmethod
    def _distinct_names(cls, panel: object) -> object:
        """Text is split at commas. Among a strategy's settings, brackets keep it whole."""
        names = panel.strip("[]").split(",") if isinstance(panel, str) else panel
        if not isinstance(names, list | tuple):
            return names
        if not all(isinstance(name, str) for name in names):
            raise ValueError("it lists names; give a member's own settings under [members.NAME]")
        names = [name.strip() for name in names]
        if not (names and all(names)):
            raise ValueError("a member's name is empty")
        if len(set(names)) < len(names):
            raise ValueError("it names a member twice; to count one for more, give it a `weight`")
        if len(names) > MOST_MEMBERS:
            raise ValueError(f"a panel has at most {MOST_MEMBERS} members")
        return names

    @field_validator("answer_pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"it is not a regular expression ({error})") from error
        return pattern
