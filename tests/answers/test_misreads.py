"""Inputs that other tools misread, through `coficot eval`. The verdicts are model-labelled."""

import json
from pathlib import Path

import pytest

from tests.support.mock_server import MockServer, Say, in_turn

CASES = [*map(json.loads, Path(__file__).with_name("misreads.jsonl").read_bytes().splitlines())]


@pytest.fixture(scope="module")
def server():
    with MockServer() as running:
        yield running


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_the_verdict(printed, server, tmp_path, case):
    row = {"question": case["question"], "answer": case["gold"], "choices": case.get("choices")}
    file = case.get("file", {"name": "one.jsonl", "text": json.dumps(row)})
    (tmp_path / file["name"]).write_text(file["text"], encoding="utf-8")
    replies = case.get("replies", [case["reply"]])
    finish = "length" if case.get("truncated") else "stop"
    server.reply = in_turn(*(Say(reply, finish=finish) for reply in replies))

    summary = printed(
        *("eval", tmp_path / file["name"], "--out", tmp_path / "run", "--json"),
        *("--base-url", server.url, "--strategy", "vote", "--k", len(replies)),
    )

    assert summary["strategies"]["vote"]["accuracy"] == case["correct"]
    assert case.get("prompt_must_hold", "") in server.bodies[-1]["messages"][-1]["content"]
