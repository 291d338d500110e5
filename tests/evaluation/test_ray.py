import json
import sqlite3
from contextlib import closing
from itertools import count

import psutil
import pytest

from tests.evaluation.harness import (
    USERS_CODE,
    delivered,
    figures,
    model,
    start,
    wait_until,
    write_quiz,
)
from tests.evaluation.ray_head import ray_cluster
from tests.support.mock_server import MockServer

pytest.importorskip("ray")


def worker_of(server):
    """The process of our own cluster that is connected to this server."""
    for child in psutil.Process().children(recursive=True):
        if child.status() != psutil.STATUS_ZOMBIE and any(
            link.raddr and link.raddr.port == server.port for link in child.net_connections()
        ):
            return child
    raise AssertionError("no worker is connected")


def saved(out):
    with closing(sqlite3.connect(out / "run.sqlite")) as store:
        # A sample's key ends in its seed. The other rows are scores.
        return store.execute("SELECT count(*) FROM calls WHERE key LIKE '%:%'").fetchone()[0]


def test_the_users_limit_holds_over_all_workers(quiz, out):
    write_quiz(quiz, 24)
    arguments = "--strategy", "cot", "--workers", 2, "--set", "requests_per_minute=240"
    with ray_cluster() as (address, environment), MockServer(model) as server:
        flags = "--base-url", server.url, "--ray", address
        with start(quiz, "--out", out, *arguments, *flags, env=environment) as process:
            _, said = process.communicate()
    assert process.returncode == 0, said
    # Each worker's first call goes at once, and the other 22 take a quarter of a second each.
    assert server.calls[-1].at - server.calls[0].at > 5


def test_a_cluster_that_loses_a_worker_gives_the_same_results(evaluate, quiz, out, tmp_path):
    write_quiz(quiz, 12)
    (mine := tmp_path / "mine.py").write_text(USERS_CODE)
    strategies = f"paper,vote,{mine}:three:label=three"
    arguments = "--strategy", strategies, "--orm", f"{mine}:score", "--k", 6, "--concurrency", 4
    calls = count()
    with (
        ray_cluster() as (address, environment),
        MockServer(model, latency=0.01, api_key="sk-hush") as steady,
        MockServer(model, latency=0.01, api_key="sk-hush") as doomed,
    ):
        # Its worker may have two requests in flight, so these two bring it to a stand.
        doomed.faults = lambda body: "hang" if next(calls) in (10, 11) else None
        cluster = "--ray", address, "--base-url", f"{steady.url},{doomed.url}"
        keyed = {**environment, "OPENAI_API_KEY": "sk-hush"}
        with start(quiz, "--out", out, *arguments, *cluster, env=keyed) as process:
            try:
                wait_until(lambda: len(doomed.calls) == 12, process)
                wait_until(lambda: saved(out) == delivered(steady, doomed).total(), process)
                worker = worker_of(doomed)
                assert worker.pid != process.pid
                worker.kill()
                printed, said = process.communicate(timeout=120)
            finally:
                process.kill()
    assert process.returncode == 0, said
    assert "A Ray worker died" in said
    assert len(doomed.calls) > 12
    assert set(delivered(steady, doomed).values()) == {1}
    paid = json.loads(printed)["paid"]
    assert (paid["calls"], paid["unconfirmed_calls"]) == (len(steady.calls + doomed.calls), 2)

    on_one_machine = evaluate(*arguments, "--out", tmp_path / "local")
    assert figures(json.loads(printed)) == figures(on_one_machine.summary)
    assert evaluate(*arguments).summary["strategies"] == json.loads(printed)["strategies"]


def test_eval_never_starts_a_cluster_itself(evaluate):
    assert "joins a running cluster" in evaluate("--ray", "local", status=2).err
