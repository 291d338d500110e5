"""Keys, limits, metrics, logs and the command itself."""

import json
import logging
import os
import re
import signal
import subprocess
import sys
from dataclasses import replace

import httpx2
import pytest

from coficot.errors import InputError
from coficot.records import text_of
from coficot.server.startup import check_exposure, listen
from tests.server.support import POEM, RULES, SUM, eventually, user
from tests.support.mock_server import MockServer

CHAT = "/v1/chat/completions"


def test_every_listed_model_can_be_asked(proxy):
    server = proxy()
    names = [model.id for model in server.client.models.list()]
    assert names[0] == server.client.models.retrieve("mock").id == "mock"
    assert {server.ask(model=name).coficot["route"] for name in names} == {"vote", "pass"}
    reply = server.ask(model="@cf/model@strategy=vote@k=7", coficot={"k": 6})
    assert (reply.coficot["strategy"], reply.coficot["samples"]) == ("vote", 6)


def test_a_key_guards_all_but_health_and_the_page_and_stays_here(proxy):
    server = proxy(rules={"key": "open-sesame"})
    statuses = [
        server.http.get(path).status_code for path in ("/health", "/", "/v1/models", "/metrics")
    ]
    assert statuses == [200, 200, 401, 401]
    server.http.headers["authorization"] = "Bearer open"
    assert server.post().status_code == server.http.post("/playground").status_code == 401
    server.http.headers["authorization"] = "Bearer open-sesame"
    assert server.post(POEM).status_code == 200
    assert "authorization" not in server.upstream.calls[0].headers


def test_without_a_key_only_its_own_page_may_call_from_a_browser(proxy):
    server = proxy()

    def status(**headers):
        return server.http.get("/v1/models", headers=headers).status_code

    assert status(origin=server.url) == 200
    assert status(origin="http://site.test") == status(origin="null") == 403
    assert status(origin="http://site.test", host="site.test") == 403


def test_an_open_address_needs_a_key_or_an_opt_out():
    for host in ("127.0.0.1", "::1", "localhost"):
        check_exposure(host, RULES)
    for host in ("0.0.0.0", "::", "", "server.test"):
        with pytest.raises(InputError, match="COFICOT_API_KEY"):
            check_exposure(host, RULES)
        check_exposure(host, replace(RULES, key="k"))
        check_exposure(host, replace(RULES, no_key=True))


def test_a_port_in_use_is_one_sentence():
    with (
        listen("127.0.0.1", 0) as taken,
        pytest.raises(InputError, match="another --host or --port"),
    ):
        listen(*taken.getsockname())


def test_a_full_queue_is_a_429_until_there_is_room(proxy):
    server = proxy(faults=["hang"], rules={"max_requests": 1})
    with server.connection(POEM):
        eventually(lambda: server.upstream.in_flight)
        refused = server.post()
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
    eventually(lambda: server.post().status_code == 200)


@pytest.mark.parametrize("question", [SUM, POEM])
def test_both_routes_spend_the_hours_tokens(proxy, question):
    server = proxy(rules={"tokens_per_hour": 10})
    assert server.post(question).status_code == 200
    assert server.post(question).json()["error"]["code"] == "hourly_tokens_spent"


@pytest.mark.parametrize("log_prompts", [False, True])
def test_each_request_is_counted_and_logged_once(proxy, caplog, log_prompts):
    caplog.set_level(logging.INFO, "coficot.server")
    server = proxy(rules={"log_prompts": log_prompts})
    voted, _, _ = server.post(), server.post(POEM), server.post(n=0)
    assert server.metric("coficot_labels_total", label="easy") == 1
    assert server.metric("coficot_request_seconds_count") == 3
    lines = [json.loads(message) for message in caplog.messages]
    assert [(x["status"], x.get("route")) for x in lines] == [
        (200, "vote"),
        (200, "pass"),
        (400, None),
    ]
    assert lines[0]["id"] == voted.headers["x-request-id"] == voted.json()["id"]
    assert (SUM in caplog.text, POEM in caplog.text) == (log_prompts, log_prompts)


def test_the_command_finishes_its_requests_when_told_to_stop():
    def reply(body, seed):
        process.send_signal(signal.SIGTERM)
        eventually(has_stopped_listening)
        return text_of(body["messages"][0])

    def has_stopped_listening():
        try:
            return not httpx2.get(f"{url}/health")
        except httpx2.TransportError:
            return True

    with MockServer(reply) as upstream:
        command = [
            sys.executable,
            "-m",
            "coficot",
            "serve",
            "--port=0",
            "--json",
            f"--base-url={upstream.url}",
        ]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(
            command, env={**os.environ, "COFICOT_API_KEY": "k"}, **pipes
        ) as process:
            try:
                url = re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]
                assert json.loads(process.stdout.readline()) == {"base_url": f"{url}/v1"}
                body, key = {"messages": user(POEM)}, {"authorization": "Bearer k"}
                assert httpx2.post(url + CHAT, json=body).status_code == 401
                answered = httpx2.post(url + CHAT, json=body, headers=key, timeout=30)
                log, complaints = process.communicate(timeout=30)
            finally:
                process.kill()
    assert answered.json()["choices"][0]["message"]["content"] == POEM
    assert (process.returncode, complaints) == (0, "")
    assert [json.loads(line)["status"] for line in log.splitlines()] == [401, 200]
