"""Inputs that invite a wrong value, through the command line. The verdicts are model-labelled."""

import csv
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.mock_server import Dialect, MockServer, by_seed

CASES = [*map(json.loads, Path(__file__).with_name("typed_cases.jsonl").read_bytes().splitlines())]
PEOPLE = [(1, "Ada", "Oslo"), (2, "Bo", "Bergen"), (3, "Cy", "Oslo")]


def flags(settings, folder):
    for name, value in settings.items():
        if name == "database":
            with closing(sqlite3.connect(value := folder / "p.sqlite")) as database, database:
                database.execute("CREATE TABLE p(id INTEGER, name TEXT, city TEXT)")
                database.executemany("INSERT INTO p VALUES (?, ?, ?)", PEOPLE)
        yield f"--{name.replace('_', '-')}"
        if isinstance(value, list):
            yield ",".join(map(str, value))
        elif value is not True:
            yield json.dumps(value) if isinstance(value, dict) else value


def serving(*replies):
    return MockServer(by_seed(*replies), dialect=Dialect(refuses=("response_format",)))


@pytest.mark.parametrize("case", [c for c in CASES if "replies" in c], ids=lambda c: c["kind"])
def test_a_settled_result_is_right(coficot, tmp_path, case):
    with serving(*case["replies"]) as server:
        given = flags(case["settings"], tmp_path)
        status, out, err = coficot("solve", "Do it.", "--json", "--base-url", server.url, *given)

    if not out:
        assert case.get("or_review") and status == 2, err
    elif (trace := json.loads(out))["unsettled"]:
        assert case.get("or_review")
    else:
        assert trace["value"] in case["accept"]


@pytest.mark.parametrize("case", [c for c in CASES if "file" in c], ids=lambda c: c["kind"])
def test_a_file_keeps_its_rows(coficot, tmp_path, case):
    file, out = tmp_path / f"in{case['file']['name']}", tmp_path / "out.csv"
    file.write_text(case["file"]["text"], encoding="utf-8")
    with serving("Answer: a") as server:
        status, _, err = coficot(
            "run", file, "--out", out, "--labels", "a,b", "--base-url", server.url, *case["flags"]
        )

    if status:
        assert case.get("or_refused") and status == 2, err
    else:
        with out.open(encoding="utf-8-sig", newline="") as table:
            assert len([*csv.DictReader(table)]) == case.get("rows")
