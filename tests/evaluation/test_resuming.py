"""What is reused, what is not, and what stops a run."""

import json
import signal
from itertools import count

import pytest

from coficot.backends.probe import SHIPPED
from coficot.errors import InputError
from coficot.evaluation.store import open_run
from coficot.report.terminal.run_progress import RunProgress
from tests.evaluation.harness import (
    delivered,
    figures,
    model,
    number_of,
    start,
    wait_until,
    write_quiz,
)
from tests.support.mock_server import MockServer, error


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_pays_again_only_for_calls_in_flight(evaluate, quiz, out, server, blow):
    arguments = "--strategy", "paper,vote", "--k", 6, "--concurrency", 3
    calls = count()
    server.latency = 0.005
    server.faults = lambda body: "hang" if next(calls) >= 25 else None
    with start(quiz, "--out", out, "--base-url", server.url, *arguments) as process:
        try:
            wait_until(lambda: len(server.calls) == 25 + 3, process)
            assert "Another coficot run is writing" in evaluate(*arguments, status=2).err
            with open_run(out) as run:
                assert run.summary().strategies["paper"].pending > 0
            process.send_signal(blow)
            assert "Traceback" not in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    server.faults, server.latency = lambda body: None, 0
    resumed = evaluate(*arguments)
    assert set(delivered(server).values()) == {1}
    assert resumed.summary["paid"]["completion_tokens"] == server.ledger.completion_tokens
    assert figures(resumed.summary) == figures(evaluate(*arguments, "--out", out / "new").summary)


def test_naming_more_or_fewer_data_sets_never_pays_twice(evaluate, quiz, out, server, tmp_path):
    both = quiz, write_quiz(tmp_path / "more.jsonl", 2)
    evaluate("--strategy", "cot")
    assert "move its files" in evaluate("--strategy", "cot", sources=both, status=2).err
    out.rename(aside := tmp_path / "aside")
    out.mkdir()
    aside.rename(out / "quiz")
    evaluate("--strategy", "cot", sources=both)
    assert len(server.calls) == 6 + 2
    assert str(out / "quiz/results.csv") in evaluate("--strategy", "cot", as_json=False).err
    assert len(server.calls) == 6 + 2


def test_a_finished_run_pays_nothing_and_says_the_same(evaluate, server):
    first = evaluate("--strategy", "paper,adaptive", "--limit", 3)
    calls = len(server.calls)
    again = evaluate("--strategy", "paper,adaptive", "--limit", 3, "--concurrency", 2)
    assert (again.out, len(server.calls)) == (first.out, calls)
    assert "3 of 3 are finished" in again.err
    assert "note:" not in again.err


def test_the_time_left_is_judged_by_the_questions_that_were_paid_for(evaluate, monkeypatch):
    evaluate("--strategy", "cot", "--limit", 1)
    evaluate("--strategy", "vote", "--limit", 4)
    statuses = []
    monkeypatch.setattr(RunProgress, "begin", lambda _, status: statuses.append(status))
    evaluate("--strategy", "cot")
    assert [(status.done, status.reused) for status in statuses] == [(6, 4)]


def test_a_probe_that_does_not_fit_is_named_before_anything_is_paid(evaluate, server):
    server.faults = lambda body: error(401, "No key.")
    arguments = "--strategy", "weighted-vote", "--orm", "probe", "--set", f"probe={SHIPPED}"
    assert "note: The probe is switched off" in evaluate(*arguments, status=1).err


def test_a_larger_k_a_new_strategy_and_more_rows_reuse_what_is_there(evaluate, server):
    evaluate("--strategy", "vote", "--k", 4, "--limit", 3)
    ran = evaluate("--strategy", "vote,cot,beta", "--k", 10)
    assert ran["vote"]["samples"] == 10
    assert len(delivered(server)) == delivered(server).total() == 6 * 10
    assert "Settings changed (k)" in ran.err


@pytest.mark.parametrize(
    "change",
    [
        ("--temperature", 0.3),
        ("--max-tokens", 500),
        ("--system-prompt", "Be brief."),
        ("--set", "prompts.solve=Go on."),
        ("--set", "extra_body.top_k=5"),
        ("--model", "other"),
    ],
)
def test_settings_that_change_outputs_never_mix_with_old_results(evaluate, server, change):
    server.models = ("mock", "other")
    usual = "--strategy", "cot", "--model", "mock", "--limit", 2
    first = evaluate(*usual)
    assert "changed" in evaluate(*usual, *change).err
    assert len(server.calls) == 4
    assert evaluate(*usual)["cot"] == first["cot"]
    assert len(server.calls) == 4


def test_a_changed_server_is_pointed_out_and_invalidates_nothing(evaluate, server):
    evaluate("--strategy", "vote", "--limit", 4)
    with MockServer(model) as other:
        ran = evaluate("--strategy", "vote", "--base-url", other.url, "--set", "timeout=9")
    assert len(other.calls) == 2
    assert f"came from {server.url}, and new ones will come from {other.url}" in ran.err


def test_new_gold_a_new_pattern_and_new_prices_need_no_samples(evaluate, server, quiz):
    before = evaluate("--strategy", "vote")["vote"]
    calls = len(server.calls)
    write_quiz(quiz, gold=lambda n: 1)
    ran = evaluate("--strategy", "vote")
    assert ran["vote"]["accuracy"] < before["accuracy"]
    assert "The data changed" in ran.err
    prices = "--set", "price_input=1", "--set", "price_output=1"
    vote = evaluate("--strategy", "vote", "--set", r"answer_pattern=Step (1)", *prices)["vote"]
    assert (vote["accuracy"], vote["cost"] > 0, len(server.calls)) == (1, True, calls)


def test_a_failed_question_is_no_wrong_answer_and_is_retried(evaluate, server):
    server.faults = lambda body: error(500) if number_of(body) == 2 else None
    ran = evaluate("--strategy", "vote", status=1)
    assert (ran["vote"]["errors"], ran["vote"]["finished"]) == (1, 5)
    assert ran["vote"]["accuracy"] == ran["vote"]["correct"] / 5
    assert "the same command tries them again" in ran.err
    server.faults = lambda body: None
    assert evaluate("--strategy", "vote")["vote"]["finished"] == 6
    assert set(delivered(server).values()) == {1}


def test_a_result_that_lacks_a_scorers_call_is_marked_and_made_whole(evaluate, server, out):
    verdicts = count()
    server.faults = lambda body: (
        "Verdict:" in json.dumps(body) and next(verdicts) == 3 and error(500)
    )
    assert evaluate("--strategy", "best-of-k", "--limit", 2)["best-of-k"]["incomplete"] == 1
    server.faults = lambda body: None
    whole = evaluate("--strategy", "best-of-k", "--limit", 2)
    assert set(delivered(server).values()) == {1}
    fresh = evaluate("--strategy", "best-of-k", "--limit", 2, "--out", out / "new")
    assert figures(whole.summary) == figures(fresh.summary)


def test_a_server_that_keeps_failing_stops_the_run_early(evaluate, server, quiz):
    write_quiz(quiz, 200)
    server.faults = lambda body: error(503, "Down for repairs.")
    ran = evaluate("--strategy", "cot", "--concurrency", 2, status=1)
    assert "failures in a row" in ran.err
    assert "Down for repairs" in ran.err
    assert len(server.calls) < 15


def test_questions_that_always_fail_do_not_hold_up_the_rest(evaluate, server, quiz):
    write_quiz(quiz, 15)
    server.faults = lambda body: error(500) if number_of(body) < 12 else None
    arguments = "--strategy", "cot", "--concurrency", 1
    assert evaluate(*arguments, status=1)["cot"]["finished"] == 0
    assert evaluate(*arguments, status=1)["cot"]["finished"] == 3


def test_one_failing_server_of_two_is_left_out(evaluate, server, quiz):
    write_quiz(quiz, 60)
    with MockServer(model, faults=lambda body: error(500)) as broken:
        urls = f"{broken.url},{server.url}"
        ran = evaluate("--strategy", "cot", "--base-url", urls, "--concurrency", 2, status=1)
    assert (ran["cot"]["errors"], ran["cot"]["finished"]) == (10, 50)
    assert "gets no more questions" in ran.err


@pytest.mark.parametrize(
    ("flag", "limit"), [("--cap-tokens", 2000), ("--cap-money", 0.002)], ids=["tokens", "money"]
)
def test_a_cap_stops_the_run_before_it_is_passed_and_holds_on_resume(
    evaluate, server, quiz, flag, limit
):
    write_quiz(quiz, 30)
    arguments = "--strategy", "vote", "--set", "price_input=1", "--set", "price_output=1"
    ran = evaluate(*arguments, flag, limit, status=1)
    spent = server.ledger.total_tokens
    assert 1700 < spent <= 2000
    assert f"reached {flag} {limit}" in ran.err
    assert (ran["vote"]["errors"], ran.summary["paid"]["unconfirmed_calls"]) == (0, 0)
    assert ran["vote"]["pending"] == 30 - len(server.calls) > 0

    evaluate(*arguments, flag, limit, status=1)
    assert server.ledger.total_tokens == spent
    assert evaluate(*arguments)["vote"]["finished"] == len(server.calls) == 30
    evaluate(*arguments, flag, limit)


def test_a_question_that_the_cap_cuts_short_has_no_result_and_keeps_its_samples(evaluate, server):
    ran = evaluate("--strategy", "paper", "--limit", 2, "--cap-tokens", 200, status=1)
    assert (ran["paper"]["pending"], len(server.calls)) == (2, 1)
    evaluate("--strategy", "paper", "--limit", 2)
    assert set(delivered(server).values()) == {1}


def test_a_run_that_never_began_is_no_run(evaluate, out):
    evaluate("--orm", "probe", "--strategy", "paper", status=2)
    with pytest.raises(InputError, match="holds no run"), open_run(out):
        pass
