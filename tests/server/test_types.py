"""Declared types: in a request's own fields, in its options, and in the operator's profiles."""

import json
import sqlite3
from contextlib import closing
from typing import Literal

import pytest
from pydantic import BaseModel

from coficot.errors import InputError
from coficot.records import text_of
from tests.server.support import POEM, SUM, user
from tests.support.mock_server import Say, by_seed, in_turn

VOTE_OF_3 = "mock@strategy=vote@k=3"
TICKET = "Paketim hâlâ gelmedi."


class Verdict(BaseModel):
    reasoning: str
    label: Literal["a", "b"]
    count: int


SCHEMA = {
    "type": "json_schema",
    "json_schema": {"name": "v", "schema": Verdict.model_json_schema()},
}
EACH_WRONG_ONCE = [
    {"reasoning": f"Because {index}.", "label": label, "count": count}
    for index, (label, count) in enumerate([("a", 1), ("b", 2), ("b", 3), ("b", 4), ("a", 1)])
]
"""No sample has both winners, `b` and 1."""


def tool(name):
    function = {"name": name, "parameters": Verdict.model_json_schema()}
    return {"type": "function", "function": function}


def test_a_json_reply_is_the_merged_object_with_each_fields_confidence(proxy):
    server = proxy(in_turn("no JSON", *(f"```json\n{json.dumps(v)}\n```" for v in EACH_WRONG_ONCE)))
    reply = server.client.chat.completions.parse(
        model="mock@strategy=vote@k=6", messages=user(TICKET), response_format=Verdict
    )
    parsed, facts = reply.choices[0].message.parsed, reply.coficot
    assert (parsed.label, parsed.count, facts["value"]) == ("b", 1, parsed.model_dump())
    confidences = {field["path"]: field["confidence"] for field in facts["fields"]}
    assert confidences["reasoning"] is None and 0.5 < confidences["label"] < 0.9
    [body] = server.upstream.bodies
    assert (body["response_format"]["json_schema"]["name"], body["messages"]) == (
        "Verdict",
        user(TICKET),
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": [tool("file"), tool("skip")], "tool_choice": tool("file")},
        {"tools": [tool("file")], "tool_choice": "required"},
        {"tools": [tool("final_result")]},
    ],
    ids=["named", "the only one", "a framework's"],
)
def test_a_forced_tool_is_called_with_the_merged_object(proxy, fields):
    name = fields["tools"][0]["function"]["name"]
    server = proxy(in_turn(*(Say(None, tools=((name, v),)) for v in EACH_WRONG_ONCE)))
    reply = server.ask(POEM, model="mock@strategy=vote@k=5", **fields)
    [call] = reply.choices[0].message.tool_calls
    arguments = json.loads(call.function.arguments)
    assert (call.function.name, arguments["label"], arguments["count"]) == (name, "b", 1)
    assert (reply.coficot["reason"], reply.coficot["overruled"]) == ("forced_tool", True)
    assert reply.choices[0].finish_reason == "tool_calls"


def test_one_call_does_not_overrule_samples_that_call_a_forced_tool_twice(proxy):
    calls = [("file", verdict) for verdict in EACH_WRONG_ONCE]
    samples = (calls[:1], calls[1:3], calls[:2], calls[1::-1])
    server = proxy(in_turn(*(Say(None, tools=tuple(sample)) for sample in samples)))
    reply = server.ask(model="mock@strategy=vote@k=4", tools=[tool("file")], tool_choice="required")
    made = [json.loads(call.function.arguments) for call in reply.choices[0].message.tool_calls]
    assert (made, reply.coficot["confidence"]) == (EACH_WRONG_ONCE[:2], None)


def test_a_long_answer_is_compared_and_reasoning_beside_it_is_not(proxy):
    def reply(body, seed):
        field = "answer" if "answer" in text_of(body["messages"][0]) else "reasoning"
        return json.dumps({"name": "Ann", field: f"Word {seed}. " * 7})

    server = proxy(reply)
    facts = server.ask("Ann is a vet.", response_format={"type": "json_schema"}).coficot
    assert (facts["stop"], facts["unsettled"], facts["overruled"]) == ("settled", False, False)
    facts = server.ask("Ann's answer?", response_format={"type": "json_schema"}).coficot
    assert facts["unsettled"] and facts["confidence"] < 0.5


@pytest.mark.parametrize(("vote_on", "answer"), [("mood", "calm"), ("items.0", "y")])
def test_vote_on_names_the_field_that_is_the_answer(proxy, vote_on, answer):
    samples = [("wild", "xy"), ("calm", "yx"), ("calm", "yz")]
    server = proxy(in_turn(*(json.dumps({"mood": m, "items": [*items]}) for m, items in samples)))
    reply = server.ask(POEM, model=VOTE_OF_3, coficot={"vote_on": vote_on})
    assert reply.coficot["answer"] == answer
    assert json.loads(reply.choices[0].message.content)["mood"] == "calm"


@pytest.mark.parametrize(
    "guide",
    [{"guided_choice": ["P1", "P2"]}, {"structured_outputs": {"choice": ["P1", "P2"]}}],
)
def test_a_servers_own_choice_field_is_a_set_of_labels(proxy, guide):
    server = proxy(in_turn("P1", "P2", "P2"))
    reply = server.ask(TICKET, model=VOTE_OF_3, extra=guide)
    assert (reply.choices[0].message.content, reply.coficot["reason"]) == ("P2", "guided_output")
    assert {**guide, "messages": user(TICKET)}.items() <= server.upstream.bodies[0].items()


@pytest.mark.parametrize(
    ("options", "replies", "content", "value"),
    [
        ({"labels": ["late", "lost"]}, ["lost", "Late", "LATE."], "late", "late"),
        (
            {"labels": "late,lost", "multi_label": True},
            ["late, lost"],
            '["late", "lost"]',
            ["late", "lost"],
        ),
        ({"scale": [1, 5]}, ["2", "3/5", "4"], "3", 3),
        ({"schema": {"type": "array"}}, ["[1, 2]"], "[1, 2]", [1, 2]),
        ({"labels": ["late", "lost"]}, ["stolen"], None, None),
    ],
)
def test_a_request_declares_its_type_and_the_reply_is_the_value(
    proxy, options, replies, content, value
):
    server = proxy(in_turn(*(f"I have thought.\nAnswer: {reply}" for reply in replies)))
    reply = server.ask(TICKET, model=VOTE_OF_3, coficot=options)
    assert (reply.choices[0].message.content, reply.coficot["value"]) == (content, value)
    assert reply.coficot["reason"] == next(iter(options))


def test_direct_is_asked_for_or_follows_from_a_small_token_limit(proxy):
    server = proxy(by_seed("late"))
    for model, limit in [("@direct=true", None), ("", 5), ("", None)]:
        server.upstream.calls.clear()
        reply = server.ask(TICKET, model=f"mock@labels=late,lost{model}", max_tokens=limit)
        assert reply.choices[0].message.content == "late"
        asks_to_reason = "reasoning" in str(server.upstream.bodies[0].get("response_format"))
        assert asks_to_reason == (not model and not limit)


def test_a_schema_is_inline_and_a_request_has_one_type(proxy, tmp_path):
    (file := tmp_path / "schema.json").write_text("{}")
    server = proxy()
    for fields in (
        {"coficot": {"schema": str(file)}},
        {"coficot": {"schema": {"$ref": file.as_uri()}}},
        {"coficot": {"labels": "a,b", "scale": "1:5"}},
        {"coficot": {"labels": "a,b"}, "response_format": SCHEMA},
        {"coficot": {"labels": "a,b"}, "n": 2},
    ):
        assert server.post(**fields).status_code == 400, fields
    assert server.upstream.calls == []


def test_a_schema_that_cannot_be_read_here_is_left_to_the_upstream(proxy):
    odd = {"type": "json_schema", "json_schema": {"name": "x", "schema": {"type": "OBJECT"}}}
    assert proxy().ask(response_format=odd).coficot["reason"] == "unreadable_type"


PROFILES = {
    "triage": {"labels": ["late", "lost"], "strategy": "vote", "k": 3, "temperature": 0.9},
    "big": {"model": "large", "route": "auto", "price_input": 1e6, "price_output": 1e6},
}


def test_a_client_picks_a_profile_as_its_model(proxy):
    server = proxy(
        lambda body, seed: (
            json.dumps(EACH_WRONG_ONCE[0]) if "Verdict" in str(body) else "Answer: late"
        ),
        rules={"profiles": PROFILES},
    )
    assert {"mock", "triage", "big"} <= {model.id for model in server.client.models.list()}
    reply = server.ask(TICKET, model="triage", temperature=0)
    assert (reply.choices[0].message.content, reply.coficot["samples"]) == ("late", 3)
    assert server.post(model="triage@k=4").json()["error"]["code"] == "over_cap"
    assert server.ask(model="triage", response_format=SCHEMA).coficot["value"]["label"] == "a"
    assert server.metric("coficot_votes_total", model="triage") == 2

    reply = server.ask(POEM, model="big")
    assert (reply.model, reply.coficot["route"]) == ("large", "pass")
    assert reply.coficot["cost"] == reply.usage.total_tokens
    assert server.ask(SUM, model="any").coficot["cost"] is None


def test_a_bad_profile_is_named_at_the_start(proxy):
    for table in ({"efort": "low"}, {"route": "maybe"}, {"labels": ["one"]}):
        with pytest.raises(InputError, match=r"In the profile \[bad\]"):
            proxy(rules={"profiles": {"bad": table}})


def test_profiles_check_answers_and_no_rejected_one_is_the_reply(proxy, tmp_path):
    def model(body, seed):
        asked = text_of(body["messages"][0])
        return (
            "```sql\nSELECT count(*) FROM orders\n```" if "orders" in asked else "The answer is 4."
        )

    with closing(sqlite3.connect(file := tmp_path / "shop.db")) as shop:
        shop.execute("CREATE TABLE orders (total REAL)")
    profiles = {
        "shop": {"database": str(file)},
        "even": {"check": lambda value, row: value % 2 == 0},
        "odd": {"check": lambda value, row: value % 2 == 1, "k": 2},
    }
    server = proxy(model, rules={"profiles": profiles})
    replies = [
        server.ask(question, model=name)
        for name, question in zip(profiles, ("How many sales?", SUM, SUM), strict=True)
    ]
    assert [reply.choices[0].message.content for reply in replies] == [
        "SELECT count(*) FROM orders",
        "The answer is 4.",
        None,
    ]
    assert (replies[1].coficot["samples"], replies[2].coficot["stop"]) == (1, "all_rejected")


def test_a_profile_has_a_panel(proxy):
    server = proxy(rules={"profiles": {"jury": {"panel": ["a", "b"]}}})
    assert server.ask(model="jury").coficot["usage_by_member"].keys() == {"a", "b"}
    assert server.ask().model == "mock"


@pytest.mark.parametrize("as_tool", [False, True])
def test_evidence_comes_with_its_place_and_an_invented_value_is_left_out(proxy, as_tool):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}, "by": {"type": "string"}}}
    wanted = {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}
    if as_tool:
        function = {"name": "f", "parameters": schema}
        wanted = {"tools": [{"type": "function", "function": function}], "tool_choice": "required"}
    server = proxy(by_seed('{"n": 4, "by": "Ann"}'))
    reply = server.ask("A table for four.", model="mock@evidence=true", **wanted)
    message = reply.choices[0].message
    assert (message.tool_calls[0].function.arguments if as_tool else message.content) == '{"n": 4}'
    assert reply.coficot["fields"][0]["evidence"] == [{"text": "four", "start": 12, "end": 16}]
    assert reply.coficot["unsettled"]
