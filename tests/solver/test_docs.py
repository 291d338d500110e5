"""The docs say what the code does."""

import csv
import json
import re
import runpy
import shlex
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import get_args

import httpx2
import pytest

from coficot import Run, Solver, Trace, strategies
from coficot.cli.options import parse_assignment
from coficot.records import StopReason
from coficot.solver.named_strategies import STRATEGIES
from tests.jobs.harness import read_csv, write_csv
from tests.support.mock_server import MockServer

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(name, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", page(name), re.MULTILINE | re.DOTALL)
    assert found
    return found


def commands(name):
    script = "".join(blocks(name, "sh")).replace("\\\n", "")
    return [shlex.split(line) for line in re.findall(r"^coficot (.*)", script, re.MULTILINE)]


def run_examples(name, server):
    names = {}
    for example in blocks(name, "python"):
        exec(example.replace("http://localhost:8000/v1", server.url), names)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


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
        run_examples("api.md", server)
    assert capsys.readouterr().out.startswith("40.8 ")


def test_the_guides_strategy_runs_unchanged_in_every_command(clone, monkeypatch, printed):
    (clone / "mine.py").write_text(
        "\n\n".join([*blocks("guides/strategy.md", "python"), *blocks("strategies.md", "python")])
    )
    solve, evaluate, replay, serve, report = commands("guides/strategy.md")
    with MockServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        trace = printed(*solve, "--json")
        assert (trace["stop"], len(trace["chains"])) == ("settled", 3)
        for command in (evaluate, replay):
            assert printed(*command, "--json")["strategies"]["mine.py:lead"]["samples"] == 3
        printed(*report)
        composed = printed(*solve[:-1], "mine.py:beta_then_resample", "--json")
        assert (composed["stop"], len(composed["chains"])) == ("returned", 3)
        with serving_command(*serve) as url:
            question = [{"role": "user", "content": "What is 2 + 2?"}]
            reply = httpx2.post(f"{url}/v1/chat/completions", json={"messages": question}).json()
    assert (reply["coficot"]["strategy"], reply["coficot"]["samples"]) == ("mine.py:lead", 3)


def test_the_page_of_strategies_names_all_that_a_strategy_can_use():
    text = page("strategies.md")
    members = {name for name in vars(Run) if not name.startswith("_")} | {"aggregate", "prompts"}
    assert members == set(re.findall(r"\brun\.(\w+)", text))
    assert set(strategies.__all__) <= set(re.findall(r"`(\w+)", text))


def test_the_tour_of_the_code_names_real_files():
    files = re.findall(r"`(\w+/\w+\.py)`", page("../CONTRIBUTING.md"))
    assert files
    for file in files:
        assert (ROOT / file).exists() or (ROOT / "src" / "coficot" / file).exists()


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


def test_the_example_of_labels_runs(capsys):
    with MockServer(lambda body, seed: "billing") as server:
        run_examples("types.md", server)
    assert capsys.readouterr().out.startswith("billing ")


def column(file, name):
    with file.open(newline="") as lines:
        return [row[name] for row in csv.DictReader(lines)]


def test_the_guide_to_extraction_runs(clone, monkeypatch, printed, capsys):
    assert blocks("guides/extract.md", "python")[0] == (clone / "examples/booking.py").read_text()
    booking = 'Answer: {"name": "Okafor", "people": 4, "time": "19:00"}'
    with MockServer(lambda body, seed: booking) as server:
        run_examples("guides/extract.md", server)
        assert capsys.readouterr().out.startswith(
            "name='Okafor' people=4 time='19:00'\nname Okafor"
        )
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        printed(*commands("guides/extract.md")[0])
    assert column(clone / "bookings.csv", "coficot_answer.people") == ["4", "", ""]
    assert column(clone / "bookings.csv", "coficot_evidence.people") == ["four", "", ""]


def test_the_guide_to_judging_runs(clone, monkeypatch, printed):
    def reply(body, seed):
        prompt = body["messages"][-1]["content"]
        good = re.search(r"Reply ([AB]):\s(Five|Thirteen|Bonjour)", prompt)
        return "4" if "How well" in prompt else good[1] if good else "A"

    with MockServer(reply) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        for command in commands("guides/judge.md"):
            printed(*command)
    assert column(clone / "rated.csv", "coficot_answer") == ["4.0"] * 3
    assert column(clone / "judged.csv", "coficot_answer") == ["B", "A", "tie"]


@pytest.mark.parametrize("better", ["old", "new"])
def test_the_judging_guides_test_fails_on_a_regression_that_the_judge_misses(
    better, clone, printed
):
    rows = "".join(f"Task {n},one {n},two {n}\n" for n in range(40))
    (clone / "replies.csv").write_text(f"request,old,new\n{rows}")
    pair = "--prompt", "{request} {old} {new}", "--gold", "better"
    printed("run", "replies.csv", "--out", "drawn.csv", *pair, "--draw", 25)
    drawn, verdict = read_csv(clone / "drawn.csv"), "AB"[better == "new"]
    write_csv(clone / "drawn.csv", [r | {"better": r["coficot_draw"] and verdict} for r in drawn])
    names = {}
    with MockServer(lambda body, seed: "AB"["A: one" in str(body["messages"])]) as server:
        (test,) = blocks("guides/judge.md", "python")
        exec(test.replace("http://localhost:8000/v1", server.url), names)
        with pytest.raises(AssertionError) if better == "old" else nullcontext():
            names["test_the_new_replies_are_no_worse"]()


def test_the_promises_commands_run(clone, monkeypatch, printed):
    (clone / "job.toml").write_text('prompt = "{text}"\nlabels = "billing,other"\nk = 2\n')
    for name in ("mine.csv", "next.csv"):
        write_csv(clone / name, [{"text": f"Ticket #{n}."} for n in range(100)])
    draw, audit, again = commands("error-promise.md")
    printed(*draw)
    drawn = read_csv(clone / "drawn.csv")
    write_csv(clone / "drawn.csv", [row | {"truth": "billing"} for row in drawn])
    with MockServer(lambda body, seed: "Answer: billing") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        assert printed(*audit, "--json")["promise"]["made"]
        assert printed(*again, "--json")["accepted"] == 100


def test_the_guide_to_serving_runs(clone, capsys):
    def reply(body, seed):
        return "billing" if "charged" in body["messages"][-1]["content"] else "The answer is 40.8."

    (clone / "profiles.toml").write_text(*blocks("guides/serve.md", "toml"))
    *_, serve = commands("guides/serve.md")
    with MockServer(reply) as server, serving_command(*serve, f"--base-url={server.url}") as url:
        exec("".join(blocks("guides/serve.md", "python")).replace("http://localhost:8100", url), {})
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == ["The", "40.8", "billing"]


def test_the_deployments_command_serves_the_endpoints_profiles(clone, monkeypatch):
    (clone / "keys.toml").write_text(*blocks("deployment.md", "toml"))
    (clone / "profiles.toml").write_text(*blocks("server.md", "toml"))
    monkeypatch.setenv("WEB_KEY", "web")
    monkeypatch.setenv("PROMETHEUS_KEY", "prometheus")
    serve = *commands("deployment.md")[0], "--profiles=profiles.toml"
    with (
        MockServer(lambda body, seed: "Answer: billing") as server,
        serving_command(*serve, f"--base-url={server.url}") as url,
    ):
        body = {"model": "triage", "input": "I was charged twice."}
        reply = httpx2.post(f"{url}/v1/responses", json=body, headers={"x-api-key": "web"}).json()
    assert reply["coficot"]["answer"] == "billing"


def test_the_guide_to_the_paper_runs_on_any_model(clone, monkeypatch, printed):
    evaluate, report, *_ = commands("guides/paper.md")
    with MockServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        summary = printed(*evaluate, "--json")
    assert list(summary["strategies"]) == ["paper", "resample", "weighted-vote"]
    printed(*report)


@pytest.mark.parametrize(
    "file",
    [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))],
    ids=lambda file: str(file.relative_to(ROOT)),
)
def test_every_link_leads_somewhere(file):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", file.read_text()):
        target = file.parent / path if path else file
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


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
        run_examples("guides/check.md", server)
    lines = capsys.readouterr().out.splitlines()
    assert (lines[0], lines[-2:]) == ("101 passed", ["passed", "first_day=3 last_day=5"])
    assert lines[1].startswith("SELECT count(*)")
