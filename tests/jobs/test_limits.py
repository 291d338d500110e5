"""A table before a server that is limited, down or out of credit."""

from itertools import count, pairwise

import pytest

from coficot.backends import retry
from coficot.backends.remote import pacing
from coficot.batch.worker_pool import WorkerPool
from tests.jobs.harness import number_of, tickets
from tests.support.mock_server import error

ONE_CALL = ("--strategy", "cot", "--set", "retries=1")


@pytest.fixture(autouse=True)
def _short_backoff(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_PAUSE", 0.1)
    monkeypatch.setattr(pacing, "LONGEST_GAP", 0.05)


@pytest.mark.parametrize(
    "fault", [error(429), error(529), error(503), error(500), "drop"], ids=repr
)
def test_no_row_fails_for_an_outage_that_outlasts_the_retries(run, server, fault):
    calls = count()
    server.faults = lambda body: 45 <= next(calls) < 90 and fault
    ran = run(tickets(80), *ONE_CALL)
    assert all(row["coficot_answer"] for row in ran.rows)
    assert ran.err.count("note: The server at") == 1 and "Waiting for" in ran.err


def test_a_refusal_takes_nothing_from_a_rows_budget(run, server):
    calls = count()
    server.faults = lambda body: next(calls) < 3 and error(429)
    assert run(tickets(1), *ONE_CALL, "--set", "budget_calls=1").rows[0]["coficot_answer"]


def test_a_row_that_breaks_the_server_is_no_outage(run, server):
    server.faults = lambda body: number_of(body) in (3, 28, 29) and error(500)
    ran = run(tickets(30), *ONE_CALL, status=1)
    assert [int(row["id"]) for row in ran.rows if not row["coficot_answer"]] == [3, 28, 29]


def test_a_run_stops_when_its_patience_ends_and_then_resumes(run, server):
    server.faults = lambda body: number_of(body) >= 20 and error(503)
    ran = run(tickets(100), *ONE_CALL, "--set", "patience=0.5", status=1)
    assert "The run stopped;" in ran.err and "`patience`" in ran.err
    server.faults = lambda body: None
    assert all(row["coficot_answer"] for row in run(tickets(100), *ONE_CALL).rows)
    assert server.ledger.calls == 100


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (error(400, "Your credit balance is too low to access the Anthropic API."), "add credit"),
        (error(429, type="insufficient_quota"), "add credit"),
        (error(401), "OPENAI_API_KEY"),
        (error(429, "Limit reached on requests per day. Try again in 7h12m."), "try again later"),
    ],
)
def test_what_concerns_the_whole_account_stops_the_run_at_once(run, server, fault, advice):
    server.faults = lambda body: fault
    ran = run(tickets(300), *ONE_CALL, "--concurrency", 2, status=1)
    assert advice in ran.err and len(server.calls) <= 2


def test_a_refusal_that_every_row_meets_stops_the_run_whatever_its_words(run, server):
    server.faults = lambda body: error(400, "This organization has been disabled.")
    assert "The run stopped" in run(tickets(300), *ONE_CALL, status=1).err
    assert 50 <= len(server.calls) <= 70


def test_a_stronger_models_spent_account_stops_the_run_too(run, server):
    server.faults = lambda body: body["model"] == "big" and error(402)
    ran = run(tickets(300), "--escalate", "big", "--concurrency", 2, status=1)
    assert "add credit" in ran.err
    assert sum(body["model"] == "big" for body in server.bodies) <= 4


def test_a_wrong_address_is_not_waited_for(run, server):
    with type(server)() as gone:
        pass
    ran = run(tickets(5), *ONE_CALL, "--base-url", gone.url, "--model", "mock", status=1)
    assert "cannot be reached" in ran.err and "Waiting" not in ran.err


def test_the_users_limit_spaces_the_calls(run, server):
    run(tickets(12), *ONE_CALL, "--set", "requests_per_minute=600")
    assert sum(b.at - a.at for a, b in pairwise(server.calls)) > 0.8


def test_workers_share_each_models_limits():
    given = {"base_url": "http://127.0.0.1:1/v1", "tokens_per_minute": 9000, "concurrency": 8}
    given |= {"judge": "j", "escalate": {"model": "big", "requests_per_minute": 60}}
    workers = WorkerPool.of(given, "auto", 3).settings
    judges = [own.models.judge.server(own.server) for own in workers]
    stronger = [own.models.escalate.server(own.server) for own in workers]
    assert sum(own.server.tokens_per_minute for own in workers) == 9000
    assert sum(own.tokens_per_minute for own in judges) == 9000
    assert sum(own.requests_per_minute for own in stronger) == 60
