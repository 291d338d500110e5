"""A reply gives a valid value of the declared type, or none."""

import json
from datetime import date
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, field_validator

from coficot import InputError, Solver
from coficot.answers.declared import Code, Labels, Scale, Schema, SeveralLabels, Sql
from tests.support.mock_server import MockServer

NAMES = ("billing", "refund", "card_arrival", "card", "P1", "P10", "not spam", "spam", "C++", "C")
LABELS = Labels({name: name for name in NAMES})
POINT = Schema({"type": "object", "properties": {"x": {"type": "integer"}}, "required": ["x"]})


def found(declared, reply, finished=True):
    answer = declared.find(reply, finished)
    return answer and answer.text


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("billing", "billing"),
        ("**Billing**.", "billing"),
        ("<reasoning>No refund.</reasoning>\n<category>billing</category>", "billing"),
        ("Feedback: It asks for no refund. [RESULT] billing", "billing"),
        ("Billing. The customer was charged twice.", "billing"),
        ("The category of this ticket is **refund**.", "refund"),
        ("Answer: refund\nWait, it is a charge.\nAnswer: billing", "billing"),
        ("Order 12 was charged twice, so no refund.\nAnswer: billing", "billing"),
        ("**Answer:** `Card arrival`", "card_arrival"),
        ("The answer is card-arrival, since it is late.", "card_arrival"),
        ("## Answer\n\ncard", "card"),
        ('The answer is "P10".', "P10"),
        ("The answer is \\boxed{P1}", "P1"),
        ("Answer: not spam", "not spam"),
        ("Answer: C++", "C++"),
        ("Category: refund (they want money back)", "refund"),
        ("Answer: the label refund", "refund"),
        ('```json\n{"reason": "a refund?", "label": "billing"}\n```', "billing"),
        ("It mentions a card. This ticket is about billing.", None),
        ("Answer: spam\nThe customer's answer: refund", "spam"),
        ("Answer: spam\nSentiment: negative", "spam"),
        ("Answer: spam\nLabel: refund", None),
        ("The customer's answer is refund.\nspam", "spam"),
        ("The answer is refund, they say. I disagree.", None),
        ("The best label is not clear, though a category of refund comes close.", None),
        ("Answer: refund, maybe billing", None),
        ("Answer: refund (or billing)", None),
        ("Answer: refund - no", None),
        ("Answer: refund as well as billing", None),
        ("Answer: refund; billing fits better", None),
        ("Answer: refund, although it is unclear", None),
        ("Answer: refund, because it is not billing", "refund"),
        ("They want money back, so Answer: refund", "refund"),
        ("The answer is refund, though billing is better.", None),
        ("They wrote:\n> Answer: refund\nI disagree.", None),
        ("Answer:\n- refund\n- billing", None),
        ("refund\nActually, it is about a card.", None),
        ('{"label": "spam", "answer": "refund"}', None),
        ("refund\nThey want their money.", "refund"),
        ("<think>Answer: spam</think>billing", "billing"),
        ("Answer: refund\nOn second thought:\nFinal answer: billing", "billing"),
        ("Answer: billing dispute", None),
        ("Answer: billing or refund", None),
        ("Answer: billing, refund", None),
        ("Answer: billing/refund", None),
        ("Answer: not billing", None),
        ("Options:\n- billing\n- refund\n- spam", None),
        ("billing\n\nIt is not about:\nrefund", None),
        ("Answer: billing. Wait, no, actually it is refund.", None),
        ("Answer: spam. Just kidding, refund.", None),
        ("Answer: spam\n\nThe tone is angry. I will go with refund.", None),
        ("Answer: spam\n\nThey want money, so refund fits better.", None),
        ("spam\n\nThat was my first thought, but read closely it is refund.", None),
        ("Answer: spam\n\nIt is not a refund. It mentions billing in passing.", "spam"),
        ("Answer: spam\n\nNo, they ask for nothing.", "spam"),
        ("Answer: refund, if they kept the receipt", None),
        ("It could not be:\n\nbilling", None),
        ("<answer>refund</answer>", "refund"),
        ("Answer: P1\nConfidence: C", "P1"),
        ("It is urgent.\n\n**Runner up**\nP10", None),
        ("It is urgent, so I choose:\nP1", "P1"),
        ("Answer: refund, apart from one line", None),
        ("This is not\nbilling", None),
        ("Answer: refund, pending a receipt", None),
        ("Answer: refund... or is it billing?", None),
        ("C#", None),
        ("Answer: P12", None),
        ("billing\nAnswer: shipping", None),
        ("I do not think that this is billing.", None),
        ("The answer is 42.", None),
        ("<think>Answer: spam", None),
        ("", None),
    ],
)
def test_a_label(reply, label):
    assert found(LABELS, reply) == label


def test_a_label_that_may_have_been_cut_short_is_none():
    assert found(LABELS, "Answer: card", finished=False) is None
    assert found(LABELS, "Answer: card\nBecause the", finished=False) == "card"


def test_labels_that_differ_by_a_sign_stay_apart():
    signed = Labels({name: name for name in ("-1", "0", "1", "1-2", "A", "A-", "A+")})
    for name in signed.labels:
        assert found(signed, f"Answer: {name}.") == name
    with pytest.raises(InputError, match="differ only in case"):
        Labels({"Spam": 1, "spam": 2})


@pytest.mark.parametrize(
    ("reply", "labels"),
    [
        ('Answer: ["refund", "billing"]', ["billing", "refund"]),
        ("Answer: Refund, billing and spam.", ["billing", "refund", "spam"]),
        ("Labels:\n- refund\n- spam\n\nThat is all.", ["refund", "spam"]),
        ('{"labels": ["spam"]}', ["spam"]),
        ("Answer: []", []),
        ("Answer: none", []),
        ("Answer: refund, shipping", None),
        ("Answer:", None),
        ("Answer: refund\nspam\n\nbilling", ["billing", "refund", "spam"]),
        ("Answer: refund and\nspam\nThose are all that apply.", ["refund", "spam"]),
        ('Answer: [\n "refund",\n "spam",\n]', ["refund", "spam"]),
        ("Answer:\n1. refund\n2. spam (it has a link)", None),
        ("Answer: refund\nspam, since it has a link", None),
        ("Answer: refund\nshipping", None),
        ("Answer: refund\n\nThe spam label applies to its second half.", None),
        ('Answer: ["refund"]\n\nOops, I forgot one: ["refund", "spam"]', None),
        ("Answer: refund\nAnswer: spam", None),
        ("Label: refund\nLabel: spam", None),
        ("Answer: refund\nAlso spam applies here.", None),
        ('Answer: ["refund"], ["spam"]', None),
        ("refund\nspam\nThose apply.", None),
        ("- [x] billing\n- [ ] refund\n- [ ] spam", None),
    ],
)
def test_several_labels(reply, labels):
    text = found(SeveralLabels({name: name for name in NAMES}), reply)
    assert (text and json.loads(text)) == labels


@pytest.mark.parametrize(
    ("reply", "rating"),
    [
        ("7", "7"),
        ("7/10", "7"),
        ("It has 2 flaws.\nRating: **7.0** out of 10", "7"),
        ("The answer is 7, as 3 facts are missing.", "7"),
        ("Answer: 7,5", "7.5"),
        ('{"score": 10}', "10"),
        ("I would give it a 7/10.", "7"),
        ("The correct answer is 4, but the student wrote 6.", None),
        ("The answer is 4, but the student wrote 6.", None),
        ("Correct answer: 4\nStudent's answer: 6\nScore: 1", "1"),
        ("Answer: 4\nScore: 1", None),
        ("Score: 2\nA score of 5 would need sources.", "2"),
        ("Answer: 3 errors make it poor", None),
        ("Answer: 4 (out of 5)", None),
        ("Answer: 4, maybe 5", None),
        ("Answer: 1,000", None),
        ("Score: 8\nRevised score: 5", None),
        ("Answer: 8\nOn reflection, it is a 5.", None),
        ("The correct answer is:\n4", None),
        ("Answer:\n1. It is clear.\n2. It is short.", None),
        ("Rating (1-10): 2\n\nClarity score: 5", "2"),
        ("Style score: 2\nClarity score: 5", None),
        ("Answer: 4/5", None),
        ("Score: 5\nDeductions: -2\nTotal: 3", None),
        ("Score: 9\n\nAfter the penalty, the adjusted score is 7.", None),
        ("Rating: 7\n\nI would give 9 if it had sources.", "7"),
        ("Answer: 2\n\nThe correct answer is 4, and the student wrote 6.", "2"),
        ("Score: 4 (scale of 1 to 5)", None),
        ("Errors found:\n2", None),
        ("Answer: 11", None),
        ("Answer: 6 or 7", None),
        ("Answer: 6-7", None),
        ("Answer: 7%", None),
        ("It has 3 flaws, which I count as bad.", None),
    ],
)
def test_a_rating(reply, rating):
    assert found(Scale(1.0, 10.0), reply) == rating


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ('{"x": 1}', {"x": 1}),
        ('A draft: {"x": 1}\nAnswer:\n```json\n{"x": 2}\n```\nSee [1].', {"x": 2}),
        ('{"x": 1, "note": "</think>"}', {"x": 1, "note": "</think>"}),
        ('{"x": 1} No: {"x": "two"}', None),
        ('Answer: {"broken": , "inner": {"x": 1}}', None),
        ('{"x": 1} No: {"x": 2,, }', None),
        ('{"x": 1}\n\nSorry, it should be 2.', None),
        ('{"x": 1, "n": [1, 2, // and 40 more\n]}', None),
        ('{"x": NaN}', None),
        ('{"x": 4}\nFor example, another is {"x": 2}', None),
        ('Answer: {"x": 4}\nFor example, another is {"x": 2}', {"x": 4}),
        ('{"x": 1, "y": 1e999}', None),
        ('{"x": 1, "y": "\\ud800"}', None),
        ("[" * 100_000, None),
        ('So {"x": 1, "n": "Answer: {\\"x\\": 2}"}', {"x": 1, "n": 'Answer: {"x": 2}'}),
        ('<think>Hm.</think>{"x": 1, "n": ["<think>"]}', {"x": 1, "n": ["<think>"]}),
        ('Answer: {"x": 1, "n": [",]",],} That is all.', {"x": 1, "n": [",]"]}),
        ("Answer: {'x': 1, 'n': None, 'm': 'a \"b\"'}", {"x": 1, "n": None, "m": 'a "b"'}),
        ('{x: "1", // As it says.\n "n": "http://a"}', {"x": 1, "n": "http://a"}),
        ('Answer: {"x": 1}\n{"x": 2}', None),
        ('Answer: {"x": 1}\nWait, that is wrong: {"x": 2}', None),
        ('Answer: {"x": 1, "n": "cut', None),
        ('Answer: {"x": 1, "x": 2}', None),
        ('Answer: {"x": 1} or {"x": 2}', None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_object(reply, value):
    text = found(POINT, reply)
    assert (text and json.loads(text)) == value


def test_a_models_own_spelling_makes_equal_values_agree():
    class Booking(BaseModel):
        people: int
        day: date
        smoking: bool = False

    replies = (
        '{"people": "4", "day": "2026-01-02"}',
        '{"day": "2026-01-02", "people": 4, "smoking": false}',
    )
    assert len({Schema(Booking).find(reply, True).key for reply in replies}) == 1


@pytest.mark.parametrize(
    "reply",
    [
        "{}",
        '{"error": "No."}',
        '{"booking": {"time": 7}}',
        '{"Time": 7, "n": 2}',
        '{"n": {"A": 1}}',
    ],
)
def test_optional_fields_do_not_make_any_object_valid(reply):
    optional = Schema(
        {"type": "object", "properties": {"time": {}, "n": {"properties": {"a": {}}}}}
    )
    assert found(optional, reply) is None and "has no field" in optional.objection(reply).feedback
    assert found(optional, '{"time": null}')


def test_a_choice_is_read_in_any_case_unless_its_case_is_its_meaning():
    listed = {"items": {"$ref": "#/$defs/A"}, "$defs": {"A": {"enum": ["in_stock", "MW"]}}}
    assert found(Schema(listed), '["In stock", "mw"]') == '["in_stock", "MW"]'
    assert found(Schema(listed), '["mW"]') is None


@pytest.mark.parametrize(
    ("declared", "reply", "code"),
    [
        (Sql(), "Here it is.\nSELECT a\n\nFROM t;\nIt lists each a.", "SELECT a\n\nFROM t;"),
        (Sql(), "You can use this: SELECT a FROM t", "SELECT a FROM t"),
        (Sql(), "The query is `SELECT a FROM t`.", "SELECT a FROM t"),
        (Sql(), "SELECT a FROM t WHERE b = 'Answer: 4'", "SELECT a FROM t WHERE b = 'Answer: 4'"),
        (Sql(), "To list them, use\nSELECT a FROM t;\n\nIt gives 3", "SELECT a FROM t;"),
        (Sql(), "SELECT a FROM t;\nOr:\nSELECT b FROM t;", None),
        (Sql(), "I cannot select that.", None),
        (Code(), "Here it is:\ndef f():\n    return 1\nIt returns 1.", "def f():\n    return 1"),
        (Code(), "```python\ndef f(): return '```<think>'\n```", "def f(): return '```<think>'"),
        (Code(), "```python\ndef f(): return '</think>'\n```", "def f(): return '</think>'"),
    ],
    ids=range(10),
)
def test_code_is_read_whole_and_without_its_prose(declared, reply, code):
    assert found(declared, reply) == code


@pytest.mark.parametrize(
    ("lead_in", "query"),
    [
        ("If you want them all:", "SELECT a"),
        ("Putting it together:", "SELECT b"),
        ("That lacks a filter. Final query:", "SELECT b"),
        ("For a breakdown, use:", None),
    ],
)
def test_a_second_query_wins_only_if_it_is_called_final(lead_in, query):
    assert found(Sql(), f"```sql\nSELECT a\n```\n{lead_in}\n```sql\nSELECT b\n```") == query


def test_a_validator_that_changes_its_value_is_applied_once():
    class Price(BaseModel):
        cents: int

        @field_validator("cents")
        @classmethod
        def from_euros(cls, euros):
            return 100 * euros

    price = Schema(Price)
    assert price.value(found(price, '{"cents": 3}')).cents == 300


def test_a_model_is_shown_the_shape_and_may_write_no_other_field():
    class Guest(BaseModel):
        name: str = Field(description="As written")

    class Party(BaseModel):
        guests: list[Guest]
        size: int | None = Field(default=None, ge=1)
        room: Literal["bar", "hall"]

    party = Schema(Party)
    assert party.description.splitlines()[1:] == [
        '{"guests": [Guest, ...], "size"?: integer (minimum: 1) | null, "room": "bar" | "hall"}',
        'Guest = {"name": string (As written)}',
    ]
    enforced = party.constraint.schema
    assert (
        enforced["additionalProperties"]
        is enforced["$defs"]["Guest"]["additionalProperties"]
        is False
    )
    needs_more = {"properties": {"a": {}}, "required": ["b"]}
    assert Schema(needs_more).constraint.schema == needs_more


def test_a_schema_reads_no_other_file(tmp_path):
    (other := tmp_path / "other.json").write_text("{}")
    with pytest.raises(InputError, match="stand alone"):
        Schema({"$ref": other.as_uri()})


WORDS = [*NAMES, "Answer:", "is", "7", "10", '"x"', *"/-{}[]:,.\n"]


@given(st.lists(st.sampled_from(WORDS)))
def test_whatever_is_found_is_valid(words):
    for declared in (LABELS, SeveralLabels({n: n for n in NAMES}), Scale(1.0, 10.0), POINT):
        answer = declared.find(" ".join(words), True)
        assert answer is None or declared.parse(answer.text) == answer


@pytest.mark.parametrize(
    ("declared", "reply", "value"),
    [
        (
            {"labels": ["billing", "other"]},
            "Answer: billing\n\nQuestion: Hi!\nAnswer: other",
            "billing",
        ),
        ({"labels": ["billing", "other"]}, "billing\n\nQ: Hi!\nA: other", "billing"),
        ({"labels": ["billing", "other"]}, "Answer: refund\n\nQuestion: Hi!\nAnswer: other", None),
        ({"scale": (1, 5)}, "Answer: 4<|im_end|>\nAnswer: 1", 4),
        ({"schema": {}}, 'Answer: {"n": 1}\n\nQuestion: Hi!\nAnswer: {"n": 2}', {"n": 1}),
        ({"schema": {}}, '{"n": "</s> [INST] <think>"}', {"n": "</s> [INST] <think>"}),
        ({"schema": {}}, 'Answer: {"n": "One. Question: two"}', {"n": "One. Question: two"}),
    ],
)
def test_a_question_that_the_model_goes_on_to_is_not_read(declared, reply, value):
    with MockServer(lambda body, seed: reply) as server, Solver(base_url=server.url) as solver:
        assert solver.solve("I was charged twice.", k=1, **declared).value == value


@pytest.mark.parametrize(
    ("declared", "reply"),
    [
        (LABELS, '{"label": "billing", "corrected_label": "refund"}'),
        (LABELS, '{"not_applicable": "spam"}'),
        (LABELS, "**Spam**\n\nNo. The message is from a friend."),
        (LABELS, "Answer: Card, note that it is never named."),
        (LABELS, "Answer: refund\n\nMessage: I was charged twice.\nAnswer: billing"),
        (LABELS, "refund\n\nText: I was charged twice.\nLabel: billing"),
        (LABELS, "Final answer: spam\n\nIs it signed?\nAnswer: spam\nKnown?\nAnswer: not spam"),
        (LABELS, "Billing. But that may be the wrong team."),
        (POINT, '{"x": 1}\n\nText: Two.\nAnswer: {"x": 2}'),
        (POINT, 'Answer: {"x": 1}\n\nText: Two.\nAnswer: {"x": 2}'),
        (POINT, 'Send a text, and the output will look like this:\n```json\n{"x": 0}\n```'),
        (Schema({}), '{"amounts": [1,250.00, 3,400.50]}'),
        (POINT, 'I could not find it. The expected shape would be {"x": 0}'),
    ],
)
def test_a_value_that_is_only_mentioned_is_none(declared, reply):
    assert found(declared, reply) is None


def test_latex_with_single_backslashes_is_kept():
    answer = Schema({}).find(r'{"f": "\frac{1}{2} \times \beta\nor \\pi"}', True)
    assert json.loads(answer.text) == {"f": "\\frac{1}{2} \\times \\beta\nor \\pi"}


def test_a_path_with_single_backslashes_is_kept():
    answer = Schema({}).find(r'{"path": "C:\temp\new\report.txt", "note": "A:\nnone"}', True)
    assert json.loads(answer.text) == {"path": r"C:\temp\new\report.txt", "note": "A:\nnone"}
