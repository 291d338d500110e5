"""Faults as the user of a `Solver` sees them."""

import pytest

from coficot import BackendError, Solver
from coficot.records import text_of
from tests.support.mock_server import MockServer, Say, by_seed, error

KEY = "sk-made-up-0123456789"
QUESTION = "What is 2 + 2?"


def unsure(body, seed):
    """A model whose every chain has another answer, and which rejects every second step."""
    if "Verdict" in text_of(body["messages"][-1]):
        return "Verdict: part 2 is incorrect"
    return f"Step 1: Add.\nStep 2: That makes {seed}.\nThe answer is {seed}."


@pytest.mark.parametrize("dialect", ["vllm", "ollama", "openai-reasoning"])
async def test_faults_change_neither_the_papers_answer_nor_its_bill(dialect):
    limited = error(429, headers={"retry-after-ms": "1"})
    traces = []
    for faults in ([], [limited, None, "drop", None, error(500), None, None, "cut"] * 3):
        with MockServer(unsure, dialect, faults=faults) as server:
            async with Solver(base_url=server.url, strategy="paper", k=4, retries=20) as solver:
                traces.append(await solver.asolve(QUESTION))
    calm, stormy = traces
    assert "repair" in calm.usage.roles
    assert (stormy.chains, stormy.answer, stormy.failed_chains) == (calm.chains, calm.answer, 0)
    usage, ledger = stormy.usage, server.ledger
    assert usage.unconfirmed_calls == 6
    assert usage.calls - usage.unconfirmed_calls == ledger.calls
    assert usage.prompt_tokens == ledger.prompt_tokens == calm.usage.prompt_tokens
    assert usage.completion_tokens == ledger.completion_tokens == calm.usage.completion_tokens


async def test_chains_that_fail_cast_no_vote_and_the_trace_says_so_without_the_key():
    broken = error(500, f"The answer is 5. Key: {KEY}")
    with MockServer(dialect="ollama", faults=lambda body: body["seed"] % 2 and broken) as server:
        url = f"{server.url}?key={KEY}"
        async with Solver(base_url=url, api_key=KEY, strategy="vote", k=6, retries=1) as solver:
            trace = await solver.asolve(QUESTION)
    assert [(vote.answer, len(vote.chains)) for vote in trace.votes] == [("4", 3)]
    assert trace.failed_chains == 3
    assert any("answered 500" in note for note in trace.notes)
    assert KEY not in trace.to_json()


async def test_when_all_fail_the_error_names_the_server_and_the_cause():
    with MockServer(faults=lambda body: error(500, "Out of memory.")) as server:
        async with Solver(base_url=server.url) as solver:
            with pytest.raises(BackendError, match=rf"{server.url} answered 500 \(Out of memory"):
                await solver.asolve(QUESTION)


@pytest.mark.parametrize("budget", [{"budget_tokens": 50_000}, {"budget_money": 0.05}])
def test_a_limit_that_only_the_budget_implies_is_raised_for_a_model_that_thinks_long(budget):
    with (
        MockServer(by_seed(Say("The answer is 4.", thinking="hm " * 6000)), "vllm") as server,
        Solver(base_url=server.url, price_input=1, price_output=1, **budget) as solver,
    ):
        trace = solver.solve(QUESTION)
        assert (trace.answer, trace.stop) == ("4", "settled")
        assert [body["max_tokens"] for body in server.bodies] == [2048, 8192]
        assert trace.usage.total_tokens == server.ledger.total_tokens <= 50_000
        assert trace.charged.completion_tokens == trace.usage.completion_tokens
        assert solver.solve(QUESTION, max_tokens=2048).answer is None


def test_a_reply_that_is_all_thinking_ends_the_sampling_with_a_note():
    with (
        MockServer(by_seed(Say(None, thinking="The answer is 4."))) as server,
        Solver(base_url=server.url) as solver,
    ):
        trace = solver.solve(QUESTION)
    assert (trace.answer, trace.stop, len(server.calls)) == (None, "hopeless", 1)
    assert any("reasoning_content" in note for note in trace.notes)
