"""TLS, proxies, server-sent events, and a solver that is never closed."""

import asyncio
import os
import ssl
import subprocess
import sys

import pytest

from coficot import Solver, Waiting
from coficot.backends.remote import http, silence
from coficot.backends.remote.settings import CHAT_PATH
from tests.remote.support import ask, ask_once, connect, texts, wave
from tests.support.mock_server import Http, MockServer, by_seed


async def test_a_certificate_is_checked_and_the_environment_can_vouch_for_it(tmp_path, monkeypatch):
    pem = tmp_path / "own.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    flags = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem]
    await asyncio.to_thread(subprocess.check_call, ["openssl", *request.split(), *flags])
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(pem)
    start = asyncio.start_server
    monkeypatch.setattr(asyncio, "start_server", lambda *a, **k: start(*a, **k, ssl=context))
    monkeypatch.setattr(http, "_tls", http._tls.__wrapped__)
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    with MockServer(by_seed("Four.")) as server:
        async with connect(url := server.url.replace("http", "https")) as generator:
            (failure,) = await ask(generator, wave())
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        async with connect(url) as generator:
            assert texts(await ask(generator, wave())) == ["Four."]
    assert "certificate is not trusted" in str(failure.error)


@pytest.mark.parametrize(
    ("no_proxy", "text"),
    [
        ("", "By proxy."),
        ("127.0.0.1", "Direct."),
        ("example.com, 127.0.0.0/8", "Direct."),
        ("10.0.0.0/8,::1", "By proxy."),
    ],
)
async def test_the_environments_proxy_is_used(monkeypatch, no_proxy, text):
    with (
        MockServer(by_seed("Direct.")) as server,
        MockServer(by_seed("By proxy."), root=server.url) as proxy,
    ):
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{proxy.port}")
        monkeypatch.setenv("no_proxy", no_proxy)
        assert texts(await ask_once(server, wave())) == [text]


@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
async def test_a_socks_proxy_is_spoken_to_as_one(monkeypatch, scheme):
    ports = []

    async def copy(reader, writer):
        while data := await reader.read(4096):
            writer.write(data)
        writer.close()

    async def socks(reader, writer):
        await reader.readexactly((await reader.readexactly(2))[1])
        writer.write(b"\5\0")
        ports.append(int.from_bytes((await reader.readexactly(10))[-2:]))
        writer.write(b"\5\0\0\1" + bytes(6))
        onward = await asyncio.open_connection("127.0.0.1", server.port)
        await asyncio.gather(copy(reader, onward[1]), copy(onward[0], writer))

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with MockServer(by_seed("Four.")) as server:
        async with await asyncio.start_server(socks, "127.0.0.1") as proxy:
            port = proxy.sockets[0].getsockname()[1]
            monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{port}")
            assert texts(await ask_once(server, wave())) == ["Four."]
        (failure,) = await ask_once(server, wave())
    assert ports == [server.port]
    assert "the proxy made no connection" in str(failure.error)


def test_a_silent_model_is_named_once_and_its_call_goes_on(monkeypatch):
    monkeypatch.setattr(silence, "SILENT_SECONDS", 0.5)
    events = []
    with MockServer(dialect="ollama", latency=1.2) as server, Solver(base_url=server.url) as solver:
        trace = solver.solve("2 + 2?", strategy="vote", k=3, listener=events.append)
    (said,) = [event.reason for event in events if isinstance(event, Waiting)]
    assert f"{server.url} has sent nothing from mock" in said and trace.answer == "4"


async def test_events_are_read_however_they_are_cut():
    stream = ": hello\r\n\r\nevent: a\r\ndata: é\r\ndata:two\r\n\r\ndata: [DONE]\n\ndata: cut"
    with MockServer(faults=[Http(200, tuple(stream))], between_chunks=0.001) as server:
        async with connect(server.url) as own, own.connection.stream(CHAT_PATH, {}) as response:
            assert [data async for data in response.events()] == ["é\ntwo", "[DONE]"]


def test_a_solver_that_is_never_closed_prints_nothing():
    script = (
        "import asyncio, gc, sys, coficot\n"
        "kept = coficot.Solver(base_url=sys.argv[1])\n"
        "kept.solve('2 + 2?')\n"
        "asyncio.run(coficot.Solver(base_url=sys.argv[1]).asolve('2 + 2?'))\n"
        "gc.collect()"
    )
    with MockServer() as server:
        ended = subprocess.run([sys.executable, "-c", script, server.url], capture_output=True)
    assert (ended.returncode, ended.stderr) == (0, b"")
