"""Named callers, browsers, headers, and what the operator sees of each vote."""

import json
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from random import Random

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from coficot.errors import InputError
from coficot.records import Trace
from coficot.server.options import Caller, read_callers
from tests.server.support import POEM, SUM, command, eventually, user
from tests.support.mock_server import Http, MockServer, in_turn

CALLERS = (Caller("web", "key-of-web", tokens_per_hour=10), Caller("jobs", "key-of-jobs"))
TRACE_ID = "0af7651916cd43dd8448eb211c80319c"
TRACEPARENT = f"00-{TRACE_ID}-b7ad6b7169203331-01"


def as_caller(server, key):
    server.http.headers["authorization"] = f"Bearer {key}"
    return server


def test_each_key_has_its_own_quota_and_metrics(proxy):
    server = proxy(rules={"callers": CALLERS, "key": "operator"})
    first = as_caller(server, "key-of-web").post()
    assert server.post().json()["error"]["code"] == "hourly_tokens_spent"
    assert server.http.get("/metrics").status_code == 403
    assert [as_caller(server, "key-of-jobs").post().status_code for _ in range(2)] == [200, 200]
    assert as_caller(server, "key-of").post().status_code == 401

    as_caller(server, "operator")
    spent = first.json()["usage"]["total_tokens"]
    assert server.metric("coficot_caller_tokens_total", caller="web") == spent
    assert server.metric("coficot_caller_tokens_total", caller="jobs") == 2 * spent
    assert server.metric("coficot_caller_requests_total", caller="web", status="429") == 1


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('web = "sk-secret"', "only tables"),
        ('[web]\nkey = "sk-secret"\nquota = 5', "`quota` of"),
        ('[web]\nkey_env = "NOT_SET_HERE"', "has no key"),
        ("[web]\nkey = sk-secret", "not valid TOML"),
    ],
)
def test_a_bad_file_of_keys_is_refused_without_quoting_a_key(tmp_path, text, complaint):
    (file := tmp_path / "keys.toml").write_text(text)
    with pytest.raises(InputError, match=complaint) as refused:
        read_callers(file)
    assert "sk-secret" not in str(refused.value)


def test_a_browser_lets_only_an_allowed_origin_read_a_reply(proxy, browser):
    script = """url => fetch(url, {
        method: "POST",
        headers: {"content-type": "application/json", "x-api-key": "any"},
        body: JSON.stringify({input: "What is 2 + 2?"}),
    }).then(async (r) => [(await r.json()).coficot.answer, r.headers.has("x-request-id")])
      .catch(() => "blocked")"""
    allowed, other = proxy(), proxy()
    server = proxy(rules={"origins": (allowed.url,)})
    with browser.new_page() as page:
        for site, result in ((allowed, ["4", True]), (other, "blocked")):
            page.goto(f"{site.url}/health")
            assert page.evaluate(script, f"{server.url}/v1/responses") == result
    assert len(server.upstream.calls) == 1
    with pytest.raises(InputError, match="Any site"):
        proxy(rules={"origins": ("*",)})


@pytest.mark.parametrize("question", [SUM, POEM])
def test_tracing_headers_go_up_and_rate_limits_come_back(proxy, question):
    choices = [{"index": i, "message": {"content": "The answer is 4."}} for i in range(3)]
    theirs = {"x-ratelimit-remaining-tokens": "99", "x-request-id": "req_9", "set-cookie": "a=b"}
    server = proxy(faults=lambda body: Http(200, {"choices": choices}, theirs))
    ours = {"traceparent": TRACEPARENT, "x-request-id": "mine-1", "cookie": "c=d"}
    headers = server.http.post(
        "/v1/chat/completions", json={"messages": user(question)}, headers=ours
    ).headers
    sent = server.upstream.calls[0].headers
    assert (sent["traceparent"], sent["x-request-id"], sent.get("cookie")) == (
        TRACEPARENT,
        "mine-1",
        None,
    )
    assert (headers["x-request-id"], headers["x-upstream-request-id"]) == ("mine-1", "req_9")
    assert (headers["x-ratelimit-remaining-tokens"], headers.get("set-cookie")) == ("99", None)

    reply = server.post(question)
    assert server.upstream.calls[-1].headers["x-request-id"] == reply.json()["coficot"]["id"]
    assert "traceparent" not in server.upstream.calls[-1].headers


def test_the_metrics_say_what_the_votes_bought(proxy):
    answers = [*"5444", *"444", *"123"]
    prices = {"price_input": 1e6, "price_output": 1e6, "strategy": "vote", "k": 10}
    server = proxy(in_turn(*(f"The answer is {answer}." for answer in answers)), settings=prices)
    facts = [server.ask(coficot={"k": k}).coficot for k in (4, 3, 3)]
    assert [fact["overruled"] for fact in facts] == [True, False, False]
    ledger = server.upstream.ledger
    expected = {
        "votes": 3,
        "votes_overruled": 1,
        "votes_unsettled": sum(fact["unsettled"] for fact in facts),
        "vote_samples": 10,
        "vote_tokens": ledger.total_tokens,
        "cost": ledger.total_tokens,
        "full_vote_tokens_estimated": ledger.total_tokens,  # Each was a full vote.
    }
    assert facts[2]["unsettled"]
    assert {name: server.metric(f"coficot_{name}_total") for name in expected} == expected


@pytest.mark.parametrize("dialect", ["vllm", "ollama"])
def test_the_estimate_of_a_full_vote_is_what_one_uses_when_samples_are_alike(proxy, dialect):
    server = proxy(dialect=dialect)
    early, full = server.ask(), server.ask(coficot={"strategy": "vote"})
    assert (
        early.usage.total_tokens
        < early.coficot["full_vote_tokens_estimate"]
        == full.usage.total_tokens
    )


def test_a_caller_opens_its_own_requests_and_no_others(proxy, tmp_path):
    file = tmp_path / "traces.db"
    server = proxy(rules={"callers": CALLERS, "trace_store": file})
    as_caller(server, "key-of-jobs")
    voted, passed, failed = (
        r.headers["x-request-id"]
        for r in (server.post(), server.post(POEM, stream=True), server.post(n=0))
    )
    trace = Trace.from_json(json.dumps(server.http.get(f"/traces/{voted}").json()["trace"]))
    assert (trace.question, trace.answer) == (SUM, "4")
    kept = server.http.get(f"/traces/{passed}").json()
    assert (kept["messages"], kept["reply"]) == (user(POEM), "2 + 2 = 4.\nThe answer is 4.")
    assert server.http.get(f"/traces/{failed}").json()["status"] == 400
    assert as_caller(server, "key-of-web").http.get(f"/traces/{voted}").status_code == 404
    assert as_caller(server, "none").http.get(f"/traces/{voted}").status_code == 401
    assert file.stat().st_mode & 0o077 == 0

    restarted = as_caller(proxy(rules={"callers": CALLERS, "trace_store": file}), "key-of-jobs")
    assert restarted.http.get(f"/traces/{voted}").status_code == 200
    assert "--trace-store" in proxy().http.get(f"/traces/{voted}").text


def test_the_store_keeps_the_latest_within_its_size(proxy, tmp_path):
    file, noise = tmp_path / "traces.db", Random(0)
    server = proxy(rules={"trace_store": file, "trace_store_mb": 0.1})
    sizes = [10_000] * 20 + [200_000]
    ids = [server.post(noise.randbytes(size).hex()).headers["x-request-id"] for size in sizes]
    kept = [server.http.get(f"/traces/{id_}").status_code == 200 for id_ in ids]
    assert kept == sorted(kept) and 4 < sum(kept) < 11
    assert "messages" not in server.http.get(f"/traces/{ids[-1]}").json()
    assert file.stat().st_size <= 0.1 * 2**20


def test_a_file_that_is_no_trace_store_is_left_alone(proxy, tmp_path):
    (tmp_path / "notes").write_text("Buy milk. " * 100)
    with closing(sqlite3.connect(tmp_path / "other")) as database:
        database.execute("CREATE TABLE requests (id)")
    for file in (tmp_path / "notes", tmp_path / "other"):
        before = file.read_bytes()
        with pytest.raises(InputError, match="name another file"):
            proxy(rules={"trace_store": file})
        assert file.read_bytes() == before


def test_the_command_with_files_of_keys_and_profiles_sends_spans_to_a_collector(tmp_path):
    spans, services = [], []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = ExportTraceServiceRequest.FromString(
                self.rfile.read(int(self.headers["content-length"]))
            )
            named = {
                a.key: a.value.string_value for a in sent.resource_spans[0].resource.attributes
            }
            services.append(named["service.name"])
            spans.extend(sent.resource_spans[0].scope_spans[0].spans)
            self.send_response(200)
            self.end_headers()

    (tmp_path / "keys.toml").write_text('[web]\nkey_env = "WEB_KEY"')
    (tmp_path / "profiles.toml").write_text('[Sums]\nmodel = "big"\nstrategy = "vote"\nk = 2')
    flags = [
        "--otel",
        "--models=small,big",
        *(f"--{n}={tmp_path / n}.toml" for n in ("keys", "profiles")),
    ]
    with HTTPServer(("127.0.0.1", 0), Collector) as collector, MockServer() as upstream:
        threading.Thread(target=collector.handle_request, daemon=True).start()
        environment = {
            "WEB_KEY": "k",
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}",
            "OTEL_BSP_SCHEDULE_DELAY": "10",
            "OTEL_RESOURCE_ATTRIBUTES": "service.name=labeller",
        }
        with command(upstream, *flags, **environment) as (server, _):
            server.http.headers["traceparent"] = TRACEPARENT
            assert as_caller(server, "k").post(model="Sums").json()["model"] == "big"
            eventually(lambda: spans)
    [span] = spans
    values = {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}
    assert (span.name, span.trace_id.hex(), span.parent_span_id.hex()) == (
        "chat Sums",
        TRACE_ID,
        "b7ad6b7169203331",
    )
    assert upstream.calls[0].headers["traceparent"] == f"00-{TRACE_ID}-{span.span_id.hex()}-01"
    assert values["gen_ai.usage.output_tokens"] == upstream.ledger.completion_tokens
    assert (values["coficot.caller"], values["coficot.samples"]) == ("web", 2)
    assert SUM not in str(span) and services == ["labeller"]
