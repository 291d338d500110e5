"""Every call ends in the ledger, as settled or as unconfirmed, however its question ends."""

import asyncio
from contextlib import aclosing

import pytest

from coficot import Paid, Request, Sampling, Solver, Task
from coficot.backends.adapters import UserGenerator
from coficot.backends.base import Capabilities
from coficot.backends.budget import Budget
from coficot.backends.ledger import Ledger
from coficot.backends.metering import LanguageModel
from coficot.records import FREE
from coficot.solver.solver import prepare
from tests.support.mock_server import MockServer
from tests.support.scripted import Scripted, answers

QUESTION = "What is 2 + 2?"


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


@pytest.mark.parametrize(
    ("dialect", "concurrency", "sent"), [("ollama", 16, 10), ("ollama", 4, 4), ("vllm", 16, 1)]
)
async def test_a_cancelled_wave_lists_each_call_that_went_out(dialect, concurrency, sent):
    events = []
    with MockServer(dialect=dialect, faults=lambda body: "hang") as server:
        prices = {"price_input": 1, "price_output": 1}
        async with Solver(base_url=server.url, concurrency=concurrency, **prices) as solver:
            settings = {"strategy": "vote", "k": 10, "max_tokens": 100}
            work = asyncio.create_task(solver.asolve(QUESTION, listener=events.append, **settings))
            await until(lambda: len(server.calls) == sent)
            work.cancel()
            await asyncio.wait([work])
    ended = [event for event in events if isinstance(event, Paid)]
    usage = sum((event.usage for event in ended), FREE)
    assert len({event.call for event in ended}) == usage.calls == usage.unconfirmed_calls == sent
    samples = 10 if dialect == "vllm" else sent
    assert usage.total_tokens == 0 < 100 * samples < usage.unconfirmed_tokens
    lost = sum(event.unconfirmed_cost for event in ended)
    assert lost == pytest.approx(usage.unconfirmed_tokens / 1e6)


async def test_closing_a_wave_early_leaves_nothing_reserved():
    ledger, scripted = Ledger(Budget(budget_calls=12)), Scripted(answers(4))
    generator = LanguageModel(UserGenerator(scripted, Capabilities())).metered(ledger)
    messages = Task.ask(QUESTION).messages
    requests = [Request("sampling", messages, Sampling(), seed) for seed in range(10)]
    async with aclosing(generator.generate(requests)) as replies:
        await anext(replies)
    bill = ledger.paid.bill
    assert (bill.calls, bill.unconfirmed_calls, ledger.reserved) == (10, 9, {})
    # The unconfirmed calls keep their share of the budget.
    assert sum([hasattr(reply, "text") async for reply in generator.generate(requests)]) == 2


async def test_calls_that_never_went_out_give_their_reservation_back():
    with MockServer(dialect="ollama", faults=["hang"]) as server:
        async with Solver(base_url=server.url, concurrency=1, strategy="vote", k=10) as solver:
            question = prepare(solver, QUESTION, {"budget_calls": 10})
            ledger = Ledger(question.settings.budget)
            work = asyncio.create_task(question.answer(ledger))
            await until(lambda: server.calls)
            work.cancel()
            await asyncio.wait([work])
    assert (ledger.spent.calls, ledger.reserved) == (1, {})


async def test_a_wave_waits_for_what_another_has_reserved_but_will_not_use():
    async def overlapping(run):
        for _ in range(6):
            run.start(1)
        while await run.next():
            pass

    # Each call reserves about 800 tokens, and uses under 50.
    solver = Solver(generator=Scripted(answers(4), delay=0.01), budget_tokens=2000)
    trace = await solver.asolve(QUESTION, strategy=overlapping)
    assert (len(trace.chains), trace.stop) == (6, "returned")


async def test_no_call_goes_out_if_the_store_cannot_record_it():
    class FullDisk:
        async def get(self, keys):
            return [None] * len(keys)

        async def begin(self, call):
            raise OSError("No space left on device")

    with MockServer() as server:
        async with Solver(base_url=server.url) as solver:
            with pytest.raises(OSError, match="No space"):
                await prepare(solver, QUESTION, {}).answer(ledger := Ledger(store=FullDisk()))
    assert (server.calls, ledger.paid.bill.calls) == ([], 0)


def test_a_lost_call_with_no_token_limit_is_estimated_above_what_was_served():
    with MockServer(faults=[None, "drop"], dialect="ollama") as server:
        solver = Solver(base_url=server.url, concurrency=1, retries=0)
        solver.solve(QUESTION, strategy="cot")
        usage = solver.solve(QUESTION, strategy="vote", k=2).usage
    assert usage.unconfirmed_calls == 1
    assert usage.total_tokens < usage.unconfirmed_tokens < 1000
