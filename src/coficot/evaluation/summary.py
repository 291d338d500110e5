"""A run's figures, and how they are counted. docs/evaluation.md defines each."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import permutations
from statistics import fmean
from typing import Any, Literal, NamedTuple, get_args

from coficot.answers import matches
from coficot.batch.store import NOTHING_SPENT, Spending
from coficot.batch.work import model_names
from coficot.evaluation.grading import Outcome
from coficot.evaluation.manifest import Manifest
from coficot.evaluation.statistics import Estimate, Moments, accuracy, paired_difference, quantile
from coficot.records import FREE, Label, Role, StopReason, Usage

MOST_NOTES = 200
"""Distinct notes that are counted. Some quote a model's text, so their number has no limit."""
SHOWN_NOTES = 12


@dataclass(frozen=True, slots=True)
class MeanUsage:
    """Means per question."""

    prompt_tokens: float
    completion_tokens: float
    thinking_tokens: float
    calls: float
    waves: float


@dataclass(frozen=True, slots=True)
class Latency:
    """Seconds per question, under the run's load."""

    mean: float
    median: float
    p95: float


@dataclass(frozen=True, slots=True)
class Flips:
    wrong_to_right: int
    right_to_wrong: int


@dataclass(frozen=True, slots=True)
class Pair:
    """One strategy against another, where both finished the same question with the same seed."""

    finished: int
    graded: int
    won: int
    """It was right, and the other was not."""
    lost: int
    differing: int
    """Their answers differ, which needs no gold answer."""
    token_ratio: float | None
    """Its completion tokens over the other's."""


@dataclass(frozen=True, slots=True, kw_only=True)
class StrategySummary:
    """Means are over `finished`, and charge the strategy as if it ran alone. Counts are sums over
    questions and seeds."""

    accuracy: float | None
    """`None`, like `interval` and `ceiling`, where no finished question has a gold answer."""
    interval: tuple[float, float] | None
    ceiling: float | None
    """How often the answer, or some chain, was right."""
    differences: Mapping[str, Estimate]
    """This strategy's accuracy minus each other's, paired by question."""
    pairs: Mapping[str, Pair] = field(default_factory=dict)

    samples: float
    """Chains written: the paper's effective sample size."""
    tokens: float
    """Completion tokens, over all roles."""
    prompt_tokens: float
    """Over all roles, so the scorers' reading is included."""
    roles: Mapping[Role, MeanUsage]
    members: Mapping[str, MeanUsage] = field(default_factory=dict)
    """Of a panel."""
    calls: float
    waves: float
    cost: float | None
    seconds: Latency

    labels: Mapping[Label, float]
    """Shares of the finished questions."""
    stops: Mapping[StopReason, int]
    answer_flips: Flips
    """Questions whose answer changed between the first vote and the first model's last."""
    chain_flips: Flips
    """Refined chains, against their parents."""
    escalation_flips: Flips
    """The stronger model's answers, against those that they replaced."""
    repaired: int
    """Questions in which some chain was refined."""
    escalated: int
    unsettled: int

    finished: int
    graded: int
    """Those of `finished` with a gold answer, which are all that `accuracy` covers."""
    correct: int
    wrong: int
    unanswered: int
    """Finished with no answer. They count against accuracy, but are not in `wrong`."""
    ungraded: int
    """Answered, with no gold answer."""
    errors: int
    """Failed, and so left out of every mean."""
    incomplete: int
    """Finished although some call failed."""
    pending: int
    """Not tried yet."""
    chains: int
    truncated_chains: int
    unanswered_chains: int
    failed_chains: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary:
    format: Literal[1] = 1
    dataset: str
    model: str
    questions: int
    graded: int
    """How many of the questions have a gold answer."""
    seeds: tuple[int, ...]
    strategies: Mapping[str, StrategySummary]
    """By label, in the order given."""
    paid: Usage
    """By every command that wrote to this store, with shared samples counted once."""
    paid_cost: float | None
    unconfirmed_cost: float | None = None
    """`paid.unconfirmed_tokens` in money: the most that may have been billed besides."""
    notes: Mapping[str, int]
    """The traces' commonest notes and errors, and how many results had each."""

    @property
    def is_finished(self) -> bool:
        return not any(s.pending or s.errors for s in self.strategies.values())

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_json(self, indent: int | None = None) -> str:
        return json.dumps(self.to_dict(), indent=indent)


def average_accuracy(summaries: Sequence[Summary]) -> dict[str, float | None]:
    """Each data set weighs the same, as in the paper's tables. `None` if any lacks an accuracy."""
    averages: dict[str, float | None] = {}
    for label in summaries[0].strategies:
        known = [
            a for summary in summaries if (a := summary.strategies[label].accuracy) is not None
        ]
        averages[label] = fmean(known) if len(known) == len(summaries) else None
    return averages


def across_datasets(summaries: Sequence[Summary]) -> dict[str, Any]:
    """The JSON form of several data sets' run."""

    def averaged(label: str, figure: str) -> float:
        return fmean(getattr(summary.strategies[label], figure) for summary in summaries)

    return {
        "format": 1,
        "questions": sum(summary.questions for summary in summaries),
        "strategies": {
            label: {"accuracy": accuracy} | {f: averaged(label, f) for f in ("samples", "tokens")}
            for label, accuracy in average_accuracy(summaries).items()
        },
        "datasets": {summary.dataset: summary.to_dict() for summary in summaries},
    }


def summarize(
    manifest: Manifest,
    questions: Iterable[tuple[str | None, Iterable[Outcome]]],
    spent: Spending = NOTHING_SPENT,
) -> Summary:
    """`questions` gives each question's gold key and outcomes. It is read once, in flat memory."""
    totals = {label: _StrategyTotals() for label in manifest.strategies}
    pairs = {label: {other: _PairTotals() for other in totals} for label in totals}
    notes: Counter[str] = Counter()
    total = graded = 0
    for gold, outcomes in questions:
        total, graded = total + 1, graded + (gold is not None)
        finished: defaultdict[str, dict[int, _Result]] = defaultdict(dict)
        for outcome in outcomes:
            totals[outcome.strategy].add(outcome, gold)
            if trace := outcome.summary:
                finished[outcome.strategy][outcome.seed] = _Result(
                    outcome.is_correct(gold),
                    outcome.answer_key(gold),
                    trace.charged.completion_tokens,
                )
            texts = outcome.summary.notes if outcome.summary else [f"Failed: {outcome.error}"]
            count_notes(notes, texts)
        for own in totals.values():
            own.end_question()
        for one, other in permutations(finished, 2):
            pairs[one][other].add_question(finished[one], finished[other])

    expected = total * len(manifest.seeds)
    return Summary(
        dataset=manifest.dataset,
        model=model_names(manifest.model, manifest.other_models),
        questions=total,
        graded=graded,
        seeds=manifest.seeds,
        strategies={label: t.summary(expected, pairs[label]) for label, t in totals.items()},
        paid=spent.usage,
        paid_cost=spent.cost,
        unconfirmed_cost=spent.unconfirmed_cost,
        notes=dict(notes.most_common(SHOWN_NOTES)),
    )


def count_notes(counts: Counter[str], notes: Iterable[str]) -> None:
    counts.update(note for note in notes if note in counts or len(counts) < MOST_NOTES)


class _Result(NamedTuple):
    correct: bool | None
    answer_key: str | None
    tokens: int


@dataclass(slots=True)
class _PairTotals:
    gains: Moments = field(default_factory=Moments)
    finished: int = 0
    graded: int = 0
    won: int = 0
    lost: int = 0
    differing: int = 0
    own_tokens: int = 0
    other_tokens: int = 0

    def add_question(self, own: Mapping[int, _Result], other: Mapping[int, _Result]) -> None:
        """Each strategy's results, by seed."""
        gains = []
        for seed in own.keys() & other.keys():
            self.finished += 1
            self.differing += own[seed].answer_key != other[seed].answer_key
            self.own_tokens += own[seed].tokens
            self.other_tokens += other[seed].tokens
            if (correct := own[seed].correct) is not None:
                gains.append(correct - bool(other[seed].correct))
        if gains:
            self.gains.add(fmean(gains))
            self.graded += len(gains)
            self.won += gains.count(1)
            self.lost += gains.count(-1)

    def pair(self) -> Pair:
        ratio = self.own_tokens / self.other_tokens if self.other_tokens else None
        return Pair(self.finished, self.graded, self.won, self.lost, self.differing, ratio)


class _StrategyTotals:
    def __init__(self) -> None:
        self._scores, self._ceilings = Moments(), Moments()
        self._right: list[bool] = []
        self._any_right: list[bool] = []
        self._counts: Counter[str] = Counter()
        self._labels: Counter[Label | None] = Counter()
        self._stops: Counter[StopReason] = Counter()
        self._roles: dict[Role, Usage] = {}
        self._members: dict[str, Usage] = {}
        self._cost: float | None = None
        self._seconds = 0.0
        self._rounded_seconds: Counter[float] = Counter()

    def add(self, outcome: Outcome, gold: str | None) -> None:
        self._counts.update(outcome.counts(gold))
        if (trace := outcome.summary) is None:
            return
        self._counts["chains"] += trace.chains
        self._labels[trace.label] += 1
        self._stops[trace.stop] += 1
        for role, usage in trace.charged.roles.items():
            self._roles[role] = self._roles.get(role, FREE) + usage
        for name, usage in trace.charged.members.items():
            self._members[name] = self._members.get(name, FREE) + usage
        if trace.cost is not None:
            self._cost = (self._cost or 0.0) + trace.cost
        self._seconds += trace.seconds
        self._rounded_seconds[float(f"{trace.seconds:.3g}")] += 1
        if gold is not None:
            self._right.append(is_right := bool(outcome.is_correct(gold)))
            self._any_right.append(is_right or any(matches(key, gold) for key in trace.keys))

    def end_question(self) -> None:
        if self._right:
            self._scores.add(fmean(self._right))
            self._ceilings.add(fmean(self._any_right))
            self._right.clear()
            self._any_right.clear()

    def summary(self, expected: int, pairs: Mapping[str, _PairTotals]) -> StrategySummary:
        counts, runs = self._counts, max(self._counts["finished"], 1)
        right, ceiling = accuracy(self._scores), accuracy(self._ceilings)
        roles = {r: _mean(self._roles[r], runs) for r in get_args(Role) if r in self._roles}
        used = _mean(sum(self._roles.values(), FREE), runs)
        median, p95 = (quantile(self._rounded_seconds, share) for share in (0.5, 0.95))
        return StrategySummary(
            accuracy=right.value if right else None,
            interval=(right.low, right.high) if right else None,
            ceiling=ceiling.value if ceiling else None,
            differences={name: e for name, p in pairs.items() if (e := paired_difference(p.gains))},
            pairs={name: totals.pair() for name, totals in pairs.items() if totals.finished},
            samples=counts["chains"] / runs,
            tokens=used.completion_tokens,
            prompt_tokens=used.prompt_tokens,
            roles=roles,
            members={name: _mean(self._members[name], runs) for name in sorted(self._members)},
            calls=used.calls,
            waves=used.waves,
            cost=None if self._cost is None else self._cost / runs,
            seconds=Latency(self._seconds / runs, median, p95),
            labels={name: n / runs for name in get_args(Label) if (n := self._labels[name])},
            stops=dict(self._stops.most_common()),
            answer_flips=Flips(counts["refinement_fixed"], counts["refinement_broken"]),
            chain_flips=Flips(counts["chains_fixed"], counts["chains_broken"]),
            escalation_flips=Flips(counts["escalation_fixed"], counts["escalation_broken"]),
            repaired=counts["repaired"],
            escalated=counts["escalated"],
            unsettled=counts["unsettled"],
            finished=counts["finished"],
            graded=counts["graded"],
            correct=counts["right"],
            wrong=counts["wrong"],
            unanswered=counts["unanswered"],
            ungraded=counts["ungraded"],
            errors=counts["failed"],
            incomplete=counts["incomplete"],
            pending=expected - counts["finished"] - counts["failed"],
            chains=counts["chains"],
            truncated_chains=counts["truncated_chains"],
            unanswered_chains=counts["unanswered_chains"],
            failed_chains=counts["failed_chains"],
        )


def _mean(usage: Usage, runs: int) -> MeanUsage:
    return MeanUsage(
        usage.prompt_tokens / runs,
        usage.completion_tokens / runs,
        usage.thinking_tokens / runs,
        usage.calls / runs,
        usage.waves / runs,
    )
