"""What a worker does with a row, and what the store keeps of it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from coficot.backends.ledger import Ledger
from coficot.batch.database import pack, unpack
from coficot.batch.solve_operation import SolveOperation
from coficot.batch.store import Store
from coficot.batch.work import WorkResult
from coficot.labelling.input_table import InputRow
from coficot.records import Answer, FieldVote, Task, Trace
from coficot.solver.question_runner import QuestionRunner
from coficot.solver.row_prompt import RowQuestion


@dataclass(frozen=True, slots=True)
class RowJob:
    key: str
    question: RowQuestion
    escalates: bool | None
    """As in `Question`."""

    @classmethod
    def of(cls, row: InputRow, escalates: bool | None) -> "RowJob":
        assert row.question
        return cls(f"{row.key}:{escalates}", row.question, escalates)

    @property
    def task(self) -> Task:
        return self.question.task


@dataclass(frozen=True)
class RowJobs:
    """Made anew each time that they are read."""

    rows: Callable[[], Iterable[InputRow]]
    size: int
    escalates: bool | None

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[RowJob]:
        return (RowJob.of(row, self.escalates) for row in self.rows())


@dataclass(frozen=True, slots=True, kw_only=True)
class RowAnswer:
    answer: Answer | None
    confidence: float | None
    unsettled: bool
    escalated: bool
    runner_up: str | None
    fields: tuple[FieldVote, ...]
    tokens: int
    cost: float | None
    notes: tuple[str, ...] = ()
    complete: bool = True
    """No call failed on the way."""

    @classmethod
    def of(cls, trace: Trace, complete: bool) -> "RowAnswer":
        # Stored replies are only in `charged`, and a prompt that was read many times in `usage`.
        is_fresh = trace.usage.total_tokens >= trace.charged.total_tokens
        return cls(
            answer=None if trace.answer is None else Answer(trace.answer, trace.votes[0].key),
            confidence=trace.confidence,
            unsettled=trace.unsettled,
            escalated=trace.escalated,
            runner_up=trace.runner_up,
            fields=trace.fields,
            tokens=(trace.usage if is_fresh else trace.charged).total_tokens,
            cost=trace.cost if is_fresh else trace.charged_cost,
            notes=trace.notes,
            complete=complete,
        )


class AnswerRowOperation(SolveOperation):
    async def run(self, question: QuestionRunner, input: RowJob, ledger: Ledger) -> WorkResult:
        trace = await replace(question, escalates=input.escalates).answer(ledger)
        if input.escalates and ledger.failed and not trace.escalated:
            error = f"The stronger model failed. {' '.join(trace.notes)}"
            return WorkResult(error=error, backend_error=error)
        summary = pack(RowAnswer.of(trace, not ledger.failed))
        return WorkResult(summary=summary, trace=pack(trace), complete=not ledger.failed)


@dataclass(frozen=True)
class RowResults:
    """The store's results under the present models and settings."""

    store: Store
    variant_key: str

    def get(self, job: RowJob) -> tuple[RowAnswer | None, str | None]:
        """The answer, or else the error. Neither, if it has not been tried."""
        result = self.store.results(job.key).get(self.variant_key)
        if result is None:
            return None, None
        return unpack(RowAnswer, result.summary) if result.summary else None, result.error

    def trace(self, job: RowJob) -> Trace | None:
        blob = self.store.trace(job.key, self.variant_key)
        return unpack(Trace, blob) if blob else None
