"""One grader: `run` and `eval` give the same replies the same grades."""

import csv
import json
import sqlite3
from contextlib import closing
from itertools import cycle

import pytest

from coficot import InputError, Task
from coficot.solver import Settings
from coficot.solver.grading import Grader
from tests.support.mock_server import MockServer

BOOKING = {
    "type": "object",
    "properties": {
        "people": {"type": "integer"},
        "day": {"type": ["string", "null"]},
        "summary": {"type": "string"},
    },
    "required": ["people"],
}
LONG = "They would like a table by the window"


def grader(task=None, **settings):
    return Grader(task or Task.ask("How far is it?"), Settings.of(settings))


@pytest.mark.parametrize(
    ("settings", "gold", "right", "wrong"),
    [
        ({}, "5 km", ["5", "5000 m"], ["5 m", None]),
        ({"labels": ["Spam", "ham"]}, "spam.", ["Spam"], ["ham"]),
        ({"labels": ["10:30", "10:30:00"]}, "10:30", ["10:30"], ["10:30:00"]),
        ({"labels": ["a", "b"], "multi_label": True}, "b; a", ['["a", "b"]'], ['["a"]', "[]"]),
        ({"labels": "0,1,10"}, "1.0", ["1"], ["10", "0"]),
        ({"labels": "01,02", "multi_label": True}, "2", ['["02"]'], ['["01"]']),
        ({"labels": 'yes, "yes, but", no'}, "Yes, but", ["yes, but"], ["yes"]),
        ({"labels": '["yes, but", "no"]'}, "yes, but", ["yes, but"], ["no"]),
        ({"scale": [1, 5]}, "4", ["4", "3.5", "4.333"], ["3.499", "5"]),
        ({"scale": [1, 5]}, "3.5", ["3", "4"], ["4.01"]),
        (
            {"schema": BOOKING, "vote_on": ["day"]},
            json.dumps({"day": "Monday", "summary": LONG}),
            ['{"people": 2, "day": "monday", "summary": "A table"}'],
            ['{"people": 2, "day": "Friday"}', '{"people": 2}'],
        ),
        ({"schema": BOOKING}, '{"day": null}', ['{"people": 2}'], ['{"people": 2, "day": "x"}']),
        (
            {"schema": BOOKING},
            json.dumps({"people": 1, "summary": LONG}),
            [json.dumps({"people": 1, "summary": LONG})],
            ['{"people": 1, "summary": "A table"}'],
        ),
        ({"kind": "code"}, "def f(): return 1", ["def f():\n    return 1  # One."], ["f = 2"]),
    ],
)
async def test_each_type_grades_the_shown_answer(settings, gold, right, wrong):
    own = grader(**settings)
    truth = await own.read(gold, "row 1")
    verdicts = [await own.is_right(shown, truth) for shown in (*right, *wrong)]
    assert verdicts == [True] * len(right) + [False] * len(wrong)


async def test_a_pair_may_be_a_tie():
    pair = Task.pair("Greet me.", "Hi", "Hello")
    for own, tie in ((grader(pair), "tie"), (grader(pair, labels=["A", "B", "same"]), "same")):
        truth = await own.read("Tie", "row 1")
        assert [await own.is_right(shown, truth) for shown in (tie, "A")] == [True, False]


@pytest.mark.parametrize(
    ("settings", "gold"),
    [
        ({"labels": ["a", "b"]}, "c"),
        ({"scale": [1, 5]}, "7"),
        ({"schema": BOOKING}, "two"),
        ({"schema": BOOKING}, "{}"),
        ({"schema": BOOKING}, '{"persons": 2}'),
    ],
)
async def test_a_gold_answer_that_nothing_could_match_is_refused_with_its_place(settings, gold):
    with pytest.raises(InputError, match=r"row 7: .*correct it"):
        await grader(**settings).read(gold, "row 7")


async def test_two_models_agree_on_the_fields_that_matter():
    one, other = '{"people": 2}', '{"people": 2, "day": "Monday"}'
    assert not await grader(schema=BOOKING).agree(one, other)
    assert await grader(schema=BOOKING, vote_on=["people"]).agree(one, other)
    assert not await grader(schema=BOOKING, vote_on=["day"]).agree(one, other)


def sql(folder):
    with closing(sqlite3.connect(folder / "p.sqlite")) as database:
        database.executescript("CREATE TABLE p (n); INSERT INTO p VALUES (1), (2);")
    replies = ["```sql\nSELECT max(n) FROM p\n```"]
    return ["--database", folder / "p.sqlite"], replies, "SELECT count(*) FROM p", "SELECT 1"


def ratings(folder):
    return ["--scale", "1,5"], ["Answer: 2", "Answer: 4"], "3", "4"


def merged(folder):
    fields = {name: {"type": "integer"} for name in "abc"}
    (folder / "schema.json").write_text(json.dumps({"type": "object", "properties": fields}))
    replies = [json.dumps(dict.fromkeys("abc", 1) | {odd: 9}) for odd in "abc"]
    return ["--schema", folder / "schema.json"], replies, '{"a": 1, "b": 1}', '{"a": 9}'


def compared(folder):
    (folder / "same.py").write_text("def f(value, row):\n    return dict.fromkeys(value.lower())\n")
    return ["--compare", f"{folder / 'same.py'}:f", "--kind", "text"], ["Answer: tea"], "eat", "tee"


@pytest.mark.parametrize("case", [sql, ratings, merged, compared])
def test_run_and_eval_give_the_same_grades(case, tmp_path, printed):
    options, replies, right, wrong = case(tmp_path)
    with (table := tmp_path / "rows.csv").open("w", newline="") as file:
        rows = [("First?", right), ("Second?", right), ("Third?", right), ("Fourth?", wrong)]
        csv.writer(file).writerows([("question", "answer"), *rows])
    turns = {}

    def model(request, index):
        return next(turns.setdefault(str(request["messages"]), cycle(replies)))

    with MockServer(model) as server:
        usual = [*options, "--base-url", server.url, "--k", 6, "--strategy", "vote", "--json"]
        job = ["--prompt", "{question}", "--gold", "answer", "--out", tmp_path / "out.csv"]
        ran = printed("run", table, *job, *usual)
        evaluated = printed("eval", table, "--out", tmp_path / "run", *usual)
    assert ran["accuracy"]["value"] == evaluated["strategies"]["vote"]["accuracy"] == 0.75
