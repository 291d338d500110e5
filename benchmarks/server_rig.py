"""The processes that benchmarks/server.py measures, and a client light enough not to matter."""

import asyncio
import json
import multiprocessing
import os
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from urllib.error import URLError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from coficot.records import text_of
from tests.support.mock_server import Http, MockProcess, MockServer

CHAT = "POST /v1/chat/completions"
LONG = "Write a very long story."
ENDLESS = "Write a poem that never comes."
OBJECTS = "List the 300 items."
PATHOLOGICAL = {
    "a tower of powers": r"The answer is \boxed{9^{9^{9^{9^{9}}}}}",
    "a huge expansion": r"The answer is \boxed{(x+y+z+1)^{9999} \cdot 99999999!}",
    "deep nesting": r"The answer is \boxed{" + r"\frac{1}{" * 90 + "x" + "}" * 91,
    "unclosed boxes": r"\boxed{" * 15_000,
    "100,000 digits": "The answer is " + "9" * 100_000,
    "20,000 steps": "Step 1: x\n" * 20_000,
}


def reply(body, seed):
    """Echoes the question's first number, so that a reply shows whose it is."""
    question = text_of(body["messages"][-1])
    if question.startswith(OBJECTS):
        return _objects(seed % 40)
    number = int(re.search(r"\d+", question)[0])
    if question.startswith("Simplify"):
        return list(PATHOLOGICAL.values())[number]
    answer = number + 1 if question.startswith("Calculate") and seed % 3 == 0 else number
    return f"Step 1: Adding nothing changes nothing.\nThe answer is {answer}."


@cache
def _objects(variant):
    items = [{"name": f"item-{variant}-{n}", "n": n * variant % 97} for n in range(300)]
    return json.dumps({"items": items}, separators=(",", ":"))


def _long_stream(body):
    """More than the sockets' buffers hold. It is kept out of the mock's ledger."""
    if (question := body["messages"][-1]["content"]) != LONG:
        return "hang" if question == ENDLESS else None
    chunk = json.dumps({"choices": [{"index": 0, "delta": {"content": "x" * 20_000}}]})
    return Http(200, (f"data: {chunk}\n\n",) * 1000, {"content-type": "text/event-stream"})


def _run_mock(latency, pipe):
    with MockServer(reply, latency=latency, faults=_long_stream) as server:
        pipe.send(server.url)
        while not threading.Event().wait(1):
            server.calls.clear()


@contextmanager
def mock(latency=0.0):
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.Process(target=_run_mock, args=(latency, theirs), daemon=True)
    process.start()
    try:
        yield MockProcess(ours.recv())
    finally:
        process.terminate()


@contextmanager
def proxy(*command, **environment):
    """Runs a server's command on a free port. Yields its base URL and its process id."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, quiet = f"http://127.0.0.1:{port}/v1", subprocess.DEVNULL
    words, environment = [*command, f"--port={port}"], os.environ | environment
    with subprocess.Popen(words, stdout=quiet, stderr=quiet, env=environment) as process:
        try:
            while not _answers(f"{url}/models"):
                if process.poll() is not None:
                    sys.exit(f"This command failed: {' '.join(command)}")
                time.sleep(0.1)
            yield url, process.pid
        finally:
            process.terminate()


def coficot(upstream, *flags, **environment):
    serve = sys.executable, "-m", "coficot", "serve", f"--base-url={upstream.url}"
    return proxy(*serve, *flags, **environment)


def bare_proxy(upstream):
    return proxy(
        sys.executable, str(Path(__file__).with_name("server_bare_proxy.py")), upstream.url
    )


@contextmanager
def its_hub(program, upstream, samples):
    with proxy(program, "--log-level=WARNING") as (url, _):
        setup = {"endpoint": upstream.url, "api_key": "none", "model": "mock", "budget": samples}
        setup |= {"alg": "self-consistency", "regex_patterns": [r"answer is (\d+)"]}
        body, headers = json.dumps(setup).encode(), {"content-type": "application/json"}
        urlopen(Request(url.removesuffix("/v1") + "/configure", body, headers)).close()
        yield url


def _answers(url):
    try:
        urlopen(url).close()
    except URLError as error:
        return getattr(error, "code", None) == 401
    return True


def _body(question, **fields):
    messages = [{"role": "user", "content": question}]
    return json.dumps({"model": "mock", "messages": messages, **fields})


class Client:
    """HTTP/1.1 on one kept connection."""

    def __init__(self, url, key="none"):
        self._address, self._key = urlsplit(url), key

    async def __aenter__(self):
        address = self._address
        self._reader, self._writer = await asyncio.open_connection(address.hostname, address.port)
        return self

    async def __aexit__(self, *_):
        self._writer.close()

    async def ask(self, question, **fields):
        return await self.call(CHAT, _body(question, **fields))

    async def ask_and_stall(self, question):
        self._writer.transport.pause_reading()
        self._send(CHAT, _body(question, stream=True))

    async def half_send(self):
        self._send(CHAT, _body("Never finished."), unsent=10)

    def _send(self, line, body, unsent=0):
        head = f"host: {self._address.netloc}\r\ncontent-type: application/json"
        head += f"\r\nx-api-key: {self._key}"
        request = f"{line} HTTP/1.1\r\n{head}\r\ncontent-length: {len(body)}\r\n\r\n{body}"
        self._writer.write(request.encode()[: -unsent or None])

    async def call(self, line, body=""):
        """The status, the text and the seconds that they took."""
        started, read = time.perf_counter(), self._reader
        self._send(line, body)
        headers = await read.readuntil(b"\r\n\r\n")
        if length := re.search(rb"(?i)content-length: (\d+)", headers):
            content = await read.readexactly(int(length[1]))
        else:
            content, size = b"", None
            while size != 0:
                size = int(await read.readline(), 16)
                content += (await read.readexactly(size + 2))[:-2]
        return int(headers.split()[1]), content.decode(), time.perf_counter() - started
