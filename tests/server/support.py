"""A real server on a loopback port, on its own thread, and the real SDK pointed at it."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import aclosing, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from http.client import HTTPConnection

import httpx2
import openai
from prometheus_client.parser import text_string_to_metric_families

from coficot import Solver
from coficot.server.endpoint import Endpoint
from coficot.server.options import ServeOptions
from coficot.server.startup import listen, make_server
from tests.support.mock_server import MockServer

SUM = "What is 2 + 2?"
POEM = "Write a poem about the sea."
RULES = ServeOptions(max_body_mb=1, max_requests=64, tokens_per_hour=10**9)

_tls = cache(httpx2.create_ssl_context)


def user(content):
    return [{"role": "user", "content": content}]


def eventually(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


@dataclass
class Proxy:
    url: str
    http: httpx2.Client
    client: openai.OpenAI
    upstream: MockServer | None
    connections: set | None = None

    def ask(self, question=SUM, *, model="mock", coficot=None, extra=None, **fields):
        messages = user(question) if isinstance(question, str) else question
        extra = {**(extra or {}), **({"coficot": coficot} if coficot else {})}
        create = self.client.chat.completions.create
        return create(model=model, messages=messages, extra_body=extra, **fields)

    def post(self, question=SUM, **fields):
        return self.http.post("/v1/chat/completions", json={"messages": user(question), **fields})

    @contextmanager
    def connection(self, question, key="", **fields):
        """Send a request, read nothing, and hang up on leaving the block."""
        with closing(HTTPConnection(self.url.removeprefix("http://"))) as connection:
            connection.sock = socket.socket()
            connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            connection.sock.connect((connection.host, connection.port))
            body = json.dumps({"messages": user(question), **fields})
            connection.request("POST", "/v1/chat/completions", body, {"x-api-key": key})
            yield

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )


@contextmanager
def serving(upstream=None, rules=None, **settings):
    solver = Solver(**({"base_url": upstream.url, "retries": 0} if upstream else {}) | settings)
    endpoint = Endpoint(solver, replace(RULES, **(rules or {})))
    server = make_server(endpoint)

    async def serve():
        async with aclosing(endpoint):
            await server.serve([listener])

    with listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
        thread.start()
        try:
            with _connected(url, upstream) as proxy:
                yield replace(proxy, connections=server.server_state.connections)
        finally:
            server.should_exit = True
        thread.join(30)


@contextmanager
def command(upstream, *flags, **environment):
    """`coficot serve` as a process. Yields the proxy and the process, whose log is left unread."""
    words = [sys.executable, "-m", "coficot", "serve", "--port=0", "--json", *flags]
    with subprocess.Popen(
        [*words, f"--base-url={upstream.url}"],
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            address = process.stdout.readline()
            assert address, process.stderr.read()
            with _connected(json.loads(address)["base_url"].removesuffix("/v1"), upstream) as proxy:
                yield proxy, process
        finally:
            process.kill()


@contextmanager
def _connected(url, upstream):
    with httpx2.Client(base_url=url, verify=_tls(), timeout=120) as http:
        client = openai.OpenAI(base_url=f"{url}/v1", api_key="x", max_retries=0, http_client=http)
        yield Proxy(url, http, client, upstream)
