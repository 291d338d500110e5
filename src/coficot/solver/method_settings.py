"""The method's flat settings. The defaults are the paper's, and a named strategy changes a few."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from coficot.config import SettingsGroup
from coficot.method.prompts import Prompts
from coficot.records import Kind

Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0)]
Rounds = Annotated[int, Field(ge=0, le=20)]
Line = tuple[Annotated[float, Field(ge=0, le=1000)], Annotated[float, Field(ge=-1000, le=1000)]]

EFFORTS = {"low": 7.0, "medium": 20.0, "high": 100.0}
MOST_MEMBERS = 32


class MethodSettings(SettingsGroup):
    strategy: str = "paper"
    """A built-in strategy, which sets defaults for the settings below, or your own as
    `file.py:name` or `module:name`."""

    # Stage 0: sampling
    k: int = Field(default=40, ge=1, le=1024)
    """Chains to sample; a cap for the strategies that stop early."""
    seed: int = 0
    """The same seed and question give the same samples, as far as the model allows."""
    temperature: float = Field(default=0.8, ge=0, le=5)
    """Sampling temperature. At 0 every chain would be the same, so only one is drawn."""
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
    """A regular expression that finds the answer, in place of the built-in extraction."""

    panel: tuple[str, ...] | None = None
    """[Members](panels.md) that answer in turn: models on the server, or names from `members`. In a
    replay, values of the samples' `source`."""

    # When to stop sampling
    stopping: Literal["never", "settled", "beta", "esc", "doubling"] = "never"
    """The rule that ends sampling before `k`."""
    effort: Literal["low", "medium", "high"] | Annotated[float, Field(gt=0, le=100_000)] = "medium"
    """How many samples a point of accuracy is worth: 7, 20 and 100 for the three names."""
    spare: int = Field(default=0, ge=0, le=1024)
    """Chains that `adaptive` and `beta` start beyond those needed, and cancel when the vote
    settles. 0 awaits whole waves."""
    score_agreement: bool | None = None
    """Score chains that agree too, and sample on if they score low. Unset: only with a probe, or
    with a pool's recorded scores, which cost nothing more."""
    beta_confidence: float = Field(default=0.95, gt=0.5, lt=1)
    """`beta` stops when the top answer beats the runner-up with this probability."""
    esc_window: int = Field(default=5, ge=1)
    """`esc` stops when a window of this many samples agrees."""
    doubling_agreement: Share = 0.75
    """`doubling` stops when this share of the samples agrees."""

    # Stage 1: triage
    triage: bool = True
    """Off: every question gets `hard_rounds`, with no early exit (Table 5)."""
    metric_weights: tuple[Weight, Weight, Weight] = (1, 1, 1)
    """Of confidence, reliability and complexity in Eq. 9. Zero drops a metric (Table 6)."""
    synthesis: Literal["balanced", "pessimistic", "optimistic", "democratic"] = "balanced"
    """How three labels become one (Table 8)."""
    label_cuts: tuple[float, float] = (1.5, 2.5)
    """Eq. 9's score is Medium from the first and Hard from the second."""
    alpha: float = Field(default=2.0, gt=0, le=50)
    """Eq. 3's scale."""
    entropy_unit: Literal["nats", "bits"] = "nats"
    """The base of Eq. 2's logarithm."""
    confidence_cuts: tuple[Share, Share] = (0.3, 0.6)
    """Eq. 4: Hard up to the first, Easy above the second."""
    delta: float = Field(default=0.5, gt=0)
    """Eq. 6's threshold."""
    step_cuts: tuple[int, int] = (3, 4)
    """Eq. 8's tertiles, in steps: Easy up to the first, Hard above the second."""
    trust_consensus: bool = False
    """Let a majority too large ever to reach `delta` be Easy, and a majority of one be Hard."""
    exit_on_agreement: bool = False
    """Also leave the loop when confidence and reliability are both Easy."""

    # Stage 2: refinement
    refine: Literal["repair", "continue", "cut", "resample", "rewrite", "none"] = "repair"
    """What a flawed chain gives way to. `continue`, `cut` and `resample` are controls for `repair`,
    and `none` drops the fine stage (Table 5)."""
    medium_rounds: Rounds = 2
    """Rounds of refinement for a Medium question."""
    hard_rounds: Rounds = 3
    """Rounds of refinement for a Hard question."""
    step_threshold: Share = 0.5
    """A step that scores under this is flagged."""
    flagging: Literal["threshold", "weakest"] | None = None
    """Unset: `weakest` for scorers with no natural 0.5 (token confidence, a probe)."""
    weakest_share: Share = 0.5
    """With `weakest`, the share of the pool, from the bottom, whose weakest steps are flagged."""
    step_tokens: int = Field(default=128, ge=1)
    """Tokens for a replacement step, or twice the rejected step's if that is more."""
    one_call_repair: bool = False
    """Write the new step and its tail in one call, which leaves the rejected step in view."""
    max_repairs: int | None = Field(default=None, ge=1)
    """Repair at most this many chains a round, and only those that can change the vote."""
    merge: Literal["top_k", "better", "newer"] = "top_k"
    """Keep the top k of parents and children (Eq. 12), or one chain of each parent and child."""

    # Scores and the final answer
    selection: Literal["weighted", "count", "best"] = "weighted"
    """The final answer has the most score, the most chains, or the best chain."""
    self_verify: bool = True
    """Behind a server and with no scorer named, use the model as its own verifier."""
    repair_by_default: bool = True
    """With no `prm` named, still look for flawed steps, with the default scorer."""
    verdict_tokens: int = Field(default=512, ge=1)
    """Where `max_tokens` is lower, a written verdict or a rollout may still use this many."""
    step_feedback: Literal["prm", "self"] = "prm"
    """`self` has the model check its own steps, whatever `prm` is (Table 9, ORM-only)."""
    outcome_from: Literal["orm", "steps"] = "orm"
    """`steps` ranks chains by their step scores (Table 9, PRM-only)."""
    step_aggregate: Literal["min", "product", "mean", "last"] = "min"
    """How step scores become a chain's score."""
    score_map: Line | None = None
    """A slope and an intercept on the log-odds that turn outcome scores into probabilities."""

    # What becomes of a doubtful answer
    confidence_map: Line | None = None
    """Like `score_map`, for the answer's confidence, which then is its chance of being right."""
    settled_confidence: Share = 0.85
    """An answer is unsettled below this confidence."""
    escalate_k: int = Field(default=1, ge=1, le=1024)
    """Chains that the `escalate` model writes for an unsettled question."""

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

    @field_validator("label_cuts", "confidence_cuts", "step_cuts")
    @classmethod
    def _ascending(cls, cuts: tuple[float, float]) -> tuple[float, float]:
        if cuts[0] > cuts[1]:
            raise ValueError("the lower cut must come first")
        return cuts

    @field_validator("answer_pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"it is not a regular expression ({error})") from error
        return pattern

    @model_validator(mode="after")
    def _has_a_metric(self) -> Self:
        if not any(self.metric_weights):
            raise ValueError("metric_weights are all zero; to drop the triage, set triage to false")
        return self

    @property
    def effort_in_samples(self) -> float:
        return EFFORTS[self.effort] if isinstance(self.effort, str) else self.effort

    @property
    def scores_chains(self) -> bool:
        return self.selection != "count" or self.triage or self.scores_steps

    @property
    def scores_steps(self) -> bool:
        return self.refine not in ("rewrite", "none")
