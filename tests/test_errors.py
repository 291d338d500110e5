"""Errors cross process boundaries whole."""

import copy
import inspect
import multiprocessing
import pickle
import re
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

import pytest

import coficot
from coficot import BackendError, Solver
from tests.support.mock_server import MockServer, error

SOURCE = Path(coficot.__file__).parent


def error_classes():
    """Every public exception class, importing only the modules that define one."""
    for path in sorted(SOURCE.rglob("*.py")):
        if re.search(r"^class \w+\(.*(Error|Exception)\b", path.read_text("utf-8"), re.MULTILINE):
            name = ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts)
            for _, kind in inspect.getmembers(import_module(name), inspect.isclass):
                if issubclass(kind, Exception) and kind.__module__ == name:
                    yield kind


def example(kind):
    if not inspect.isfunction(kind.__init__):
        return kind("It failed.")
    return kind(*(f"its {name}" for name in inspect.signature(kind).parameters))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_every_error_survives_with_its_attributes(duplicate):
    errors = [example(kind) for kind in error_classes()]
    assert len(errors) >= 10
    for original in errors:
        original.add_note("A caller's note.")
        twin = duplicate(original)
        twin = pickle.loads(twin) if isinstance(twin, bytes) else twin
        assert (type(twin), str(twin), vars(twin)) == (
            type(original),
            str(original),
            vars(original),
        )


def test_a_servers_error_reaches_the_parent_of_a_process_pool():
    spawn = multiprocessing.get_context("spawn")
    refusal = error(404, "No such model.", param="model")
    with MockServer(faults=[refusal]) as server, ProcessPoolExecutor(1, spawn) as pool:
        solver = Solver(base_url=server.url, strategy="cot")
        raised = pool.submit(solver.solve, "What is 2 + 2?").exception(timeout=60)
    assert isinstance(raised, BackendError)
    assert raised.status == 404 and "No such model" in str(raised)
