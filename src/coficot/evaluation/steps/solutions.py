"""Solutions with their first wrong step, in ProcessBench's format."""

from dataclasses import dataclass
from pathlib import Path

from coficot.batch.work import digest
from coficot.errors import InputError
from coficot.records import Chain, Step, Task
from coficot.tables import Row, quote, read_json_lines


@dataclass(frozen=True, slots=True)
class Solution:
    question: str
    steps: tuple[str, ...]
    first_error: int | None

    @property
    def key(self) -> str:
        return digest(self.question, self.steps)

    @property
    def task(self) -> Task:
        return Task.ask(self.question)

    @property
    def chain(self) -> Chain:
        *earlier, last = (step.strip() for step in self.steps)
        return Chain("0.0", (*(Step(f"{step}\n\n") for step in earlier), Step(last)))


def read_solutions(
    path: Path, sample: int | None, seed: int, encoding: str | None = None
) -> list[Solution]:
    """In a seeded order, so that a larger `sample` extends a smaller one."""
    if sample is not None and sample < 1:
        raise InputError(f"--sample is {sample}; it must be at least 1.")
    everything = map(_solution, read_json_lines(path, encoding=encoding))
    solutions = sorted(everything, key=lambda s: digest(seed, s.question, s.steps))[:sample]
    if len({solution.first_error is None for solution in solutions}) < 2:
        raise InputError(
            f"The solutions from {path} must include a right one and a wrong one; give more."
        )
    return solutions


def _solution(row: Row) -> Solution:
    cells = {name.strip().lower(): value for name, value in row.cells.items()}
    question = cells.get("problem", cells.get("question"))
    steps, label = cells.get("steps"), cells.get("label")
    if not _is_text(question):
        raise row.error("it has no 'problem'; give the question as text.")
    if not (isinstance(steps, list) and steps and all(map(_is_text, steps))):
        raise row.error("'steps' must be a list of texts, none of them empty.")
    places = {str(index): index for index in range(-1, len(steps))}
    if (index := places.get(str(label).strip().removesuffix(".0"))) is None:
        raise row.error(
            f"'label' is {quote(label)}; give the first wrong step, from 0 to {len(steps) - 1}, "
            "or -1 for none."
        )
    return Solution(str(question), tuple(steps), None if index < 0 else index)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())
