"""Sampling the chains to calibrate on. It is an ordinary run, so it resumes."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from coficot.backends.probe import StateRecorder
from coficot.batch.runner import ProgressDisplay, RunStatus
from coficot.batch.spending_cap import SpendingCap
from coficot.batch.work import Strategies, variants_of
from coficot.batch.worker_pool import WorkerPool
from coficot.errors import CoficotError, InputError
from coficot.evaluation.calibration.labelled_questions import check_size
from coficot.evaluation.data import Dataset
from coficot.evaluation.evaluate import evaluate
from coficot.solver import Settings
from coficot.solver.model_set import ModelSet, embedded_model


async def sample_chains(
    dataset: Dataset, out: Path, workers: WorkerPool, cap: SpendingCap, progress: ProgressDisplay
) -> CoficotError | None:
    """Returns the reason if some questions are not finished."""

    async def state_recorder(settings: Settings) -> StateRecorder:
        return await StateRecorder.of(embedded_model(settings), settings.local, out)

    settings = workers.settings[0]
    if not (settings.server.base_url or settings.panel):
        if workers.ray_address:
            raise InputError(
                "The embedded model saves its hidden states in --out, which Ray workers cannot "
                "reach; leave out --ray, or give --base-url."
            )
        workers = replace(workers, make_generator=state_recorder)
    variants = variants_of(settings, _strategies(settings), seeds=1)
    shuffled = _shuffled(dataset, settings.method.seed)
    check_size(len({problem.question for problem in shuffled.problems}), dataset.name, "give more")
    return (await evaluate([shuffled], out, workers, variants, cap, _OwnStrategies(progress))).error


@dataclass(frozen=True)
class _OwnStrategies:
    """What the strategies that sample here ignore is nothing to the user, who did not name them."""

    progress: ProgressDisplay

    def begin(self, status: RunStatus) -> None:
        self.progress.begin(status)

    def note(self, text: str) -> None:
        if not text.startswith("The strategy "):
            self.progress.note(text)


def uncalibrated(given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings without an earlier calibration, since a new one is fitted on raw scores."""
    dropped = {"probe", "score_map", "confidence_map", "escalate"}
    return {
        name: "confidence" if name in ("orm", "prm") and str(value).lower() == "probe" else value
        for name, value in given.items()
        if name not in dropped
    }


def _strategies(settings: Settings) -> Strategies:
    """All k chains, with the scores that the user's strategy would ask for, and no repairs."""
    method = settings.method
    shared = {
        "stopping": "never",
        **method.model_dump(include={"self_verify", "repair_by_default"}),
    }
    chains = {"strategy": "weighted-vote" if settings.scores_chains else "vote", **shared}
    prm = ModelSet(settings).choose_scorers(settings).names.get("prm")
    if not (settings.strategy.scores_steps and prm):
        return {"chains": chains}
    # Ranking by steps has every chain's steps scored. `rollouts` has no threshold to fit.
    ranking = {} if prm == "rollouts" else {"outcome_from": "steps"}
    unrepaired = {"strategy": "paper", "medium_rounds": 0, "hard_rounds": 0}
    return {"chains": chains, "steps": {**unrepaired, **shared, **ranking}}


def _shuffled(dataset: Dataset, seed: int) -> Dataset:
    """In the order that `--sample` draws in, so that a run cut short is still a random sample."""
    ranked = sorted(
        (problem for problem in dataset.problems if problem.answer is not None),
        key=lambda problem: hashlib.sha256(f"{seed}:{problem.id}".encode()).digest(),
    )
    return replace(dataset, problems=ranked)
