"""No budget is exceeded, by the books of whoever sends the bill."""

import asyncio
import random
from contextlib import ExitStack
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coficot import BackendError, Completion, Failure, InputError, Solver, Usage
from coficot.records import FREE, text_of
from coficot.solver.named_strategies import STRATEGIES
from tests.support.mock_server import MockServer, error
from tests.support.scripted import Scripted, answers

QUESTION = "Combien font 2 + 2 ? Réponds vite, s'il te plaît."
LOST = Usage(calls=1, unconfirmed_calls=1)


def money(usage, price_input, price_output):
    return (usage.prompt_tokens * price_input + usage.completion_tokens * price_output) / 1e6


class Costly:
    """The worst that a model can be: a token a byte, and lost calls billed in full."""

    def __init__(self, seed, fault_rate):
        self.random, self.fault_rate, self.billed = random.Random(seed), fault_rate, FREE

    async def generate(self, requests):
        for request in self.random.sample(requests, len(requests)):
            await asyncio.sleep(0)
            prefill = request.prefill
            texts = map(text_of, (prefill or request).messages)
            prompt = 100 + len("".join([*texts, prefill.text if prefill else ""]).encode())
            limit = request.sampling.max_tokens or 500
            written = self.random.choice([limit, self.random.randint(1, limit)])
            if self.random.random() >= self.fault_rate:
                self.billed += Usage(prompt, 0, written, calls=1)
                yield Completion(request, self._text(request), prompt, written)
            elif self.random.random() < 0.5:
                self.billed += Usage(prompt, 0, limit, calls=1)
                yield Failure(request, BackendError("Lost."), 0, paid=LOST)
            else:
                self.billed += Usage(calls=1)
                yield Failure(request, BackendError("Busy."), 0)

    def _text(self, request):
        if request.role.endswith("scoring"):
            return "Verdict: part 2 is incorrect"
        return f"Step 1: Add.\nStep 2: The answer is {self.random.randrange(9)}."


@given(
    strategy=st.sampled_from(["paper", *STRATEGIES]),
    tokens=st.none() | st.integers(300, 30_000),
    calls=st.none() | st.integers(1, 40),
    cash=st.none() | st.floats(0.001, 0.05),
    max_tokens=st.none() | st.integers(1, 400),
    fault_rate=st.sampled_from([0, 0.2, 0.5]),
    seed=st.integers(),
)
def test_no_budget_is_exceeded_through_retries_and_lost_calls(
    strategy, tokens, calls, cash, max_tokens, fault_rate, seed
):
    model = Costly(seed, fault_rate)
    budgets = {"budget_tokens": tokens, "budget_calls": calls, "budget_money": cash}
    solver = Solver(generator=model, retries=50, price_input=1, price_output=4, **budgets)
    try:
        trace = solver.solve(QUESTION, strategy=strategy, k=6, max_tokens=max_tokens)
    except InputError as error:
        assert "too small for any call" in str(error) and model.billed.calls == 0
        return
    assert model.billed.total_tokens <= (tokens or float("inf"))
    assert model.billed.calls <= (calls or float("inf"))
    assert money(model.billed, 1, 4) <= (cash or float("inf"))
    assert (trace.stop == "budget") == any("Stopped by budget_" in note for note in trace.notes)


def talkative(body, seed):
    if "Verdict" in text_of(body["messages"][-1]):
        return f"{'Hm. ' * 60}Verdict: part 2 is incorrect"
    return f"Step 1: {'Add. ' * 30}\nStep 2: The answer is {seed}."


PRICES = {"writer": (1, 4), "judge": (2, 8), "escalate": (5, 20)}


def three_servers(stack, faults=lambda: ()):
    """A writer, a judge and a stronger model, and the settings that name them."""
    servers, tables = {}, {}
    for name, (price_input, price_output) in PRICES.items():
        server = servers[name] = stack.enter_context(MockServer(talkative, faults=faults()))
        prices = {"price_input": price_input, "price_output": price_output}
        tables[name] = {"base_url": server.url, "retries": 30, **prices}
    return servers, {**tables.pop("writer"), **tables, "strategy": "paper", "k": 4}


@pytest.mark.parametrize(
    ("budget", "limits"),
    [
        ("budget_calls", [3, 11, 30, 200]),
        ("budget_tokens", [1500, 4000, 9000, 200_000]),
        ("budget_money", [0.003, 0.01, 0.02, 1.0]),
    ],
)
async def test_a_writer_a_judge_and_a_stronger_model_share_each_questions_budget(budget, limits):
    dice = random.Random(budget)

    def faults():
        return lambda body: dice.choice([None] * 6 + [error(500), "drop"])

    def spent(number):
        """Every call about one question, with a lost one billed at its longest."""
        total = 0
        for name, server in servers.items():
            for call in server.calls:
                texts = " ".join(map(text_of, call.body["messages"]))
                if f"Question {number}:" not in texts:
                    continue
                limit = call.body.get("max_completion_tokens") or call.body.get("max_tokens") or 0
                lengths = [min(len(talkative(call.body, s).split()), limit) for s in call.seeds]
                written = limit * call.body.get("n", 1) if call.status is None else sum(lengths)
                usage = FREE if call.status == 500 else Usage(len(texts.split()), 0, written)
                amounts = {"budget_tokens": usage.total_tokens, "budget_calls": 1}
                total += amounts.get(budget, money(usage, *PRICES[name]))
        return total

    with ExitStack() as stack:
        servers, settings = three_servers(stack, faults)
        async with Solver(**settings, concurrency=3, hard_rounds=1, medium_rounds=1) as solver:
            traces = await asyncio.gather(
                *(
                    solver.asolve(f"Question {number}: what is 2 + 2?", **{budget: limit})
                    for number, limit in enumerate(limits)
                )
            )
    for number, limit in enumerate(limits):
        assert 0 < spent(number) <= limit
    assert traces[0].stop == "budget" != traces[-1].stop
    assert servers["judge"].calls and traces[-1].escalated


def test_under_a_money_budget_each_model_has_a_token_limit_at_its_own_price():
    with ExitStack() as stack:
        servers, settings = three_servers(stack)
        with Solver(**settings, budget_money=0.02, refine="none") as solver:
            trace = solver.solve(QUESTION)
    limits = {
        name: {body.get("max_completion_tokens") or body["max_tokens"] for body in server.bodies}
        for name, server in servers.items()
    }
    # A quarter of 0.02, at 4, 8 and 20 a million.
    assert limits == {"writer": {1250}, "judge": {625}, "escalate": {250}}
    assert trace.cost == pytest.approx(sum(money(servers[n].ledger, *PRICES[n]) for n in PRICES))


def test_what_a_call_does_not_use_goes_to_the_next():
    model = Scripted(answers(4))
    trace = Solver(generator=model, strategy="vote", k=20, budget_tokens=2000).solve("2 + 2?")
    assert (trace.stop, len(trace.chains)) == ("all_sampled", 20)
    assert len(model.waves[0]) == 2


def test_at_the_limit_the_chains_so_far_answer():
    solver = Solver(generator=Scripted(answers(4, 5, 4, 5, 5)), strategy="vote", budget_calls=3)
    trace = solver.solve(QUESTION)
    assert (trace.answer, trace.stop, trace.usage.calls) == ("4", "budget", 3)
    assert any("budget_calls = 3" in note for note in trace.notes)


def test_a_budget_too_small_for_one_call_makes_none():
    model = Scripted(answers(4))
    with pytest.raises(InputError, match=r"too small for any call.*budget_tokens = 50"):
        Solver(generator=model, budget_tokens=50).solve(QUESTION)
    assert model.waves == []


@pytest.mark.parametrize(
    "command",
    [
        ("solve", QUESTION),
        ("eval", "sums.csv", "--out", "run"),
        ("run", "sums.csv", "--prompt", "{question}", "--out", "out.csv"),
        (
            "run",
            "sums.csv",
            "--prompt",
            "{question}",
            "--out",
            "out.csv",
            "--labels",
            "4,5",
            "--direct",
        ),
    ],
)
def test_a_budget_too_small_for_one_call_is_bad_input(command, printed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sums.csv").write_text("question,answer\nWhat is 2 + 2?,4\n")
    with MockServer() as server:
        said = printed(*command, "--budget-tokens", 50, "--base-url", server.url, status=2)
    assert "too small for any call" in " ".join(said.split()) and server.calls == []


def test_a_deadline_cancels_the_calls_in_flight_and_lists_them_as_unconfirmed():
    class Stalls(Scripted):
        async def generate(self, requests):
            async for reply in super().generate(requests[:2]):
                yield reply
            await asyncio.Event().wait()

    solver = Solver(generator=Stalls(answers(4)), strategy="vote", k=12, budget_seconds=0.5)
    trace = solver.solve(QUESTION)
    assert (trace.answer, trace.stop, len(trace.chains)) == ("4", "budget", 2)
    assert (trace.usage.calls, trace.usage.unconfirmed_calls) == (12, 10)


def test_a_money_budget_needs_every_models_prices():
    prices = {"price_input": 1, "price_output": 4}
    with pytest.raises(InputError, match="set `price_input`"):
        Solver(budget_money=1)
    with pytest.raises(InputError, match=r"set `judge\.price_input`"):
        Solver(budget_money=1, judge="other", **prices)


def test_cached_prompt_tokens_have_their_own_price():
    def cached(request):
        return replace(Completion(request, "4"), share=Usage(1000, 600, 50, calls=1))

    prices = {"price_input": 2, "price_cached": 0.5, "price_output": 10}
    trace = Solver(generator=Scripted([cached]), strategy="cot", **prices).solve(QUESTION)
    assert trace.cost == pytest.approx((400 * 2 + 600 * 0.5 + 50 * 10) / 1e6)
