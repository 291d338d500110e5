"""A score for each step of given solutions. Replies are stored, so that none is paid for twice."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

from coficot.backends.budget import Budget, Purse
from coficot.backends.meter import Meter
from coficot.errors import InputError
from coficot.evaluation.steps.solutions import Solution
from coficot.evaluation.writer import QuestionCalls, Writer, open_writer
from coficot.method import steps
from coficot.method.prompts import assistant
from coficot.method.requests import collect
from coficot.records import Chain, Dictation, Failure, Sampling, Step, Verdict
from coficot.solver import Solver
from coficot.solver.solver import lineup_of, prepare, settings_of

READ_THE_WRITER = ("confidence", "probe")


async def score_solutions(
    solver: Solver,
    scorer: str,
    solutions: Sequence[Solution],
    out: Path,
    meter: Meter,
    on_done: Callable[[], None],
) -> list[Sequence[Verdict]]:
    if scorer in READ_THE_WRITER and not lineup_of(solver).writer.is_embedded:
        raise InputError(
            f"`{scorer}` reads the model's own tokens, and only the embedded model can be made to "
            "write a given solution; leave out --base-url, or choose another --prm."
        )
    verdicts: dict[int, Sequence[Verdict]] = {}
    waiting = enumerate(solutions)

    async def work(writer: Writer) -> None:
        for index, solution in waiting:
            store = QuestionCalls(writer, solution.question)
            verdicts[index] = await _score(solver, scorer, solution, store, meter)
            on_done()

    with open_writer(out) as writer:
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(settings_of(solver).server.concurrency):
                    group.create_task(work(writer))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
    return [verdicts[index] for index in range(len(solutions))]


async def _score(
    solver: Solver, name: str, solution: Solution, store: QuestionCalls, meter: Meter
) -> Sequence[Verdict]:
    question = prepare(solver, solution.question, {}, store)
    writer, purse = question.lineup.writer, Purse(Budget.model_validate({}))
    asker = question.asker(question.settings.method)
    scorer = await question.scorer("prm", name, asker, meter, purse)
    pieces = [f"{step.strip()}\n\n" for step in solution.steps[:-1]] + [solution.steps[-1].strip()]
    parts = tuple(map(Step, pieces))
    if name in READ_THE_WRITER:
        messages = (*asker.problem, assistant("".join(pieces)))
        generator = await writer.wrapped(meter, purse, store)
        (reply,) = await collect(generator, [Dictation("step_scoring", messages, Sampling(), 0)])
        if isinstance(reply, Failure):
            raise reply.error
        parts = steps.to_steps(pieces, reply.tokens)
    (verdicts,) = await scorer.score_steps(question.task, [Chain("0.0", parts)])
    return list(verdicts)
