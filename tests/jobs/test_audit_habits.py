"""Ordinary things that people do around an audit, none of which may earn a false promise."""

# ruff: noqa: F811

import random

import pandas as pd
import pytest

from coficot import InputError, Job
from tests.jobs.test_audit import accepted, glaciers, job, labelled, server, truth  # noqa: F401
from tests.jobs.test_learning import TOPICS, number, rows
from tests.support.mock_server import error


def also_labelled(table, is_chosen):
    return [row | {"truth": truth(row)} if is_chosen(row) else row for row in labelled(table)]


def test_labelling_the_easy_rows_after_the_draw_does_not_excuse_the_rest(job):
    drawn = job().draw([*rows(280), *glaciers(20)], 100).table
    table = also_labelled(drawn, lambda row: int(row["text"].partition("#")[2]) % 900 > 19)
    result = job(max_error=0.2, embedder="none", k=1).run(table)
    rest = [row for row in accepted(result) if not row["truth"]]
    assert sum(row["coficot_answer"] != truth(row) for row in rest) <= 0.2 * len(rest)


def test_putting_right_the_undrawn_errors_does_not_skew_the_shares(job, server):
    server.reply = lambda body, seed: TOPICS[number(body) % 3 or 1]
    table = also_labelled(job().draw(rows(300), 90).table, lambda row: truth(row) == "billing")
    share = job(embedder="none", k=1).run(table).summary["shares"]["billing"]
    assert share["low"] <= 1 / 3 + 1e-9 and share["high"] > 1 / 3


def test_drawn_rows_cannot_be_moved_from_the_audit_to_teaching(job):
    table = labelled(job().draw([*rows(100), *glaciers(40)], 70).table)
    table = [row | {"coficot_draw": None} if "glacier" in row["text"] else row for row in table]
    promise = job(max_error=0.15).run(table).summary["promise"]
    assert not promise["made"] and "lost their numbers" in promise["statement"]


@pytest.mark.parametrize("loss", ["failed", "unsure", "removed"])
def test_shares_allow_for_drawn_rows_that_were_lost(job, server, loss):
    table = labelled(job().draw(rows(120), 60).table)
    if loss == "failed":  # As a content filter would.
        server.faults = lambda b: error(400) if number(b) % 6 == 3 or number(b) % 12 == 6 else None
    elif loss == "unsure":
        table = [row | {"truth": "?"} if row["truth"] == "billing" else row for row in table]
    else:
        table = [row for row in table if row["truth"] != "billing"]
    server.reply = lambda body, seed: "shipping"
    share = job(k=1, retries=0).run(table).summary["shares"]["billing"]
    assert share["low"] < sum(truth(row) == "billing" for row in table) / len(table) < share["high"]


def test_a_first_run_on_the_drawn_rows_does_not_favour_them(job):
    own = job("store", max_error=0.2, k=1)
    table = labelled(own.draw(rows(700, gold=90), 60).table)
    own.run([row for row in table if row["coficot_draw"]], max_error=None)
    result = own.run(table)
    assert result.summary["statuses"]["learned"] > 300
    assert sum(row["coficot_tokens"] == 0 for row in result.table if row["coficot_draw"]) > 20


def test_gold_rows_that_once_were_examples_leave_no_trace_in_their_audit(job, server):
    """The model is right only with examples, which the job loses once its gold rows audit."""
    server.reply = lambda b, seed: TOPICS[(number(b) + (len(b["messages"]) == 1)) % 3]
    gold, own = set(random.Random(0).sample(range(200), 50)), job("store", k=1, strategy="vote")
    table = [row | {"truth": truth(row) * (n in gold)} for n, row in enumerate(rows(200))]
    own.run(table)
    assert own.run(table, max_error=0.2).summary["accuracy"]["value"] == 0


def saved(tmp_path, server, **settings):
    return Job(job=tmp_path / "store", base_url=server.url, progress=False, **settings)


def test_a_saved_job_copies_a_taught_answer_as_its_audit_saw_it_do(job, server, tmp_path):
    (usual,) = glaciers(1)
    table = [usual | {"truth": truth(usual), "coficot_suggest": 1}, *rows(170), *[usual] * 30]
    job("store", max_error=0.1).run(labelled(job().draw(table, 60).table))
    result = saved(tmp_path, server).run([*rows(17, start=500), *[usual] * 3])
    assert len(accepted(result)) > 15
    assert all(row["coficot_answer"] == truth(row) for row in accepted(result))


def test_a_table_that_is_all_gold_makes_a_promise_which_new_gold_can_refute(job, server, tmp_path):
    job("store", max_error=0.1).run(rows(90, gold=90))
    assert saved(tmp_path, server, max_error=0.1).run(rows(30, start=500)).summary["accepted"] > 25
    with pytest.raises(InputError, match="No row has a gold answer"):
        saved(tmp_path, server, max_error=0.1, min_recall="billing=0.9", gold="truth").run(rows(9))

    server.reply = lambda body, seed: TOPICS[(number(body) + number(body) % 2) % 3]
    summary = saved(tmp_path, server, gold="truth").run(rows(60, gold=20, start=500)).summary
    assert summary["promise"]["withdrawn"] and summary["accepted"] == 20


def test_a_draw_outlasts_a_trip_through_pandas(job, server, tmp_path):
    """It writes whole numbers as `1.0` wherever their column has a gap."""
    server.reply = lambda body, seed: str(number(body) % 2)
    lines = [f"Row #{n},{n % 7 or ''}" for n in range(80)]
    (tmp_path / "in.csv").write_text("\n".join(["text,age", *lines]))
    own = job(labels=["0", "1"], prompt="Odd? {text} ({age})", max_error=0.2)
    frame = pd.read_csv(own.draw(tmp_path / "in.csv", 40, tmp_path / "drawn.csv").table)
    frame["truth"] = (frame.index.to_series() % 2).where(frame["coficot_draw"].notna())
    frame.to_csv(tmp_path / "filled.csv", index=False)
    summary = own.run(tmp_path / "filled.csv", tmp_path / "out.csv").summary
    assert (summary["promise"]["graded"], summary["accepted"]) == (40, 80)
