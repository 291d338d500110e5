"""Objects: a vote for each field."""

import json
import random
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, model_validator

from coficot import Sampling, Solver, Task, Trace
from tests.support.mock_server import MockServer, Say, by_seed
from tests.support.scripted import Scripted

ANY_OBJECT = {"type": "object"}


def solve(*samples, schema=ANY_OBJECT, **settings):
    replies = [f"Answer: {json.dumps(sample)}" for sample in samples]
    settings = settings or {"strategy": "vote", "k": len(samples)}
    return Solver(generator=Scripted(replies), schema=schema, **settings).solve("Extract it.")


def fields(trace):
    return {field.path: field for field in trace.fields}


@pytest.mark.parametrize("wrong_values", [3, 1000])
def test_objects_of_25_unreliable_fields_come_out_whole_on_few_samples(wrong_values):
    truth, whole, samples = {f"field{i}": 0 for i in range(25)}, 0, 0
    for seed in range(25):
        draw = random.Random(seed)
        noisy = [
            {name: 0 if draw.random() < 0.85 else draw.randint(1, wrong_values) for name in truth}
            for _ in range(40)
        ]
        trace = solve(*noisy, strategy="adaptive")
        whole, samples = whole + (trace.value == truth), samples + len(trace.chains)
    assert whole >= 23 and samples / 25 <= 14


def test_samples_that_agree_settle_at_once_however_many_fields_they_have():
    trace = solve({f"field{i}": i for i in range(200)}, strategy="adaptive")
    assert (len(trace.chains), trace.unsettled, len(trace.fields)) == (3, False, 200)


def test_nested_fields_have_their_own_confidence_and_runner_up():
    trace = solve(
        {"to": {"name": "Acme  Ltd", "city": "Oslo"}, "total": 42},
        {"to": {"name": "Acme Ltd", "city": "Bergen"}, "total": 42.0, "tax": None},
        {"to": {"name": "Acme Ltd", "city": "Oslo"}, "total": 24, "tax": 3},
    )
    assert trace.value == {"to": {"name": "Acme Ltd", "city": "Oslo"}, "total": 42}
    name, city = fields(trace)["to.name"], fields(trace)["to.city"]
    assert (name.runner_up, city.runner_up) == (None, "Bergen")
    assert trace.confidence < city.confidence < 0.85 < name.confidence
    assert trace.best.id == "0.0" and Trace.from_json(trace.to_json()) == trace


def test_a_lists_items_are_matched_in_any_order_and_then_voted_on():
    def item(name, count, price):
        return {"name": name, "count": count, "price": price}

    trace = solve(
        {"items": [item("bolt", 1, 5), item("nut", 9, 3)], "tags": ["a", "b", "b"]},
        {"items": [item("nut", 2, 3), item("bolt", 1, 50), item("tip", 7, 1)], "tags": ["b", "a"]},
        {"items": [item("Blot", 1, 5), item("nut", 2, 3)], "tags": ["a", "b", "c", "b"]},
    )
    items = [item("bolt", 1, 5), item("nut", 2, 3)]
    assert trace.value == {"items": items, "tags": ["a", "b", "b"]}
    assert [*fields(trace)] == ["items", "tags"] and trace.unsettled


def long_text(number):
    return f"This is text number {number}, and it goes on for well over a dozen words in all."


def test_reasoning_is_the_closest_samples_and_says_that_it_was_not_voted_on():
    samples = [{"a": int(i == 0), "reasoning": f"So {i}."} for i in range(9)]
    trace = solve(*samples, strategy="adaptive")
    assert trace.value == samples[1] and not trace.unsettled
    assert (trace.fields[1].voted, trace.fields[1].confidence) == (False, None)
    assert any("not voted on: reasoning" in note for note in trace.notes)


@pytest.mark.parametrize("name", ["answer", "clause", "summary", "notes", "steps", "fee_analysis"])
@pytest.mark.parametrize("wrap", [str, lambda text: [text], lambda text: ["Intro", {"is": text}]])
def test_a_text_on_which_samples_differ_never_settles_and_costs_few_samples(name, wrap):
    samples = [{name: wrap(long_text(i)), "language": "en"} for i in range(40)]
    trace = solve(*samples, strategy="adaptive")
    assert trace.unsettled and trace.confidence < 0.5 and fields(trace)[name].voted
    assert trace.value in samples and len(trace.chains) < 16


def test_nothing_but_reasoning_has_no_confidence():
    trace = solve(*({"reasoning": long_text(i)} for i in range(40)), strategy="adaptive")
    assert (trace.confidence, len(trace.chains)) == (None, 3)


@pytest.mark.parametrize(
    "values",
    [
        ("mW", "MW"),
        ("polish", "Polish"),
        ([1, 2], [2, 1]),
        ([[1, 2], [3, 4]], [[3, 4], [1, 2]]),
        ([{"ok": True}, {"ok": False}], [{"ok": False}, {"ok": True}]),
        ([1, 2], [1, 3], [2, 3]),
        *[tuple([1, n, 3] for n in range(4, 12))],
        *[tuple(["a", "b", *[str(n)] * (1 + n % 2)] for n in range(40))],
        (True, 1),
    ],
    ids=str,
)
def test_values_that_differ_do_not_settle(values):
    assert solve(*({"v": value} for value in values), strategy="adaptive").unsettled


@given(st.lists(st.permutations([True, False, False, 1, "a"]), min_size=1, max_size=6))
def test_a_merged_order_is_one_that_a_sample_wrote(lists):
    assert json.dumps(solve(*({"v": own} for own in lists)).value["v"]) in map(json.dumps, lists)


def test_order_counts_unless_the_type_is_a_set():
    class Ranking(BaseModel):
        v: list[str]

    class Tags(BaseModel):
        v: set[str] | None

    samples = [{"v": list(order)} for order in ("abc", "cab", "bca")]
    ranked = solve(*samples, schema=Ranking, strategy="adaptive")
    assert ranked.unsettled and "Only the order is in doubt: v." in " ".join(ranked.notes)
    tagged = solve(*samples, schema=Tags, strategy="adaptive")
    assert (tagged.value.v, tagged.unsettled, len(tagged.chains)) == (set("abc"), False, 3)
    every = {"items": {"enum": list("abc")}, "uniqueItems": True, "minItems": 3}
    assert solve(*samples, schema={"properties": {"v": every}}, strategy="adaptive").unsettled


def test_a_long_list_is_whole_and_in_order_though_every_sample_drops_items():
    truth, draw = [{"id": i, "unit": "kg"} for i in range(400)], random.Random(0)
    samples = [{"v": [own for own in truth if draw.random() > 0.02]} for _ in range(9)]
    assert solve(*samples).value == {"v": truth}


def test_no_digit_is_lost():
    class Bill(BaseModel):
        total: Decimal
        rate: float | str

    def solved(schema, *totals):
        replies = [f'{{"total": {total}, "rate": 0.5}}' for total in totals]
        return Solver(generator=Scripted(replies), schema=schema).solve("Extract it.")

    exact = solved(Bill, "12345678901234567.80", '"12345678901234567.8"')
    assert (str(exact.value.total), exact.value.rate) == ("12345678901234567.80", 0.5)
    assert not exact.unsettled
    apart = solved(ANY_OBJECT, "12345678901234567.81", "12345678901234567.82")
    assert apart.unsettled and "12345678901234567.8" in apart.answer


def test_only_the_fields_that_matter_must_settle():
    samples = [{"total": 42, "guess": i % 2} for i in range(40)]
    assert len(solve(*samples, strategy="adaptive").chains) > 10
    trace = solve(*samples, strategy="adaptive", vote_on=["total"])
    assert (len(trace.chains), trace.unsettled) == (3, False)
    assert fields(trace)["guess"].confidence < 0.85


def test_a_misspelled_field_that_matters_gives_no_confidence():
    trace = solve({"total": 42}, strategy="adaptive", vote_on="totl")
    assert trace.confidence is None and "`vote_on`" in " ".join(trace.notes)


class Sum(BaseModel):
    a: int
    b: int
    total: int

    @model_validator(mode="after")
    def adds_up(self):
        assert self.a + self.b == self.total
        return self


def test_winners_that_fail_the_validators_give_way_to_the_best_whole_sample():
    sums = [(1, 1, 2), (1, 2, 3), (2, 1, 3), (1, 1, 3), (1, 1, 3)]
    trace = solve(*(dict(zip(Sum.model_fields, s, strict=True)) for s in sums), schema=Sum)
    assert trace.value == Sum(a=1, b=1, total=2)
    assert (fields(trace)["total"].value, fields(trace)["total"].runner_up) == (2, 3)
    assert trace.confidence < 0.5 and "not valid together" in trace.notes[0]
    assert json.loads(trace.to_json())["value"] == {"a": 1, "b": 1, "total": 2}


def test_best_of_k_keeps_its_best_sample_whole():
    def likes_two(question, text):
        return 0.9 if "2" in text else 0.8

    trace = solve({"a": 1}, {"a": 1}, {"a": 2}, strategy="best-of-k", k=3, orm=likes_two)
    assert trace.value == {"a": 2}


def test_no_valid_sample_is_no_answer():
    trace = solve("no object", schema=Sum, on_rejection="resample")
    assert (trace.answer, trace.value, trace.confidence, trace.fields) == (None, None, None, ())
    assert "Input should be an object" in " ".join(trace.notes)


BILLS = [{"note": "billed 42 EUR", "paid": paid} for paid in (True, True, False)]
BILL = {"type": "object", "required": ["note", "paid"]}


@pytest.mark.parametrize(
    ("extra", "say"),
    [
        ({"response_format": {"type": "json_object"}}, json.dumps),
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": BILL}}}, json.dumps),
        (
            {
                "tools": [{"type": "function", "function": {"name": "f", "parameters": BILL}}],
                "tool_choice": {"type": "function", "function": {"name": "f"}},
            },
            lambda bill: Say(None, tools=(("f", bill),)),
        ),
    ],
)
def test_a_requests_own_format_declares_its_type(extra, say):
    messages = ({"role": "user", "content": "Is invoice 17 paid?"},)
    with MockServer(by_seed(*map(say, BILLS))) as server:
        solver = Solver(base_url=server.url, strategy="vote", k=3)
        trace = solver.solve(Task(messages, Sampling(extra=extra)))
    assert (trace.kind, trace.value) == ("object", BILLS[0])
    body = server.calls[0].body
    assert body["messages"] == list(messages) and extra.items() <= body.items()


def test_a_server_that_enforces_the_schema_loses_no_digit():
    reply = '{"reasoning": "So.", "answer": {"total": 0.12345678901234567891}}'
    with MockServer(by_seed(reply)) as server:
        trace = Solver(base_url=server.url, schema=ANY_OBJECT).solve("Extract it.")
    assert trace.answer == '{"total": 0.12345678901234567891}'
