"""A benchmark's name, a file or a folder, as a `Dataset`."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from coficot.errors import InputError
from coficot.evaluation.data import hub_benchmarks as hub
from coficot.evaluation.data.columns import Columns, QuestionHeaderFinder
from coficot.evaluation.data.problem import Problem
from coficot.evaluation.data.row_parser import read_problems
from coficot.tables import quote, read_table
from coficot.tables.formats import READERS, format_suffix, without_gz

_USUAL_COLUMNS = Columns()
_OTHER_SPLITS = ("train", "dev", "val", "validation")


@dataclass(frozen=True, slots=True)
class Dataset:
    name: str
    problems: Sequence[Problem]
    """Those that `limit` and `sample` chose, in the source's order."""
    sha256: str
    """Of all the problems, chosen or not. It does not depend on how the file was saved."""
    total: int
    """How many problems the source holds."""


def load_dataset(
    source: str | Path,
    columns: Columns = _USUAL_COLUMNS,
    *,
    limit: int | None = None,
    sample: int | None = None,
    seed: int = 0,
) -> Dataset:
    """Read and check every row of `source`; then keep the first `limit`, and `sample` of those.

    A benchmark's name wins over a folder of that name, which may well be the run's own output.
    """
    for flag, count in (("--limit", limit), ("--sample", sample)):
        if count is not None and count < 1:
            raise InputError(f"{flag} is {count}; it must be at least 1.")
    benchmark = hub.find_benchmark(source) if isinstance(source, str) else None
    if benchmark:
        name, problems = benchmark.name, _from_hub(benchmark, columns)
    else:
        name, problems = _from_path(str(source), columns)
    chosen = problems[:limit]
    if sample is not None:
        chosen = _sample(chosen, sample, seed)
    return Dataset(name, tuple(chosen), _digest(problems), len(problems))


def _from_hub(benchmark: hub.HubBenchmark, columns: Columns) -> list[Problem]:
    problems = []
    for config in benchmark.configs:
        part = read_problems(hub.read_hub(benchmark, config), columns, benchmark.repository)
        problems += _within(str(config), part) if len(benchmark.configs) > 1 else part
    return problems


def _from_path(source: str, columns: Columns) -> tuple[str, list[Problem]]:
    path = Path(source)
    if not os.access(source, os.F_OK):
        raise InputError(
            f"{source!r} is not a file, a folder or a benchmark; check the path, or name one of "
            f"{', '.join(benchmark.name for benchmark in hub.BENCHMARKS)}."
        )
    if path.is_dir():
        return _name(path.resolve().name, path), _from_folder(path, columns)
    return _name(without_gz(path).stem, path), _from_file(path, columns)


def _name(own: str, path: Path) -> str:
    """Many publishers call their file `test`, which would name no column of a table."""
    folder = path.absolute().parent.resolve().name
    return f"{folder}-{own}" if folder and own.lower() in ("test", *_OTHER_SPLITS) else own


def _from_file(path: Path, columns: Columns) -> list[Problem]:
    finder = QuestionHeaderFinder(columns)
    rows = read_table(path, finder, sheet=columns.sheet, encoding=columns.encoding)
    return read_problems(rows, columns, str(path))


def _from_folder(folder: Path, columns: Columns) -> list[Problem]:
    """Its data files or, if it has none, those of its subfolders, as MATH keeps them."""
    paths = _data_files(folder, "*") or _data_files(folder, "*/*")
    if not paths:
        raise InputError(f"{folder} holds no data files; give a file, or the folder that has them.")
    parts: dict[str, Path] = {}
    for path in paths:
        part = without_gz(path).relative_to(folder).with_suffix("").as_posix().removesuffix("_test")
        if parts.setdefault(part, path) != path:
            raise InputError(f"{parts[part]} and {path} would share ids; give one, or rename it.")
    _refuse_mixed_splits(folder, paths)
    return [p for part, path in parts.items() for p in _within(part, _from_file(path, columns))]


def _data_files(folder: Path, pattern: str) -> list[Path]:
    return sorted(
        path
        for path in folder.glob(pattern)
        # Beside the data lie notes, hidden files and the lock files of open spreadsheets.
        if format_suffix(path) in READERS.keys() - {".txt"}
        and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
    )


def _refuse_mixed_splits(folder: Path, paths: list[Path]) -> None:
    def first_of(*splits: str) -> str | None:
        relative = (path.relative_to(folder).as_posix() for path in paths)
        return next((n for n in relative if set(re.split("[^a-z]", n.lower())) & {*splits}), None)

    test, other = first_of("test"), first_of(*_OTHER_SPLITS)
    if test and other and test != other:
        raise InputError(
            f"{folder} mixes {quote(test)} with {quote(other)}; "
            "give the one file, or a folder with one split."
        )


def _within(part: str, problems: list[Problem]) -> list[Problem]:
    return [replace(problem, id=f"{part}/{problem.id}") for problem in problems]


def _sample(problems: list[Problem], size: int, seed: int) -> list[Problem]:
    """Ranked by hash, so a larger sample holds every smaller one and reuses what it paid for."""
    ranked = sorted(problems, key=lambda p: hashlib.sha256(f"{seed}:{p.id}".encode()).digest())
    chosen = {problem.id for problem in ranked[:size]}
    return [problem for problem in problems if problem.id in chosen]


def _digest(problems: Sequence[Problem]) -> str:
    digest = hashlib.sha256()
    for problem in problems:
        fields = [problem.id, problem.question, problem.answer, problem.kind, *problem.aliases]
        digest.update(json.dumps(fields).encode())
    return digest.hexdigest()
