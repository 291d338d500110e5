"""A solver: its settings and its open models."""

from collections.abc import Mapping
from typing import Any, Self

from coficot.backends.ledger import Ledger
from coficot.method.protocols import Generator
from coficot.records import Listener, Task, Trace
from coficot.solver.event_loop import wait_for
from coficot.solver.model_set import ModelSet
from coficot.solver.question_runner import QuestionRunner
from coficot.solver.settings import Settings, load_code
from coficot.solver.task_validation import as_task


class Solver:
    """Answers questions with one model. `coficot.Solver` adds config files and many questions."""

    def __init__(self, *, generator: Generator | None = None, **settings: Any) -> None:
        self._settings = Settings.of(settings)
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


# For the layers above. They are functions so that the class's surface stays the public one.


def prepare(solver: Solver, question: str | Task, changes: Mapping[str, Any]) -> QuestionRunner:
    settings = solver._settings.override(load_code(changes))
    return QuestionRunner(as_task(question), settings, solver._models)


def settings_of(solver: Solver) -> Settings:
    return solver._settings


def models_of(solver: Solver) -> ModelSet:
    return solver._models
