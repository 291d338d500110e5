"""Files in the shapes that people publish: nothing in them is left out silently."""

import json

import pytest

from coficot.evaluation.data import PoolEntry, Problem, Sample, read_pool, write_pool


def line(**fields):
    return json.dumps(fields) + "\n"


def test_two_columns_need_no_header(read):
    rows = "Sie hat 1,50 €, und er 2. Berechne die Summe.\t3.5\nWie viele, wenn es 9 sind?\t2,125\n"
    assert [problem.answer for problem in read("a.tsv", rows)] == ["3.5", "2125"]
    assert read("a.csv", "Capital of Peru?,Lima,\n") == [Problem("0", "Capital of Peru?", "Lima")]


def test_other_files_without_a_header_take_positions(read, refusal):
    rows = "q7\tAdd 1, 2, 3 and 4.\t10\n"
    assert "--question-column 1 --answer-column 2" in refusal("a.tsv", rows)
    problems = read("a.tsv", rows, id="1", question="2", answer="3")
    assert problems == [Problem("q7", "Add 1, 2, 3 and 4.", "10")]
    assert len(read("a.tsv", f"id\tquestion\tanswer\n{rows}", question="2")) == 1


@pytest.mark.parametrize(
    "wrong",
    [
        {"Incorrect Answer 1": "wood", "Incorrect Answer 2": "wool"},
        {"distractor1": "wood", "distractor2": "wool"},
        {"incorrect_answers": ["wood", "wool"]},
    ],
)
def test_wrong_answers_become_options_in_no_telling_order(read, wrong):
    rows = (line(question=f"Metal {n}?", correct_answer="iron", **wrong) for n in range(20))
    problems = read("a.jsonl", "".join(rows))
    assert all(f"({p.answer}) iron" in p.question and "wool" in p.question for p in problems)
    assert {problem.answer for problem in problems} == {"A", "B", "C"}


def test_gold_beside_an_empty_answer_is_used_or_named(read, refusal):
    assert read("a.jsonl", line(question="1+1?", answer=None, answer_number=2))[0].answer == "2"
    row = line(question="1+1?", answer=None, short_answer=2)
    assert "'answer' is empty but 'short_answer' is not" in refusal("a.jsonl", row)
    assert read("a.jsonl", row, answer="")[0].answer is None


def test_gold_under_an_unknown_name_is_not_passed_over(read, refusal):
    row = line(question="Metal?", mc1_targets={"choices": ["iron", "wool"], "labels": [1, 0]})
    assert "'mc1_targets' may hold one" in refusal("a.jsonl", row)
    assert read("a.jsonl", row, answer="")[0].answer is None
    assert read("a.jsonl", line(question="Metal?", student_answer="tin"))[0].answer is None


def test_no_passage_option_or_gold_is_lost(read):
    options = ["wool", "iron", "wood", "clay"]
    numbered = {f"mc_answer{place}": text for place, text in enumerate(options, 1)}
    lettered = {f"answer{letter}": text for letter, text in zip("ABCD", options, strict=True)}
    for row in (
        line(article="Ore.", question="Metal?", options=options, answer="B"),
        line(flores_passage="Ore.", question="Metal?", correct_answer_num="2", **numbered),
        line(context="Ore.", question="Metal?", label="B", **lettered),
        line(context="Ore.", question_stem="Metal?", endings=options, label="B"),
    ):
        (problem,) = read("a.jsonl", row)
        assert problem.question == "Ore.\n\nMetal?\n(A) wool\n(B) iron\n(C) wood\n(D) clay"
        assert problem.answer == "B"
    row = line(prompt=[{"role": "user", "content": "1+1?"}], reward_model={"ground_truth": "2"})
    assert read("a.jsonl", row) == [Problem("0", "1+1?", "2")]


def test_chat_messages_are_the_question(read, refusal):
    system, user = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "1+1?"}
    reply = {"role": "assistant", "content": "2"}
    expected = [Problem("0", "Be brief.\n\n1+1?", "2")]
    assert read("a.jsonl", line(input=[system, user], ideal="2")) == expected
    assert read("a.jsonl", line(messages=[system, user, reply])) == expected
    (problem,) = read("a.jsonl", line(prompt=[user, reply, user]))
    assert problem.question == "User: 1+1?\n\nAssistant: 2\n\nUser: 1+1?"
    image = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "x"}}]}
    assert "only text" in refusal("a.jsonl", line(messages=[image]))


@pytest.mark.parametrize(
    "gold",
    [
        {"answers": ["Lima", "City of Lima"]},
        {"answer": ["Lima", "City of Lima"]},
        {"answers": "['Lima', 'City of Lima']"},
        {"answers": {"text": ["Lima", "City of Lima"], "answer_start": [0, 9]}},
        {"answer": {"value": "Lima", "aliases": ["Lima", "City of Lima"]}},
        {"answer": "Lima", "aliases": ["City of Lima"]},
    ],
)
def test_a_list_holds_the_accepted_answers(read, tmp_path, gold):
    (problem,) = read("a.jsonl", line(question="Capital?", **gold))
    assert (problem.answer, problem.aliases) == ("Lima", ("City of Lima",))
    write_pool(tmp_path / "pool.jsonl", [PoolEntry(problem, (Sample("Lima"),))])
    assert next(read_pool(tmp_path / "pool.jsonl")).problem == problem


def test_a_list_of_numbers_may_be_one_answer(refusal):
    assert "if all are needed" in refusal("a.jsonl", line(question="Roots?", answer=[2, 3]))


@pytest.mark.parametrize("number", ["1e400", "-1.5e400", "1e-400"])
def test_a_number_past_a_floats_range_is_kept(read, number):
    assert read("a.jsonl", f'{{"question": "?", "answer": {number}}}')[0].answer == number


def test_the_questions_language_shows_its_golds_notation(read):
    golds = ["45.000", "2,5"]
    rows = "".join(line(question="Wie viel kostet der Wagen?", answer=gold) for gold in golds)
    assert [problem.answer for problem in read("a.jsonl", rows)] == ["45000", "2.5"]
