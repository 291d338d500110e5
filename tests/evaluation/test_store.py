"""The run directory: its exports, and a store on a full disk, damaged, or not ours."""

import csv
import json
import resource
import sqlite3
from contextlib import closing
from dataclasses import asdict
from importlib.metadata import version

import pytest

from coficot.errors import CoficotError
from coficot.evaluation.data import load_dataset, read_pool
from coficot.evaluation.store import open_run
from coficot.method.prompts import Prompts
from tests.evaluation.harness import (
    assert_accounted_for,
    delivered,
    figures,
    model,
    start,
    write_quiz,
)
from tests.support.mock_server import MockServer, error


def alter(out, statement):
    with closing(sqlite3.connect(out / "run.sqlite")) as connection, connection:
        connection.execute(statement)


def test_the_manifest_says_what_the_run_was_made_of(evaluate, quiz, out, server):
    evaluate("--strategy", "vote:temperature=0.5", "--sample", 2)
    manifest = json.loads((out / "manifest.json").read_text())
    assert (manifest["model"]["model"], manifest["servers"]) == ("mock", [server.url])
    assert manifest["dataset_sha256"] == load_dataset(quiz).sha256
    assert (manifest["dataset_size"], manifest["questions"]) == (6, 2)
    assert (manifest["version"], manifest["prompts"]) == (
        version("coficot"),
        Prompts().model_dump(),
    )
    assert manifest["strategies"]["vote:temperature=0.5"]["temperature"] == 0.5


def test_no_key_reaches_the_directory_or_the_screen(evaluate, out, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-hush-1")
    faults = [error(500, "Bad key sk-hush-1")]
    with MockServer(model, api_key="sk-hush-1", faults=faults) as server:
        secrets = "--base-url", f"{server.url}?key=hush-2", "--set", "headers.X-Key=hush-3"
        ran = evaluate(*secrets, "--strategy", "vote", status=1)
    assert (ran["vote"]["finished"], ran["vote"]["errors"]) == (5, 1)
    with open_run(out) as run:
        stored = repr([run.manifest, *run.results()])
    files = b"".join(path.read_bytes() for path in out.iterdir())
    assert "hush" not in ran.out + ran.err + stored + files.decode("latin-1")


def test_exports_agree_and_keep_text_as_text(evaluate, server, out, tmp_path):
    said = ["=cmd|' /C calc'!A0", "@SUM(A1)", "-3", 'a, "b" é \x1b[2J \ud83d']
    server.reply = lambda body, seed: f"<{said[int(body['messages'][0]['content'][1])]}>"
    quiz = tmp_path / "odd.jsonl"
    quiz.write_text("".join(json.dumps({"question": f"+{n}\nWhy?"}) + "\n" for n in range(4)))
    label = "cot:label=[red]x\x1b[2J"
    arguments = "--strategy", label, "--kind", "text", "--set", "answer_pattern=<(.*)>"
    shown = evaluate(*arguments, sources=[quiz], as_json=False)
    assert "[red]x" in shown.out
    assert "\x1b" not in shown.out + shown.err

    records = [json.loads(line) for line in (out / "results.jsonl").read_text().splitlines()]
    with (out / "results.csv").open(encoding="utf-8-sig", newline="") as sheet:
        rows = list(csv.DictReader(sheet))
    assert [record["answer"] for record in records[:3]] == said[:3]
    assert [row["answer"] for row in rows] == [
        f"'{said[0]}",
        f"'{said[1]}",
        "-3",
        records[3]["answer"],
    ]
    assert records[3]["answer"].startswith('a, "b" é')
    assert rows[0]["question"] == "'+0\nWhy?"


def test_the_pool_holds_the_first_samples_with_their_scores(evaluate, out):
    ran = evaluate("--strategy", "cot,vote,paper", "--pool", "--seeds", 2, "--limit", 2)
    pool = list(read_pool(out / "pool.jsonl.gz"))
    assert [(entry.problem.id, entry.problem.answer) for entry in pool] == [
        ("q0", "0"),
        ("q1", "2"),
    ]
    samples = [sample for entry in pool for sample in entry.samples]
    assert len({sample.text for sample in samples}) == 2 * 2 * 6
    assert sum(sample.tokens for sample in samples) == ran["vote"]["tokens"] * 4
    assert all(s.score is not None and s.text.endswith(f"is {s.answer}.") for s in samples)


# So that the disk fills at different points of a call's life.
@pytest.mark.parametrize("size", [600_000, 612_000, 640_000])
def test_a_full_disk_stops_the_run_and_hides_no_call(evaluate, quiz, out, server, size):
    def shrink_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    write_quiz(quiz, 40)
    arguments = "--strategy", "vote", "--k", 6, "--concurrency", 1
    with start(
        quiz, "--out", out, "--base-url", server.url, *arguments, preexec_fn=shrink_the_disk
    ) as process:
        said = process.communicate()[1]
    assert process.returncode == 1
    assert "free some disk space" in said
    assert "Traceback" not in said
    assert 2 < len(server.calls) < 40
    with open_run(out) as run:
        assert_accounted_for(asdict(run.summary().paid), server)
    resumed = evaluate(*arguments)
    assert_accounted_for(resumed.summary["paid"], server)
    assert resumed["vote"]["finished"] == 40
    assert len(server.calls) <= 41


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data[: len(data) // 2],
        lambda data: b"\xff" * 100 + data[100:],
        lambda data: data[: 4096 * 3] + bytes(4096 * 6) + data[4096 * 9 :],
    ],
    ids=["cut", "header", "pages"],
)
def test_a_damaged_store_is_named_and_left_as_it_is(evaluate, out, server, spoil):
    evaluate("--strategy", "vote", "--limit", 4)
    store = out / "run.sqlite"
    store.write_bytes(spoiled := spoil(store.read_bytes()))
    assert "is damaged" in evaluate("--strategy", "vote", status=1).err
    assert (store.read_bytes(), len(server.calls)) == (spoiled, 4)
    with pytest.raises(CoficotError, match="is damaged"), open_run(out) as run:
        run.summary()


def test_a_store_that_lost_its_format_is_damaged_and_not_newer(evaluate, out):
    evaluate("--strategy", "cot")
    alter(out, "DELETE FROM meta")
    assert "is damaged" in evaluate("--strategy", "cot", status=1).err


def test_a_damaged_record_is_made_again_and_only_it_is_paid_for(evaluate, out, server):
    first = evaluate("--strategy", "vote")
    alter(out, "UPDATE results SET trace = substr(trace, 1, 50)")
    alter(out, "UPDATE calls SET reply = substr(reply, 2) WHERE rowid = 3")
    with pytest.raises(CoficotError, match="makes it anew"), open_run(out) as run:
        list(run.results())
    again = evaluate("--strategy", "vote")
    assert "to be made again: 7" in again.err
    assert figures(again.summary) == figures(first.summary)
    assert delivered(server).total() == 6 * 6 + 1


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE meta SET value = 2 WHERE name = 'format'", "has format 2"),
        ("ALTER TABLE calls RENAME TO customers", "not a coficot run store"),
    ],
)
def test_a_newer_or_foreign_database_is_refused_untouched(evaluate, out, statement, message):
    evaluate("--strategy", "cot", "--limit", 1)
    alter(out, statement)
    before = (out / "run.sqlite").read_bytes()
    assert message in evaluate(status=2).err
    assert (out / "run.sqlite").read_bytes() == before


def test_an_open_run_does_not_change_under_its_reader(evaluate, out):
    evaluate("--strategy", "cot", "--limit", 2)
    with open_run(out) as run:
        evaluate("--strategy", "vote")
        assert [result.strategy for result in run.results()] == ["cot", "cot"]
