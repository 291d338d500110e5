"""The examples to calibrate on: each labelled question's first samples, with their scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from coficot.answers import matches
from coficot.errors import InputError
from coficot.evaluation.data import Problem
from coficot.evaluation.manifest import Manifest
from coficot.evaluation.store import StoredRun, open_run
from coficot.method.flagging import Flagging
from coficot.method.prompts import Prompts
from coficot.method.token_scorers import TokenConfidence
from coficot.records import Chain, Task
from coficot.solver.method_settings import MethodSettings
from coficot.solver.model_settings import PanelMember

FEWEST_QUESTIONS = 50


@dataclass(frozen=True, slots=True)
class LabelledQuestion:
    problem: Problem
    gold_key: str
    chains: tuple[Chain, ...]
    predicted_steps: int | None = None

    @property
    def task(self) -> Task:
        return Task.ask(self.problem.question, self.problem.kind)

    @property
    def voters(self) -> list[Chain]:
        """A chain with no answer casts no vote, so no score is fitted or tested on it."""
        return [chain for chain in self.chains if chain.answer]

    def is_right(self, chain: Chain) -> bool:
        return chain.answer is not None and matches(chain.answer.key, self.gold_key)


@dataclass(frozen=True)
class CalibrationData:
    directory: Path
    manifest: Manifest
    method: MethodSettings
    """Of the strategy whose chains these are."""
    examples: Sequence[LabelledQuestion]
    outcome_scorer: Mapping[str, str]
    """The settings that name what gave `Chain.score`; empty if nothing did."""
    step_scorer: str | None
    panel: Mapping[str, PanelMember] = field(default_factory=dict)
    """Each member with the prices that it had."""
    stops_early: bool = False
    step_threshold: float = Flagging.threshold


def check_size(questions: int, source: str, remedy: str) -> None:
    if questions < FEWEST_QUESTIONS:
        raise InputError(
            f"Calibration needs at least {FEWEST_QUESTIONS} different questions with gold "
            f"answers, and {source} has {questions}; {remedy}."
        )


async def read_examples(directory: Path) -> CalibrationData:
    """From the strategy that samples most without stopping early, which would bias the chains."""
    with open_run(directory) as run:
        manifest, strategies = run.manifest, run.manifest.strategies
        label = max(strategies, key=lambda label: _preference(strategies[label]))
        scorers, examples = _read(run, label)
        own = {**strategies[label], **scorers}
        reviewers = [name for name in strategies if "prm" in strategies[name]]
        reviewer = max(reviewers, key=lambda name: _preference(strategies[name])[:2], default=None)
        step_scorer = None
        if reviewer is not None:
            names, reviewed = (scorers, examples) if reviewer == label else _read(run, reviewer)
            step_scorer = names.get("prm")
            for question in examples.keys() & reviewed.keys():
                examples[question] = _with_steps(examples[question], reviewed[question])
    check_size(len(examples), f"the run in {directory}", "let it finish more, or give it more")

    outcome_scorer = {}
    if "orm" in scorers:
        outcome_scorer = {"orm": own["orm"]}
    elif "prm" in scorers and own["outcome_from"] == "steps":
        outcome_scorer = {name: own[name] for name in ("prm", "outcome_from", "step_aggregate")}
    method = _method(own, manifest.prompts)
    panel = {name: PanelMember(**member) for name, member in own.get("members", {}).items()}
    found = CalibrationData(
        directory,
        manifest,
        method,
        [*examples.values()],
        outcome_scorer,
        step_scorer,
        panel,
        _stops_early(own),
        strategies[reviewer or label].get("step_threshold", Flagging.threshold),
    )
    return await _with_token_confidence(found)


async def rescored(
    example: LabelledQuestion, scorer: Any, outcomes: bool, steps: bool
) -> LabelledQuestion:
    """The example with its scores replaced by those of `scorer`, which must make no calls."""
    chains = list(example.chains)
    if outcomes:
        verdicts = await scorer.score_chains(example.task, chains)
        chains = [replace(c, score=v.score) for c, v in zip(chains, verdicts, strict=True)]
    for index, review in enumerate(await scorer.score_steps(example.task, chains) if steps else ()):
        judged = zip(chains[index].steps, review, strict=True)
        parts = tuple(replace(step, score=verdict.score) for step, verdict in judged)
        chains[index] = replace(chains[index], steps=parts)
    return replace(example, chains=tuple(chains))


def _preference(settings: Mapping[str, Any]) -> tuple[bool, int, bool, bool]:
    return not _stops_early(settings), settings["k"], "orm" in settings, "prm" in settings


def _stops_early(settings: Mapping[str, Any]) -> bool:
    return bool(settings.get("stopping", "never") != "never" or settings["strategy"] == "esc")


def _read(run: StoredRun, label: str) -> tuple[dict[str, str], dict[str, LabelledQuestion]]:
    """A strategy's scorers, and its examples by question.

    Where a probe was switched off another scorer stood in, and their scores must not be mixed, so
    only the questions that had the commonest scorers are kept.
    """
    groups: dict[tuple[tuple[str, str], ...], dict[str, LabelledQuestion]] = {}
    for result in run.results(label):
        trace, gold_key = result.trace, result.gold_key
        if result.seed != run.manifest.seeds[0] or trace is None or gold_key is None:
            continue
        samples = tuple(chain for chain in trace.chains if chain.id.startswith("0."))
        triage = trace.rounds[0].triage
        predicted_steps = triage.predicted_steps if triage else None
        example = LabelledQuestion(result.problem, gold_key, samples, predicted_steps)
        scorers = tuple(pair for pair in trace.settings.items() if pair[0] in ("orm", "prm"))
        groups.setdefault(scorers, {})[result.problem.question] = example
    commonest = max(groups, key=lambda scorers: len(groups[scorers]), default=())
    return dict(commonest), groups.get(commonest, {})


def _with_steps(example: LabelledQuestion, reviewed: LabelledQuestion) -> LabelledQuestion:
    """Strategies share their samples unless they sample differently, so the text must agree."""
    steps = {chain.text: chain.steps for chain in reviewed.chains}
    chains = tuple(replace(c, steps=steps.get(c.text, c.steps)) for c in example.chains)
    return replace(example, chains=chains, predicted_steps=reviewed.predicted_steps)


def _method(settings: Mapping[str, Any], prompts: Mapping[str, str]) -> MethodSettings:
    """Another release may have written the run, with settings that this one lacks."""
    templates = settings.get("prompts", prompts)
    known = {name: templates[name] for name in Prompts.model_fields if name in templates}
    values = {name: settings[name] for name in MethodSettings.model_fields if name in settings}
    return MethodSettings.model_validate(values | {"prompts": known})


async def _with_token_confidence(data: CalibrationData) -> CalibrationData:
    """Token confidence stands in for a missing scorer, as it does under `auto`."""
    if all(chain.logprob is None for example in data.examples for chain in example.chains):
        return data
    outcomes, steps = not data.outcome_scorer, not data.step_scorer
    return replace(
        data,
        examples=[await rescored(e, TokenConfidence(), outcomes, steps) for e in data.examples],
        outcome_scorer=data.outcome_scorer or {"orm": "confidence"},
        step_scorer=data.step_scorer or "confidence",
    )
