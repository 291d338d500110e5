"""What the model is sent: descriptions, examples, shortlists and limits."""

import json
from dataclasses import replace

import pytest

from coficot import InputError, Solver, Task
from tests.support.mock_server import MockServer, Say
from tests.support.scripted import Scripted

TICKET = Task.ask("I was charged twice.")
TEAMS = {"billing": "Charges and\n refunds", "shipping": "Parcels", "other": None}


def sent(task, reply, **settings):
    model = Scripted([reply])
    trace = Solver(generator=model, strategy="cot", **settings).solve(task)
    return trace, [(own["role"], own["content"]) for own in model.waves[0][0].messages]


@pytest.mark.parametrize("labels", [TEAMS, json.dumps(TEAMS)])
def test_descriptions_are_sent_once_before_the_examples(labels):
    task = replace(TICKET, examples=(("Where is it?", "shipping"), ("Refund me.", "billing")))
    trace, turns = sent(task, "billing", labels=labels, direct=True)
    listed = "The labels are:\nbilling: Charges and refunds\nshipping: Parcels\nother"
    assert turns == [
        ("user", f"{listed}\n\nWhere is it?"),
        ("assistant", "shipping"),
        ("user", "Refund me."),
        ("assistant", "billing"),
        ("user", "I was charged twice.\n\nReply with one of the labels, and nothing else."),
    ]
    assert trace.value == "billing"
    assert trace.settings["labels"]["shipping"] == "Parcels"


def test_a_description_is_text():
    with pytest.raises(InputError, match="description of 'billing'"):
        Solver(generator=Scripted([]), labels={"billing": ["a"], "shipping": "b"})


@pytest.mark.parametrize(
    ("settings", "answer", "shown"),
    [
        ({"kind": "sql"}, "SELECT 1", "```sql\nSELECT 1\n```"),
        ({"schema": {"type": "object"}}, '{"a": 1}', '{"a": 1}'),
        ({"scale": "1:5"}, "4", "4"),
        ({}, "4", "The answer is 4"),
    ],
)
def test_an_example_is_written_as_a_reply_of_its_type(settings, answer, shown):
    trace, turns = sent(replace(TICKET, examples=(("Before?", answer),)), shown, **settings)
    assert turns[1] == ("assistant", shown)
    assert trace.answer


@pytest.mark.parametrize("reply", ["billing", "None of these", "other"])
def test_a_shortlist_has_a_way_out_and_any_label_is_still_read(reply):
    task = replace(TICKET, shortlist=("shipping", "billing"))
    trace, [(_, prompt)] = sent(task, reply, labels=[*TEAMS], direct=True)
    assert prompt.startswith("The labels are: shipping, billing, none of these\n")
    assert trace.answer == reply.lower()


def test_no_answer_line_is_asked_of_a_server_that_is_held_to_json():
    reply = json.dumps({"reasoning": "A charge.", "answer": "billing"})
    with MockServer(lambda body, seed: reply) as server:
        trace = Solver(base_url=server.url, labels=TEAMS, strategy="cot").solve(TICKET)
    body = server.calls[-1].body
    assert "response_format" in body and "Answer:" not in json.dumps(body["messages"])
    assert trace.answer == "billing"


@pytest.mark.parametrize(("thought", "limited"), [("", [True]), ("Hm. " * 200, [True, False])])
def test_a_direct_reply_has_a_limit_unless_the_model_thinks_first(thought, limited):
    with MockServer(lambda body, seed: Say("0.25", thought)) as server:
        trace = Solver(base_url=server.url, scale="0:1", direct=True, k=1).solve(TICKET)
    assert ["max_tokens" in call.body for call in server.calls] == limited
    assert trace.value == 0.25
    assert trace.usage.completion_tokens == server.ledger.completion_tokens


@pytest.mark.parametrize(("field", "has_outline"), [({}, False), ({"description": "A town"}, True)])
def test_an_objects_examples_and_its_question_have_one_form(field, has_outline):
    schema = {"type": "object", "properties": {"city": {"type": "string", **field}}}
    question = "Find the city.\n\nText: From Oslo."
    examples = (("To Rome.", '{"city": "Rome"}'), ("In Bern.", '{"city": "Bern"}'))
    task = Task(Task.ask(question).messages, examples=examples, text_spans=((22, len(question)),))
    with MockServer(lambda body, seed: '{"city": "Oslo"}') as server:
        Solver(base_url=server.url, schema=schema, direct=True, k=1).solve(task)
    first, *others = (turn["content"] for turn in server.bodies[-1]["messages"][::2])
    assert first.endswith(
        "Find the city.\n\nReply with the JSON, and nothing else.\n\nText: To Rome."
    )
    assert ("this shape" in first, others) == (has_outline, ["Text: In Bern.", "Text: From Oslo."])
