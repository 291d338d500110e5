"""Scoring each step of given solutions, as a batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from coficot.backends.budget import UNLIMITED
from coficot.backends.ledger import Ledger
from coficot.batch.database import pack, unpack
from coficot.batch.runner import ProgressDisplay, RunStatus
from coficot.batch.solve_operation import scoring_models
from coficot.batch.spending_cap import SpendingCap
from coficot.batch.starting import start_runner
from coficot.batch.store import open_store
from coficot.batch.work import Variant, VariantInfo, WorkResult
from coficot.batch.worker import VariantFinished
from coficot.batch.worker_pool import WorkerPool
from coficot.errors import CoficotError, InputError
from coficot.evaluation.steps.solutions import Solution
from coficot.method import steps
from coficot.method.prompts import assistant
from coficot.method.sampling import collect
from coficot.records import (
    FREE,
    Chain,
    Failure,
    Sampling,
    TeacherForcing,
    Usage,
    Verdict,
)
from coficot.solver import Settings
from coficot.solver.model_settings import VERIFIERS
from coficot.solver.question_runner import QuestionRunner

TOKEN_SCORERS = ("confidence", "probe")
"""They read the main model's own tokens, so it is made to write each solution."""


@dataclass(frozen=True, slots=True)
class StepScores:
    verdicts: tuple[Verdict, ...]
    charged: Usage


def scorer_name(settings: Settings) -> str:
    return str(settings.code.get("prm") or settings.models.prm)


class ScoreStepsOperation:
    def uses_main_model(self, settings: Settings) -> bool:
        name, judge = scorer_name(settings), settings.models.judge
        return name in TOKEN_SCORERS or (name in VERIFIERS and not (judge and judge.model))

    async def describe(self, question: QuestionRunner) -> VariantInfo:
        settings, name = question.settings, scorer_name(question.settings)
        model = (
            await question.models.writer.backend.open() if self.uses_main_model(settings) else None
        )
        shown = {**settings.method.model_dump(mode="json"), "prm": name}
        return VariantInfo(shown, model, await scoring_models(question, {"prm": name}))

    async def run(self, question: QuestionRunner, input: Solution, ledger: Ledger) -> WorkResult:
        name, writer = scorer_name(question.settings), question.models.writer
        if name in TOKEN_SCORERS and not writer.backend.capabilities.logits:
            raise InputError(
                f"`{name}` reads the model's own tokens, and only the embedded model can be made "
                "to write a given solution; leave out --base-url, or choose another --prm."
            )
        ledger.budget = UNLIMITED  # Budgets are for questions.
        scorer = await question.scorer("prm", name, ledger)
        chain = input.chain
        if name in TOKEN_SCORERS:
            messages = (*question.prompts.problem, assistant(chain.text))
            (reply,) = await collect(
                writer.metered(ledger), [TeacherForcing("step_scoring", messages, Sampling(), 0)]
            )
            if isinstance(reply, Failure):
                raise reply.error
            pieces = [step.text for step in chain.steps]
            chain = Chain(chain.id, steps.to_steps(pieces, reply.tokens))
        (verdicts,) = await scorer.score_steps(question.task, [chain])
        scores = StepScores(tuple(verdicts), sum(ledger.attributed.roles.values(), FREE))
        return WorkResult(summary=pack(scores), complete=not ledger.failed)


async def score_solutions(
    name: str,
    solutions: Sequence[Solution],
    out: Path,
    workers: WorkerPool,
    cap: SpendingCap,
    progress: ProgressDisplay,
) -> list[StepScores]:
    """Raises unless all are scored, since figures on the part that was would be biased."""
    results: dict[Solution, WorkResult] = {}

    def keep(solution: Solution, finished: Sequence[VariantFinished], status: RunStatus) -> None:
        results[solution] = finished[0].result

    cap.check(workers.settings[0])
    only = [Variant("steps", workers.settings[0].method.seed, {})]
    with open_store(out) as store:
        starting = start_runner(
            workers, ScoreStepsOperation(), only, solutions[0], [store], cap, progress
        )
        async with starting as runner:
            await runner.run(name, store, solutions, keep)
    if runner.stopped:
        raise runner.stopped
    if errors := [result.error for result in results.values() if result.error]:
        raise CoficotError(
            f"{len(errors):,} of the solutions could not be scored; the same command tries them "
            f"again. {errors[0]}"
        )
    return [unpack(StepScores, results[solution].summary or b"") for solution in solutions]
