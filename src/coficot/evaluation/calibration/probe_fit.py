"""Fitting the probe. Its hyperparameters are fixed, so nothing is tuned on the held-out figures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from coficot.backends.probe import Evidence, Probe, Scope, StateFolder
from coficot.evaluation.calibration import logistic_regression
from coficot.evaluation.calibration.cross_validation import (
    FEWEST_OF_EACH,
    CannotFit,
    Fit,
    auc,
    gain,
    held_out,
    mean,
    vote_accuracy,
)
from coficot.evaluation.calibration.labelled_questions import (
    CalibrationData,
    LabelledQuestion,
    rescored,
)
from coficot.evaluation.calibration.logistic_regression import Array
from coficot.evaluation.statistics import Estimate
from coficot.method.token_scorers import ProbeScorer, TokenConfidence
from coficot.method.voting import majority_vote
from coficot.records import Chain
from coficot.solver.builders import build_prompts

C = 3e-4
"""The inverse of the ridge's strength. There are far more features than chains."""
MOST_CHAINS = 10_000
"""The fit uses this many, spread over the questions, to bound memory. All are evaluated."""

Weights = tuple[Array, float]


@dataclass(frozen=True)
class FittedProbe:
    probe: Probe
    fit: Fit
    data: CalibrationData
    """With the probe's held-out scores, if it replaces token confidence."""


async def fit_probe(data: CalibrationData, path: Path) -> FittedProbe:
    """`path` is where the caller will save it."""
    identity, method, examples = data.manifest.model, data.method, data.examples
    if "states" not in identity.settings:
        raise CannotFit(
            "The run kept no hidden states; those come only from calibrating an embedded model "
            "on a data set."
        )
    states = _HiddenStates(data, StateFolder(data.directory, identity))
    each = max(MOST_CHAINS // len(examples), 1)
    rows = [states.rows(example, each) for example in examples[:MOST_CHAINS]]
    rows += [[]] * (len(examples) - len(rows))
    _check_mixed(sum(len({e.is_right(c) for c in states.kept(e)}) == 2 for e in examples))

    probed = [
        await rescored(states.projected(example, directions), ProbeScorer(bias), True, True)
        for example, (directions, bias) in zip(examples, held_out(rows, _regress), strict=True)
    ]
    confident = [await rescored(example, TokenConfidence(), True, False) for example in examples]
    figures = _figures(probed, confident)
    scope = Scope(
        model=identity.model,
        revision=identity.revision,
        layers=identity.settings["states"],
        system_prompt=method.system_prompt or None,
        prompt=method.prompts.solve,
        kinds=tuple(sorted({e.problem.kind for e in examples if e.problem.kind})),
    )
    evidence = Evidence(
        dataset=data.manifest.dataset,
        dataset_sha256=data.manifest.dataset_sha256,
        questions=len(examples),
        chains=sum(map(len, rows)),
        auc=_triple(figures["AUC"]),
        vote_gain=_triple(figures["weighted vote over plain vote"]),
    )
    probe = Probe(scope, evidence, *_regress(rows))
    note = f"On {evidence.chains:,} chains with an answer. " + (
        "Its gain in the vote is above zero, so it takes the place of token confidence."
        if probe.is_proven
        else "Its gain in the vote may be zero, so it is used only if you name the scorer `probe`."
    )
    after = _with_probe_scores(data, probed) if probe.is_proven else data
    return FittedProbe(probe, Fit({"probe": str(path)}, note, figures), after)


@dataclass(frozen=True)
class _HiddenStates:
    data: CalibrationData
    folder: StateFolder

    def of(self, example: LabelledQuestion, chain: Chain) -> Array | None:
        assert example.problem.kind
        prompt = build_prompts(self.data.method, example.task, example.problem.kind).problem
        means = self.folder.load(prompt, chain)
        return None if means is None else means.astype(np.float32)

    def kept(self, example: LabelledQuestion) -> list[Chain]:
        return [chain for chain in example.voters if self.of(example, chain) is not None]

    def rows(self, example: LabelledQuestion, most: int) -> list[tuple[Array, bool]]:
        rows = []
        for chain in example.voters[:most]:
            if (means := self.of(example, chain)) is not None:
                whole = np.average(means, 0, [step.tokens for step in chain.steps if step.tokens])
                features = np.concatenate([whole, means[-1]], dtype=np.float32)
                rows.append((features, example.is_right(chain)))
        return rows

    def projected(self, example: LabelledQuestion, directions: Array) -> LabelledQuestion:
        """The example as the engine would have written it with this probe attached."""
        chains = []
        for chain in example.chains:
            if (means := self.of(example, chain)) is not None:
                values = map(tuple, (means @ directions.T).tolist())
                steps = (replace(s, probe=next(values)) if s.tokens else s for s in chain.steps)
                chain = replace(chain, steps=tuple(steps))
            chains.append(chain)
        return replace(example, chains=tuple(chains))


def _check_mixed(questions: int) -> None:
    if questions < FEWEST_OF_EACH:
        raise CannotFit(
            f"It needs {FEWEST_OF_EACH} questions with the hidden states of both a right and a "
            f"wrong chain, and has {questions}; give more questions, or raise --k."
        )


def _regress(questions: Sequence[list[tuple[Array, bool]]]) -> Weights:
    """On standardised features, with the standardisation then folded into the weights."""
    features = np.stack([row for rows in questions for row, _ in rows])
    right = np.array([mark for rows in questions for _, mark in rows], float)
    centre, scale = features.mean(0), features.std(0)
    scale[scale < 1e-6] = np.inf
    features -= centre
    features /= scale
    weights, bias = logistic_regression.fit(features, right, C)
    weights /= scale
    return weights.reshape(2, -1).astype(np.float32), bias - float(weights @ centre)


def _figures(
    probed: Sequence[LabelledQuestion], confident: Sequence[LabelledQuestion]
) -> dict[str, Estimate]:
    pairs = zip(map(auc, probed), map(auc, confident), strict=True)
    ours, theirs = zip(*[(a, b) for a, b in pairs if a is not None and b is not None], strict=True)
    weighted = [vote_accuracy(example) for example in probed]
    return {
        "AUC": mean(ours),
        "AUC over token confidence": gain(ours, theirs),
        "weighted vote over plain vote": gain(
            weighted, (vote_accuracy(example, majority_vote) for example in probed)
        ),
        "weighted vote over token confidence's": gain(
            weighted, (vote_accuracy(example) for example in confident)
        ),
    }


def _with_probe_scores(
    data: CalibrationData, probed: Sequence[LabelledQuestion]
) -> CalibrationData:
    """The probe replaces only token confidence, and never a scorer that the user chose."""
    outcomes = data.outcome_scorer == {"orm": "confidence"}
    steps = data.step_scorer == "confidence"
    examples = []
    for old, new in zip(data.examples, probed, strict=True):
        chains = (
            replace(a, score=(b if outcomes else a).score, steps=(b if steps else a).steps)
            for a, b in zip(old.chains, new.chains, strict=True)
        )
        examples.append(replace(old, chains=tuple(chains)))
    return replace(
        data,
        examples=examples,
        outcome_scorer={"orm": "probe"} if outcomes else data.outcome_scorer,
        step_scorer="probe" if steps else data.step_scorer,
    )


def _triple(estimate: Estimate) -> tuple[float, float, float]:
    return estimate.value, estimate.low, estimate.high
