"""A chain of thought."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    """As the model wrote it."""
    key: str
    """Equal for equal answers. Triage, voting and grading compare nothing else."""


@dataclass(frozen=True, slots=True)
class Step:
    text: str
    """With the white space that follows it, so that a chain's steps join into its exact text."""
    tokens: int = 0
    """How many tokens `logprob` and `probe` summarise; 0 where the generator gave none."""
    logprob: float | None = None
    """The mean over the step's tokens."""
    probe: tuple[float, ...] = ()
    """The mean over the step's tokens of `Token.probe`."""
    score: float | None = None
    critique: str = ""


@dataclass(frozen=True, slots=True)
class Origin:
    """Which chain a refined chain came from, and what was done to it."""

    parent: str
    kept: int = 0
    """How many of the parent's steps were frozen."""
    rejected: bool = False
    """The parent's next step was flagged, and the child was asked to replace it."""
    feedback: str = ""


@dataclass(frozen=True, slots=True)
class CheckResult:
    """What the checks made of a chain's answer."""

    status: Literal["passed", "allowed", "rejected", "unchecked"]
    """`unchecked` means that a check hung, crashed or could not run the answer."""
    feedback: str = ""
    answer: str | None = None
    """A rejected answer's text, which the chain no longer has."""
    line: int | None = None
    """Of the program, from 1, where it failed."""
    fields: tuple[str, ...] = ()
    """The object's fields that failed, if the fault lies in those alone."""
    may_be_right: bool = False
    """It was rejected only for finding nothing, and can still win if nothing better comes."""


@dataclass(frozen=True, slots=True)
class Chain:
    id: str
    """`round.index`: round 0 holds the samples, later rounds the refinements."""
    steps: tuple[Step, ...]
    answer: Answer | None = None
    tokens: int = 0
    """Completion tokens spent on it; a frozen prefix is not counted again."""
    thinking_tokens: int = 0
    truncated: bool = False
    logprob: float | None = None
    """The mean over all its tokens."""
    score: float | None = None
    """The outcome score: `None` before scoring, or where the scorer abstained."""
    origin: Origin | None = None
    source: str | None = None
    """The member of a panel that wrote it."""
    weight: float = 1.0
    """That member's weight in the vote."""
    thinking: str = ""
    """What a reasoning model thought first, if it shows that. No answer is read from it."""
    check: CheckResult | None = None

    @property
    def text(self) -> str:
        return "".join(step.text for step in self.steps)

    @property
    def is_only_thought(self) -> bool:
        """The model ended of its own accord, and all that it wrote was taken for thinking."""
        return bool(self.thinking_tokens) and not (self.truncated or self.text.strip())

    def with_score(self, score: float | None) -> "Chain":
        # `dataclasses.replace` takes twice as long, and a replay scores millions of chains.
        return Chain(
            self.id,
            self.steps,
            self.answer,
            self.tokens,
            self.thinking_tokens,
            self.truncated,
            self.logprob,
            score,
            self.origin,
            self.source,
            self.weight,
            self.thinking,
            self.check,
        )
