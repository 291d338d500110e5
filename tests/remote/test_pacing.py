"""A batch under rate limits and outages that last minutes, on a simulated clock."""

import random

import pytest

from coficot.backends.remote.errors import HttpError
from tests.remote.simulation import simulate
from tests.support.mock_server import error
from tests.support.rate_limits import RateLimit


@pytest.mark.parametrize("tells", ["headers", "wait", "nothing"])
@pytest.mark.parametrize("counting", ["bucket", "sliding", "fixed"])
@pytest.mark.parametrize(("limit", "unit"), [(100_000, "tokens"), (120, "requests")])
def test_a_batch_keeps_just_under_any_limit(limit, unit, counting, tells):
    server = RateLimit(limit, unit, counting, tells)
    outcome = simulate(server.refusal, 300, server.headers)
    assert outcome.failed == 0
    assert outcome.amount(unit, 0, 300) > 0.9 * limit * (6 if counting == "bucket" else 5)
    assert outcome.refused_share < 0.05


def test_workers_that_share_an_account_share_its_limit():
    server = RateLimit(200_000, "tokens")
    outcome = simulate(server.refusal, 240, workers=4)
    assert (outcome.failed, outcome.refused_share < 0.05) == (0, True)
    assert outcome.amount("tokens", 0, 240) > 0.9 * 5 * 200_000


@pytest.mark.parametrize("status", [429, 500, 502, 503, 529])
def test_an_outage_is_waited_out_with_few_calls_and_the_speed_comes_back(status):
    outcome = simulate(lambda now, _: 10 <= now < 130 and error(status), 160)
    assert (outcome.failed, outcome.refused < 60) == (0, True)
    # The pace may be that of the whole stretch, of which the server worked for a thirteenth.
    before, after = outcome.amount("requests", 0, 10), outcome.amount("requests", 140, 150)
    assert after > (before / 15 if status in (429, 529) else 0.9 * before)


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(("most", "latency"), [(1, 0.5), (4, 2), (10, 2)])
def test_a_limit_on_calls_at_once_is_learned(status, most, latency):
    outcome = simulate(lambda *_: None, 240, latency=latency, busy=(most, error(status)))
    assert (outcome.failed, outcome.refused_share < 0.12) == (0, True)
    assert len(outcome.taken) > 0.85 * 240 * most / latency


def test_patience_ends():
    outcome = simulate(lambda now, _: now > 5 and error(503), 60, patience=100)
    assert outcome.failed == 0
    assert simulate(lambda now, _: now > 5 and error(503), 32, patience=20).failed > 0


def test_refusals_by_chance_do_not_slow_a_batch_to_a_crawl():
    chance = random.Random(1)
    outcome = simulate(lambda *_: chance.random() < 0.2 and error(429), 120)
    assert (outcome.failed, len(outcome.taken) > 1000) == (0, True)


@pytest.mark.parametrize(("limit", "unit"), [(60_000, "tokens"), (120, "requests")])
def test_the_users_own_limit_holds_in_every_minute(limit, unit):
    outcome = simulate(lambda *_: None, 180, latency=3, **{f"{unit}_per_minute": limit})
    minutes = [outcome.amount(unit, start, start + 60) for start in range(120)]
    assert 0.9 * limit < min(minutes) <= max(minutes) <= limit


@pytest.mark.parametrize(
    ("words", "seconds"),
    [
        ("Please try again in 41.724s. Visit our site.", 41.724),
        ("Please try again in 20ms.", 0.02),
        ("Please try again in 1h2m3.5s.", 3723.5),
        ("Please retry after 7 seconds.", 7),
        ("Try again in 2 minutes", 120),
        ("Please retry in 34.5s.", 34.5),
        ("Please try again in a while.", 0),
    ],
)
def test_a_wait_is_read_from_the_text(words, seconds):
    assert HttpError.from_reply(429, words, {}).retry_after == pytest.approx(seconds)
