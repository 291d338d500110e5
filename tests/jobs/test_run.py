"""`coficot run`: its columns, what it pays for, and what goes wrong."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.evaluation.harness import assert_accounted_for, delivered, wait_until
from tests.jobs.harness import (
    accepted,
    expert,
    is_hard,
    is_wrong,
    model,
    number_of,
    read_csv,
    start,
    tickets,
    write_csv,
)
from tests.support.mock_server import MockServer, error


def test_each_row_gets_its_answer_and_the_doubtful_ones_are_marked(run, server):
    ran = run(given := tickets(20), "--set", "price_input=1", "--set", "price_output=1")
    rows, hard = ran.rows, [n for n in range(20) if is_hard(n)]
    assert [{name: row[name] for name in given[0]} for row in rows] == given
    assert [n for n, row in enumerate(rows) if row["coficot_review"] == "true"] == hard
    assert [n for n, row in enumerate(rows) if row["coficot_runner_up"]] == hard
    assert not any(map(is_wrong, accepted(rows)))
    assert sum(int(row["coficot_tokens"]) for row in rows) == server.ledger.total_tokens
    assert sum(float(row["coficot_cost"]) for row in rows) == pytest.approx(
        ran.summary["paid_cost"]
    )
    assert [ran.summary[name] for name in ("rows", "accepted", "review")] == [20, 16, 4]
    shown = run(given, as_json=False).out
    assert "16 accepted, 4 to review" in shown and "Ticket #4." in shown


def test_equal_rows_and_moved_rows_are_paid_for_once(run, server):
    given = tickets(5)
    rows = run(given * 300).rows
    assert len(rows) == 1500 and {row["coficot_answer"] for row in rows[::5]} == {"billing"}
    calls = len(server.calls)
    assert run(given[::-1]).rows == rows[4::-1]
    assert (len(server.calls), set(delivered(server).values())) == (calls, {1})


def test_users_code_sees_the_row_but_not_its_gold_and_samples_are_still_shared(
    run, server, tmp_path
):
    (mine := tmp_path / "mine.py").write_text(
        "async def by_row(run):\n"
        "    row = run.prompts.task.row\n"
        "    assert set(row) == {'id', 'text'}\n"
        "    await run.sample(int(row['id']))\n"
    )
    given = [{"id": n, "text": "Ticket #0.", "truth": ""} for n in (3, 1, 2)]
    rows = run(given, "--strategy", f"{mine}:by_row", "--gold", "truth").rows
    three, one, two = (float(row["coficot_confidence"]) for row in rows)
    assert one < two < three
    assert delivered(server).total() == 3


def test_it_resumes_after_a_kill(run, server, tmp_path):
    table, server.latency = write_csv(tmp_path / "tickets.csv", tickets(200)), 0.05
    with start(table, tmp_path / "out.csv", "--base-url", server.url) as process:
        wait_until(lambda: len(server.calls) > 60, process)
        process.kill()
    assert not (tmp_path / "out.csv").exists()
    server.latency = 0
    resumed = run(table)
    assert_accounted_for(resumed.summary["paid"], server)
    paid_twice = delivered(server).total() - len(delivered(server))
    assert paid_twice <= 3 * resumed.summary["paid"]["unconfirmed_calls"] <= 3 * 20
    assert resumed.rows == run(table, out="fresh.csv").rows


def test_ray_workers_give_the_same_table(run, server, tmp_path):
    pytest.importorskip("ray")
    from tests.evaluation.ray_head import ray_cluster

    table, out = write_csv(tmp_path / "tickets.csv", tickets(30)), tmp_path / "ray.csv"
    with ray_cluster() as (address, environment):
        cluster = "--ray", address, "--workers", 2, "--base-url", server.url
        with start(table, out, *cluster, env=environment) as process:
            said = process.communicate(timeout=180)[1]
    assert process.returncode == 0, said
    assert read_csv(out) == run(table).rows


def test_a_row_that_fails_is_marked_and_the_rest_go_on(run, server):
    given = tickets(8)
    given[6]["text"] = " "
    server.faults = lambda body: error(400, "=No.") if number_of(body) == 2 else None
    ran = run(given, status=1)
    marks = {n: (r["coficot_status"], r["coficot_review"]) for n, r in enumerate(ran.rows)}
    assert (marks[1], marks[2], marks[6]) == (
        ("answered", "false"),
        ("failed", "true"),
        ("empty", "true"),
    )
    assert "=No" in ran.rows[2]["coficot_error"] and not ran.rows[2]["coficot_answer"]
    assert "1 row failed" in ran.err
    server.faults = lambda body: None
    assert run(given).rows[2]["coficot_answer"] == "account"


def test_a_reply_outside_the_labels_is_no_answer(run, server):
    server.reply = lambda body, seed: "Answer: weather"
    (row,) = run(tickets(1)).rows
    assert (row["coficot_answer"], row["coficot_review"]) == ("", "true")
    assert row["coficot_status"] == "unanswered"


def test_a_cap_stops_the_run_and_the_table_says_what_is_left(run, server):
    ran = run(tickets(100), "--cap-tokens", 2000, status=1)
    left = [row for row in ran.rows if row["coficot_status"] == "not_tried"]
    assert 1500 < server.ledger.total_tokens <= 2000
    assert len(left) == ran.summary["statuses"]["not_tried"] > 50 and not accepted(left)
    assert run(tickets(100)).summary["statuses"]["answered"] == 100
    assert set(delivered(server).values()) == {1}


def test_an_estimate_covers_the_real_cost_and_wastes_nothing(run, server):
    given = tickets(200) * 2
    ran = run(given, "--estimate")
    tokens, sampled = ran.summary["tokens"], server.ledger.total_tokens
    assert (ran.summary["left"], ran.path.exists()) == (170, False)
    assert "170 different rows" in run(given, "--estimate", as_json=False).out
    run(given)
    assert tokens["low"] < server.ledger.total_tokens - sampled < tokens["high"] < 2 * tokens["low"]
    assert set(delivered(server).values()) == {1}


def test_an_object_gets_a_column_and_a_confidence_for_each_field(run, server, tmp_path):
    def booking(body, seed):
        return json.dumps({"guest": {"name": "=Ann"}, "people": 2 + (seed % 6 == 0), "tags": ["a"]})

    server.reply = booking
    (schema := tmp_path / "schema.json").write_text('{"type": "object"}')
    given = [
        {"text": "Ticket #1.", "truth": '{"people": 2}'},
        {"text": "#2", "truth": '{"people": 3}'},
        {"text": "#3", "truth": ""},
    ]
    arguments = "--schema", schema, "--strategy", "vote", "--gold", "truth"
    ran = run(given, *arguments, labels=None)
    _, gold, row = ran.rows
    assert (gold["coficot_answer.people"], gold["coficot_answer.tags"]) == ("3", '["a"]')
    assert [row[f"coficot_answer.{path}"] for path in ("guest.name", "people", "tags")] == [
        "'=Ann",
        "2",
        '["a"]',
    ]
    assert float(row["coficot_confidence.people"]) < float(row["coficot_confidence.tags"])
    assert ran.summary["accuracy"]["value"] == 0.5


def test_a_rating_is_a_number_and_is_right_within_an_eighth_of_the_scale(run, server):
    server.reply = lambda body, seed: f"Answer: {4 + (seed % 3 == 0)}"
    given = [{"text": f"Ticket #{n}.", "truth": gold} for n, gold in enumerate(("", 4, 5))]
    arguments = "--scale", "1:5", "--gold", "truth", "--set", "settled_confidence=0.99"
    ran = run(given, *arguments, "--strategy", "vote", labels=None, out="out.jsonl")
    assert json.loads(ran.path.read_text().splitlines()[0])["coficot_answer"] == 4.333
    assert ran.summary["accuracy"]["value"] == 0.5


def test_two_replies_are_judged_in_both_orders(run, server):
    def judge(body, seed):
        prompt = body["messages"][-1]["content"]
        return f"Answer: {'B' if 'B: good' in prompt else 'A'}"

    server.reply = judge
    given = [{"x": "bad", "y": "good"}, {"x": "good", "y": "bad"}, {"x": "so-so", "y": "fair"}]
    arguments = "--prompt", "A: {x} B: {y}", "--swap", "x,y"
    assert "the two orders disagree" in run(given, *arguments, labels=None, as_json=False).out
    rows = run(given, *arguments, labels=None).rows
    assert [(row["coficot_answer"], row["coficot_review"]) for row in rows] == [
        ("B", "false"),
        ("A", "false"),
        ("tie", "true"),
    ]


def test_without_a_promise_unsettled_rows_are_escalated(run):
    with MockServer(expert) as strong:
        rows = run(tickets(10), "--set", f"escalate.base_url={strong.url}").rows
    assert [n for n, row in enumerate(rows) if row["coficot_status"] == "escalated"] == [4, 9]
    assert not any(map(is_wrong, rows))


def test_a_cost_that_lacks_a_models_prices_is_warned_of(run, server, coficot):
    flags = "--escalate", "big", "--set", "price_input=1", "--set", "price_output=1"
    assert "leaves out `escalate`" in run(tickets(1), *flags).err
    assert (
        "leaves out `escalate`"
        in coficot("solve", "Ticket #1", "--base-url", server.url, *flags)[2]
    )


def test_a_config_may_hold_the_prompt_and_braces_may_be_text(coficot, tmp_path):
    (config := tmp_path / "job.toml").write_text('prompt = "{{x}} { Text }"\nlabels = "billing,b"')
    table = write_csv(tmp_path / "in.csv", [{"text": "Ticket #0 {id} \\1"}])
    with MockServer(model) as server:
        arguments = "--config", config, "--base-url", server.url, "--out", tmp_path / "out.csv"
        assert not coficot("run", table, *arguments)[0]
    assert "{x} Ticket #0 {id} \\1" in server.bodies[0]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("--prompt", "About {body}?"), "no column named 'body'"),
        (("--prompt", "About {{text}}?"), "must name a column"),
        (("--prompt", 'As {"a": 1}: {text}'), "lone brace"),
        (("--prompt", "{text} {truth}", "--gold", "truth"), "shows the gold column"),
        (("--gold", "label"), "no column named 'label'"),
        (("--gold", "id"), "row 2: '000' is not one of the labels"),
        (("--max-error", 0.05), "give --gold"),
        (("--max-error", 5, "--gold", "truth"), "max_error"),
        (("--swap", "text,id"), "`swap` names 'id'"),
        (("--out", "answers.docx"), "not in a known format"),
        (("--corrections", "absent.json"), "does not exist"),
        (("--cap-money", 1), "needs prices"),
    ],
)
def test_bad_input_is_refused_before_any_call(run, server, tmp_path, arguments, complaint):
    assert complaint in run(tickets(3), *arguments, status=2).err
    assert not server.calls
    assert [path.name for path in tmp_path.iterdir()] == ["tickets.csv"]


def test_the_table_and_earlier_answers_are_never_overwritten(run):
    assert "would overwrite" in run(tickets(3), out="tickets.csv", status=2).err
    first = run(tickets(3))
    assert "already has the column" in run(first.path, out="again.csv", status=2).err
    row = run(first.path, "--prefix", "second_", out="again.csv").rows[0]
    assert row["coficot_answer"] == row["second_answer"] == "billing"


def test_an_output_that_a_person_has_edited_is_kept(run, tmp_path):
    out = run(tickets(3)).path
    assert not run(tickets(4)).summary["notes"]
    out.write_text("An afternoon's work.")
    (note,) = run(tickets(4)).summary["notes"]
    (copy,) = tmp_path.glob("out.csv.coficot/edited-*")
    assert copy.read_text() == "An afternoon's work." and str(copy) in note


def test_the_guide_and_the_readme_run_as_written(tmp_path, monkeypatch, printed):
    def team(text):
        return "delivery" if "parcel" in text else "billing"

    def fill_in(name, mark):
        rows = read_csv(tmp_path / name)
        write_csv(tmp_path / name, [r | {"team": team(r["text"])} if r[mark] else r for r in rows])

    root = Path(__file__).parents[2]
    (tmp_path / "examples").symlink_to(root / "examples")
    (tmp_path / "job.toml").symlink_to(root / "examples/messages.toml")
    texts = [f"{('Where is parcel', 'Send invoice')[n % 2]} {n}" for n in range(400)]
    write_csv(tmp_path / "mine.csv", [{"text": text} for text in texts])
    monkeypatch.chdir(tmp_path)
    guide = (root / "docs/guides/label.md").read_text().replace("\\\n", "")
    lines = [[*shlex.split(line), "--json"] for line in re.findall(r"^coficot (.*)", guide, re.M)]
    first, suggest, taught, draw, audited = lines
    with MockServer(lambda body, seed: team(body["messages"][-1]["content"][-30:])) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        assert printed(*first)["statuses"]["answered"] == 12
        printed(*suggest)
        fill_in("taught.csv", "coficot_suggest")
        before = printed(*taught)
        printed(*draw)
        fill_in("audited.csv", "coficot_draw")
        after = printed(*audited)
        names = {}
        exec(re.search(r"```python\n(.*?)```", (root / "README.md").read_text(), re.S)[1], names)
    assert before["statuses"]["learned"] > 200
    assert after["promise"]["made"] and after["paid"] == before["paid"]
    assert len(names["labelled"]["coficot_answer"].dropna()) == 12


def test_a_member_that_is_down_is_named_with_the_rows_that_lacked_it(run, server):
    server.faults = lambda body: error(503, "Busy.") if body["model"] == "b" else None
    summary = run(tickets(4), "--panel", "a,b,c").summary
    assert summary["model"] == "a, b, c"
    assert any("rows: The member b is left out" in note for note in summary["notes"])
    assert "the same command tries it again" in summary["notes"][-1]
    server.faults = lambda body: None
    assert not any("left out" in n for n in run(tickets(4), "--panel", "a,b,c").summary["notes"])
