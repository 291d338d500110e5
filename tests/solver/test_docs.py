"""The docs say what the code does."""

import json
import re
import runpy
import shlex
import subprocess
import sys
from contextlib import contextmanager
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import get_args

import httpx2
import pytest

from coficot import Run, Solver, Trace, strategies
from coficot.cli.options import parse_assignment
from coficot.records import StopReason
from coficot.solver.presets import STRATEGIES
from tests.support.mock_server import MockServer

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(name, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", page(name), re.MULTILINE | re.DOTALL)
    assert found
    return found


@contextmanager
def serving_command(*arguments):
    command = [sys.executable, "-m", "coficot", *arguments, "--port=0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield json.loads(process.stdout.readline())["base_url"].removesuffix("/v1")
        finally:
            process.kill()


def test_the_settings_page_is_current():
    current = runpy.run_path(str(ROOT / "tools" / "settings_doc.py"))["current_page"]()
    if page("settings.md") != current:
        pytest.fail("docs/settings.md is stale; run: python tools/settings_doc.py", pytrace=False)


def test_the_example_config_is_valid(tmp_path):
    (config := tmp_path / "example.toml").write_text(*blocks("settings.md", "toml"))
    with MockServer() as server, Solver(config=config, base_url=server.url) as solver:
        assert 0 < solver.solve("What is 2 + 2?").cost <= 0.01


def test_the_api_examples_run(capsys):
    with MockServer(lambda body, seed: "0.17 * 240 = 40.8\nThe answer is 40.8.") as server:
        names = {}
        for example in blocks("api.md", "python"):
            exec(example.replace("http://localhost:8000/v1", server.url), names)
    assert capsys.readouterr().out.startswith("40.8 ")


def test_the_guides_strategy_runs_unchanged_in_every_command(tmp_path, monkeypatch, printed):
    (tmp_path / "mine.py").write_text("\n\n".join(blocks("strategies.md", "python")))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    (script,) = blocks("strategies.md", "sh")
    solve, evaluate, replay, serve = (shlex.split(line)[1:] for line in script.splitlines()[1:])
    with MockServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        trace = printed(*solve, "--json")
        assert (trace["stop"], len(trace["chains"])) == ("settled", 3)
        for command in (evaluate, replay):
            assert printed(*command, "--json")["strategies"]["mine.py:lead"]["samples"] == 3
        composed = printed(*solve[:-1], "mine.py:beta_then_resample", "--json")
        assert (composed["stop"], len(composed["chains"])) == ("returned", 3)
        with serving_command(*serve) as url:
            question = [{"role": "user", "content": "What is 2 + 2?"}]
            reply = httpx2.post(f"{url}/v1/chat/completions", json={"messages": question}).json()
    assert (reply["coficot"]["strategy"], reply["coficot"]["samples"]) == ("mine.py:lead", 3)


def test_the_guide_names_all_that_a_strategy_can_use():
    text = page("strategies.md")
    members = {name for name in vars(Run) if not name.startswith("_")} | {"aggregate", "prompts"}
    assert members == set(re.findall(r"\brun\.(\w+)", text))
    assert set(strategies.__all__) <= set(re.findall(r"`(\w+)", text))


def test_the_tour_of_the_code_names_real_files():
    files = re.findall(r"`(\w+/\w+\.py)`", page("architecture.md"))
    assert files and all((ROOT / "src" / "coficot" / file).exists() for file in files)


def test_the_api_page_names_all_of_a_trace():
    named = set(re.findall(r"`(\w+)`", page("api.md")))
    assert {*Trace.__dataclass_fields__, *get_args(StopReason)} <= named


def test_the_method_page_names_real_functions_strategies_and_ablations():
    text = page("method.md")
    functions = re.findall(r"`([a-z]+)\.([\w.]+)`", text)
    ablations = re.findall(r"`(\w+=[^`]+)`", text)
    assert functions and ablations
    for module, name in functions:
        assert callable(attrgetter(name)(import_module(f"coficot.method.{module}")))
    for ablation in ablations:
        Solver(strategy="paper", **parse_assignment(ablation))
    assert all(f"`{strategy}`" in text for strategy in STRATEGIES)


def test_the_typed_examples_run(capsys):
    def reply(body, seed):
        prompt = body["messages"][-1]["content"]
        if "A table" in prompt:
            return 'Answer: {"people": 4, "time": "7 pm"}'
        return "billing" if "charged" in prompt else "A" if "A:\nFive" in prompt else "B"

    with MockServer(reply) as server:
        names = {}
        for example in blocks("types.md", "python"):
            exec(example.replace("http://localhost:8000/v1", server.url), names)
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == ["billing", "people=4", "people", "time", "B"]


def test_the_examples_of_checks_run(capsys, tmp_path, monkeypatch):
    replies = {
        "prime": "The answer is 101.",
        "orders": "```sql\nSELECT count(*) FROM orders WHERE total > 30\n```",
        "vowels": "```python\ndef vowels(word):\n    return sum(c in 'aeiou' for c in word)\n```",
        "nights": '{"first_day": 3, "last_day": 5}',
    }

    def reply(body, seed):
        return next(
            text for word, text in replies.items() if word in body["messages"][0]["content"]
        )

    monkeypatch.chdir(tmp_path)
    with MockServer(reply) as server:
        names = {}
        for example in blocks("checks.md", "python"):
            exec(example.replace("http://localhost:8000/v1", server.url), names)
    lines = capsys.readouterr().out.splitlines()
    assert (lines[0], lines[-2:]) == ("101 passed", ["passed", "first_day=3 last_day=5"])
    assert lines[1].startswith("SELECT count(*)")
