"""`Solver.solve_many`."""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from itertools import count, islice

import pytest

from coficot import BackendError, InputError, Solver
from tests.evaluation.harness import delivered
from tests.jobs.harness import LABELS, PROMPT, is_hard, model, number_of, tickets, truth
from tests.support.mock_server import MockServer, error


@pytest.fixture
def server():
    with MockServer(model) as running:
        yield running


@pytest.fixture
def solver(server):
    with Solver(base_url=server.url, labels=LABELS, k=6, concurrency=4, retries=0) as opened:
        yield opened


def questions(*numbers):
    return [f"Ticket #{n}." for n in numbers]


def test_answers_keep_their_order_and_calls_their_limit(solver, server):
    server.latency = lambda body: 0.2 if number_of(body) == 0 else 0.02
    numbers = [n for n in range(60) if not is_hard(n)]
    assert [t.value for t in solver.solve_many(questions(*numbers))] == [*map(truth, numbers)]
    assert server.most_in_flight == 4


def test_equal_questions_are_paid_for_once(solver, server):
    traces = list(solver.solve_many(questions(0, 1, 0) * 50))
    assert [trace.answer for trace in traces] == ["billing", "shipping", "billing"] * 50
    assert sum(trace.usage.total_tokens for trace in traces) == server.ledger.total_tokens
    assert set(delivered(server).values()) == {1}


def test_an_endless_iterable_is_read_lazily_and_leaving_stops_the_calls(solver, server):
    numbers, server.latency = count(), 0.02
    with closing(solver.solve_many(f"Ticket #{n}." for n in numbers)) as traces:
        assert len(list(islice(traces, 3))) == 3
    assert next(numbers) <= 3 + 8 * 4
    time.sleep(0.1)
    calls = len(server.calls)
    time.sleep(0.2)
    assert len(server.calls) == calls


def test_rows_may_come_from_a_cursor_that_belongs_to_its_thread(solver):
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        cursor = database.execute("SELECT 'Ticket #1.' AS text UNION ALL SELECT NULL")
        one, empty = solver.solve_many(map(dict, cursor), prompt=PROMPT, strategy="cot")
    assert (one.answer, one.strategy, empty.answer) == ("shipping", "cot", None)
    assert "nothing in 'text'" in empty.notes[0]


async def test_the_async_form_takes_an_async_iterable(solver):
    async def arriving():
        for question in questions(2, 1):
            yield question

    assert [t.answer async for t in solver.asolve_many(arriving())] == ["account", "shipping"]


def test_one_failure_is_marked_and_many_in_a_row_raise(solver, server):
    server.faults = lambda body: error(500, "Oops.") if number_of(body) == 1 else None
    _, failed, last = solver.solve_many(questions(0, 1, 2))
    assert (failed.answer, failed.stop, failed.unsettled) == (None, "backend_failed", True)
    assert "Oops" in failed.notes[0] and last.answer == "account"
    server.faults = lambda body: error(500, "Oops.")
    with pytest.raises(BackendError, match=r"in a row.*Oops"):
        list(solver.solve_many(questions(*range(500))))
    assert len(server.calls) < 50


def test_gold_rows_decide_which_traces_are_unsettled(solver, server):
    promise = {"prompt": PROMPT, "gold": "truth", "max_error": 0.1}
    traces = list(solver.solve_many(rows := tickets(200, gold=90), **promise))
    doubtful = [is_hard(n) and not row["truth"] for n, row in enumerate(rows)]
    assert [trace.unsettled for trace in traces] == doubtful
    assert "at most 10% of the 160 rows" in traces[0].notes[-1]
    assert sum(t.unsettled for t in solver.solve_many(tickets(20, gold=5), **promise)) == 15


@pytest.mark.parametrize(
    ("given", "settings", "complaint"),
    [
        ("Ticket #1.", {}, "not a str"),
        ([{"text": "a"}], {}, "also give a prompt"),
        ([{"body": "a"}], {"prompt": PROMPT}, "names 'text'"),
        (["a"], {"prompt": PROMPT}, "each row is a dict"),
        (["a"], {"max_error": 0.1}, "needs rows"),
    ],
)
def test_bad_input_is_refused_before_any_call(solver, server, given, settings, complaint):
    with pytest.raises(InputError, match=complaint):
        list(solver.solve_many(given, **settings))
    assert not server.calls


def test_what_was_paid_for_is_given_before_the_iterables_own_error(solver):
    def broken():
        yield from questions(0, 1)
        raise OSError("The source is gone.")

    answers = []
    with pytest.raises(OSError, match="gone"):
        answers.extend(trace.answer for trace in solver.solve_many(broken()))
    assert answers == ["billing", "shipping"]


def test_a_program_can_end_with_traces_unread(server):
    program = f"""
import asyncio, atexit

@atexit.register  # The first to be registered runs last.
def look():
    print(store.is_empty, asyncio.all_tasks(loops[0]))

from coficot import Solver
from coficot.batch.store import temporary_store

store = temporary_store()
loops, questions = [], (f"Ticket #{{n}}" for n in range(999))
solver = Solver(base_url="{server.url}")
traces = solver.solve_many(questions, listener=lambda _: loops.append(asyncio.get_running_loop()))
next(traces)
"""
    ended = subprocess.run([sys.executable, "-c", program], timeout=60, capture_output=True)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, b"True set()\n", b"")
