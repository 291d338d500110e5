"""One `coficot eval`: check everything, answer what the stores lack, and write the results."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from coficot.answers.gold import shown_matches
from coficot.batch.database import unpack
from coficot.batch.runner import ProgressDisplay, RunStatus
from coficot.batch.solve_operation import SolveOperation, TraceSummary
from coficot.batch.spending_cap import SpendingCap
from coficot.batch.starting import start_runner
from coficot.batch.store import Store, open_store
from coficot.batch.work import Variant
from coficot.batch.worker import VariantFinished
from coficot.batch.worker_pool import WorkerPool
from coficot.errors import BudgetSpent, CoficotError
from coficot.evaluation.data import Dataset
from coficot.evaluation.exports import export
from coficot.evaluation.grading import EvalQuestion, graded_by_results, questions_of
from coficot.evaluation.manifest import Manifest
from coficot.evaluation.run_directories import directories_for
from coficot.evaluation.store import read_manifest, save_cap, save_gold_key, save_run
from coficot.evaluation.summary import Summary
from coficot.solver import Settings

FEWEST_TO_WARN = 4
"""Chains without an answer."""


@dataclass(frozen=True)
class EvalResult:
    directories: Sequence[Path]
    summaries: Sequence[Summary]
    error: CoficotError | None
    """Why the run is not finished."""


async def evaluate(
    datasets: Sequence[Dataset],
    out: Path,
    workers: WorkerPool,
    variants: Sequence[Variant],
    cap: SpendingCap,
    progress: ProgressDisplay,
    *,
    export_pool: bool = False,
    redo: bool = False,
) -> EvalResult:
    settings = workers.settings[0]
    cap.check(settings)
    directories = directories_for([dataset.name for dataset in datasets], out)
    questions = [await questions_of(dataset, settings) for dataset in datasets]
    prompts, example = settings.method.prompts.model_dump(), questions[0][0]
    with ExitStack() as stack:
        stores = [stack.enter_context(open_store(directory)) for directory in directories]
        runs = list(zip(datasets, stores, questions, strict=True))
        starting = start_runner(
            workers, SolveOperation(), variants, example, stores, cap, progress, redo
        )
        async with starting as runner:
            for dataset, store, own in runs:
                previous = read_manifest(store)
                manifest = Manifest.of(dataset, runner.infos, prompts, previous)
                if previous and previous.dataset_sha256 != dataset.sha256:
                    progress.note(
                        "The data changed. Questions with the same text keep their samples, and "
                        "are regraded."
                    )
                save_run(store, manifest, own, runner.infos[0].keys)
            for dataset, store, own in runs:
                await runner.run(dataset.name, store, own, _RunningResults(progress).add)
                if settings.checks.database or settings.checks.compare:
                    await _grade_by_results(store, own, settings)
        for store in stores if isinstance(runner.stopped, BudgetSpent) else ():
            save_cap(store, str(cap))
        summaries = [export(directory, pool=export_pool) for directory in directories]
    return EvalResult(directories, summaries, runner.stopped or _failures(summaries))


async def _grade_by_results(
    store: Store, questions: Sequence[EvalQuestion], settings: Settings
) -> None:
    for position, question in enumerate(questions):
        blobs = [result.summary for result in store.results(question.key).values()]
        answers = {unpack(TraceSummary, blob).answer for blob in blobs if blob}
        if key := await graded_by_results(question, filter(None, answers), settings):
            save_gold_key(store, position, key)


class _RunningResults:
    """Shows the accuracy so far, and warns as soon as most chains have no answer."""

    def __init__(self, progress: ProgressDisplay) -> None:
        self._progress = progress
        self._chains = self._unanswered = 0
        self._warned = False
        self._right: Counter[str] = Counter()
        self._graded: Counter[str] = Counter()

    def add(
        self, question: EvalQuestion, results: Sequence[VariantFinished], status: RunStatus
    ) -> None:
        for own in results:
            if not own.result.summary:
                continue
            summary = unpack(TraceSummary, own.result.summary)
            self._warn_of_unanswered(summary)
            if question.gold_key is not None:
                right = shown_matches(summary.answer, summary.key, question.gold_key)
                self._right[own.variant.label] += right
                self._graded[own.variant.label] += 1
        status.rates = {label: self._right[label] / n for label, n in self._graded.items()}

    def _warn_of_unanswered(self, summary: TraceSummary) -> None:
        self._chains += summary.chains
        self._unanswered += summary.unanswered_chains
        is_most = self._unanswered >= max(self._chains / 2, FEWEST_TO_WARN)
        if is_most and summary.unanswered_chains and not self._warned:
            self._warned = True
            self._progress.note(
                f"{self._unanswered} of the first {self._chains} chains have no answer. "
                + " ".join(summary.notes)
            )


def _failures(summaries: Sequence[Summary]) -> CoficotError | None:
    figures = [own for summary in summaries for own in summary.strategies.values()]
    if missing := sum(own.errors + own.pending for own in figures):
        return CoficotError(
            f"{missing:,} of the results failed, and are left out of the figures; "
            "the same command tries them again."
        )
    return None
