"""Gold answers in local notation, and gold answers that name an option."""

import json

import pytest


def table(golds, separator=",", question="What is it?"):
    return f"question{separator}answer\n" + "".join(
        f'{question}{separator}"{gold}"\n' for gold in golds
    )


@pytest.mark.parametrize(
    ("separator", "written", "meant"),
    [
        (",", ["1,250", "12.0", "1.5E+03", "１２", "007"], ["1250", "12", "1500", "12", "007"]),
        (",", ["$1,250.50", "1 250", "50%"], ["$1250.50", "1250", "50%"]),
        (";", ["1.250", "2,5"], ["1250", "2.5"]),
        (";", ["1.250", "2.5"], ["1.250", "2.5"]),
        (",", ["1,2", r"\sqrt{2}", "(1, 2)"], ["1,2", r"\sqrt{2}", "(1, 2)"]),
        (",", ["01/02/2024", "25/12/2020"], ["2024-02-01", "2020-12-25"]),
        (",", ["01/02/2024", "12/25/2020"], ["2024-01-02", "2020-12-25"]),
        (",", ["01.02.2024", "2024-03-04 00:00:00"], ["2024-02-01", "2024-03-04"]),
        (",", ["1 May 2021", "January 31, 2024"], ["2021-05-01", "2024-01-31"]),
        (",", ["44317", "red or blue"], ["44317", "red or blue"]),
    ],
)
def test_the_files_own_rows_settle_its_notation(read, separator, written, meant):
    assert [problem.answer for problem in read("a.csv", table(written, separator))] == meant


@pytest.mark.parametrize(
    ("separator", "written", "cause"),
    [
        (";", ["1.250"], "could be 1.250 or 1250"),
        (";", ["2,5", "3.5"], "write them all one way"),
        (",", ["2,5"], "a decimal or a list"),
        (",", ["01/02/2024"], "could be 2024-01-02 or 2024-02-01"),
        (",", ["1/2/24"], "no century"),
        (",", ["2-Jan"], "what a spreadsheet makes of 1/2"),
        (",", ["#DIV/0!"], "spreadsheet error"),
        (",", ["(4)"], "negative"),
        (",", ["NaN"], "missing value"),
    ],
)
def test_what_they_do_not_settle_is_refused(refusal, separator, written, cause):
    assert cause in refusal("a.csv", table(written, separator))


def test_dates_saved_as_day_counts_are_refused(read, refusal):
    assert "day count" in refusal("a.csv", table(["44317", "44189"], question="Which date?"))
    assert "day count" in refusal("a.csv", "question,answer\nWhich date?,44317\n1+1?,2\n")
    assert "day count" in refusal("a.csv", "question,answer,kind\nWhen?,44317,date\n")
    assert len(read("a.csv", table(["44317", "12"], question="Sales to date?"))) == 2


def test_a_kind_keeps_an_answer_as_written(read):
    (problem,) = read("a.csv", "question,answer,kind\nWhich?,(4),Text\n")
    assert (problem.answer, problem.kind) == ("(4)", "text")


@pytest.mark.parametrize(
    "fields",
    [
        {"choices": ["red", "blue"], "answer": "b"},
        {"choices": ["A) red", "B) blue"], "answer": "(B) blue"},
        {"options": {"B": "blue", "A": "red"}, "answer": "Blue"},
        {"options": "red | blue", "answer": 2},
        {"options": "['red', 'blue']", "answer": "B."},
        {"A": "red", "B": "blue", "C": "", "answer": "B"},
        {"option 1": "red", "option 2": "blue", "answer": "2"},
    ],
)
def test_options_become_lines_and_the_gold_a_letter(read, fields):
    (problem,) = read("a.json", json.dumps({"question": "Sky?", **fields}))
    assert problem.question == "Sky?\n(A) red\n(B) blue"
    assert (problem.answer, problem.kind) == ("B", "choice")


def test_a_position_needs_a_row_that_shows_where_counting_starts(read, refusal):
    def rows(*golds):
        return json.dumps([{"question": "?", "choices": list("xyz"), "answer": g} for g in golds])

    assert [p.answer for p in read("a.json", rows(1, 0))] == ["B", "A"]
    assert [p.answer for p in read("a.json", rows(1, 3))] == ["A", "C"]
    assert "a position from 0 or a position from 1" in refusal("a.json", rows(1, 2))
    assert "item 2: the answer 'E'" in refusal("a.json", rows("A", "E"))


def test_columns_that_only_look_like_options_can_be_left_out(read):
    (problem,) = read("a.csv", "question,a,b,answer\n2+3?,2,3,5\n", choices="")
    assert (problem.question, problem.answer) == ("2+3?", "5")
