"""A draw that travels with its table, recall, true shares, and comparing versions."""

import random
import re

import pytest

from coficot import InputError, Job
from tests.jobs.harness import read_csv, write_csv
from tests.jobs.test_learning import TOPICS, embeddings, number, rows
from tests.support.mock_server import MockServer, error


def truth(row):
    return TOPICS[int(row["text"].partition("#")[2]) % 3]


def model(body, seed):
    """Right, but on a topic that it has not met, and where the prompt says to be careless."""
    text, n = body["messages"][-1]["content"], number(body)
    is_wrong = "glacier" in text or ("Careless" in text and n % 3 == 0 and n % 4 == 0)
    return f"Answer: {TOPICS[(n + is_wrong) % 3]}"


@pytest.fixture
def server():
    with MockServer(model, routes={"/v1/embeddings": embeddings}) as running:
        yield running


@pytest.fixture
def job(server, tmp_path):
    def job(store=None, **settings):
        usual = {"prompt": "Topic? {text}", "labels": TOPICS, "gold": "truth", "k": 2}
        usual |= {"base_url": server.url, "embedder": "server:e", "progress": False}
        return Job(store and tmp_path / store, **usual | settings)

    return job


def labelled(table, mark="coficot_draw", most=10**9):
    return [
        row | {"truth": truth(row)} if 0 < (row.get(mark) or 0) <= most else row for row in table
    ]


def glaciers(count):
    return [
        {"text": f"The glacier melts quickly #{n}", "truth": ""} for n in range(900, 900 + count)
    ]


def accepted(result):
    return [row for row in result.table if not row["coficot_review"]]


def test_a_draw_covers_only_the_rows_that_it_was_drawn_from(job):
    table = labelled(job().draw(rows(120), 50).table)
    copied_down = [table[0] | own | {"coficot_draw": None} for own in glaciers(30)[15:]]
    table += [*glaciers(15), *copied_down]
    random.Random(0).shuffle(table)
    result = job("store", max_error=0.15).run(table)
    assert (result.summary["promise"]["accepted"], result.summary["review"]) == (120, 30)
    assert all(row["coficot_answer"] == truth(row) for row in accepted(result))
    assert result.summary["shares"]["billing"]["high"] > 0.45  # The new rows could all be.

    (size,) = re.findall(r"says nothing of 30 rows.* --draw (\d+)", result.summary["notes"][0])
    topped_up = labelled(job().draw(table, int(size)).table)
    summary = job("store", max_error=0.15).run(topped_up).summary
    assert not summary["notes"] and not summary["promise"]["made"]
    assert summary["promise"]["graded"] == int(size)


def test_with_no_record_rows_on_a_new_topic_earn_no_promise(job):
    table = [row | {"truth": truth(row) * (n % 2)} for n, row in enumerate(rows(160))]
    table += glaciers(40)
    random.Random(0).shuffle(table)
    promise = job(max_error=0.15).run(table).summary["promise"]
    assert not promise["made"] and "unlike any of the gold rows" in promise["statement"]


def test_a_draw_may_be_labelled_in_order_until_it_passes_but_not_with_gaps(job):
    drawn, own = job().draw(rows(200), 100).table, job("store", max_error=0.2)
    early = own.run(labelled(drawn, most=5)).summary["promise"]
    assert not early["made"] and "the drawn rows up to number" in early["statement"]
    assert own.run(labelled(drawn, most=60)).summary["promise"]["made"]

    def with_seventh(gold):
        table = [r | {"truth": gold} if r["coficot_draw"] == 7 else r for r in labelled(drawn)]
        return own.run(table).summary

    assert "from number 7" in with_seventh("")["promise"]["statement"]
    assert with_seventh("")["shares"] is None
    unsure = with_seventh("?")
    assert (unsure["promise"]["made"], unsure["promise"]["graded_errors"]) == (True, 1)
    assert (unsure["review"], unsure["promise"]["version"]) == (1, 1)


def test_removing_the_drawn_rows_that_the_model_got_wrong_gains_nothing(job):
    table = labelled(job().draw([*rows(120), *glaciers(60)], 90).table)
    kept = [row for row in table if not (row["truth"] and "glacier" in row["text"])]
    summary = job(max_error=0.1).run(kept).summary
    assert not summary["promise"]["made"] and "Removed or changed" in summary["notes"][0]


def test_rows_that_taught_are_never_drawn_and_an_audit_never_teaches(job, server):
    drawn = job().draw(rows(100, gold=40), 60).table
    assert [bool(row["coficot_draw"]) for row in drawn] == [False] * 40 + [True] * 60
    table = labelled(job().draw(rows(100), 40).table)
    job(examples=[row for row in table if row["truth"]], max_error=0.2).run(table)
    assert {len(body["messages"]) for body in server.bodies if "messages" in body} == {1}


def test_each_further_version_on_the_same_labels_is_tested_more_strictly(job):
    table = labelled(job().draw(rows(100), 25).table)
    prompts = "Topic? {text}", "Careless. {text}", "Topic? {text}"
    found = [job("store", max_error=0.2, prompt=own).run(table).summary for own in prompts]
    assert [(s["promise"]["version"], s["promise"]["made"]) for s in found] == [
        (1, True),
        (2, False),
        (1, True),
    ]
    assert "risk of only 0.25%" in found[1]["notes"][0]


def test_looking_again_or_retrying_a_row_is_no_further_version(job, server):
    drawn, own = job().draw(rows(260, gold=45), 60).table, job("store", max_error=0.2, retries=0)
    server.faults = lambda body: error(400) if "messages" in body and number(body) == 0 else None
    assert not own.run(labelled(drawn, most=4)).summary["promise"]["made"]
    server.faults = lambda body: None
    promise = own.run(labelled(drawn)).summary["promise"]
    assert (promise["made"], promise["version"]) == (True, 1)


def test_rows_that_copy_a_taught_answer_are_audited_with_it(job):
    table = rows(260, gold=45)
    table[0]["truth"] = "account"  # A slip, which its 60 copies inherit.
    table += [{"text": table[0]["text"], "truth": ""}] * 60
    result = job(max_error=0.1).run(labelled(job().draw(table, 100).table))
    assert sum(row["coficot_answer"] != truth(row) for row in accepted(result)) <= 20


def test_teaching_after_a_promise_does_not_cost_it(job):
    table = labelled(job().draw(rows(400, gold=45), 30).table)
    before = job("store", max_error=0.2).run(table).summary["promise"]
    table[-20:] = [row | {"truth": truth(row)} if not row["truth"] else row for row in table[-20:]]
    after = job("store", max_error=0.2).run(table).summary
    assert before["made"] and (after["promise"]["made"], after["promise"]["version"]) == (True, 1)
    assert "earlier run's promise" in after["notes"][0]


def test_shares_and_each_labels_quality_correct_for_the_models_bias(job):
    table = labelled(job().draw(rows(240), 120).table)
    result = job(prompt="Careless. {text}").run(table)
    summary, share = result.summary, result.summary["shares"]["billing"]
    assert share["low"] < 1 / 3 < share["high"] and share["low"] > 0.25  # The model says 0.25.
    assert sum(own["estimate"] for own in summary["shares"].values()) == pytest.approx(1)
    billing = summary["labels"]["billing"]
    assert billing["precision"]["estimate"] == 1
    assert billing["recall"]["low"] < 0.75 < billing["recall"]["high"]
    assert [(own["gold"], own["answer"]) for own in summary["confusions"]] == [TOPICS[:2]]
    gold = [row for row in result.table if row["truth"]]
    assert {(r["coficot_answer"] == r["truth"], r["coficot_status"]) for r in gold} == {
        (True, "reviewed")
    }


def test_a_ratings_mean_and_a_pairs_win_rate_are_corrected_too(job, server):
    server.reply = lambda body, seed: f"Answer: {number(body) % 3 + 3}"
    rating = job(labels=None, scale=(1, 5))
    table = rating.draw(rows(90), 60).table
    table = [r | {"truth": n % 3 + 2 if r["coficot_draw"] else ""} for n, r in enumerate(table)]
    mean = rating.run(table).summary["mean"]
    assert 2.85 < mean["low"] < 3 < mean["high"] < 3.15

    server.reply = lambda body, seed: "Answer: A"  # So every verdict is a tie.
    pair = job(labels=["A", "B"], swap=["old", "new"], prompt="A: {old} B: {new}")
    table = pair.draw([{"old": f"x{n}", "new": f"y{n}"} for n in range(40)], 30).table
    summary = pair.run([r | {"truth": "B" * bool(r["coficot_draw"])} for r in table]).summary
    assert summary["win_rate"]["B"]["low"] > 0.85 and summary["shares"]["tie"]["estimate"] == 0


def test_recall_is_promised_for_a_rare_label_from_a_draw_that_favours_it(job, server):
    topics = ("billing", *["shipping", "account"] * 6)
    server.reply = lambda body, seed: topics[number(body) % 13]
    own = job("store", min_recall="billing=0.8")
    drawn = own.draw(rows(1300, gold=130, topics=topics), 250)
    assert 150 < drawn.summary["needed"] < 300 and "15 random rows" in drawn.summary["notes"][0]
    assert not any("messages" in body for body in server.bodies)
    table = [
        row | {"truth": topics[n % 13]} if row["coficot_draw"] else row
        for n, row in enumerate(drawn.table)
    ]
    assert sum(row["truth"] == "billing" for row in table[130:]) > 1.4 * 250 / 13
    result = own.run(table)
    assert "at least 80% of the rows that are truly 'billing'" in str(result.summary["promise"])
    assert len(accepted(result)) > 0.75 * 1300


def test_a_label_that_is_missed_earns_no_promise_of_recall(job):
    table = labelled(job().draw(rows(240), 120).table)
    result = job(prompt="Careless. {text}", min_recall={"billing": 0.9}, max_error=0.2).run(table)
    assert "it needs more teaching" in result.summary["promise"]["statement"]
    assert len(accepted(result)) == 120


@pytest.mark.parametrize(
    ("given", "said"),
    [("billing", "as in fraud=0.9"), ("billing=90", "less than 1"), ("fraud=0.9", "'fraud'")],
)
def test_a_bad_goal_of_recall_is_refused(job, given, said):
    with pytest.raises(InputError, match=said):
        job(min_recall=given).draw(rows(9), 3)


def test_two_versions_are_compared_on_the_same_rows(server, printed, tmp_path):
    table = write_csv(tmp_path / "rows.csv", [{"text": row["text"]} for row in rows(60)])
    usual = "--labels", ",".join(TOPICS), "--base-url", server.url, "--gold", "truth", "--k", 2
    old, new = ("--prompt", "Careless. {text}"), ("--prompt", "Topic? {text}")
    said = printed("run", table, "--out", tmp_path / "d.csv", *usual, *new, "--draw", 60)
    assert "in that order" in " ".join(said.split())
    write_csv(table, [row | {"truth": truth(row)} for row in read_csv(tmp_path / "d.csv")[::-1]])
    said = printed("run", table, "--out", tmp_path / "old.csv", *usual, *old)
    assert "billing as shipping (5)" in said and "precision" in said
    assert "75% (53 to 89)" in (tmp_path / "old.csv.review.html").read_text()

    again = "run", table, "--out", tmp_path / "new.csv", *usual, *new, "--baseline"
    found = printed(*again, tmp_path / "old.csv", "--json")["comparison"]
    assert (found["changed"], found["fixed"], found["broken"], found["tokens"]) == (5, 5, 0, 0)
    assert found["accuracy"]["value"] == pytest.approx(5 / 60)
    assert found["changes"][0] == {"row": 12, "before": "shipping", "after": "billing"} | {
        "gold": "billing"
    }
    assert "an earlier run wrote" in printed(*again, table, status=2)
