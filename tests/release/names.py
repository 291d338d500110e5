"""Lists the public names of the coficot on the path, as a user would find them."""

import dataclasses
import inspect
import json
import re
import subprocess
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from prometheus_client.parser import text_string_to_metric_families

import coficot
from coficot import strategies
from tests.release import standins
from tests.support.mock_server import MockServer


def python_names():
    """Such as `Trace`, `Trace.answer` and `strategies.paper`."""
    names = {*coficot.__all__, *(f"strategies.{name}" for name in strategies.__all__)}
    for name in coficot.__all__:
        if inspect.isclass(cls := getattr(coficot, name)):
            fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
            members = {*dir(cls), *(field.name for field in fields)} - {*dir(Exception)}
            names |= {f"{name}.{member}" for member in members if member[0] != "_"}
    return names


def flags(command, run):
    """`run` gives a command's output."""
    return set(re.findall(r"^\W{1,8}(--[a-z][\w-]*)", run(command, "--help"), re.M))


def key_paths(value, path=""):
    if isinstance(value, list):
        return set().union(*(key_paths(item, f"{path}[]") for item in value))
    if isinstance(value, dict):
        return {path}.union(*(key_paths(item, f"{path}.{key}") for key, item in value.items()))
    return {path}


def _keys(value):
    return dict.fromkeys(sorted(key_paths(value) - {""}), True)


def doctor_keys(run):
    with MockServer(dialect="vllm") as server:
        found = run("doctor", "--base-url", server.url, "--strategy", "paper", "--json")
    return _keys(json.loads(found))


def endpoint(model):
    """Each route's status and JSON keys, the log's keys, and the metrics with their labels."""
    command = [sys.executable, "-m", "coficot", "serve", "--port", "0", "--json"]
    with subprocess.Popen([*command, "--base-url", model.url], stdout=subprocess.PIPE) as process:
        try:
            root = json.loads(process.stdout.readline())["base_url"].removesuffix("/v1")
            routes = {name: _call(root, name, body) for name, body in _REQUESTS.items()}
            log = json.loads(process.stdout.readline())
            with urlopen(f"{root}/metrics") as reply:
                families = text_string_to_metric_families(reply.read().decode())
        finally:
            process.terminate()
    metrics = {
        sample.name: sorted(sample.labels)
        for family in families
        for sample in family.samples
        if sample.name.startswith("coficot_") and not sample.name.endswith("_created")
    }
    return {"routes": routes, "log": _keys(log), "metrics": metrics}


def _chat(model="mock", **options):
    messages = [{"role": "user", "content": standins.question(4)}]
    return {"model": model, "messages": messages, "seed": 0, "coficot": options}


_REQUESTS = {
    "POST /v1/chat/completions": _chat(),
    "POST /v1/chat/completions with options": _chat(
        "mock@effort=high",
        route="vote",
        strategy="vote",
        kind="number",
        k=3,
        temperature=0.5,
        budget_tokens=100_000,
        budget_calls=10,
        budget_seconds=100,
        fixed_format=False,
        trace=True,
    ),
    "POST /v1/chat/completions passed through": _chat(route="pass"),
    "POST /v1/chat/completions streamed": {**_chat(), "stream": True},
    "POST /v1/chat/completions refused": _chat(k=41),
    "POST /playground": _chat(),
    "GET /v1/models": None,
    "GET /v1/models/mock": None,
    "GET /health": None,
    "HEAD /health": None,
    "GET /metrics": None,
    "GET /": None,
}


def _call(root, name, body):
    method, path = name.split()[:2]
    content = body and json.dumps(body).encode()
    request = Request(root + path, content, {"content-type": "application/json"}, method=method)
    try:
        reply = urlopen(request)
    except HTTPError as refusal:
        reply = refusal
    with reply:
        media_type, content = reply.headers.get_content_type(), reply.read()
    keys = _keys(json.loads(content)) if content and media_type == "application/json" else {}
    return {"status": reply.status, "media_type": media_type, "keys": keys}
