"""Each field with the words that support it, and long documents coarse to fine."""

import csv
import json
import re
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field

from coficot import InputError, Sampling, Solver, Task, Trace
from coficot.method.extraction.source_text import SourceText
from coficot.records import text_of
from tests.support.mock_server import Dialect, MockServer, by_seed


@pytest.mark.parametrize(
    ("value", "words"),
    [
        *(("2001-04-18", own) for own in ("April 18, 2001", "18th day of\nApril, 2001", "4/18/01")),
        *(("2001-04-18", own) for own in ("18.04.2001", "18-Apr-01", "2001年4月18日")),
        ("Nike Inc.", "NIKE,\nInc"),
        ("Green and Partners LP", "Green & Partners, L.P"),
        ("3 years", "three (3) year"),
        ("3 years", "third anniversary"),
        ("Wynn Ltd.", "Wynn, Limited"),
        ("24 months", "twenty-four months"),
        *((1250.5, own) for own in ("1,250.50", "1.250,50", "1 250,5")),
        (1_500_000, "1.5 million"),
        (0.15, "15%"),
        (-20, "-$20"),
        (4, "four"),
        *(("19:00", own) for own in ("7 pm", "7.00", "seven o'clock")),
        ("12:30", "half past twelve"),
        ("18:45", "quarter to 7"),
        ("+15551234567", "1 (555) 123-4567"),
        ("DE", "Germany"),
        ("EUR", "€"),
        ("北京", "北京"),
    ],
)
def test_a_value_is_found_in_the_form_that_the_text_has(value, words):
    text = f"It says so: {words}. That is all."
    ((start, end), *_) = SourceText(text, [(0, len(text))]).places(value)
    assert text[start:end] == words


@pytest.mark.parametrize(
    ("value", "text"),
    [
        *((5, own) for own in ("1,500", "5.5", "-5", "5 million", "May 5, 2020", "25")),
        *(("12", own) for own in ("1, 2", "120", "-12")),
        (-5, "5 or 3-5"),
        ("2001-04-18", "April 18"),
        ("2001-04-18", "April 18, 2002"),
        ("2001-04-18T09:30:00", "April 18, 2001"),
        ("19:00", "7 am, for 7 people"),
        ("3 years", "thirteen years, or 3 months"),
        ("Ann", "Annual"),
        ("Acme Corp", "Acme Inc, a Delaware Corp"),
        ("5 mW", "5 MW"),
        ("C", "C++"),
        ("US", "Tell us."),
        (True, "true"),
    ],
)
def test_words_that_only_resemble_a_value_do_not_support_it(value, text):
    assert not SourceText(text, [(0, len(text))]).places(value)


class Bill(BaseModel):
    vendor: str | None
    due: date | None = Field(description="The date by which to pay")
    total: Decimal | None


BILL = "Extract the bill. Acme & Sons asks for $1,250.00 by March 3rd, 2021."
RIGHT = {"vendor": "Acme and Sons", "due": "2021-03-03", "total": 1250}


def prompt(body):
    return text_of(body["messages"][-1])


def asked(body):
    """The fields that the prompt's outline names."""
    return re.findall(r'"(\w+)"\??:', prompt(body).partition("this shape:\n")[2].splitlines()[0])


def solve(reply, question=BILL, context=32768, **settings):
    dialect = Dialect(refuses=("response_format",), context=context)
    with MockServer(lambda body, _: f"Answer: {json.dumps(reply(body))}", dialect) as server:
        solver = Solver(base_url=server.url, **{"schema": Bill, "evidence": True, **settings})
        trace = solver.solve(question)
    assert Trace.from_json(trace.to_json()) == trace
    assert len({chain.id for chain in trace.chains}) == len(trace.chains)
    for found in (own for field in trace.fields for own in field.evidence):
        assert trace.question[found.start : found.end] == found.text
    return trace, [call.body for call in server.calls if call.status == 200]


def evidence(trace):
    return {field.path: [own.text for own in field.evidence] for field in trace.fields}


def test_a_bare_object_gets_its_evidence_with_no_further_call():
    trace, bodies = solve(lambda _: RIGHT)
    assert (trace.value, trace.unsettled, len(bodies)) == (Bill(**RIGHT), False, 1)
    assert [*evidence(trace).values()] == [["Acme & Sons"], ["March 3rd, 2021"], ["1,250.00"]]


def test_a_repair_writes_only_the_unsupported_field_again():
    def reply(body):
        is_told = '"2021-05-03" for due' in prompt(body)
        return {**RIGHT, "vendor": "Other"} if is_told else {**RIGHT, "due": "2021-05-03"}

    trace, bodies = solve(reply)
    assert (trace.value, trace.unsettled) == (Bill(**RIGHT), False)
    assert [*map(asked, bodies)] == [["vendor", "due", "total"], ["due"]]
    assert "Among its dates are 2021-03-03 (March 3rd, 2021)." in prompt(bodies[1])
    assert trace.best and trace.usage.calls >= 2
    assert solve(reply, on_rejection="resample")[0].unsettled


@pytest.mark.parametrize("repaired", ["Globex", None])
def test_an_invented_value_is_never_accepted(repaired):
    trace, bodies = solve(
        lambda body: {**RIGHT, "vendor": "Globex" if asked(body)[1:] else repaired}
    )
    assert (trace.value.vendor, trace.value.total, trace.confidence) == (None, 1250, None)
    assert trace.unsettled and len(bodies) == 2
    assert 'support "Globex" for vendor' in " ".join(trace.notes)


def test_a_value_that_may_not_be_null_stays_but_has_no_confidence():
    schema = {"properties": {"vendor": {"type": "string"}}, "required": ["vendor"]}
    trace, _ = solve(lambda _: {"vendor": "Globex"}, schema=schema)
    assert (trace.value, trace.confidence, trace.unsettled) == ({"vendor": "Globex"}, None, True)


@pytest.mark.parametrize(
    ("quotes", "words"),
    [
        ({"paid": "asks for"}, ["asks for"]),
        ({"paid": "still owes"}, []),
        ({"paid": "."}, []),
        (None, []),
    ],
)
def test_a_choice_needs_a_quote_that_the_text_has(quotes, words):
    schema = {"properties": {"paid": {"type": "boolean"}}, "additionalProperties": False}
    trace, bodies = solve(lambda _: {"paid": False, "_quotes": quotes}, schema=schema)
    assert "_quotes" in prompt(bodies[0]) and "_quotes" not in trace.answer
    assert (evidence(trace), trace.unsettled) == ({"paid": words}, not words)


def test_each_item_of_a_list_needs_its_own_evidence():
    items = [{"name": "nut", "n": 2}, {"name": "bolt", "n": 2}, {"name": "pin", "n": 2}]
    question = "We sent 2 nut packs, and much later 2 bolt packs."
    trace, _ = solve(lambda _: {"items": items}, question, schema={"type": "object"})
    assert (trace.value, trace.unsettled) == ({"items": items[:2]}, True)
    assert [own.start for own in trace.fields[0].evidence] == [10, 8, 38, 36]


def test_the_users_check_sees_only_the_whole_object():
    def reply(body):
        return RIGHT if asked(body) == ["due"] else {**RIGHT, "due": "2020-01-01"}

    trace, _ = solve(reply, check=lambda bill, row: bill.due.year < 2021 or "It is too late.")
    assert trace.value is None and "It is too late." in trace.notes[-1]


def test_a_requests_own_format_gets_evidence_too():
    wanted = {"type": "json_schema", "json_schema": {"schema": Bill.model_json_schema()}}
    task = Task(Task.ask(BILL).messages, Sampling(extra={"response_format": wanted}))
    trace, _ = solve(lambda _: RIGHT, task, schema=None)
    assert (trace.value, evidence(trace)["total"]) == (RIGHT, ["1,250.00"])


def test_a_table_gets_the_rows_own_words_and_not_the_prompts(printed, tmp_path):
    (table := tmp_path / "in.csv").write_text("text\nFrom ACME.\nFrom someone.\n")
    schema = json.dumps({"properties": {"vendor": {"type": ["string", "null"]}}})
    with MockServer(lambda *_: 'Answer: {"vendor": "Acme"}') as server:
        printed(
            *("run", table, "--out", tmp_path / "out.csv", "--schema", schema, "--evidence"),
            *("--prompt", " Who, such as Acme, sent {{it}}? {text}", "--base-url", server.url),
        )
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as out:
        rows = [(r["coficot_evidence.vendor"], r["coficot_review"]) for r in csv.DictReader(out)]
    assert rows == [("ACME", "false"), ("", "true")]


class Contract(BaseModel):
    law: str | None = Field(description="The state whose laws govern it")
    fee: int | None


class Parties(BaseModel):
    parties: list[str]


def contract(**clauses):
    """Of 60,000 characters, with each clause at the place that its name gives."""
    filler = "Each side keeps all that it learns secret, and uses none of it for itself.\n"
    lines = [clauses.get(f"at{i}", filler) for i in range(800)]
    return f"Extract from this contract.\n\n{''.join(lines)}\nBe exact."


def reader(body):
    """A model that finds whatever its prompt holds."""
    text = prompt(body)
    assert "Extract from this contract." in text and "Be exact." in text
    law, fee = (re.findall(own, text) for own in (r"laws of (\w+)", r"\$(\d+)"))
    found = {"law": next(iter(law), None), "fee": int(fee[0]) if fee else None}
    return found | {"parties": re.findall(r"(\w+) Inc", text)}


def share_read(bodies):
    return sum(len(prompt(body)) for body in bodies) / len(contract())


LAW = "The laws of Oregon govern this.\n"


def test_only_the_nearest_passages_are_read_where_they_settle_every_field():
    trace, bodies = solve(reader, contract(at500=LAW, at700="The fee is $90.\n"), schema=Contract)
    assert (trace.value, trace.unsettled) == (Contract(law="Oregon", fee=90), False)
    assert share_read(bodies) < 0.1


def test_an_excerpt_is_paid_for_once_even_where_its_samples_differ():
    def reply(body, seed):
        return json.dumps({"law": "Oregon", "fee": [90, 90, None][seed % 3]})

    question = contract(at500=LAW, at700="The fee is $90.\n")
    with MockServer(reply) as server:
        solver = Solver(base_url=server.url, schema=Contract, evidence=True, most_read=0.01)
        trace = solver.solve(question, on_rejection="repair")
    assert (trace.value.fee, trace.strategy) == (90, "adaptive")
    assert not any("ignores" in note for note in trace.notes)
    assert [call.body.get("n") for call in server.calls if call.body] == [3]


def test_an_excerpt_whose_replies_are_all_invalid_is_still_repaired():
    def reply(body):
        return reader(body | {"messages": body["messages"][:1]}) | (
            {} if len(body["messages"]) > 1 else {"fee": "ninety"}
        )

    trace, _ = solve(reply, contract(at500=LAW, at700="The fee is $90.\n"), schema=Contract)
    assert trace.value == Contract(law="Oregon", fee=90)


@pytest.mark.parametrize(("clause", "fee"), [("It costs $90.\n", 90), ("No more.\n", None)])
def test_the_rest_is_read_for_a_missing_field_alone(clause, fee):
    trace, bodies = solve(reader, contract(at500=LAW, at700=clause), schema=Contract, most_read=1)
    assert (trace.value, trace.unsettled) == (Contract(law="Oregon", fee=fee), False)
    assert all(asked(body) == ["fee"] for body in bodies[1:]) and share_read(bodies) < 1.2


PARTIES = contract(at1="Acme Inc signs.\n", at400="Globex Inc too.\n", at700="And Acme Inc.\n")


def test_a_list_is_whole_only_after_the_whole_text():
    question = contract(at1="Acme Inc signs.\nGlobex Inc too.\n", at700="And Acme Inc.\n")
    trace, _ = solve(reader, question, schema=Parties, most_read=1)
    assert (trace.value.parties, trace.unsettled) == (["Acme", "Globex"], False)


@pytest.mark.parametrize("settings", [{"most_read": 1}, {"evidence": False, "context": 1200}])
def test_a_list_that_no_reply_had_whole_has_no_confidence(settings):
    question = contract(at300="Recipient Inc.\n", at600="Acme Inc is among the parties.\n")
    trace, bodies = solve(reader, question, schema=Parties, **settings)
    assert "Recipient" not in prompt(bodies[0])
    assert trace.value.parties == ["Recipient", "Acme"] and trace.unsettled
    assert trace.fields[0].confidence is None and "separate excerpts" in trace.notes[-1]


@pytest.mark.parametrize("schema", [Contract, Parties])
@pytest.mark.parametrize("limit", [{}, {"most_read": 1, "budget_calls": 3}])
def test_nothing_is_absent_or_whole_with_confidence_after_a_part(schema, limit):
    trace, bodies = solve(reader, PARTIES, schema=schema, **limit)
    assert trace.unsettled and {field.confidence for field in trace.fields} == {None}
    assert share_read(bodies) < 0.4 and "of the text was read" in trace.notes[-1]


def test_a_document_over_the_context_is_read_in_passages_with_no_setting():
    question = contract(at500=LAW, at700="It costs $90.\n")
    trace, _ = solve(reader, question, context=1200, schema=Contract, evidence=False)
    assert (trace.value, trace.unsettled) == (Contract(law="Oregon", fee=90), False)
    with pytest.raises(InputError, match="context"):
        solve(reader, question, context=1200, schema=Contract, passages=False)


def test_more_is_read_for_a_disputed_field_and_weighed_against_what_was_found():
    def reply(body, seed):
        has_both = "$70" in prompt(body) and "$90" in prompt(body)
        return json.dumps({"law": "Oregon", "fee": 90 if has_both else [70, 70, None][seed % 3]})

    question = contract(at500=LAW, at501="A fee of $70 was discussed.\n", at40="It costs $90.\n")
    with MockServer(reply) as server:
        trace = Solver(base_url=server.url, schema=Contract, evidence=True).solve(question)
    assert (trace.value.fee, trace.unsettled) == (90, False)


def test_a_folder_of_documents_over_the_context_is_a_table(printed, tmp_path):
    (folder := tmp_path / "contracts").mkdir()
    (folder / "one.txt").write_text(contract(at500=LAW, at700="It costs $90.\n"))
    schema, out = json.dumps(Contract.model_json_schema()), tmp_path / "out.csv"
    dialect = Dialect(context=3000)
    with MockServer(lambda body, _: json.dumps(reader(body)), dialect) as server:
        printed(
            *("run", folder, "--out", out, "--schema", schema, "--base-url", server.url),
            *("--prompt", "Extract from this contract.\n{text}\nBe exact."),
        )
    assert '""law"": ""Oregon"", ""fee"": 90' in out.read_text()


def test_a_list_from_several_excerpts_has_the_texts_order():
    question = contract(at300="Acme Inc.\n", at600="Globex Inc is among the parties.\n")
    trace, bodies = solve(reader, question, schema=Parties, most_read=1)
    assert "Globex" in prompt(bodies[0]) and trace.value.parties == ["Acme", "Globex"]


def test_an_object_that_two_excerpts_have_may_be_one_or_two():
    def reply(body):
        return {"items": [{"name": name} for name in reader(body)["parties"]]}

    twice = contract(at100="Acme Inc.\n", at700="Acme Inc.\n")
    schema = {"properties": {"items": {"type": "array"}}}
    assert solve(reply, twice, schema=schema, most_read=1)[0].unsettled


@pytest.mark.parametrize(
    "inner", [{"type": "object"}, {"properties": {"law": {}, "fee": {"type": "integer"}}}]
)
def test_a_key_that_an_excerpt_lacks_is_still_looked_for(inner):
    def reply(body):
        return {"terms": {name: own for name, own in reader(body).items() if own} or None}

    question = contract(at3=LAW, at700="It costs $90.\n")
    trace, _ = solve(reply, question, schema={"properties": {"terms": inner}}, most_read=1)
    assert (trace.value, trace.unsettled) == ({"terms": {"law": "Oregon", "fee": 90}}, False)


def test_a_supported_value_beats_a_commoner_one_with_no_support():
    replies = [json.dumps({**RIGHT, "vendor": name}) for name in ("Globex", "Globex", "Acme")]
    with MockServer(by_seed(*replies)) as server:
        solver = Solver(base_url=server.url, schema=Bill, evidence=True, strategy="vote", k=3)
        trace = solver.solve(BILL)
    assert (trace.value.vendor, trace.unsettled, len(server.calls)) == ("Acme", True, 1)
