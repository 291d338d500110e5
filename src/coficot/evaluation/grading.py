"""Gold answers as keys, and whether a result matches them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from coficot.answers import infer_kind, matches
from coficot.answers.gold import shown_matches, with_verdicts
from coficot.batch.solve_operation import TraceSummary
from coficot.batch.work import digest
from coficot.evaluation.data import Dataset, Problem
from coficot.records import Task
from coficot.solver import Settings
from coficot.solver.grading import Gold, Grader


@dataclass(frozen=True, slots=True)
class EvalQuestion:
    """A problem with the kind that it is asked as, and the key that a right answer has."""

    problem: Problem
    gold_key: str | None
    gold_text: str | None = None

    @property
    def task(self) -> Task:
        problem = self.problem
        swapped = Task.ask(problem.swapped).messages if problem.swapped else ()
        task = Task.ask(problem.question, problem.kind)
        return replace(task, row=problem.row, swapped=swapped, text_spans=problem.text_spans)

    @property
    def key(self) -> str:
        """It leaves out the gold answer, so that correcting one keeps the results."""
        row = [repr(self.problem.row)] if self.problem.row else []
        swapped = [self.problem.swapped] if self.problem.swapped else []
        return digest(self.problem.question, self.problem.kind, *row, *swapped)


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
        if gold_key is None or self.summary is None:
            return None
        return shown_matches(self.summary.answer, self.summary.key, gold_key)

    def grade(self, gold_key: str | None) -> str:
        if self.summary is None:
            return "failed"
        if self.summary.key is None:
            return "unanswered"
        return {True: "right", False: "wrong", None: "ungraded"}[self.is_correct(gold_key)]

    def answer_key(self, gold_key: str | None) -> str | None:
        """Equal for equal answers, and for all right ones."""
        key = self.summary.key if self.summary else None
        return gold_key if self.is_correct(gold_key) else key

    def counts(self, gold_key: str | None) -> Counter[str]:
        """What it adds to its strategy's counts. The report finds a count's questions by these."""
        counts = Counter({self.grade(gold_key): 1})
        if (trace := self.summary) is None:
            return counts
        counts.update(
            finished=1,
            graded=gold_key is not None,
            incomplete=not self.complete,
            unsettled=trace.unsettled,
            repaired=bool(trace.refinements),
            escalated=trace.escalated,
            truncated_chains=trace.truncated_chains,
            unanswered_chains=trace.unanswered_chains,
            failed_chains=trace.failed_chains,
        )
        changes = [
            # A merged object or a mean differs from the first vote's winner, with nothing refined.
            ("refinement", trace.first_key, trace.own_key, bool(trace.refinements)),
            ("escalation", trace.own_key, trace.key, 1),
            *(("chains", *refinement) for refinement in trace.refinements),
        ]
        for what, before, after, number in changes:
            counts[f"{what}_changed"] += number * (before != after)
            if matches(before, gold_key) != (is_right := matches(after, gold_key)):
                counts[f"{what}_{'fixed' if is_right else 'broken'}"] += number
        return +counts


async def questions_of(dataset: Dataset, settings: Settings) -> Sequence[EvalQuestion]:
    """A `kind` or a type that the user gave wins over the data's."""
    questions, checks = [], settings.checks
    is_checked = checks.check or checks.compare or checks.kind
    for given in dataset.problems:
        asked = checks.kind or settings.method.kind or given.kind or infer_kind(given.question)
        # Only checks read the row, and a run stores its problems.
        problem = replace(given, kind=asked, row=given.row if is_checked else {})
        question = EvalQuestion(problem, None)
        if problem.answer is not None:
            place = f"In {dataset.name}, question {problem.id!r:.60}"
            gold = await Grader(question.task, settings).read(
                problem.answer, place, problem.aliases
            )
            question = EvalQuestion(problem, gold.key, gold.text)
        questions.append(question)
    return questions


async def graded_by_results(
    question: EvalQuestion, answers: Iterable[str], settings: Settings
) -> str | None:
    """Its gold key with each answer's grade, since keys cannot say all that the grader does."""
    if question.gold_key is None or question.gold_text is None:
        return None
    grader, gold = Grader(question.task, settings), Gold(question.gold_text, question.gold_key)
    return with_verdicts(gold.key, {own: await grader.is_right(own, gold) for own in answers})
