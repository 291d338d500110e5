"""`--batch`, on a mock of OpenAI's batch API."""

import json
import signal
from collections import Counter
from functools import partial
from itertools import count

import openai
import pytest
from openai.types import Batch, FileDeleted, FileObject
from openai.types.chat import ChatCompletion

from coficot import InputError, Job
from coficot.backends import retry
from coficot.backends.remote import batch_api
from coficot.batch import server_batches
from tests.jobs.harness import LABELS, PROMPT, model, number_of, read_csv, start, tickets, write_csv
from tests.jobs.test_learning import TOPICS, embeddings, fallible, rows
from tests.support.batch_server import BatchServer
from tests.support.mock_server import DIALECTS, MockServer, error

PRICES = ("--set", "price_input=2", "--set", "price_output=8")
BATCH = ("--batch", "--set", "retries=2")


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(server_batches, "FIRST_POLL_SECONDS", 0.001)
    monkeypatch.setattr(retry, "FIRST_PAUSE", 0.001)
    with BatchServer(model) as running:
        yield running


def paid_twice(server):
    seen = Counter(json.dumps(body, sort_keys=True) for body in server.billed + server.bodies)
    return [body for body, times in seen.items() if times > 1]


def sizes(server):
    return [batch["request_counts"]["total"] for batch in server.batches.values()]


def test_the_mock_is_a_batch_api_to_openais_own_sdk(server):
    server.faults = lambda body: number_of(body) == 1 and error(400, "No.")
    bodies = [{"model": "mock", "messages": [{"content": f"Ticket #{n}."}]} for n in range(3)]
    content = b"".join(batch_api.request_line(str(n), json.dumps(b)) for n, b in enumerate(bodies))
    with openai.OpenAI(base_url=server.url, api_key="none") as client:
        file = client.files.create(file=("calls.jsonl", content), purpose="batch")
        for _ in range(3):
            batch = client.batches.create(
                input_file_id=file.id, endpoint="/v1/chat/completions", completion_window="24h"
            )
        states = [client.batches.retrieve(batch.id) for _ in range(2)]
        replies = client.files.content(states[-1].output_file_id).text.splitlines()
        (refused,) = client.files.content(states[-1].error_file_id).text.splitlines()
        assert [own.id for own in client.batches.list()] == ["batch_2", "batch_1", "batch_0"]
        assert file.id in [own.id for own in client.files.list(purpose="batch")]
        deleted = client.files.delete(file.id)
    for kind, own in ((FileObject, file), (FileDeleted, deleted), *((Batch, s) for s in states)):
        kind.model_validate(own.to_dict())
    for line in replies:
        ChatCompletion.model_validate(json.loads(line)["response"]["body"])
    assert [state.status for state in states] == ["in_progress", "completed"]
    assert (len(replies), json.loads(refused)["custom_id"]) == (2, "1")


@pytest.mark.parametrize(
    "how",
    [(), ("--strategy", "paper"), ("--escalate", "big"), ("--set", "direct_first=true")],
    ids=["adaptive", "paper", "escalate", "direct"],
)
def test_a_batch_gives_the_live_table(run, server, how):
    table = tickets(20) * 2
    live = run(table, *how, out="live.csv")
    server.calls.clear()
    assert run(table, *how, *BATCH).rows == live.rows
    assert (server.calls, server.files, paid_twice(server)) == ([], {}, [])
    assert sizes(server)[0] == 20 and len(sizes(server)) <= 12


def test_the_learners_rounds_are_batches_too(server, tmp_path):
    server.reply, server.routes = fallible, {"/v1/embeddings": embeddings}
    given = {"prompt": "Topic? {text}", "labels": TOPICS, "gold": "truth", "embedder": "server:e"}
    job = partial(Job, base_url=server.url, progress=False, **given)
    live = job(tmp_path / "live").run(rows(600, gold=60)).table
    asked = len(server.calls)
    assert job(tmp_path / "batch", batch=True).run(rows(600, gold=60)).table == live
    assert len(server.calls) == asked == len(server.billed) < 600


def test_the_bill_and_the_estimate_know_the_discount(run, server):
    live, estimate = (run(tickets(40), *PRICES, *own).summary for own in ((), ("--estimate",)))
    halved = run(tickets(40), *PRICES, *BATCH, out="batch.csv").summary
    assert halved["paid"]["prompt_tokens"] == live["paid"]["prompt_tokens"]
    assert halved["paid_cost"] == pytest.approx(live["paid_cost"] / 2)
    full, half = (
        run(tickets(40), *PRICES, "--estimate", *own, out=f"{len(own)}.csv").summary["cost"][
            "value"
        ]
        for own in ((), BATCH)
    )
    assert (half, estimate["left"]) == (pytest.approx(full / 2), 0) and full > 0


@pytest.mark.parametrize("step", ["upload", "create", "poll", "download", "delete"])
def test_a_run_that_is_killed_at_any_step_ends_as_a_live_one(run, server, tmp_path, step):
    live = run(tickets(15), *PRICES, out="live.csv")
    live_usage, steps = server.ledger, Counter()
    server.calls.clear()

    def kill(reached):
        steps[reached] += 1
        if reached == step and steps[step] in (1, 3):
            process.kill()
            return "drop"
        return None

    server.after = kill
    table, out = write_csv(tmp_path / "tickets.csv", tickets(15)), tmp_path / "out.csv"
    # The second is killed in a later wave.
    for _ in range(2):
        with start(table, out, "--base-url", server.url, *BATCH, *PRICES) as process:
            process.communicate()
        assert process.returncode == -signal.SIGKILL
    server.after = lambda step: None
    summary = run(table, *BATCH, *PRICES).summary

    def without_cost(rows):
        return [{**row, "coficot_cost": None} for row in rows]

    assert without_cost(read_csv(out)) == without_cost(live.rows)
    assert (server.files, paid_twice(server), server.ledger) == ({}, [], live_usage + live_usage)
    assert summary["paid_cost"] == pytest.approx(live.summary["paid_cost"] / 2)


@pytest.mark.parametrize("step", ["upload", "create", "poll", "download"])
def test_a_lost_reply_does_nothing_twice(run, server, step):
    turns = count()
    server.after = lambda reached: reached == step and next(turns) == 0 and "drop"
    run(tickets(5), *BATCH, "--strategy", "cot")
    assert (sizes(server), server.files) == ([5], {})


def test_calls_that_fail_or_expire_go_again_and_a_refused_row_fails_alone(run, server):
    flaky = iter([error(500)])
    server.ends = lambda number: ("completed", 1) if number else ("expired", 0.5)
    server.faults = lambda body: {3: error(400, "No.")}.get(number_of(body)) or next(flaky, None)
    ran = run(tickets(12), *BATCH, "--strategy", "cot", status=1)
    assert [row["id"] for row in ran.rows if not row["coficot_answer"]] == ["003"]
    assert (len(sizes(server)), len(server.billed)) == (2, 11)
    server.faults = lambda body: None
    run(tickets(12), *BATCH, "--strategy", "cot")
    assert (sizes(server)[2:], paid_twice(server)) == ([1], [])


def test_what_a_model_refuses_is_learned_from_a_batch(run, server):
    server.dialect = DIALECTS["openai-reasoning"]
    ran = run(tickets(6), *BATCH, "--strategy", "vote", "--max-tokens", 99)
    assert all(row["coficot_answer"] for row in ran.rows)
    assert (len(server.billed), paid_twice(server)) == (36, [])


@pytest.mark.parametrize(("limit", "value"), [("MOST_CALLS", 4), ("MOST_BYTES", 4000)])
def test_a_wave_is_split_at_the_limits_of_a_file(run, server, monkeypatch, limit, value):
    monkeypatch.setattr(batch_api, limit, value)
    lengths = []
    server.after = lambda step: lengths.extend(
        record["bytes"] for record, _ in server.files.values() if record["purpose"] == "batch"
    )
    run(tickets(15), *BATCH, "--strategy", "cot")
    assert sum(sizes(server)) == 15 and len(sizes(server)) > 1
    assert max(sizes(server) if limit == "MOST_CALLS" else lengths) <= value


def test_a_full_queue_takes_smaller_batches(run, server):
    server.most_queued = 6
    ran = run(tickets(20), *BATCH, "--strategy", "cot")
    assert (sizes(server), len(server.billed)) == ([20, 10, 5, 5, 5, 5], 20)
    assert "queue is full" in ran.err


def test_a_cap_holds_at_the_batchs_prices(run, server):
    usual = (*BATCH, *PRICES, "--strategy", "cot", "--max-tokens", 50)
    whole = run(tickets(60), *usual, out="whole.csv").summary["paid_cost"]
    ran = run(tickets(60), *usual, "--cap-money", whole / 2, status=1)
    assert 0.4 * whole < ran.summary["paid_cost"] <= whole / 2
    assert 24 <= sum(bool(row["coficot_answer"]) for row in ran.rows) <= 30
    assert run(tickets(60), *usual).summary["paid_cost"] == pytest.approx(whole)


def test_a_batch_that_is_under_way_is_never_bought_again_live(run, server):
    server.after = lambda step: step == "poll" and error(403, "Not now.")
    run(tickets(10), *BATCH, "--strategy", "cot", status=1)
    server.after = lambda step: None
    server.batches["batch_0"]["status"] = "validating"
    assert "batch_0 is still under way" in run(tickets(10), "--strategy", "cot", status=2).err
    server.ends = lambda number: ("cancelled", 0.6)
    assert all(row["coficot_answer"] for row in run(tickets(10), "--strategy", "cot").rows)
    assert (len(server.billed), len(server.calls), paid_twice(server)) == (6, 4, [])


def test_a_spent_account_stops_the_run_and_the_next_one_goes_on(run, server):
    server.faults = lambda body: error(429, type="insufficient_quota")
    assert "add credit" in run(tickets(60), *BATCH, "--strategy", "cot", status=1).err
    server.faults = lambda body: None
    run(tickets(60), *BATCH, "--strategy", "cot")
    assert sizes(server) == [60, 60]


def test_where_a_batch_cannot_work_it_says_so(run, server):
    with MockServer(model) as plain:
        assert "no batch API" in run(tickets(3), "--batch", "--base-url", plain.url, status=1).err
        run(tickets(3), "--base-url", plain.url)
    two = f"{server.url},{server.url}"
    assert "one server" in run(tickets(3), "--batch", "--base-url", two, status=2).err
    with pytest.raises(InputError, match="store"):
        Job(base_url=server.url, prompt=PROMPT, labels=LABELS, batch=True).run(tickets(3))
