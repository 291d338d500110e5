"""The public entry point."""

import os
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterable, Iterator, Mapping
from typing import Any, Self

from coficot.backends.ledger import Ledger
from coficot.method.protocols import Generator, OutcomeScorer, StepScorer
from coficot.records import Listener, Task, Trace
from coficot.solver.config_file import layered, read_config
from coficot.solver.event_loop import wait_for
from coficot.solver.many_questions import Item, QuestionQueue, aanswer_all, answer_all, with_changes
from coficot.solver.model_set import ModelSet
from coficot.solver.question_runner import QuestionRunner
from coficot.solver.settings import Settings, load_code
from coficot.solver.task_validation import as_task


class Solver:
    """Answers questions with one model. Threads and event loops may share it.

    `settings` are those of docs/settings.md, and win over the `config` file's. No model is loaded
    or reached until the first question.
    """

    def __init__(
        self,
        *,
        config: str | os.PathLike[str] | None = None,
        generator: Generator | None = None,
        orm: str | OutcomeScorer | Callable[[str, str], Any] | None = None,
        prm: str | StepScorer | Callable[[str, list[str]], Any] | None = None,
        extract: str | Callable[[str], str | None] | None = None,
        **settings: Any,
    ) -> None:
        code = {"orm": orm, "prm": prm, "extract": extract}
        settings |= {name: value for name, value in code.items() if value is not None}
        self._settings = Settings.of(layered(read_config(config) if config else {}, settings))
        self._models = ModelSet(self._settings, generator)

    def solve(
        self, question: str | Task, *, listener: Listener | None = None, **settings: Any
    ) -> Trace:
        """Answer one question. The method's settings and the budgets may differ for each."""
        return wait_for(self.asolve(question, listener=listener, **settings))

    async def asolve(
        self, question: str | Task, *, listener: Listener | None = None, **settings: Any
    ) -> Trace:
        """`solve`, for async code. Cancelling it cancels its calls."""
        prepared = prepare(self, question, settings)
        return await prepared.answer(Ledger(prepared.settings.budget, listener))

    def solve_many(
        self, questions: Iterable[Item], *, listener: Listener | None = None, **settings: Any
    ) -> Iterator[Trace]:
        """Answer questions, or rows under a `prompt`, side by side. Traces come in their order."""
        return answer_all(self._queue(listener, settings), questions)

    def asolve_many(
        self,
        questions: Iterable[Item] | AsyncIterable[Item],
        *,
        listener: Listener | None = None,
        **settings: Any,
    ) -> AsyncGenerator[Trace, None]:
        """`solve_many`, for `async for`."""
        return aanswer_all(self._queue(listener, settings), questions)

    def close(self) -> None:
        wait_for(self.aclose())

    async def aclose(self) -> None:
        """Free the models and connections. A later question opens them again."""
        await self._models.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _queue(self, listener: Listener | None, changes: Mapping[str, Any]) -> QuestionQueue:
        settings = with_changes(self._settings, load_code(changes))
        return QuestionQueue(settings, self._models, listener)


# For the layers above. They are functions so that the class's surface stays the public one.


def prepare(solver: Solver, question: str | Task, changes: Mapping[str, Any]) -> QuestionRunner:
    settings = solver._settings.override(load_code(changes))
    return QuestionRunner(as_task(question), settings, solver._models)


def settings_of(solver: Solver) -> Settings:
    return solver._settings


def models_of(solver: Solver) -> ModelSet:
    return solver._models
