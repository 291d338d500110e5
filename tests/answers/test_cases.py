"""The kinds of misgrading that users of other tools report. The cases are model-labelled."""

import json
from pathlib import Path

import pytest

from coficot.answers import AnswerReader, matches

CASES = list(map(json.loads, Path(__file__).with_name("cases.jsonl").read_bytes().splitlines()))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["text"][-30:])
async def test_grading(case):
    reader = AnswerReader(case["kind"])
    answer = await reader.read(case["text"])
    assert matches(answer.key, await reader.gold_key(case["answer"])) == case["correct"]
