"""The labelling server, asked as its page asks it."""

import html
import json
import shutil
import socket
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from coficot.labelling.learning_curve import has_levelled
from tests.jobs.harness import read_csv, write_csv
from tests.labelling.harness import Labelling, messages, truth
from tests.solver.test_docs import commands
from tests.support.mock_server import error


def answered(own, by="model"):
    own.ask("answer", by=by)
    return own.settled()["answers"]


def test_it_answers_only_its_own_page(labelling):
    own = labelling(3)
    address, _, token = own.url.partition("?token=")
    assert address.startswith("http://127.0.0.1:")
    with urlopen(own.url) as page:
        assert "default-src 'none'" in html.unescape(page.read().decode())
    for status, request in (
        (403, Request(address)),
        (403, Request(f"{address}?token=%C3%A9")),
        (403, Request(f"{address}api/status?token={token}", b"{}")),
        (403, Request(f"{address}api/status", b"{}", {"X-Token": token, "Origin": "null"})),
        (400, Request(f"{address}api/decide", b"[", {"X-Token": token})),
    ):
        with pytest.raises(HTTPError) as refused:
            urlopen(request)
        assert refused.value.code == status
        refused.value.close()
    wrong = {"tab": "teach", "step": "teach", "id": "x"}
    assert "no such row" in own.ask("decide", rows=[9], answer="billing", **wrong)["problem"]
    assert "one of the labels" in own.ask("decide", rows=[1], answer="joke", **wrong)["problem"]


def test_a_port_in_use_is_a_clear_error(tmp_path, printed):
    table = write_csv(tmp_path / "in.csv", messages(3))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        options = "--prompt", "{text}", "--port", taken.getsockname()[1]
        assert "--port" in printed("label", table, "--out", tmp_path / "o.csv", *options, status=2)


def test_a_skipped_audit_row_counts_as_wrong_and_an_undone_one_is_asked_again(labelling):
    own = labelling(
        200, "--gold", "absent", reply=lambda body, _: f"Answer: {truth(str(body['messages']))}"
    )
    answered(own)
    card = own.ask("audit", tab="audit", limit=0.2)["card"]
    assert (card["answer"], card["candidates"], card["confidence"]) == (None, [], None)
    assert own.ask("show", tab="review", row=card["row"])["card"]["step"] == "audit"
    assert own.ask("find", text=card["name"])["found"]["rows"][0]["answer"] is None
    own.ask("decide", tab="audit", rows=[card["row"]], answer=None, step="audit", id="skip")
    rows = own.label("audit", 60)

    own.ask("undo", id=f"audit{rows[4]}")
    assert own.settled()["audit"]["promise"]["graded"] == 5
    assert own.label("audit", 1) == [rows[4]]
    other = truth(f"#{rows[0]}")
    own.ask("decide", tab="review", rows=rows[:1], answer=other, step="review", id="later")
    promise = own.run()["promise"]
    assert (promise["made"], promise["graded"], promise["graded_errors"]) == (True, 61, 1)
    table = read_csv(own.folder / "out.csv")
    assert table[card["row"] - 1]["coficot_review"] == "true"
    assert table[rows[0] - 1]["coficot_answer"] == other


def test_taught_rows_become_examples_and_audited_ones_never_do(labelling):
    own = labelling(60)
    taught = own.label("teach", 6)
    answered(own)
    own.ask("audit", tab="audit", limit=0.2)
    audited = own.label("audit", 10)
    own.server.calls.clear()
    own.run("--temperature", 0.5)
    examples = json.dumps([call.body.get("messages", [])[:-1] for call in own.server.calls])
    texts = [row["text"] + "\\" for row in messages(60)]
    shown = {
        n + 1 for n, text in enumerate(texts) if text in examples or text[:-1] + '"' in examples
    }
    assert shown and shown <= {*taught} and not shown & {*audited}


def test_a_row_taught_after_the_draw_stays_among_those_that_the_audit_speaks_for(labelling):
    own = labelling(200, reply=lambda body, _: f"Answer: {truth(str(body['messages'][-1]))}")
    answered(own)
    own.ask("audit", tab="audit", limit=0.2)
    own.label("audit", 40)
    before = own.settled()["audit"]["promise"]
    own.label("teach", 10)
    assert own.run()["promise"]["accepted"] == before["accepted"] == 200


def test_with_no_model_to_reach_the_learner_alone_earns_a_promise(labelling):
    own = labelling(400)
    own.label("teach", 40)
    own.settled()
    own.server.faults = lambda _: error(401)
    failed = answered(own)
    assert failed["by"] is None and failed["activity"]["error"]
    assert answered(own, "learner")["by"] == "the learner alone"
    own.ask("audit", tab="audit", limit=0.3)
    own.label("audit", 60)
    assert own.settled()["audit"]["promise"]["made"]
    assert "at most 30%" in " ".join(own.ask("write")["lines"])


def test_after_a_run_the_page_opens_on_its_doubts_with_no_call(labelling):
    own = labelling(40)
    doubts = own.run()["review"]
    paid = own.server.ledger.calls
    own.start()
    assert len(own.label("review", 99)) == doubts > 0
    assert own.server.ledger.calls == paid and own.run()["review"] == 0


def test_a_trial_measures_the_cost_and_answers_nothing_else(labelling):
    own = labelling(100, "--set", "price_input=1", "--set", "price_output=2")
    assert own.settled()["answers"]["guess"]["cost"] > 0 == own.server.ledger.calls
    measured = answered(own, "trial")["measured"]
    assert (measured["sampled"], measured["left"]) == (30, 70)


def test_teaching_has_stopped_paying_once_the_curve_is_flat():
    rising = [(n, 0.4 + n / 500) for n in range(30, 200)]
    flat = [(n, 0.8 + 0.01 * (n % 2)) for n in range(200, 320)]
    assert not has_levelled(rising, 3) and not has_levelled(flat[:20], 3)
    assert has_levelled(rising + flat, 3) and not has_levelled(rising + flat, 200)


def test_a_promise_outlasts_a_review_a_new_order_and_a_reworded_prompt(labelling):
    rows = messages(300)
    own = labelling(rows := [*rows, *rows[:100]])
    own.label("teach", 35)
    answered(own)
    own.ask("audit", tab="audit", limit=0.2)
    own.label("audit", 100)
    promise = own.settled()["audit"]["promise"]
    assert promise["made"] and promise["graded"] > 100  # An equal row is not asked twice.
    own.label("review", 5)
    own.kill()
    write_csv(own.folder / "in.csv", rows[::-1])
    later = own.run()["promise"]
    assert later["made"] and later["graded"] == promise["graded"]
    assert later["accepted"] >= promise["accepted"]
    assert own.run("--prompt", "Mood? {text}")["promise"] is None
    reworded = own.run("--prompt", "Which topic? {text}", "--keep-corrections")["promise"]
    assert reworded["graded"] == promise["graded"] and reworded["version"] > 1


def test_the_manuals_command_serves_the_example(tmp_path):
    (command,) = commands("labelling.md")
    shutil.copy(command[1], tmp_path / "in.csv")
    own = Labelling(tmp_path, [*command[2:4], "--embedder", "none"])
    try:
        own.start()
        assert own.ask("find", stage="gold")["found"]["total"] > 0
    finally:
        own.kill()
