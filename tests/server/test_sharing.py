"""Callers who share an endpoint: quotas, fair shares, and what each is told."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import pytest

from coficot.server.errors import ApiError
from coficot.server.options import Caller
from coficot.server.quotas import Quotas
from tests.server.support import POEM, RULES, SUM, command, eventually, user
from tests.support.mock_server import Http, MockServer, by_seed

NOISY, QUIET = Caller("noisy", "noisy"), Caller("quiet", "quiet", metrics=True)
LONG = "word " * 600 + "The answer is 4."


def shared(proxy, *reply, quota=None, rules=None, **fields):
    """Its own client is the quiet caller's."""
    callers = (replace(NOISY, tokens_per_hour=quota), QUIET)
    server = proxy(*reply, rules={"callers": callers, **(rules or {})}, **fields)
    server.http.headers["x-api-key"] = "quiet"
    return server


def noisy_post(server, question=POEM, **fields):
    body = {"messages": user(question), **fields}
    return server.http.post("/v1/chat/completions", json=body, headers={"x-api-key": "noisy"})


def in_flight(server):
    return server.metric("coficot_requests_in_flight")


def hang_for_noisy(body):
    return "hang" if body.get("user") == "noisy" else None


@pytest.mark.parametrize("question", [SUM, POEM])
def test_a_burst_passes_its_quota_by_one_request_at_most(proxy, question):
    server = shared(proxy, by_seed(LONG), quota=1000, latency=0.1)
    with ThreadPoolExecutor(20) as pool:
        replies = list(pool.map(lambda _: noisy_post(server, question), range(20)))
    served = [reply.json()["usage"]["total_tokens"] for reply in replies if reply.is_success]
    assert sum(served) - max(served) < 1000 <= sum(served) == server.upstream.ledger.total_tokens
    assert {reply.status_code for reply in replies} == {200, 429}
    assert server.post(question).is_success


def test_a_burst_that_fits_its_quota_waits_and_is_not_refused(proxy):
    server = shared(proxy, quota=1000, latency=0.01)
    with ThreadPoolExecutor(10) as pool:
        assert all(pool.map(lambda _: noisy_post(server).is_success, range(10)))


@pytest.mark.parametrize("fields", [{"question": SUM}, {}, {"stream": True}])
def test_a_call_that_its_client_leaves_counts(proxy, fields):
    server = shared(proxy, quota=1000, faults=hang_for_noisy)
    with server.connection(**{"question": POEM, **fields}, key="noisy", user="noisy"):
        eventually(lambda: server.upstream.calls)
    eventually(lambda: not in_flight(server))
    assert noisy_post(server).json()["error"]["code"] == "hourly_tokens_spent"
    assert server.metric("coficot_unconfirmed_tokens_total", caller="noisy") > 1000


@pytest.mark.parametrize(("dialect", "counts"), [("openai", True), ("vllm", False)])
def test_the_rest_of_a_dropped_stream_counts_unless_its_server_stops(proxy, dialect, counts):
    server = shared(proxy, by_seed(LONG), dialect=dialect, between_chunks=0.01)
    body = {"messages": user(POEM), "stream": True}
    with server.http.stream("POST", "/v1/chat/completions", json=body) as reply:
        next(line for line in reply.iter_lines() if "word" in line)
    eventually(lambda: not in_flight(server))
    assert bool(server.metric("coficot_unconfirmed_tokens_total")) == counts


def test_a_request_that_leaves_the_queue_costs_nothing(proxy):
    server = proxy(faults=hang_for_noisy, settings={"concurrency": 1})
    with server.connection(POEM, user="noisy"):
        eventually(lambda: server.upstream.calls)
        with server.connection(POEM):
            eventually(lambda: in_flight(server) == 2)
        eventually(lambda: in_flight(server) == 1)
        assert not server.metric("coficot_unconfirmed_tokens_total")


def test_quotas_are_kept_when_the_server_is_killed(tmp_path):
    keys = tmp_path / "keys.toml"
    keys.write_text('[noisy]\nkey = "noisy"\ntokens_per_hour = 10')
    statuses = []
    with MockServer() as upstream:
        for _ in range(2):
            with command(upstream, f"--keys={keys}") as (server, _):
                statuses.append(noisy_post(server).status_code)
    assert statuses == [200, 429]


def test_the_hour_slides_over_a_restart(tmp_path):
    start = now = 1_800_000_000

    def started():
        quotas = Quotas(replace(RULES, tokens_per_hour=100), lambda: now)
        quotas.keep(str(tmp_path))
        return quotas

    before = started()
    for seconds, tokens in [(0, 10), (600, 20), (600, 30), (1200, 55)]:
        now = start + seconds
        before.spend(NOISY, tokens)
    for quotas in (before, started()):
        now = start + 1200
        with pytest.raises(ApiError) as refused:
            quotas.check(NOISY)
        assert refused.value.retry_after == 3000
        now = start + 4200
        quotas.check(NOISY)
        quotas.close()


@pytest.mark.parametrize("question", [SUM, POEM])
def test_a_key_cannot_take_all_the_upstreams_places(proxy, question):
    server = shared(proxy, faults=hang_for_noisy, dialect="vllm")
    with ExitStack() as clients:
        for _ in range(30):
            clients.enter_context(server.connection(question, key="noisy", user="noisy"))
        eventually(lambda: in_flight(server) == 30 and server.upstream.in_flight == 13)
        assert server.post(SUM).is_success and server.post(POEM).is_success
    eventually(lambda: not in_flight(server))
    assert noisy_post(server).is_success


def test_a_key_cannot_fill_the_queue_with_half_sent_bodies(proxy):
    server = shared(proxy, rules={"max_requests": 10})
    head = (
        b"POST /v1/responses HTTP/1.1\r\nhost: x\r\nx-api-key: noisy\r\ncontent-length: 9\r\n\r\n"
    )
    with ExitStack() as clients:
        for _ in range(10):
            address = "127.0.0.1", server.http.base_url.port
            clients.enter_context(socket.create_connection(address)).sendall(head + b"{")
        eventually(lambda: server.metric("coficot_requests_total", status="429") == 2)
        assert "8 of this key's requests" in noisy_post(server).text
        assert server.post().is_success


def test_one_callers_reservations_do_not_hold_up_anothers_requests(proxy):
    server = shared(proxy, faults=hang_for_noisy, rules={"tokens_per_hour": 100_000})
    with ExitStack() as clients:
        clients.enter_context(server.connection(POEM, key="noisy", user="noisy", max_tokens=10**9))
        eventually(lambda: server.upstream.in_flight == 1)
        clients.enter_context(server.connection(POEM, key="quiet", user="noisy"))
        eventually(lambda: server.upstream.in_flight == 2)
        assert server.post(POEM).is_success


def test_a_vote_that_keeps_computing_holds_up_nobody_else(proxy):
    entered, done = threading.Event(), threading.Event()

    async def stubborn(run):
        if "3 + 3" in run.question:
            entered.set()
            done.wait(60)  # It never yields to its loop, as a long merge does not.
        await run.sample(1)

    server = shared(proxy, settings={"strategy": stubborn})
    with server.connection("What is 3 + 3?", key="noisy"):
        assert entered.wait(10)
        try:
            assert server.post(SUM).is_success and noisy_post(server, POEM).is_success
            assert in_flight(server) == 1
        finally:
            done.set()


@pytest.mark.parametrize(("own", "has_cost"), [({}, False), ({"price_input": 2}, True)])
def test_a_cost_never_leaves_the_stronger_model_out(proxy, own, has_cost):
    big = {"model": "big", **own, **({"price_output": 2} if own else {})}
    settings = {"escalate": big, "price_input": 1, "price_output": 1, "k": 3}
    server = proxy(lambda body, seed: f"The answer is {seed}.", settings=settings)
    facts = server.ask().coficot
    assert facts["escalated"] and (facts["cost"] is not None) == has_cost
    assert server.ask(POEM).coficot["cost"] > 0


def test_the_start_warns_of_models_without_prices_of_their_own():
    flags = "--escalate=big", "--models=mock,other", "--set=price_input=1", "--set=price_output=1"
    with MockServer() as upstream, command(upstream, *flags) as (_, process):
        first, second = process.stderr.readline(), process.stderr.readline()
    assert "`escalate` has no prices" in first and "other is counted at the first" in second


@pytest.mark.parametrize("question", [SUM, POEM])
def test_a_name_that_is_no_profile_is_never_answered_in_silence(proxy, question):
    server = proxy(rules={"profiles": {"bank": {"k": 3}}})
    for slip in ("bnak", "Bank", "banks@k=2"):
        refused = server.post(question, model=slip)
        assert refused.status_code == 404 and "the profile 'bank'" in refused.text
    assert "none of the profiles (bank)" in server.ask(question, model="gpt-4o").coficot["notes"][0]
    assert not any(server.ask(question, model=m).coficot["notes"] for m in ("mock", "bank", ""))


@pytest.mark.parametrize("question", [SUM, POEM])
def test_a_reply_without_usage_is_noted_on_its_own_request_alone(proxy, question):
    choices = [{"index": i, "message": {"content": "The answer is 4."}} for i in range(3)]
    server = proxy(faults=[Http(200, {"choices": choices})])
    first, second = (json.dumps(server.ask(question).coficot["notes"]) for _ in range(2))
    assert "estimated from length" in first and second == "[]"
