"""One backend under several threads, each with its own event loop."""

import asyncio
import multiprocessing
import pickle
import random
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import pytest

from coficot import Solver
from coficot.backends.concurrency import Once, SharedSemaphore
from tests.support.mock_server import MockServer


def in_threads(count, work):
    """Start `count` event loops at the same moment."""
    barrier = threading.Barrier(count)

    def run(index):
        barrier.wait()
        return asyncio.run(asyncio.wait_for(work(index), 60))

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def test_sixteen_loops_share_one_limit_and_one_lookup():
    async def ask(index):
        async with solver:
            return (await solver.asolve(f"What is 2 + 2? ({index})")).answer

    with MockServer(dialect="vllm", latency=0.05) as server:
        solver = Solver(base_url=server.url, strategy="cot", concurrency=2)
        assert in_threads(16, ask) == ["4"] * 16
    assert (server.most_in_flight, server.lookups) == (2, ["/v1/models"])


def test_a_solver_that_has_been_used_can_still_be_sent_to_another_process():
    with MockServer() as server, Solver(base_url=server.url, strategy="cot") as solver:
        solver.solve("What is 2 + 2?")
        with pickle.loads(pickle.dumps(solver)) as twin:
            assert twin.solve("What is 2 + 2?").answer == "4"


def test_cancelled_waiters_neither_lose_a_slot_nor_add_one():
    slots, holders, counts = SharedSemaphore(3), set(), []

    async def hold(seconds):
        async with slots:
            holders.add(asyncio.current_task())
            counts.append(len(holders))
            try:
                await asyncio.sleep(seconds)
            finally:
                holders.remove(asyncio.current_task())

    async def impatient(seed):
        rng = random.Random(seed)
        for _ in range(100):
            with suppress(TimeoutError):
                await asyncio.wait_for(hold(0.001), rng.uniform(0, 0.004))

    async def crowd(_):
        await asyncio.gather(*(hold(0.01) for _ in range(5)))

    in_threads(8, impatient)
    assert max(counts) <= 3
    counts.clear()
    in_threads(1, crowd)
    assert max(counts) == 3


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
async def test_a_forked_process_starts_with_every_slot_free():
    slots = SharedSemaphore(1)

    async def take():
        async with asyncio.timeout(10), slots:
            pass

    async with slots:
        child = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(take()))
        child.start()
        child.join(30)
    assert child.exitcode == 0


async def test_a_load_in_a_thread_outlives_the_caller_that_started_it():
    once, loads = Once(), []

    def start():
        loads.append(Future())
        loads[-1].set_running_or_notify_cancel()
        return loads[-1]

    first, second = (asyncio.create_task(once.get_from_thread(start)) for _ in range(2))
    await asyncio.sleep(0)
    first.cancel()
    await asyncio.wait([first])
    loads[0].set_result("model")
    assert (await second, len(loads)) == ("model", 1)
