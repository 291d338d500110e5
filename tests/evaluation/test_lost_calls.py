"""Whatever may have been billed is listed, and counts toward the cap."""

import random

from tests.evaluation.harness import assert_accounted_for, start, wait_until, write_quiz


def test_three_kills_hide_no_call(evaluate, quiz, out, server):
    write_quiz(quiz, 60)
    arguments = "--strategy", "paper", "--k", 6, "--concurrency", 8
    server.latency = 0.05
    for calls in (20, 60, 100):
        with start(quiz, "--out", out, "--base-url", server.url, *arguments) as process:
            wait_until(lambda n=calls: len(server.calls) >= n and server.in_flight > 3, process)
            process.kill()
    server.latency = 0
    paid = evaluate(*arguments, "--limit", 5).summary["paid"]
    assert paid["unconfirmed_calls"] >= 3
    assert_accounted_for(paid, server)


def test_lost_replies_count_toward_the_cap_and_are_shown_everywhere(
    evaluate, printed, quiz, out, server, monkeypatch
):
    monkeypatch.setattr("coficot.backends.retry.FIRST_PAUSE", 0)
    write_quiz(quiz, 300)
    chance = random.Random(0)
    server.faults = lambda body: "lose" if chance.random() < 0.3 else None
    arguments = ["--strategy", "vote", "--cap-tokens", 20_000, "--set", "retries=5"]
    arguments += ["--set", "price_input=1", "--set", "price_output=1"]
    summary = evaluate(*arguments, status=1).summary
    paid = summary["paid"]
    assert_accounted_for(paid, server)
    assert server.ledger.total_tokens <= 20_000
    assert paid["unconfirmed_calls"] == sum(call.status is None for call in server.calls) > 5
    assert round(summary["unconfirmed_cost"] * 1e6) == paid["unconfirmed_tokens"]

    calls = len(server.calls)
    lost = f"{paid['unconfirmed_calls']} calls, at most {paid['unconfirmed_tokens']:,} more tokens"
    assert lost in evaluate(*arguments, status=1, as_json=False).out
    printed("report", out)
    assert lost in (out / "report.html").read_text()
    assert len(server.calls) == calls
