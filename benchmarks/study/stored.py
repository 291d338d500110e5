"""Solving through a run store, so that a study resumes and its arms share their replies."""

import asyncio
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from coficot import Solver, Task, Trace
from coficot.backends.ledger import Ledger
from coficot.batch.store import Store
from coficot.records import Call
from coficot.solver.solver import prepare

T = TypeVar("T")


@dataclass
class QuestionCalls:
    """One question's replies as a `CallStore`."""

    store: Store
    question: str

    async def get(self, keys: Sequence[str]) -> Sequence[str | None]:
        return list(map(self.store.replies(self.question).get, keys))

    async def put(self, key: str, value: str) -> None:
        self.store.save_reply(self.question, key, value)

    async def begin(self, call: Call) -> None:
        """These scripts have no cap to count lost calls toward."""


async def solve_arms(
    solver: Solver,
    store: Store,
    tasks: Iterable[Task],
    at_once: int,
    arms: Mapping[str, Mapping[str, object]],
) -> dict[str, list[Trace]]:
    """A task goes through every arm's settings in turn, while its prompt is still in the cache."""
    seats = asyncio.Semaphore(at_once)

    async def solve(task: Task) -> dict[str, Trace]:
        calls = QuestionCalls(store, task.question)
        async with seats:
            return {
                name: await prepare(solver, task, settings).answer(Ledger(store=calls))
                for name, settings in arms.items()
            }

    solved = await asyncio.gather(*map(solve, tasks))
    return {name: [traces[name] for traces in solved] for name in arms}


async def solve_all(
    solver: Solver, store: Store, tasks: Iterable[Task], at_once: int, **settings: object
) -> list[Trace]:
    return (await solve_arms(solver, store, tasks, at_once, {"": settings}))[""]


def shuffled(rows: Sequence[T]) -> list[T]:
    """So that the first N are a fair sample, and the last ones are free for tuning."""
    order = sorted(range(len(rows)), key=lambda i: hashlib.sha256(f"0:{i}".encode()).digest())
    return [rows[index] for index in order]
