"""Lists the public surface of the coficot on the path, as a user would find it."""

import dataclasses
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from prometheus_client.parser import text_string_to_metric_families

import coficot
from tests.release import standins
from tests.support.mock_server import MockServer

MANUAL = Path(coficot.__file__).parents[2] / "docs" / "settings.md"
SPECIAL_METHODS = ("__enter__", "__exit__", "__aenter__", "__aexit__", "__add__")


def python_names():
    public = {name: getattr(coficot, name) for name in coficot.__all__}
    return {name: _describe(cls) for name, cls in public.items() if inspect.isclass(cls)}


def reachable_records():
    """The classes that a listener or a trace hands to a program, by name."""
    found, events = {}, []

    def visit(value):
        if dataclasses.is_dataclass(value):
            found[type(value).__name__] = type(value)
            value = tuple(getattr(value, field.name) for field in dataclasses.fields(value))
        for item in value if isinstance(value, tuple) else ():
            visit(item)

    generator = standins.Generator()
    with coficot.Solver(generator=generator, strategy="paper", k=6) as solver:
        trace = solver.solve(standins.question(7), listener=events.append)
    visit((trace, *events, *generator.requests))
    return {name: _describe(found[name]) for name in sorted(found) if name not in coficot.__all__}


def _describe(cls):
    members = {}
    for name in sorted({*dir(cls)} - {*dir(Exception)}):
        value = getattr(cls, name)
        if isinstance(value, property):
            members[name] = "property"
        elif name in SPECIAL_METHODS or (name[0] != "_" and inspect.isroutine(value)):
            members[name] = _signature(value)
    if dataclasses.is_dataclass(cls) or cls in (coficot.Solver, coficot.BackendError):
        members["__init__"] = _signature(cls)
    public = [base.__name__ for base in cls.__mro__[1:] if base.__name__ in coficot.__all__]
    return {"bases": dict.fromkeys(public, True), "members": members}


def _signature(function):
    """Positional parameters carry their place, which a new one must not take."""
    described = {"async": inspect.iscoroutinefunction(function), "parameters": {}, "required": []}
    for place, p in enumerate(inspect.signature(function).parameters.values()):
        variadic = p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        text = f"position {place}" if p.kind == p.POSITIONAL_OR_KEYWORD else p.kind.description
        if isinstance(p.default, str | int | float | tuple | None):
            text += f", default {p.default!r}"
        elif p.default is p.empty and not variadic:
            described["required"].append(p.name)
        described["parameters"]["*" if variadic else p.name] = text
    return described


def commands(run):
    """Each command's flags, from its help. `run` gives a command's output."""
    listed = re.findall(r"^  (\w+)  ", run("--help").partition("Commands:")[2], re.M)
    return {" ".join(["coficot", *c]): _flags(run(*c, "--help")) for c in [(), *zip(listed)]}


def _flags(text):
    flags = {}
    options = text.partition("Options:")[2].partition("Commands:")[0]
    for entry in re.split(r"\n  (?=-)", options)[1:]:
        head = re.split(r"\s{2,}|\n", entry)[0]
        default = re.search(r"\[default: ([^;\]]+)", " ".join(entry.split()))
        for name in re.findall(r"(?<!\S)--?[a-z][\w-]*", head):
            takes_value = not head.split()[-1].startswith("-")
            flags[name] = {"takes_value": takes_value, "required": "required]" in entry}
            flags[name] |= {"default": default[1]} if default else {}
    return flags


def settings():
    """From the manual's tables, which another test holds to the code."""
    found = {}
    for name, takes, default in re.findall(
        r"^\| `(\w+)` \| ([^|]*) \| ([^|]*) \| [^|]* \|$", MANUAL.read_text("utf-8"), re.M
    ):
        found[name] = {
            "default": json.loads(default.strip("`") or "null"),
            "choices": dict.fromkeys(re.findall(r"`([^`]+)`", takes), True),
        }
    del found["model"]["default"]  # The default model may change between releases.
    return found


def prompts():
    rows = re.findall(r"^\| `prompts\.(\w+)` \| `(.*)` \|$", MANUAL.read_text("utf-8"), re.M)
    return {name: json.loads(text) for name, text in rows}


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
