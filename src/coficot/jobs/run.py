"""One run of a job over a table: what its stages share."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from coficot.batch.runner import NoProgress, ProgressDisplay
from coficot.jobs.asking import Asker, Asking
from coficot.jobs.corrections import Corrections
from coficot.jobs.examples import Examples
from coficot.jobs.job_file import Stages
from coficot.jobs.predictions import Prediction
from coficot.jobs.promise import Promise
from coficot.jobs.prompt import RowPrompt
from coficot.jobs.rows import JobRow, JobTable, nothing_in
from coficot.jobs.settings import JobSettings
from coficot.jobs.spool import Spool
from coficot.jobs.teaching import Teaching
from coficot.learning import Fit
from coficot.solver import Settings
from coficot.solver.grading import Grader

Stage = Callable[["JobRun", Sequence[int]], Awaitable[Sequence[int]]]
"""It sets the predictions of the rows at these indices, and returns those that it passes on."""


@dataclass(frozen=True)
class Learned:
    """What a run learned from its table. `teaching.positions` finds a row in `fitted`."""

    teaching: Teaching
    fitted: Fit | None
    examples: Examples | None
    least_confidence: float | None
    """Of the rows that the learner answered with no call, if there are any."""
    is_calibrated: bool
    """Confidence is the chance of being right."""
    one_calls: Sequence[tuple[int, float | None]]
    """The tokens and cost of each row that had one call."""
    choices: Stages
    """What a saved job needs to treat new rows alike."""
    mistaken: Sequence[int]
    """The positions of the known answers that look wrong."""


@dataclass
class JobRun:
    job: JobSettings
    settings: Settings
    table: JobTable
    corrections: Corrections
    asker: Asker
    notes: list[str]
    progress: ProgressDisplay = field(default_factory=NoProgress)
    learned: Learned | None = None
    saved_promise: Promise | None = None
    """That of the saved job which answered these rows."""
    has_run_stages: bool = False
    folder: Path | None = None
    """The store's, in which the finished job is saved."""
    predictions: Spool[Prediction] = field(init=False)
    """One for each row of the table, as the latest stage left it."""

    def __post_init__(self) -> None:
        empty = Prediction(status="empty", error=nothing_in(RowPrompt.of(self.job, self.settings)))

        def before_any_stage(row: JobRow) -> Prediction:
            if row.error:
                return Prediction(status="failed", error=row.error)
            return Prediction(status="not_tried") if row.task else empty

        self.predictions = Spool(map(before_any_stage, self.table.rows))

    @property
    def first_asking(self) -> Asking:
        """Under a promise the threshold decides what is escalated, so the first pass does not."""
        waits = self.job.wants_promise and self.settings.models.escalate
        return Asking(escalates=False if waits else None)

    async def ask(self, name: str, indices: Sequence[int], how: Asking) -> None:
        await self.asker.ask(name, map(self.table.__getitem__, indices), how)

    def grader(self, row: JobRow) -> Grader:
        assert row.task
        return Grader(row.task, self.settings)
