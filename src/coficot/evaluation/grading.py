"""Gold answers as keys, and whether a result matches them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from coficot.answers import AnswerReader, infer_kind, matches
from coficot.answers.declared import AnswerType, DeclaredReader
from coficot.batch.jobs import digest
from coficot.batch.solve_operation import TraceSummary
from coficot.errors import InputError
from coficot.evaluation.data import Dataset, Problem
from coficot.records import Kind, Task


@dataclass(frozen=True, slots=True)
class EvalQuestion:
    """A problem with the kind that it is asked as, and the key that a right answer has."""

    problem: Problem
    gold_key: str | None

    @property
    def task(self) -> Task:
        return Task.ask(self.problem.question, self.problem.kind)

    @property
    def key(self) -> str:
        """It leaves out the gold answer, so that correcting one keeps the results."""
        return digest(self.problem.question, self.problem.kind)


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


async def questions_of(
    dataset: Dataset, kind: Kind | None, declared: AnswerType | None = None
) -> Sequence[EvalQuestion]:
    """A `kind` or a type that the user gave wins over the data's."""
    questions = []
    for problem in dataset.problems:
        asked = kind or problem.kind or infer_kind(problem.question)
        key = None
        if problem.answer is not None:
            reader = DeclaredReader(declared) if declared else AnswerReader(asked, problem.question)
            key = await reader.gold_key(problem.answer, *problem.aliases)
            if key is None:
                raise InputError(
                    f"In {dataset.name}, question {problem.id!r:.60} has the gold answer "
                    f"{problem.answer!r:.60}, which nothing could match; correct it or empty it."
                )
        questions.append(EvalQuestion(replace(problem, kind=asked), key))
    return questions
