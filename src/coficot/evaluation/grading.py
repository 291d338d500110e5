"""Gold answers as keys, and whether a result matches them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from coficot.answers import infer_kind, matches
from coficot.batch.jobs import digest
from coficot.batch.solve_operation import TraceSummary
from coficot.errors import InputError
from coficot.evaluation.data import Dataset, Problem
from coficot.method.checking import Checker
from coficot.records import Answer, Task
from coficot.solver import Settings
from coficot.solver.answer_format import AnswerFormat


@dataclass(frozen=True, slots=True)
class EvalQuestion:
    """A problem with the kind that it is asked as, and the key that a right answer has."""

    problem: Problem
    gold_key: str | None

    @property
    def task(self) -> Task:
        return replace(Task.ask(self.problem.question, self.problem.kind), row=self.problem.row)

    @property
    def key(self) -> str:
        """It leaves out the gold answer, so that correcting one keeps the results."""
        row = [repr(self.problem.row)] if self.problem.row else []
        return digest(self.problem.question, self.problem.kind, *row)


@dataclass(frozen=True, slots=True)
class Outcome:
    """One strategy's result on one question with one seed."""

    strategy: str
    """Its label in the run."""
    seed: int
    summary: TraceSummary | None
    error: str | None = None
    """Why there is no summary."""
    complete: bool = True
    """False if any of its calls failed, so that resuming tries it again."""

    def is_correct(self, gold_key: str | None) -> bool | None:
        """`None` with no gold answer, and after an error, which is not a wrong answer."""
        return (
            None
            if gold_key is None or self.summary is None
            else matches(self.summary.key, gold_key)
        )


async def questions_of(dataset: Dataset, settings: Settings) -> Sequence[EvalQuestion]:
    """A `kind` or a type that the user gave wins over the data's."""
    questions, checks = [], settings.checks
    is_checked = checks.check or checks.compare or checks.kind
    for given in dataset.problems:
        asked = checks.kind or settings.method.kind or given.kind or infer_kind(given.question)
        # Only checks read the row, and a run stores its problems.
        problem = replace(given, kind=asked, row=given.row if is_checked else {})
        key = None
        if problem.answer is not None and (key := await _gold_key(problem, settings)) is None:
            raise InputError(
                f"In {dataset.name}, question {problem.id!r:.60} has the gold answer "
                f"{problem.answer!r:.60}, which nothing could match; correct it or empty it."
            )
        questions.append(EvalQuestion(problem, key))
    return questions


async def _gold_key(problem: Problem, settings: Settings) -> str | None:
    """Where answers are compared by their results, so is the gold one."""
    assert problem.answer is not None
    asked = replace(AnswerFormat.of(EvalQuestion(problem, None).task, settings), extract=None)
    key = await asked.reader.gold_key(problem.answer, *problem.aliases)
    if key is None or not (settings.checks.compare or settings.checks.database):
        return key
    comparing = [
        c for c in settings.checks.checks_for(problem.row, settings.code) if not c.can_pass
    ]
    parsed = asked.declared and asked.declared.parse(problem.answer)
    gold = parsed or Answer(problem.answer, await asked.reader.key(problem.answer) or key)
    result, key = await Checker(comparing, asked.value).result(gold)
    return key if result.status == "allowed" else None
