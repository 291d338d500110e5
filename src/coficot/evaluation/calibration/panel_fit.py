"""Choosing a panel's members, their order and their weights, by replaying `adaptive` on each."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev

from coficot.backends.prices import UNPRICED
from coficot.evaluation.calibration.cross_validation import FOLDS, CannotFit, Fit, gain, mean
from coficot.evaluation.calibration.effort_fit import shuffles_for
from coficot.evaluation.calibration.labelled_questions import (
    FEWEST_QUESTIONS,
    CalibrationData,
    LabelledQuestion,
)
from coficot.evaluation.replay import RecordedQuestion, ReplaySettings, replay
from coficot.evaluation.statistics import Estimate
from coficot.method.stopping import EFFORTS
from coficot.solver import Settings
from coficot.solver.builders import build_members
from coficot.solver.model_settings import PanelMember

WEIGHTS = (1.0, 0.5, 0.0)
"""A few hundred questions cannot tell finer ones apart. 0 leaves a member out."""
STANDARD_ERRORS = 1.0
"""A change must gain this many, or the search would follow noise."""

Weights = tuple[float, ...]


@dataclass(frozen=True, slots=True)
class _Outcome:
    accuracy: float
    cost: float
    """In the panel's mean chains."""

    @property
    def value(self) -> float:
        """In points, at the stopping rule's own rate between accuracy and samples."""
        return 100 * self.accuracy - self.cost / EFFORTS["medium"]


async def fit_panel(data: CalibrationData) -> tuple[Fit, CalibrationData]:
    """Also gives the data as the chosen panel would have sampled it."""
    examples = _complete(data)
    search = _Search(data, examples)
    everyone, numbers = (1.0,) * len(data.panel), range(len(examples))
    unseen = list(await search.outcomes(everyone))
    for fold in range(FOLDS):
        weights = await search.best([i for i in numbers if i % FOLDS != fold])
        unseen[fold::FOLDS] = (await search.outcomes(weights))[fold::FOLDS]

    def over(others: Sequence[_Outcome], name: str) -> dict[str, Estimate]:
        return {name: gain((o.accuracy for o in unseen), (o.accuracy for o in others))}

    figures = {"accuracy": mean(outcome.accuracy for outcome in unseen)}
    figures |= over(await search.outcomes(everyone), "accuracy over all members alike")
    for name in search.names:
        alone = tuple(float(name == other) for other in search.names)
        figures |= over(await search.outcomes(alone), f"accuracy over {name} alone")

    panel = search.panel(await search.best(numbers))
    settings = {"panel": [*panel], "members": {n: {"weight": m.weight} for n, m in panel.items()}}
    weighted = ", ".join(f"{name} {member.weight:g}" for name, member in panel.items())
    kept = [_as_sampled_by(panel, example) for example in examples]
    method = data.method.model_copy(update={"k": len(kept[0].chains)})
    fit = Fit(settings, f"Cheapest first, with the weights {weighted}.", figures)
    return fit, replace(data, examples=kept, panel=panel, method=method)


class _Search:
    def __init__(self, data: CalibrationData, examples: Sequence[LabelledQuestion]) -> None:
        self._data = data
        self._questions = [RecordedQuestion(e.task, e.chains, e.gold_key) for e in examples]
        costs = {
            member.name: member.price
            * fmean(c.tokens for e in examples for c in e.chains if c.source == member.name)
            for member in build_members(data.panel, UNPRICED, prompt_tokens=0)
        }
        self.names = sorted(costs, key=costs.__getitem__)
        self._mean_chain = fmean(costs.values()) or 1.0
        self._is_priced = any(m.price_output is not None for m in data.panel.values())
        self._known: dict[Weights, list[_Outcome]] = {}

    def panel(self, weights: Weights) -> dict[str, PanelMember]:
        return {
            name: self._data.panel[name].model_copy(update={"weight": weight})
            for name, weight in zip(self.names, weights, strict=True)
            if weight
        }

    async def best(self, numbers: Sequence[int]) -> Weights:
        """From equal weights, take the best change for as long as one clearly helps."""
        weights = (1.0,) * len(self.names)
        while True:
            now, better = await self.outcomes(weights), {}
            for changed in _neighbours(weights):
                then = await self.outcomes(changed)
                gains = [then[i].value - now[i].value for i in numbers]
                if fmean(gains) > STANDARD_ERRORS * stdev(gains) / len(gains) ** 0.5:
                    better[changed] = fmean(gains)
            if not better:
                return weights
            weights = max(better, key=better.__getitem__)

    async def outcomes(self, weights: Weights) -> list[_Outcome]:
        """Each question's, averaged over sample orders."""
        if weights not in self._known:
            adaptive = Settings.of({"k": self._data.method.k})
            how = ReplaySettings(
                adaptive.method, adaptive.strategy, scores="none", panel=self.panel(weights)
            )
            self._known[weights] = [await self._outcome(own, how) for own in self._questions]
        return self._known[weights]

    async def _outcome(self, question: RecordedQuestion, how: ReplaySettings) -> _Outcome:
        orders = await replay(question, how, shuffles_for(len(self._questions)))
        cost = fmean(1e6 * (own.cost or 0) if self._is_priced else own.tokens for own in orders)
        return _Outcome(fmean(own.correct for own in orders), cost / self._mean_chain)


def _neighbours(weights: Weights) -> Iterator[Weights]:
    """One member's weight changed, or one member alone."""
    for place in range(len(weights)):
        yield tuple(float(other == place) for other in range(len(weights)))
        for weight in WEIGHTS:
            if max(changed := (*weights[:place], weight, *weights[place + 1 :])) == 1:
                yield changed


def _complete(data: CalibrationData) -> list[LabelledQuestion]:
    """The questions on which every member gave its equal share of the chains."""
    k, members = data.method.k, len(data.panel)
    if data.stops_early or k < 2 * members:
        raise CannotFit(
            f"It needs all of at least 2 chains a member; sample again with --k {2 * members} or "
            "more, and in `coficot eval` include `weighted-vote` or `vote`."
        )

    def shares(example: LabelledQuestion) -> frozenset[tuple[str | None, int]]:
        return frozenset(Counter(chain.source for chain in example.chains).items())

    counts = Counter(own for own in map(shares, data.examples) if len(own) == members)
    usual = max(counts, key=counts.__getitem__, default=frozenset())
    if counts[usual] < FEWEST_QUESTIONS:
        raise CannotFit(
            f"It needs {FEWEST_QUESTIONS} questions with all of every member's chains, and has "
            f"{counts[usual]}; resume the run with every member up, and without a budget."
        )
    return [example for example in data.examples if shares(example) == usual]


def _as_sampled_by(panel: dict[str, PanelMember], example: LabelledQuestion) -> LabelledQuestion:
    chains = (
        replace(c, weight=panel[c.source].weight) for c in example.chains if c.source in panel
    )
    return replace(example, chains=tuple(chains))
