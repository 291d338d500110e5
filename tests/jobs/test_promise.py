"""`coficot run --max-error`: gold rows, a reference model, corrections and the draw."""

import pytest

from tests.jobs.harness import (
    accepted,
    correct,
    expert,
    is_hard,
    is_wrong,
    number_of,
    read_csv,
    tickets,
    truth,
    write_csv,
)
from tests.support.mock_server import MockServer, error

GOLD = "--gold", "truth", "--max-error", 0.1


@pytest.fixture
def strong():
    """Of the same name as the first model, whose replies it must not share."""
    with MockServer(expert) as running:
        running.flags = "--set", f"escalate.base_url={running.url}"
        yield running


def with_gold(rows):
    return [row for row in rows if row["truth"]]


def error_rate(rows):
    return sum(map(is_wrong, rows)) / len(rows)


def test_gold_rows_set_a_threshold_that_the_table_obeys(run):
    ran = run(tickets(300, gold=100), *GOLD)
    promise, rows = ran.summary["promise"], ran.rows
    assert error_rate(accepted(rows)) <= 0.1 < error_rate(rows)
    above = [r for r in rows if float(r["coficot_confidence"] or 1) >= promise["threshold"]]
    assert above == accepted(rows) and promise["accepted"] == 240
    assert "at most 10% of the 240 rows" in promise["statement"]
    assert (promise["graded"], ran.summary["notes"]) == (100, [])


def test_a_model_that_is_sure_and_wrong_gets_no_promise(run, server):
    server.reply = lambda body, seed: "Answer: billing"
    assert len(accepted(run(tickets(150, gold=70)).rows)) == 150
    ran = run(tickets(150, gold=70), *GOLD)
    assert accepted(ran.rows) == with_gold(ran.rows)
    assert "more labels are unlikely" in ran.summary["promise"]["statement"]


def test_too_few_labels_promise_nothing_and_say_how_many_would_do(run, strong):
    ran = run(tickets(300, gold=12), *GOLD, *strong.flags)
    more = ran.summary["promise"]["more_labels"]
    assert accepted(ran.rows) == with_gold(ran.rows) and not strong.calls
    assert f"About {more} more" in ran.summary["promise"]["statement"]
    assert run(tickets(300, gold=12 + 2 * more), *GOLD).summary["promise"]["made"]


def test_labels_that_were_copied_to_equal_rows_are_no_evidence(run):
    given = tickets(5, gold=5)[:1] * 100 + tickets(100)[1:]
    promise = run(given, *GOLD).summary["promise"]
    assert not promise["made"] and "copies of one label" in promise["statement"]


def test_gold_at_the_top_of_the_table_earns_no_promise(run):
    given = tickets(40, gold=40) + tickets(100)[40:]
    assert "stand together" in run(given, *GOLD).summary["promise"]["statement"]


def test_an_unfinished_run_promises_nothing(run, strong):
    ran = run(tickets(300, gold=200), *GOLD, *strong.flags, "--cap-tokens", 20_000, status=1)
    assert "not finished" in ran.summary["promise"]["statement"]
    assert accepted(ran.rows) == with_gold(ran.rows) and not strong.calls


def test_what_the_threshold_rejects_is_escalated_and_stays_outside_the_promise(run, server, strong):
    given = tickets(300, gold=100)
    alone, calls = run(given, *GOLD), len(server.calls)
    ran = run(given, *GOLD, *strong.flags)
    assert ran.summary["promise"] == alone.summary["promise"]
    assert accepted(ran.rows) == accepted(alone.rows)
    assert sorted(map(number_of, strong.bodies)) == [
        n for n in range(300) if is_hard(n) and not given[n]["truth"]
    ]
    assert (error_rate(ran.rows), len(server.calls)) == (0, calls)


def test_with_no_gold_the_promise_is_of_agreeing_with_the_stronger_model(run, strong):
    ran = run(tickets(300), "--max-error", 0.1, "--reference-rows", 100, *strong.flags)
    promise = ran.summary["promise"]
    assert (promise["against"], promise["graded"], promise["accepted"]) == ("escalate", 100, 240)
    assert "not of being right" in promise["statement"]
    assert (ran.summary["review"], error_rate(ran.rows)) == (0, 0)
    asked = [*map(number_of, strong.bodies)]
    assert len(asked) == len(set(asked)) == promise["graded_accepted"] + 60


def test_a_reference_that_fails_confirms_nothing(run, strong):
    strong.faults = lambda body: error(400) if number_of(body) % 3 == 0 else None
    ran = run(tickets(90), "--max-error", 0.1, "--concurrency", 2, *strong.flags, status=1)
    assert not ran.summary["promise"]["made"]
    assert "no answer on 30 of its 90" in ran.summary["notes"][0]
    assert [int(row["id"]) % 3 != 0 for row in accepted(ran.rows)] == [True] * 60


def test_corrections_replace_answers_and_never_move_the_threshold(run, tmp_path):
    given = tickets(300, gold=100)
    before = run(given, *GOLD)
    correct(before, truth)
    after = run(given, *GOLD, "--embedder", "none")  # Or they would teach.
    assert after.summary["promise"] == before.summary["promise"]
    assert (error_rate(after.rows), after.summary["review"]) == (0, 0)
    assert (after.rows[4]["coficot_status"], after.rows[4]["coficot_confidence"]) == (
        "reviewed",
        "",
    )

    reworded = run(given[:5][::-1], "--prompt", "Sort this: {text}", "--keep-corrections")
    assert reworded.rows[0]["coficot_status"] == "reviewed"
    assert "match no row of this table" in reworded.summary["notes"][0]


def test_a_correction_must_be_a_valid_answer(run, tmp_path):
    file = correct(run(tickets(5)), lambda n: "weather", tmp_path / "mine.json")
    assert "row 5 the answer 'weather'" in run(tickets(5), "--corrections", file, status=2).err
    file.write_text('{"format": 2, "corrections": []}')
    assert "not a format 1" in run(tickets(5), "--corrections", file, status=2).err


def test_a_draw_marks_random_rows_and_only_those_count(run, server, tmp_path):
    given = [{"id": row["id"], "text": row["text"]} for row in tickets(300)]
    first = run(given, "--gold", "truth", "--draw", 40, out="first.csv")
    assert "may hold labels" in run(given, *GOLD, "--draw", 9, out="first.csv", status=2).err
    rows = run(first.path, *GOLD, "--draw", 100, out="second.csv").rows
    assert not server.calls
    assert sorted(int(row["coficot_draw"]) for row in rows if row["coficot_draw"]) == [
        *range(1, 101)
    ]
    for old, new in zip(read_csv(first.path), rows, strict=True):
        assert old["coficot_draw"] in ("", new["coficot_draw"])

    for n, row in enumerate(rows):
        row["truth"] = truth(n) if row["coficot_draw"] or is_hard(n) else ""
    summary = run(write_csv(tmp_path / "labelled.csv", rows), *GOLD).summary
    assert (summary["promise"]["made"], summary["promise"]["graded"]) == (True, 100)


def test_with_no_declared_type_gold_is_compared_as_samples_are(run, server):
    server.reply = lambda body, seed: "The answer is $1,250."
    golds = ("1250", "1,250.00", "125")
    given = [{"text": f"How much is item {n}?", "truth": gold} for n, gold in enumerate(golds)]
    accuracy = run(given, "--gold", "truth", labels=None).summary["accuracy"]
    assert accuracy["value"] == pytest.approx(2 / 3)
