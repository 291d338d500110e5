"""What the strategies' parameters may be set to. Each strategy's function has the defaults."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from coficot.config import SettingsGroup
from coficot.method.triage import Synthesis

Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0)]
Rounds = Annotated[int, Field(ge=0, le=20)]
Effort = Literal["low", "medium", "high"] | Annotated[float, Field(gt=0, le=100_000)]

MAY_BE_UNSET = ("score_agreement", "flagging", "max_repairs")
"""The parameters for which `None` is a value."""


class StrategySettings(SettingsGroup):
    # When to stop sampling
    stopping: Literal["never", "settled", "beta", "esc", "doubling"] | None = None
    """The rule that ends sampling before `k`."""
    effort: Effort | None = None
    """Samples that a point of accuracy is worth: 7, 20 and 100 for the names."""
    spare: int | None = Field(default=None, ge=0, le=1024)
    """Extra chains to start, and cancel when the vote settles."""
    score_agreement: bool | None = None
    """Score chains that agree too. Unset: with a probe, or recorded scores."""
    beta_confidence: float | None = Field(default=None, gt=0.5, lt=1)
    """Stop when the leader beats the runner-up with this probability."""
    esc_window: int | None = Field(default=None, ge=1)
    """Stop when so many samples in a row agree."""
    doubling_agreement: Share | None = None
    """Stop when this share agrees."""

    # Stage 1: triage
    triage: bool | None = None
    """Off: every question gets `hard_rounds` (Table 5)."""
    metric_weights: tuple[Weight, Weight, Weight] | None = None
    """Of confidence, reliability and complexity in Eq. 9."""
    synthesis: Synthesis | None = None
    """How three labels become one (Table 8)."""
    label_cuts: tuple[float, float] | None = None
    """Where Eq. 9's score becomes Medium, and Hard."""
    alpha: float | None = Field(default=None, gt=0, le=50)
    """Eq. 3's scale."""
    entropy_unit: Literal["nats", "bits"] | None = None
    """Of Eq. 2."""
    confidence_cuts: tuple[Share, Share] | None = None
    """Eq. 4: Hard up to the first, Easy above the second."""
    delta: float | None = Field(default=None, gt=0)
    """Eq. 6's threshold."""
    step_cuts: tuple[int, int] | None = None
    """Eq. 8: Easy up to the first, Hard above the second. Unset: [by model](method.md)."""
    trust_consensus: bool | None = None
    """A majority too large to reach `delta` is Easy, and one of one is Hard."""
    exit_on_agreement: bool | None = None
    """Also stop refining when confidence and reliability are Easy."""

    # Stage 2: refinement
    refine: Literal["auto", "repair", "continue", "cut", "resample", "rewrite", "none"] | None = (
        None
    )
    """What replaces a flawed chain. `auto` is `repair` on a critique, else `continue`."""
    medium_rounds: Rounds | None = None
    """Rounds for a Medium question."""
    hard_rounds: Rounds | None = None
    """Rounds for a Hard question."""
    step_threshold: Share | None = None
    """A step under this score is flagged."""
    flagging: Literal["threshold", "weakest"] | None = None
    """Unset: `weakest` with `weakest_share`, token confidence or a probe."""
    weakest_share: Share | None = None
    """The bottom share of the pool whose weakest steps are flagged. Unset: half."""
    step_tokens: int | None = Field(default=None, ge=1)
    """Tokens for a new step, or twice the old one's if more."""
    one_call_repair: bool | None = None
    """Write the new step and its tail in one call."""
    max_repairs: int | None = Field(default=None, ge=1)
    """Chains to refine a round, from the two leading answers."""
    merge: Literal["top_k", "better", "newer"] | None = None
    """Keep the top k (Eq. 12), or one of each parent and child."""

    @field_validator("label_cuts", "confidence_cuts", "step_cuts")
    @classmethod
    def _ascending(cls, cuts: tuple[float, float]) -> tuple[float, float]:
        if cuts[0] > cuts[1]:
            raise ValueError("the lower cut must come first")
        return cuts

    @model_validator(mode="after")
    def _has_a_metric(self) -> Self:
        if self.metric_weights and not any(self.metric_weights):
            raise ValueError("metric_weights are all zero; to drop the triage, set triage to false")
        return self
