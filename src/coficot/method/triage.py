"""Stage 1: three metrics and their synthesis (Eq. 1-9). Sums are exact, so order is irrelevant."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median_high, pstdev
from typing import Literal

from coficot.answers import visible
from coficot.method.confidence import chance_of_winning, support
from coficot.method.run import Run
from coficot.method.voting import clusters, weighted_vote, weights
from coficot.records import Chain, Constraint, Failure, Label, Request, Sampling, Triage

Synthesis = Literal["balanced", "pessimistic", "optimistic", "democratic"]

LABELS: tuple[Label, ...] = ("easy", "medium", "hard")
TOLERANCE = 1e-9
"""Common pools land exactly on a threshold, where rounding must not pick the label."""
PREDICTION_TOKENS = 16
GSM8K_STEP_CUTS = (3, 4)
WHOLE_NUMBER = re.compile(r"(?<![\d.,-])[1-9]\d{0,2}(?![.,]?\d)")
STEP_COUNT = Constraint(
    {
        "type": "object",
        "properties": {"steps": {"type": "integer", "enum": [*range(1, 21)]}},
        "required": ["steps"],
        "additionalProperties": False,
    }
)
"""An object, since a model that is held to bare digits writes the 1 that begins a list."""


@dataclass(frozen=True)
class DifficultyClassifier:
    """The paper's constants, then `adaptive`'s departures. docs/settings.md explains each."""

    alpha: float = 2.0
    entropy_unit: Literal["nats", "bits"] = "nats"
    confidence_cuts: tuple[float, float] = (0.3, 0.6)
    delta: float = 0.5
    step_cuts: tuple[int, int] | None = None
    """`None` takes GSM8K's, and says that they are not calibrated."""
    metric_weights: tuple[float, float, float] = (1, 1, 1)
    synthesis: Synthesis = "balanced"
    label_cuts: tuple[float, float] = (1.5, 2.5)

    trust_consensus: bool = False
    exit_on_agreement: bool = False
    easy_confidence: float = 0.0
    """A pool is not Easy while its winner is less sure than this."""

    def classify(self, pool: Sequence[Chain], predicted_steps: int | None) -> Triage:
        entropy = answer_entropy(pool) / (math.log(2) if self.entropy_unit == "bits" else 1)
        confidence = confidence_score(entropy, self.alpha)
        majority = majority_cluster(pool)
        z_score = consensus_z_score(majority, pool)
        measured = (
            self.confidence_label(confidence),
            self.reliability_label(z_score, len(majority), len(pool)),
            self.complexity_label(predicted_steps),
        )
        d1, d2, d3 = (d if w else None for d, w in zip(measured, self.metric_weights, strict=True))
        label = self.synthesise((d1, d2, d3)) if majority else "hard"
        return Triage(
            entropy=entropy,
            confidence=confidence,
            majority_share=len(majority) / len(pool),
            z_score=z_score or 0.0,
            predicted_steps=predicted_steps,
            confidence_label=d1,
            reliability_label=d2,
            complexity_label=d3,
            label="medium" if label == "easy" and not self._vote_decides(pool) else label,
        )

    def confidence_label(self, confidence: float) -> Label:
        """Eq. 4."""
        hard_up_to, easy_above = self.confidence_cuts
        return LABELS[(confidence <= easy_above) + (confidence <= hard_up_to)]

    def reliability_label(self, z: float | None, agreeing: int, size: int) -> Label | None:
        """Eq. 6."""
        if z is None:
            return None
        if z < -TOLERANCE:
            return "hard"
        if self.trust_consensus:
            if agreeing == 1 < size:
                return "hard"
            # z is at most sqrt((1 - f) / f) for a majority's share f, so delta is out of reach.
            if agreeing / size > 1 / (1 + self.delta**2) + TOLERANCE:
                return "easy"
        return "easy" if z >= self.delta - TOLERANCE else "medium"

    async def predict_steps(self, run: Run) -> int | None:
        """Eq. 7."""
        if not self.metric_weights[2]:
            return None
        if not run.can_answer_briefly:
            run.note("Complexity abstains: a reasoning model cannot predict its steps cheaply.")
            return None
        # A model that begins a sentence is asked again, and held to a number.
        for constraint in (None, STEP_COUNT):
            (reply,) = await run.complete([prediction_request(run, constraint)])
            if isinstance(reply, Failure):
                run.note(f"Complexity abstains: {reply.error}")
                return None
            # In a reply that was cut off, a number is more likely to begin a list of steps.
            if not reply.truncated and (number := WHOLE_NUMBER.search(visible(reply.text))):
                if self.step_cuts is None:
                    run.note("The cuts between Easy, Medium and Hard step counts are uncalibrated.")
                return int(number[0])
        run.note("Complexity abstains: the model predicted no number of steps.")
        return None

    def complexity_label(self, predicted_steps: int | None) -> Label | None:
        """Eq. 8."""
        if predicted_steps is None:
            return None
        easy_up_to, hard_above = self.step_cuts or GSM8K_STEP_CUTS
        return LABELS[(predicted_steps > easy_up_to) + (predicted_steps > hard_above)]

    def synthesise(self, labels: Sequence[Label | None]) -> Label:
        """Eq. 9 and 14, or one of Table 8's rivals, over the metrics that gave a label."""
        ranks = [LABELS.index(label) + 1 for label in labels if label]
        if not ranks:
            return "medium"
        if self.synthesis == "balanced":
            shares = [w for w, label in zip(self.metric_weights, labels, strict=True) if label]
            score = fmean(ranks, shares)
            return LABELS[sum(score >= cut - TOLERANCE for cut in self.label_cuts)]
        if self.synthesis == "democratic":
            return LABELS[median_high(ranks) - 1]
        return LABELS[(max(ranks) if self.synthesis == "pessimistic" else min(ranks)) - 1]

    def has_converged(self, triage: Triage) -> bool:
        """Algorithm 1, line 19. No repair can change d3, so a unanimous pool may never be Easy."""
        agreed = triage.confidence_label == triage.reliability_label == "easy"
        return triage.label == "easy" or (self.exit_on_agreement and agreed)

    def _vote_decides(self, pool: Sequence[Chain]) -> bool:
        """Easy leaves the answer to the vote, so the vote needs a winner that has some support."""
        winner, *others = weighted_vote(pool)
        votes = support(pool)
        tied = bool(others) and winner.weight - others[0].weight < TOLERANCE * winner.weight
        sure = chance_of_winning(winner.key, votes) >= self.easy_confidence
        return sure and not tied and votes[winner.key] > 0


def prediction_request(run: Run, constraint: Constraint | None = None) -> Request:
    prompts, sampling = run.prompts, Sampling(temperature=0, max_tokens=PREDICTION_TOKENS)
    messages = prompts.about(prompts.templates.predict_steps)
    return Request("triage", messages, sampling, prompts.seed("prediction"), constraint=constraint)


def answer_entropy(pool: Sequence[Chain]) -> float:
    """Eq. 1 and 2, in nats. Each chain with no answer is a cluster of its own."""
    weight = weights(pool)
    groups = [*clusters(pool).values(), *([chain] for chain in pool if not chain.answer)]
    masses = [math.fsum(weight[chain.id] for chain in group) for group in groups]
    total = math.fsum(masses)
    return abs(math.fsum(p * math.log(p) for mass in masses if (p := mass / total)))


def confidence_score(entropy: float, alpha: float) -> float:
    """Eq. 3."""
    return 1 / (1 + math.exp(-alpha * (1 - entropy)))


def majority_cluster(pool: Sequence[Chain]) -> list[Chain]:
    """The most popular answer's chains. Ties go to the higher score, then to the first key."""
    weight = weights(pool)
    by_key = [members for _, members in sorted(clusters(pool).items())]
    return max(by_key, key=lambda c: (len(c), math.fsum(weight[m.id] for m in c)), default=[])


def consensus_z_score(majority: Sequence[Chain], pool: Sequence[Chain]) -> float | None:
    """Eq. 5, over the chains that have a score. Equal scores give 0, not 0/0."""
    own = [chain.score for chain in majority if chain.score is not None]
    if not own:
        return None
    everyone = [chain.score for chain in pool if chain.score is not None]
    spread = pstdev(everyone)
    return (fmean(own) - fmean(everyone)) / spread if spread > TOLERANCE else 0.0
