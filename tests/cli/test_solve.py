"""`coficot solve`, as a user runs it."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from coficot import Trace
from coficot.solver.named_strategies import STRATEGIES
from tests.support import SMALL_MODEL
from tests.support.mock_server import Http, MockServer, by_seed, error

COFICOT = str(Path(sys.executable).with_name("coficot"))
QUESTION = "What is 2 + 2?"


@pytest.fixture
def refused(coficot):
    """Gives the one line of a command that must fail."""

    def run(*arguments, status=2):
        code, out, err = coficot("solve", *arguments)
        assert (code, out) == (status, "")
        assert err.startswith("error: ") and err.count("\n") == 1, err
        return err

    return run


def test_json_is_the_trace_alone_and_its_usage_is_the_servers(coficot):
    with MockServer() as server:
        code, out, err = coficot("solve", QUESTION, "--base-url", server.url, "--json")
    trace = json.loads(out)
    assert (code, err, trace["answer"], trace["strategy"]) == (0, "", "4", "adaptive")
    assert trace["usage"]["prompt_tokens"] == server.ledger.prompt_tokens
    assert trace["usage"]["completion_tokens"] == server.ledger.completion_tokens
    assert trace["seconds"] > 0


def test_set_wins_over_a_flag_which_wins_over_the_config(coficot, tmp_path):
    (config := tmp_path / "c.toml").write_text('strategy = "vote"\nk = 9\ntemperature = 0.1')
    with MockServer() as server:
        flags = ["--config", config, "--k", 2, "--max-tokens", 50, "--set", "max-tokens=60"]
        coficot("solve", QUESTION, "--base-url", server.url, *flags)
    (body,) = server.bodies
    assert (body["n"], body["temperature"]) == (2, 0.1)
    assert body.get("max_completion_tokens", body.get("max_tokens")) == 60


def test_help_names_every_strategy(coficot):
    text = "".join(coficot("solve", "--help")[1].split())
    assert all(strategy in text for strategy in STRATEGIES)


def test_a_question_from_standard_input_to_a_terminal_that_knows_only_ascii():
    with MockServer() as server:
        done = subprocess.run(
            [COFICOT, "solve", "--base-url", server.url, "--strategy", "cot"],
            input="\ufeffCombien font 2 × 2 ?\r\n".encode(),
            capture_output=True,
            env={**os.environ, "PYTHONIOENCODING": "ascii"},
        )
    assert server.bodies[0]["messages"][0]["content"].startswith("Combien font 2 × 2 ?\n\n")
    assert b"chain 0.0: 4" in done.stderr
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, b"Answer: 4")


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ([""], "question is empty"),
        ([" \n"], "question is empty"),
        ([QUESTION, "--k", "0"], "`k` is not valid: it should be greater than or equal to 1"),
        ([QUESTION, "--strategy", "papr"], "did you mean `paper`?"),
        ([QUESTION, "--strategy", "x"], "choose from adaptive, paper"),
        ([QUESTION, "--set", "temprature=1"], "did you mean `temperature`?"),
        ([QUESTION, "--set", "generator=x"], "no setting `generator`"),
        ([QUESTION, "--set", "k"], "NAME=VALUE"),
        ([QUESTION, "--config", "absent.toml"], "Cannot read the config absent.toml"),
        ([QUESTION, "--kind", "essay"], "'number', 'math'"),
    ],
)
def test_bad_input_gets_one_sentence(refused, arguments, says):
    assert says in refused(*arguments)


def test_a_missing_extra_is_named():
    script = "import sys; sys.modules['torch'] = None; from coficot.cli import main; main()"
    command = [sys.executable, "-c", script, "solve", QUESTION]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "install the `local` extra" in done.stderr and "--base-url" in done.stderr


def test_a_folder_that_holds_no_model(refused, tmp_path):
    assert str(tmp_path) in refused(QUESTION, "--model", tmp_path)


def test_a_question_longer_than_the_context(refused):
    with MockServer() as server:
        assert "context" in refused("word " * 40_000, "--base-url", server.url)


def test_a_server_that_fails(refused):
    with MockServer(faults=lambda body: error(500, "Out of \x1b[2Jmemory.")) as server:
        said = refused(QUESTION, "--base-url", server.url, "--set", "retries=0", status=1)
    assert "memory" in said and "\x1b" not in said


def test_each_retry_is_told_with_its_reason_and_without_the_key(coficot):
    cards = iter([error(503, "Loading for sk-secret-key.")])
    listed = Http(200, {"data": [{"id": "mock"}]})
    routes = {"/v1/models": lambda body: next(cards, listed)}
    with MockServer(faults=[error(429, "Slow down.")], routes=routes) as server:
        flags = ["--base-url", server.url, "--set", "api_key=sk-secret-key", "--strategy", "cot"]
        code, _, err = coficot("solve", QUESTION, *flags, "--json")
    loading, limited = err.splitlines()
    assert loading.startswith("Retry 1 of 4 for 1 request, in ") and "503 (Loading" in loading
    assert (code, "429 (Slow down)" in limited, "sk-secret-key" in err) == (0, True, False)


def test_a_rejected_answer_is_not_called_missing(coficot, tmp_path):
    (check := tmp_path / "mine.py").write_text(
        "def big(value, row):\n    return value > 4 or 'Low.'"
    )
    with MockServer(by_seed("The answer is 4.")) as server:
        arguments = "solve", "--base-url", server.url, "--k", 2, "--check", f"{check}:big"
        _, out, err = coficot(*arguments, QUESTION)
        assert "chain 0.0: rejected" in err and "Low." in err and "no answer" not in out + err
        _, out, _ = coficot(*arguments, "Name a number.")
        assert "set `kind` to number" in " ".join(out.split())


def test_no_answer_is_said_so(coficot):
    with MockServer(by_seed("I cannot tell", "")) as server:
        arguments = ["solve", QUESTION, "--base-url", server.url, "--strategy", "vote", "--k", 2]
        code, out, _ = coficot(*arguments, "--kind", "number")
        assert (code, out.splitlines()[-1]) == (0, "No answer: no chain gave one.")
        assert json.loads(coficot(*arguments, "--kind", "number", "--json")[1])["answer"] is None


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_stops_a_hung_call_and_leaves_no_process():
    # The first chain starts the symbolic worker, and the second never comes.
    with MockServer(by_seed(r"\boxed{\sqrt{x} + 1}"), "ollama", faults=[None, "hang"]) as server:
        command = [COFICOT, "solve", "Simplify it.", "--kind", "math", "--base-url", server.url]
        command += ["--strategy", "vote", "--k", "2"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                while not (workers := psutil.Process(process.pid).children(recursive=True)):
                    assert process.poll() is None
                    time.sleep(0.02)
                process.send_signal(signal.SIGINT)
                errors = process.communicate(timeout=20)[1]
            finally:
                process.kill()
    assert process.returncode == 130
    assert errors.endswith("Interrupted.\n") and "Traceback" not in errors
    assert not [w for w in workers if w.is_running() and w.status() != psutil.STATUS_ZOMBIE]


def test_the_paper_runs_on_a_real_model(coficot):
    question = "Sam has 14 apples and gives away 5. How many are left?"
    flags = ["--strategy", "paper", "--k", 2, "--max-tokens", 20, "--set", "step_tokens=8"]
    # These cuts route every question to the repairs, whatever the model samples.
    flags += ["--set", "label_cuts=[0, 0]", "--set", "hard_rounds=1", "--set", "cache_gb=0.1"]
    flags += ["--set", "weakest_share=1", "--prm", "confidence"]
    code, out, _ = coficot("solve", question, "--model", SMALL_MODEL, *flags, "--json")
    trace = Trace.from_json(out)
    assert (code, trace.label, set(trace.usage.roles)) == (
        0,
        "hard",
        {"sampling", "triage", "repair"},
    )
    assert all(chain.tokens and 0 < chain.score < 1 for chain in trace.chains)
    children = [chain for chain in trace.chains if chain.origin]
    assert children
    for child in children:
        kept = trace.chain(child.origin.parent).steps[: child.origin.kept]
        assert child.text.startswith("".join(step.text for step in kept))


@pytest.mark.parametrize("command", ["run", "solve", "serve", "eval"])
def test_help_begins_with_a_few_options_and_lists_each_once(command, printed):
    text = printed(command, "--help")
    flags = re.findall(r"^  (--[\w-]+)", text, re.MULTILINE)
    first = text.partition("\nOptions:\n")[2].partition("\n\n")[0]
    assert "--base-url" in first and first.count("\n  --") < 10
    assert len(flags) == len(set(flags)) and "--budget-calls" in flags
