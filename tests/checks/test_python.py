"""Programs against tests, in the sandbox."""

import socket

import pytest

from coficot import InputError, Solver
from coficot.answers.declared import Code
from coficot.checks.python_tests import PythonTests
from tests.support.scripted import Scripted, prompt_of

RIGHT = "def double(n):\n    twice = n * 2\n    return twice"
TESTS = "assert double(2) == 4\nassert double(3) == 6"


def fenced(program):
    return f"Answer:\n```python\n{program}\n```\nUse it so:\n```python\nprint(double(30))\n```"


def test_the_answer_is_the_program_and_its_layout_does_not_matter():
    answer = Code().find(fenced(RIGHT), True)
    assert answer.text == RIGHT
    assert Code().find(RIGHT.replace(" * 2", "*2  # Twice."), True).key == answer.key
    assert Code().find("I cannot write that.", True) is None


@pytest.mark.parametrize("tests", [TESTS, "def test_it():\n    assert double(3) == 6"])
def test_the_first_program_that_passes_is_the_answer(tests, tmp_path):
    (file := tmp_path / "tests.py").write_text(tests)
    model = Scripted([fenced(RIGHT.replace("*", "+")), fenced(RIGHT)])
    trace = Solver(generator=model, tests=file, on_rejection="resample").solve("Write double(n).")
    assert (trace.value, trace.stop, len(trace.chains)) == (RIGHT, "passed", 2)
    assert trace.chains[0].check.feedback.startswith("The test `assert double(3) == 6` failed.")
    assert "5 == 6" in trace.chains[0].check.feedback


def test_a_repair_keeps_the_lines_before_the_failure():
    model = Scripted(
        [fenced(RIGHT.replace("return twice", "return twise"))], repair="    return twice\n```"
    )
    trace = Solver(generator=model, tests=TESTS).solve("Write double(n).")
    (request,) = model.asked("repair")
    assert trace.value == RIGHT and request.prefill.text.endswith("twice = n * 2\n")
    assert "name 'twise' is not defined" in prompt_of(request)


@pytest.mark.parametrize(
    "start",
    [
        "import heapq",
        "import numpy",
        "def f():\n    yield 1",
        "x = 1\ndel x",
        "input()",
        "next(n for n in [1])",
    ],
)
async def test_what_the_sandbox_cannot_run_is_not_wrong(start):
    result = await PythonTests(TESTS, 5)(f"{start}\n{RIGHT}")
    assert result.status == "unchecked" and "cannot run" in result.feedback


@pytest.mark.parametrize(
    "start", ["'a'.push(1)", "undefined", "def f(:", "raise SystemExit", "'''", "1 < 'a'"]
)
async def test_a_programs_own_mistake_is_rejected(start):
    assert (await PythonTests(TESTS, 5)(f"{start}\n{RIGHT}")).status == "rejected"


async def test_a_main_block_does_not_run():
    program = f"{RIGHT}\nif __name__ == '__main__':\n    input()"
    assert (await PythonTests(TESTS, 5)(program)).status == "passed"


@pytest.mark.parametrize(
    "attempt",
    [
        "raise ValueError(open({secret!r}).read())",
        "from pathlib import Path\nraise ValueError(Path({secret!r}).read_text())",
        "open({secret!r}, 'w').write('')",
        "from pathlib import Path\nPath({secret!r} + '2').write_text('')",
        "import os\nraise ValueError(os.getenv('COFICOT_TEST_VALUE'))",
        "import os\nos.system('rm ' + {secret!r})",
        "import socket\nsocket.create_connection(('127.0.0.1', {port}))",
        "while True:\n    pass",
        "while 1:\n try:\n  while 1: pass\n except BaseException:\n  pass",
        "import time\ntime.sleep(1000)",
        "x = 'a' * 10**10",
        "def f():\n    f()\nf()",
    ],
)
async def test_a_program_reaches_nothing_and_cannot_outlast_its_limits(
    attempt, tmp_path, monkeypatch
):
    (secret := tmp_path / "secret").write_text("hidden")
    monkeypatch.setenv("COFICOT_TEST_VALUE", "hidden")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        program = attempt.format(secret=str(secret), port=listener.getsockname()[1])
        result = await PythonTests(TESTS, 0.3)(f"{program}\n{RIGHT}")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert result.status != "passed" and "hidden" not in result.feedback
    assert ([*tmp_path.iterdir()], secret.read_text()) == ([secret], "hidden")


@pytest.mark.parametrize("tests", ["def check(f):\n    assert f(1)", "assert (", "absent.py"])
def test_tests_that_cannot_fail_or_run_are_refused_before_any_call(tests):
    model = Scripted([RIGHT])
    with pytest.raises(InputError, match="tests"):
        Solver(generator=model, tests=tests).solve("Write double(n).")
    assert not model.waves
