"""Programs against tests, in the sandbox."""

import socket
from dataclasses import replace

import pytest

from coficot import InputError, Solver, Task
from coficot.answers.declared import Code
from coficot.checks.python import PythonTests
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
        "import numpy",
        "input()",
        "open('data.txt')",
        "import os\ntry:\n    open('data.txt')\nexcept OSError:\n    raise ValueError from None",
        "import threading\nthreading.Thread().start()",
        "len(range(10**10))",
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


@pytest.mark.parametrize(
    "program", ["def double(n):\n    return math.prod([n, 2])", f"x: List[int]\n{RIGHT}"]
)
async def test_a_program_needs_its_own_imports(program):
    tests = f"import math\nfrom typing import List\n{TESTS}"
    assert "NameError" in (await PythonTests(tests, 5)(program)).feedback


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


@pytest.mark.parametrize(
    "start",
    [
        "import heapq, operator, decimal, datetime\ndatetime.datetime.strptime('2020', '%Y')",
        "assert any(1 / n for n in (1, 0)) and next(reversed([1])) and next(zip('a', 'b'))",
        "class A(list):\n    def __lt__(self, other):\n        return True\nsorted([A(), A()])",
        "import sys\nassert sys.maxsize > 10**12 and 'é'.encode('cp1252')",
        "import asyncio\nasyncio.run(asyncio.wait_for(asyncio.sleep(0.01), 5))",
        "def test_of_its_own():\n    assert False",
    ],
)
async def test_a_right_program_passes(start):
    assert (await PythonTests(TESTS, 5)(f"{start}\n{RIGHT}")).status == "passed"


HOLDS = "assert double(0) == 0\n"
CASE = "import unittest\nclass Doubles(unittest.TestCase):\n"


@pytest.mark.parametrize(
    "tests",
    [
        "double(1)==2",
        HOLDS + "assert [double(n) == 2 * n for n in (1, 2)]",
        HOLDS + "all(double(n) == 2 * n for n in (1, 2))",
        HOLDS + "async def check():\n    assert double(1) == 2\ncheck()",
        HOLDS + "def check(f):\n    assert f(1) == 2\ndef main():\n    check(double)",
        "def never():\n    assert False\nassert (double(1) or never()) == 2",
        "assert math.isclose(double(1), 2)",
        "try:\n    assert double(1) == 2\nexcept AssertionError:\n    print('Wrong.')",
        "double(0) == 0, double(1) == 2",
        HOLDS + "print(1, 'PASS' if double(1) == 2 else 'FAIL')\nprint('0 FAILED')",
        HOLDS + "if double(1) != 2:\n    print('Test 2 failed')\nprint('Failed:', 0)",
        HOLDS + "print('PASS' if double(1) == 2 else 'FAIL')",
        HOLDS + "assert (double(1) == 2, 'It doubles.')",
        HOLDS + "class TestIt:\n    def test_one(self):\n        assert double(1) == 2",
        HOLDS + "async def test_one():\n    assert double(1) == 2\ntest_one()",
        HOLDS + "def test_one():\n    yield\n    assert double(1) == 2",
        HOLDS + "def test_one():\n    return double(1) == 2",
        HOLDS + "def check_all():\n    assert double(1) == 2",
        "import pytest\ndef test_one():\n    assert double(1) == 2\npytest.main([__file__])",
        HOLDS + "def test_it():\n    assert double(1) == 2\ndef test_it():\n    pass",
        HOLDS + "if __name__ == '__main__':\n    assert double(1) == 2",
        HOLDS + "'''\n>>> double(1)\n2\n'''",
        "def test_pair(n, twice):\n    assert double(n) == twice\ntest_pair(1, 2)",
        "def twice(n):\n    assert double(n) == 2\ntwice(1)",
        "from solution import double as f\nassert f(1) == 2",
        CASE + "    def setUp(self):\n        self.n = 1\n"
        "    def test_one(self):\n        self.assertEqual(double(self.n), 2)\nunittest.main()",
        CASE + "    async def test_one(self):\n        self.assertEqual(double(1), 2)",
        CASE + "    def test_one(self):\n        with self.subTest():\n"
        "            self.assertEqual(double(1), 2)",
        "import pytest\n@pytest.fixture\ndef base():\n    yield 0\n"
        "class TestIt:\n    def setup_method(self):\n        self.more = 1e-9\n"
        "    @pytest.mark.parametrize('n, twice', [(0, 0), (1, 2)])\n"
        "    def test_it(self, base, n, twice):\n"
        "        assert double(base + n) == pytest.approx(twice * (1 + self.more))",
        "import pytest, sys\ndef test_it():\n    with pytest.raises(TypeError):\n"
        "        double(None)\nsys.exit(pytest.main())",
    ],
)
async def test_every_test_runs(tests):
    check = PythonTests(tests, 5)
    await check.prepare()
    right = "def twice(n):\n    return 2 * n\ndef double(n):\n    return twice(n)"
    assert (await check(right)).status == "passed"
    assert (await check("def double(n):\n    return 0")).status == "rejected"


@pytest.mark.parametrize(
    "tests",
    [
        "def check(f):\n    assert f(1)",
        HOLDS + "def check(f):\n    assert f(1) == 2",
        "def test_it():\n    def inner():\n        assert double(1) == 2\n" + HOLDS,
        "print(sorted(double([1])) == [1, 1])",
        "def test_it():\n    double(1)",
        "assert True",
        HOLDS + "print(double(1) == 2)",
        HOLDS + "print(double(3))  # Expected: 6",
        HOLDS + "assert double(1), 2",
        f"{RIGHT}\n{TESTS}",
        "for n in []:\n    assert double(n) == 2",
        "assert (",
        "absent.py",
    ],
)
def test_tests_that_cannot_fail_or_run_are_refused_before_any_call(tests):
    model = Scripted([RIGHT])
    with pytest.raises(InputError, match="tests"):
        Solver(generator=model, tests=tests).solve("Write double(n).")
    assert not model.waves


@pytest.mark.parametrize(
    "tests",
    [
        "{test}\ncheck({entry point})",
        r"{test}\ncheck({entry point})",
        "assert double('{text}') == 2 * 'It\\'s \\\\' and {double(1)} == {2}",
        "for test in [1]:\n    assert {double(test) - 1} == {test} and f'{test}' == '1'",
    ],
)
def test_a_rows_cells_fill_the_tests(tests):
    row = {"test": "def check(f):\n    assert {f(1)} == {2}", "entry point": "double"}
    task = replace(Task.ask("Write double(n)."), row=row | {"text": "It's \\"})
    assert Solver(generator=Scripted([fenced(RIGHT)]), tests=tests, k=1).solve(task).value == RIGHT


def test_a_misspelt_column_in_the_tests_costs_nothing():
    model, task = Scripted([RIGHT]), replace(Task.ask("Write it."), row={"name": "double"})
    with pytest.raises(InputError, match="'nmae'"):
        Solver(generator=model, tests="assert {nmae}(1) == 2").solve(task)
    assert not model.waves


async def test_the_tests_imports_leave_the_programs_alone():
    program = (
        "from datetime import datetime\ndef year(s):\n    return datetime.fromisoformat(s).year"
    )
    tests = "import datetime\nassert year(str(datetime.date(2020, 1, 2))) == 2020"
    assert (await PythonTests(tests, 5)(program)).status == "passed"


async def test_a_printed_failure_that_the_program_may_have_written_proves_nothing():
    program = "def grade(n):\n    return 'PASS' if n >= 50 else 'FAIL'"
    tests = "print(20, grade(20))\nassert grade(20) != grade(70)"
    assert (await PythonTests(tests, 5)(program)).status == "unchecked"


@pytest.mark.parametrize(("result", "status"), [("2 * n", "passed"), ("n", "rejected")])
async def test_the_programs_own_examples_run_where_the_tests_ask(result, status):
    program = f"def double(n):\n    '''\n    >>> double(1)\n    2\n    '''\n    return {result}"
    tests = HOLDS + "import doctest\ndoctest.testmod()"
    assert (await PythonTests(tests, 5)(program)).status == status


@pytest.mark.parametrize(
    ("use", "status"),
    [("match('zero')", "passed"), ("match('other')", "rejected"), ("traceback", "unchecked")],
)
async def test_a_caught_error_can_be_looked_at(use, status):
    tests = f"import pytest\nwith pytest.raises(ZeroDivisionError) as e:\n    half(0)\ne.{use}"
    assert (await PythonTests(tests, 5)("def half(n):\n    return 1 / n")).status == status


async def test_a_private_fixture_runs_and_a_helper_hides_no_builtin():
    program = "def sum(items):\n    return len(items)\ndef count(items):\n    return sum(items)"
    tests = """
import pytest
from solution import count

class TestCount:
    @pytest.fixture(autouse=True)
    def _items(self):
        self.items = [1, 1]

    def test_two(self):
        assert count(self.items) == sum(self.items, 0)
"""
    assert (await PythonTests(tests, 5)(program)).status == "passed"
