"""A loopback stand-in for vLLM, SGLang, llama-server, Ollama and OpenAI, with a ledger.

    with MockServer(lambda body, seed: "The answer is 4.", dialect="ollama") as server:
        ...  # point a client at server.url, then read server.ledger and server.calls

It runs on its own thread, so sync and async tests can use it alike. A benchmark keeps it off its
own interpreter with `mock_process`, or `python -m tests.support.mock_server --help`; GET /ledger
then gives the totals. A token is a word, with the white space before it.
"""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from urllib.request import urlopen

from coficot.records import FREE, Usage, text_of


@dataclass(frozen=True)
class Dialect:
    owner: str = "mock"
    most_n: int = 128
    over_n: str = "refuse"
    """Past `most_n`: "refuse" the request, or "cap" the choices in silence."""
    greedy_n: bool = True
    refuses: tuple[str, ...] = ()
    ignores: tuple[str, ...] = ()
    prefill: tuple[str, ...] | None = None
    """The fields that make it continue an assistant's turn; `None` if nothing does."""
    echoes_prefill: bool = False
    thinking_field: str | None = "reasoning_content"
    """`None` hides the thinking and reports its tokens."""
    usage: str = "all"
    """Which choices' tokens it reports: "all", "first" or "none"."""
    context: int = 32768
    overflow: str | None = "This model's maximum context length is {context} tokens."
    """`None` cuts the prompt in silence."""


PAIR = ("continue_final_message", "add_generation_prompt")
DIALECTS = {
    "plain": Dialect(),
    "vllm": Dialect("vllm", 16384, greedy_n=False, prefill=PAIR, thinking_field="reasoning"),
    "sglang": Dialect("sglang", prefill=PAIR[:1]),
    "llama-server": Dialect(
        "llamacpp",
        4,
        prefill=(),
        echoes_prefill=True,
        usage="first",
        overflow="request exceeds the available context size ({context} tokens), try increasing it",
    ),
    "ollama": Dialect(
        "library",
        ignores=("n", "max_completion_tokens"),
        thinking_field="reasoning",
        context=4096,
        overflow=None,
    ),
    "openai": Dialect("system", refuses=PAIR, thinking_field=None),
    "openai-reasoning": Dialect(
        "system",
        refuses=(*PAIR, "max_tokens", "n", "temperature", "top_p", "logprobs", "stop"),
        thinking_field=None,
    ),
}


@dataclass(frozen=True)
class Say:
    """What a reply function returns, when plain text is not enough."""

    text: str | None
    thinking: str = ""
    finish: str = "stop"
    tools: tuple[tuple[str, dict], ...] = ()
    """The name and arguments of each function that it calls."""


@dataclass(frozen=True)
class Http:
    """A fault: answer with exactly this. The others are "drop", "cut" (mid-reply), "hang",
    and "lose", which drops a reply that the ledger has counted."""

    status: int
    body: dict | str | tuple[str, ...] = ""
    """A tuple is sent piece by piece."""
    headers: dict = field(default_factory=dict)


def error(status, message="Something broke.", headers=None, **fields):
    return Http(status, {"error": {"message": message, **fields}}, headers or {})


@dataclass
class Call:
    body: dict
    headers: dict
    target: str
    at: float
    method: str = "POST"
    content: bytes = field(default=b"", repr=False)
    status: int | None = None
    """`None` until it is answered, and for ever if the reply is lost."""
    seeds: tuple[int, ...] = ()
    """Of the choices that were delivered."""


def by_seed(*replies):
    """A reply function under which consecutive seeds go round these replies."""
    return lambda body, seed: replies[seed % len(replies)]


def in_turn(*replies):
    """A reply function that gives these replies in order, and then repeats the last."""
    script = iter(replies)
    return lambda body, seed: next(script, replies[-1])


def tokens_of(text):
    return re.findall(r"\s*\S+|\s+", text or "")


@dataclass
class MockServer:
    reply: Callable[[dict, int], str | Say] = lambda body, seed: "2 + 2 = 4.\nThe answer is 4."
    """Called with the request's body and the seed of each choice."""
    dialect: str | Dialect = "plain"
    latency: float | Callable[[dict], float] = 0.0
    faults: Iterable | Callable[[dict], Http | str | None] = ()
    """One for each chat call in turn (`None` lets it through), or a function of the body."""
    models: tuple[str, ...] | None = ("mock",)
    """`None` for a server without /models."""
    api_key: str | None = None
    root: str = "/v1"
    port: int = 0
    routes: dict[str, Callable[[dict], Http]] = field(default_factory=dict)
    """Further paths, or replacements for the built-in ones."""
    between_chunks: float = 0.0
    """Seconds between the events of a streamed reply."""
    headers: Callable[[], dict] = dict
    """Further headers for a chat call's reply, as of its arrival."""

    calls: list[Call] = field(default_factory=list, init=False)
    """Every chat call, answered or not."""
    lookups: list[str] = field(default_factory=list, init=False)
    """The paths of all other requests."""
    ledger: Usage = field(default=FREE, init=False)
    """The true usage of the replies that were delivered, or written and then lost."""
    most_in_flight: int = field(default=0, init=False)
    in_flight: int = field(default=0, init=False)

    def __post_init__(self):
        if isinstance(self.dialect, str):
            self.dialect = DIALECTS[self.dialect]
        self._bugs = []
        if not callable(self.faults):
            script = iter(self.faults)
            self.faults = lambda body: next(script, None)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}{self.root}"

    @property
    def bodies(self):
        return [call.body for call in self.calls]

    def __enter__(self):
        ready = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(ready.set)])
        self._thread.daemon = True
        self._thread.start()
        assert ready.wait(10), "the mock server did not start"
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        if self._bugs:
            raise self._bugs[0]

    async def _serve(self, ready):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._converse, "127.0.0.1", self.port, backlog=4096)
        self.port = server.sockets[0].getsockname()[1]
        ready()
        await self._stop.wait()
        server.close()

    async def _converse(self, reader, writer):
        with suppress(asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            while True:
                start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                headers = {k.lower(): v.strip() for k, v in (x.split(":", 1) for x in lines)}
                content = await reader.readexactly(int(headers.get("content-length", 0)))
                is_form = "multipart" in headers.get("content-type", "")
                body = {} if is_form else json.loads(content or "{}")
                method, target, _ = start.split()
                call = Call(body, headers, target, self._loop.time(), method, content)
                try:
                    answer = await self._route(call, reader)
                except ConnectionError:
                    raise
                except Exception as bug:
                    # A test's own callback failed, which a retry must not hide.
                    self._bugs.append(bug)
                    answer = error(400, f"The mock failed: {bug!r}")
                if answer == "cut":
                    writer.write(b"".join(_encode(_opening(call.body)))[:-5])
                if not isinstance(answer, Http):
                    break
                call.status = answer.status
                for index, piece in enumerate(_encode(answer)):
                    if index and self.between_chunks:
                        await asyncio.sleep(self.between_chunks)
                    writer.write(piece)
                    await writer.drain()
        writer.close()

    async def _route(self, call, reader):
        path = call.target.partition("?")[0]
        chat = path == f"{self.root}/chat/completions"
        self.calls.append(call) if chat else self.lookups.append(path)
        given = call.headers.get("authorization")
        if self.api_key and given != f"Bearer {self.api_key}":
            return error(401, f"Incorrect API key provided: {given}", code="invalid_api_key")
        if path in self.routes:
            return self.routes[path](call.body)
        if not chat:
            return self._look_up(path, call.body)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            return await self._chat(call, reader)
        finally:
            self.in_flight -= 1

    def _look_up(self, path, body):
        dialect = self.dialect
        if path == f"{self.root}/models" and self.models is not None:
            cards = [{"id": m, "object": "model", "owned_by": dialect.owner} for m in self.models]
            return Http(200, {"object": "list", "data": cards})
        if path == "/apply-template" and dialect.owner == "llamacpp":
            end = "" if self._continues(body) else "<end><assistant>"
            return Http(200, {"prompt": text_of(body["messages"][-1]) + end})
        if path == "/api/ps" and dialect.owner == "library":
            loaded = [{"name": name, "context_length": dialect.context} for name in self.models]
            return Http(200, {"models": loaded})
        if path == "/ledger":
            return Http(200, {**asdict(self.ledger), "most_in_flight": self.most_in_flight})
        return Http(404, {"detail": "Not Found"})

    async def _chat(self, call, reader):
        body = {k: v for k, v in call.body.items() if k not in self.dialect.ignores}
        if fault := self.faults(call.body) or self._refusal(body):
            if fault == "hang":
                await reader.read()
            if fault == "lose":
                self._complete(body, range(body.get("n") or 1))
            return fault
        headers = self.headers()
        if seconds := self.latency(body) if callable(self.latency) else self.latency:
            await asyncio.sleep(seconds)
        if reader.at_eof():
            return "drop"
        count = min(body.get("n") or 1, self.dialect.most_n)
        call.seeds = tuple(range(body.get("seed") or 0, (body.get("seed") or 0) + count))
        reply = self._complete(body, call.seeds)
        return _events(reply, body) if body.get("stream") else Http(200, reply, headers)

    def _refusal(self, body):
        dialect, n = self.dialect, body.get("n") or 1
        if name := next((name for name in dialect.refuses if name in body), None):
            message = f"Unsupported parameter: '{name}' is not supported with this model."
            return error(400, message, param=name, code="unsupported_parameter")
        if n > dialect.most_n and dialect.over_n == "refuse":
            message = f"Invalid 'n': expected a value <= {dialect.most_n}, but got {n} instead."
            return error(400, message, param="n", code="integer_above_max_value")
        if n > 1 and body.get("temperature") == 0 and not dialect.greedy_n:
            return error(400, f"n must be 1 when using greedy sampling, got {n}.")
        if dialect.overflow and sum(_lengths(body)) > dialect.context:
            return error(400, dialect.overflow.format(context=dialect.context))
        return None

    def _continues(self, body):
        needs = self.dialect.prefill
        unfinished = body["messages"][-1]["role"] == "assistant"
        return unfinished and needs is not None and all(name in body for name in needs)

    def _complete(self, body, seeds):
        dialect = self.dialect
        lengths = _lengths(body)
        while sum(lengths) > dialect.context and len(lengths) > 1:
            del lengths[0]
        prompt = min(sum(lengths), dialect.context)
        choices, counts, thoughts = zip(*(self._choice(body, seed) for seed in seeds), strict=True)
        self.ledger += Usage(prompt, 0, sum(counts), sum(thoughts), calls=1)

        reply = {"id": f"chatcmpl-{self.ledger.calls}", "object": "chat.completion", "created": 0}
        reply["model"] = body.get("model")
        reply["choices"] = [{"index": index, **choice} for index, choice in enumerate(choices)]
        written = counts[0] if dialect.usage == "first" else sum(counts)
        usage = {"prompt_tokens": prompt, "completion_tokens": written}
        usage["total_tokens"] = prompt + written
        if dialect.thinking_field is None:
            usage["completion_tokens_details"] = {"reasoning_tokens": sum(thoughts)}
        if dialect.usage == "first":
            reply["timings"] = {"predicted_n": written}
        return reply if dialect.usage == "none" else {**reply, "usage": usage}

    def _choice(self, body, seed):
        say = self.reply(body, seed)
        say = say if isinstance(say, Say) else Say(say)
        stops = body.get("stop") or ()
        for stop in [stops] if isinstance(stops, str) else stops:
            say = replace(say, text=say.text and say.text.partition(stop)[0])
        limit = body.get("max_completion_tokens") or body.get("max_tokens")
        whole = tokens_of(say.thinking) + tokens_of(say.text)
        tokens = whole[:limit]
        thought = min(len(tokens_of(say.thinking)), len(tokens))

        content = "".join(tokens[thought:]) or None
        if self.dialect.echoes_prefill and self._continues(body):
            content = text_of(body["messages"][-1]) + (content or "")
        message = {"role": "assistant", "content": content}
        if thought and self.dialect.thinking_field:
            message[self.dialect.thinking_field] = "".join(tokens[:thought])
        choice = {"message": message, "finish_reason": say.finish if tokens == whole else "length"}
        if say.tools:
            functions = [{"name": name, "arguments": json.dumps(args)} for name, args in say.tools]
            message["tool_calls"] = [
                {"id": f"call_{index}", "type": "function", "function": function}
                for index, function in enumerate(functions)
            ]
            choice["finish_reason"] = "tool_calls"
        if body.get("logprobs"):
            entries = [{"token": t, "bytes": list(t.encode()), "logprob": -0.25} for t in tokens]
            choice["logprobs"] = {"content": entries}
        return choice, len(tokens) + len(say.tools), thought


def _lengths(body):
    return [len(text_of(message).split()) for message in body["messages"]]


def _events(reply, body):
    """The reply as server-sent events, a token each."""
    head = {name: reply[name] for name in ("id", "created", "model")}
    head["object"] = "chat.completion.chunk"
    chunks = []
    for choice in reply["choices"]:
        message = choice["message"]
        fields = ("reasoning", "reasoning_content", "content")
        deltas = [{name: token} for name in fields for token in tokens_of(message.get(name))]
        for index, tool in enumerate(message.get("tool_calls", ())):
            deltas.append({"tool_calls": [{"index": index, **tool}]})
        for delta in [{"role": "assistant"}, *deltas, {}]:
            finish = None if delta else choice["finish_reason"]
            part = {"index": choice["index"], "delta": delta, "finish_reason": finish}
            chunks.append({**head, "choices": [part]})
    if (body.get("stream_options") or {}).get("include_usage") and "usage" in reply:
        chunks.append({**head, "choices": [], "usage": reply["usage"]})
    return _stream([*map(json.dumps, chunks), "[DONE]"])


def _opening(body):
    """A reply to break off."""
    if not body.get("stream"):
        return Http(200, {"choices": []})
    return _stream([json.dumps({"choices": [{"index": 0, "delta": {"content": "The"}}]})])


def _stream(lines):
    events = tuple(f"data: {line}\n\n" for line in lines)
    return Http(200, events, {"content-type": "text/event-stream"})


def _encode(answer):
    """The pieces to write to the socket."""
    body = json.dumps(answer.body) if isinstance(answer.body, dict) else answer.body
    if isinstance(body, str):
        pieces = [body.encode()]
        framing = {"content-length": len(pieces[0])}
    else:
        pieces = [b"%x\r\n%s\r\n" % (len(part), part) for part in map(str.encode, [*body, ""])]
        framing = {"transfer-encoding": "chunked"}
    headers = {"content-type": "application/json", **framing, **answer.headers}
    lines = [f"HTTP/1.1 {answer.status} Mock", *(f"{k}: {v}" for k, v in headers.items()), "", ""]
    return ["\r\n".join(lines).encode() + pieces[0], *pieces[1:]]


@dataclass(frozen=True)
class MockProcess:
    url: str

    @property
    def ledger(self):
        """The fields of `MockServer.ledger` so far, with `most_in_flight`."""
        with urlopen(self.url.removesuffix("/v1") + "/ledger") as reply:
            return json.load(reply)


@contextmanager
def mock_process(*replies, dialect="plain", latency=0.0):
    """The mock in a process of its own, going round `replies` by seed."""
    command = [sys.executable, "-m", "tests.support.mock_server", f"--dialect={dialect}"]
    command += [f"--latency={latency}", *(f"--reply={reply}" for reply in replies)]
    root = Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, "the mock server did not start"
            yield MockProcess(url)
        finally:
            process.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Print a URL, and serve a mock model there.")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--dialect", choices=DIALECTS, default="plain")
    parser.add_argument("--latency", type=float, default=0.0, help="seconds for each call")
    parser.add_argument("--reply", action="append", help="repeat it to go round several by seed")
    options = vars(parser.parse_args())
    replies = options.pop("reply")
    mock = MockServer(**options, **({"reply": by_seed(*replies)} if replies else {}))
    with suppress(KeyboardInterrupt):
        asyncio.run(mock._serve(lambda: print(mock.url, flush=True)))
