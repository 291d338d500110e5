"""Bad requests, failing upstreams and clients that leave."""

import json
import logging

import openai
import pytest

from coficot.server.transport import response_writer
from tests.server.support import POEM, SUM, eventually, serving, user
from tests.support.mock_server import Http, MockServer, Say, by_seed, error

CHAT = "/v1/chat/completions"
KEY = "sk-upstream-secret"


def part(**fields):
    return {"messages": user([fields])}


BAD_FIELDS = [
    ({"messages": []}, "messages"),
    ({"messages": None}, "messages"),
    ({"messages": ["hi"]}, "messages[0].role"),
    ({"messages": user(5)}, "messages[0].content"),
    (part(type="text"), "messages[0].content[0].text"),
    (
        part(type="image_url", image_url={"url": "file:///a.png"}),
        "messages[0].content[0].image_url.url",
    ),
    (part(type="file", file={"file_id": "file-1"}), "messages[0].content[0].file"),
    ({"temperature": "hot"}, "temperature"),
    ({"top_p": 2}, "top_p"),
    ({"max_tokens": 0}, "max_tokens"),
    ({"stop": [1]}, "stop"),
    ({"response_format": "json"}, "response_format"),
    ({"response_format": {"type": "yaml"}}, "response_format"),
    ({"n": 9}, "n"),
    ({"api_base": "elsewhere"}, "api_base"),
    ({"lora_path": "adapter"}, "lora_path"),
    ({"coficot": {"base_url": "elsewhere"}}, "coficot.base_url"),
    ({"model": "mock@orm=another"}, "coficot.orm"),
    ({"model": "mock@k=9"}, "coficot.k"),
    ({"coficot": {"budget_calls": 21}}, "coficot.budget_calls"),
    ({"coficot": {"k": 0}}, None),
    ({"coficot": {"strategy": "best"}}, None),
    ({"coficot": {"effort": "huge"}}, None),
    ({"coficot": {"budget_tokens": 5}}, None),
]
BAD_BODIES = [b"", b"[]", b"{", b"\xff", b"[" * 100_000, b'{"messages": "\\ud800"}', b'{"n": NaN}']


def test_a_bad_request_is_a_400_that_names_its_field_and_costs_nothing(proxy):
    server = proxy(settings={"k": 8, "budget_calls": 20})
    for fields, param in BAD_FIELDS:
        reply = server.post(**fields)
        assert (reply.status_code, reply.json()["error"]["param"]) == (400, param), fields
    for body in BAD_BODIES:
        reply = server.http.post(CHAT, content=body)
        assert (reply.status_code, reply.json()["error"]["type"]) == (400, "invalid_request_error")
    assert server.upstream.calls == []
    with pytest.raises(openai.NotFoundError, match="chat/completions"):
        server.client.files.list()


def test_a_cap_is_stated_in_full(proxy):
    server = proxy(settings={"budget_tokens": 1_234_567})
    assert "1,234,567;" in server.post(coficot={"budget_tokens": 2_000_000}).text


def test_a_filtered_vote_is_not_a_status_that_clients_retry(proxy):
    with pytest.raises(openai.BadRequestError) as refused:
        proxy(by_seed(Say(None, finish="content_filter"))).ask()
    assert refused.value.code == "content_filter"


FAULTS = [
    (error(401, f"Incorrect API key {KEY}, or sk-ups***ret."), 401, "upstream_error"),
    (error(429, "Slow down.", {"retry-after": "300"}, code="rate_limit"), 429, "rate_limit"),
    (error(400, "This model's maximum context length is 8."), 400, "context_length_exceeded"),
    (error(500, f"It broke on {KEY}."), 502, "upstream_error"),
    (Http(503, "<html>Down</html>"), 503, "upstream_error"),
    (Http(200, "<html>Welcome</html>"), 502, "upstream_error"),
    (Http(200, {"error": {"message": f"No credit on {KEY}."}}), 502, "upstream_error"),
    ("drop", 502, "upstream_error"),
]


@pytest.mark.parametrize("question", [SUM, POEM])
@pytest.mark.parametrize("stream", [False, True])
def test_an_upstream_failure_has_its_status_and_shows_no_key_or_address(proxy, question, stream):
    server = proxy(faults=[fault for fault, *_ in FAULTS], settings={"api_key": KEY})
    for _, status, code in FAULTS:
        reply = server.post(question, stream=stream)
        assert (reply.status_code, reply.json()["error"]["code"]) == (status, code)
        assert "sk-ups" not in reply.text and server.upstream.url not in reply.text
        assert reply.headers.get("retry-after") == ("300" if status == 429 else None)


@pytest.mark.parametrize("slow", [{"timeout": 0.05}, {"budget_seconds": 0.05}])
def test_a_slow_upstream_is_a_504(proxy, slow):
    server = proxy(faults=lambda body: "hang", settings=slow)
    assert [server.post(question).status_code for question in (SUM, POEM)] == [504, 504]


def test_an_upstream_that_has_gone_is_a_502():
    upstream = MockServer().__enter__()
    with serving(upstream) as server:
        upstream.__exit__()
        assert server.post().status_code == server.http.get("/v1/models").status_code == 502


def test_keep_alives_fill_a_wait_and_a_late_failure_is_an_error_event(proxy, monkeypatch):
    monkeypatch.setattr(response_writer, "KEEP_ALIVE_SECONDS", 0.02)
    server = proxy(latency=0.1, faults=[None, None, "hang"], settings={"timeout": 0.5})
    text = server.post(stream=True).text
    assert text.startswith(": keep-alive\n\n") and text.endswith("data: [DONE]\n\n")
    assert list(server.ask(stream=True))[-1].coficot["answer"] == "4"
    with pytest.raises(openai.APIError, match="timed out"):
        list(server.ask(stream=True))


@pytest.mark.parametrize("question", [SUM, POEM])
@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_cancels_its_upstream_calls(proxy, question, stream):
    server = proxy(faults=lambda body: "hang")
    with server.connection(question, stream=stream):
        eventually(lambda: server.upstream.in_flight)
    eventually(lambda: server.upstream.in_flight == 0)
    eventually(lambda: server.metric("coficot_requests_total", status="499") == 1)
    assert server.metric("coficot_requests_in_flight") == 0


def test_a_stream_left_midway_is_still_counted(proxy, caplog):
    caplog.set_level(logging.INFO, "coficot.server")
    server = proxy(by_seed("word " * 5000), between_chunks=0.01)
    with server.ask(POEM, stream=True) as chunks:
        next(chunk for chunk in chunks if chunk.choices[0].delta.content)
    eventually(lambda: caplog.messages)
    line = json.loads(caplog.messages[0])
    assert line["status"] == 499 and 0 < line["completion_tokens"] < 5000


def test_a_401_in_a_later_wave_puts_none_of_its_words_in_the_notes(proxy):
    refusal = error(401, "Wrong key for acme-corp: sk-ups***ret.")
    server = proxy(
        by_seed("The answer is 4.", "The answer is 5."),
        faults=lambda body: len(server.upstream.calls) > 1 and refusal,
        settings={"api_key": KEY},
    )
    reply = server.post(coficot={"trace": True})
    assert any("401" in note for note in reply.json()["coficot"]["notes"])
    assert not any(text in reply.text for text in ("acme", "sk-ups", server.upstream.url))
