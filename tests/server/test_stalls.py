"""Clients that stop reading or send too much, and a log that nobody reads."""

import json
import signal
from contextlib import ExitStack
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import openai
import pytest

from tests.server.support import POEM, command, eventually
from tests.support.mock_server import MockServer, by_seed


def reply(body, seed):
    """The long one is more than the sockets' buffers hold."""
    return ("x" * 20_000 + " ") * 500 if body.get("user") == "stalled" else "The answer is 4."


def test_clients_that_never_read_free_their_slots_at_the_timeout_and_are_dropped(proxy):
    server = proxy(reply, settings={"concurrency": 4, "timeout": 2})
    with ExitStack() as clients:
        for _ in range(4):
            clients.enter_context(server.connection(POEM, stream=True, user="stalled"))
        eventually(lambda: len(server.upstream.calls) == 4)
        assert server.ask().coficot["answer"] == "4"
        eventually(lambda: server.metric("coficot_requests_in_flight") == 0)
        assert server.metric("coficot_requests_total", status="200") == 1
        eventually(lambda: len(server.connections) == 1)


def test_a_stream_that_trickles_ends_at_the_timeout(proxy):
    server = proxy(by_seed("word " * 5000), between_chunks=0.02, settings={"timeout": 0.5})
    with pytest.raises(openai.APIError, match="timed out"):
        list(server.ask(POEM, stream=True))


def test_the_command_stops_with_a_stalled_client_and_an_unread_log(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "from coficot.server.transport import connections\nconnections.GRACE_SECONDS = 1"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    with MockServer(reply) as upstream, command(upstream, "--log-prompts") as (server, process):
        # Their log lines are several times what a pipe holds.
        assert {server.post(POEM + " Blue." * 2000).status_code for _ in range(30)} == {200}
        with server.connection(POEM, stream=True, user="stalled"):
            eventually(lambda: len(upstream.calls) == 31)
            process.send_signal(signal.SIGTERM)
            assert process.wait(20) == 0


@pytest.mark.parametrize(
    ("path", "key", "status"),
    [("chat/completions", "k", 413), ("messages", "wrong", 401), ("files", "k", 404)],
)
def test_a_refusal_reaches_a_client_that_is_still_sending(proxy, path, key, status):
    server, piece = proxy(rules={"key": "k"}), b" " * 2**20
    for body in (piece * 22, iter([piece] * 22)):
        with pytest.raises(HTTPError) as refused:
            urlopen(Request(f"{server.url}/v1/{path}", body, {"x-api-key": key}))
        with refused.value as response:
            assert (response.status, "error" in json.load(response)) == (status, True)
