import asyncio
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from coficot import Solver
from coficot.answers import AnswerReader, sympy_process
from coficot.errors import BackendError
from tests.support.mock_server import MockServer, by_seed

ENDLESS = "(10^{10})!"


@pytest.fixture
def worker(monkeypatch):
    worker = sympy_process.SympyPool(cpu_seconds=60)
    monkeypatch.setattr(sympy_process, "_pool", worker)
    yield worker
    worker.stop()


async def test_plain_answers_start_no_worker(worker):
    for answer in [r"\frac{3}{4}", r"8\text{ ft}", "x = 5", "(1, 2.5]", r"\text{east}", "1, 2"]:
        assert await AnswerReader("math").key(answer)
    assert worker.processes == []


async def test_a_busy_worker_delays_no_number_and_no_repeat_and_can_be_stopped(worker):
    reader = AnswerReader("math")
    root = await reader.key(r"\sqrt{2}")
    endless = asyncio.create_task(reader.key(ENDLESS))
    await asyncio.sleep(0.05)
    assert await reader.key("3/4") == "3/4"
    assert await reader.key(r"\sqrt{2}") == root
    assert not endless.done()
    process = worker.processes[0]
    endless.cancel()
    await asyncio.wait([endless])
    sympy_process.stop_worker()
    assert process.wait(30) < 0


async def test_a_formula_past_the_time_limit_is_keyed_by_its_spelling(worker):
    worker._cpu_seconds = 0.5
    reader = AnswerReader("math")
    await reader.key(r"\sqrt{2}")
    [process] = worker.processes
    assert await reader.key(ENDLESS) == ENDLESS
    assert process.returncode < 0
    assert await reader.key(r"\sqrt{4}") == "2"


async def test_slow_formulas_hold_up_no_other(worker):
    reader = AnswerReader("math")
    endless = [asyncio.create_task(reader.key(f"{ENDLESS} + {n}")) for n in range(2)]
    await asyncio.sleep(0)
    assert await reader.key(r"7\sqrt{4}") == "14"
    assert not any(task.done() for task in endless)
    for task in endless:
        task.cancel()


def test_the_first_formulas_wait_for_sympy_is_not_taken_from_the_budget(worker):
    with (
        MockServer(by_seed(r"The answer is $\boxed{7\sqrt{2}}$.")) as server,
        Solver(base_url=server.url) as solver,
    ):
        trace = solver.solve("Simplify $\\sqrt{98}$.", budget_seconds=0.3, strategy="vote", k=3)
    assert trace.answer == r"7\sqrt{2}"


def test_threads_with_their_own_loops_share_the_worker():
    def square_root(n):
        return asyncio.run(AnswerReader("math").key(rf"\sqrt{{{n * n}}}"))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(square_root, range(20, 32))) == list(map(str, range(20, 32)))


async def test_text_is_never_run_as_python(tmp_path):
    marker = tmp_path / "ran"
    code = f"__import__('pathlib').Path('{marker}').touch()"
    for formula in (code, rf"1+\text{{{code}}}", rf"\variable{{{code}}}"):
        await sympy_process.symbolic_key(formula)
    assert not marker.exists()


async def test_a_worker_that_cannot_start_is_an_error(worker, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(BackendError, match="did not start"):
        await AnswerReader("math").key(r"\sqrt{2}")


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's limits")
def test_an_unguarded_scripts_worker_is_capped_and_dies_with_it(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import asyncio\n"
        "from coficot.answers import sympy_process\n"
        "worker = sympy_process.SympyPool(cpu_seconds=60)\n"
        "print(asyncio.run(worker.key('2^3')), flush=True)\n"
        f"asyncio.run(worker.key('{ENDLESS}'))\n"
    )
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE) as parent:
        try:
            assert parent.stdout.readline() == b"8\n"
            child = psutil.Process(parent.pid).children()[0]
            assert child.rlimit(psutil.RLIMIT_AS)[0] == sympy_process.MEMORY_BYTES
            time.sleep(0.1)
        finally:
            parent.kill()
    deadline = time.monotonic() + 20
    with pytest.raises(psutil.NoSuchProcess):
        while time.monotonic() < deadline:
            if child.status() == psutil.STATUS_ZOMBIE:
                raise psutil.ZombieProcess(child.pid)
            time.sleep(0.02)
