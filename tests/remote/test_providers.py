"""Hosted providers, as mocks that copy each one's published wording. None was called."""

import json
from dataclasses import replace

import pytest

from coficot import Solver
from coficot.errors import Filtered, InputError
from coficot.records import Constraint, Failure
from tests.remote.support import ask, ask_once, connect, texts, wave
from tests.remote.test_doctor import checkup, model, supported
from tests.remote.test_replies import read, said
from tests.support.mock_server import Http, MockServer, by_seed, error


@pytest.mark.parametrize(
    ("prompt", "is_cut"),
    [
        ("7 " * 4500, True),
        ("你好" * 3000, True),
        ("A plain sentence of eight short words. " * 220, False),
    ],
    ids=["digits", "chinese", "prose that fits"],
)
async def test_ollama_cuts_a_prompt_to_half_its_context(prompt, is_cut):
    usage = {"prompt_tokens": 2051, "completion_tokens": 1}
    with MockServer(
        dialect="ollama", faults=[Http(200, {"choices": [said("5")], "usage": usage})]
    ) as server:
        (reply,) = await ask_once(server, wave(messages=({"role": "user", "content": prompt},)))
    assert (isinstance(reply, Failure) and isinstance(reply.error, InputError)) == is_cut


@pytest.mark.parametrize("message", [{"message": {"content": "The answer is 1"}}, {}])
@pytest.mark.parametrize(
    ("finish", "filtered"),
    [
        ("content_filter: RECITATION", True),
        ("SAFETY", True),
        ("insufficient_system_resource", False),
        ("aborted", False),
        ("never heard of", False),
    ],
)
async def test_only_a_finished_reply_votes(finish, filtered, message):
    failure = await read({**message, "finish_reason": finish})
    assert (isinstance(failure.error, Filtered), failure.paid.completion_tokens) == (filtered, 3)
    assert filtered or finish in str(failure.error)


async def test_a_field_refused_while_the_model_reasons_is_kept_for_other_callers():
    def refuse(body):
        if "temperature" in body and body.get("reasoning_effort", "none") != "none":
            return error(400, "Unsupported parameter: 'temperature'.", param="temperature")
        return None

    with MockServer(faults=refuse) as server:
        async with connect(server.url) as generator:
            for extra in ({"reasoning_effort": "high"}, {}, {"reasoning_effort": "high"}):
                await ask(generator, wave(extra=extra))
    sent = [("temperature" in call.body, call.status) for call in server.calls]
    assert sent == [(True, 400), (False, 200), (True, 200), (False, 200)]


async def test_where_only_one_is_allowed_the_temperature_is_kept_over_top_p():
    refusal = error(400, "`temperature` and `top_p` cannot both be specified for this model.")
    with MockServer(
        faults=lambda body: {"temperature", "top_p"} <= body.keys() and refusal
    ) as server:
        await ask_once(server, wave(temperature=0.3, top_p=0.95))
    assert server.bodies[-1]["temperature"] == 0.3 and "top_p" not in server.bodies[-1]


def gemini_error(status, message, **fields):
    return Http(status, json.dumps([{"error": {"code": status, "message": message, **fields}}]))


@pytest.mark.parametrize(
    ("most", "words"),
    [
        (8, "candidate_count must be in the range [1, 8]."),
        (1, "Only one candidate can be specified"),
    ],
)
async def test_geminis_limit_on_candidates_is_a_limit_on_n(most, words):
    def refuse(body):
        return body.get("n", 1) > most and gemini_error(400, words)

    with MockServer(by_seed("Four."), faults=refuse) as server:
        assert texts(await ask_once(server, wave(16), retries=0)) == ["Four."] * 16
    assert {len(call.seeds) for call in server.calls} == {0, most}


async def test_geminis_error_is_read_from_its_array_with_its_wait():
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "34s"}]
    with MockServer(faults=[gemini_error(429, "Quota exceeded.", details=details)]) as server:
        (failure,) = await ask_once(server, wave(), retries=0)
    assert "answered 429 (Quota exceeded)" in str(failure.error)
    assert failure.retry_after == 34


async def test_a_400_for_a_tiny_limit_is_a_cut_off_sample_and_passes_the_doctor():
    words = "Could not finish the message because max_tokens or model output limit was reached."
    with model(faults=lambda body: body["max_tokens"] < 100 and error(400, words)) as server:
        (reply,) = await ask_once(server, wave())
        (finding,) = (await checkup(server)).backends
    assert (reply.text, reply.truncated, reply.paid.unconfirmed_calls) == ("", True, 1)
    assert (finding.error, finding.warnings) == (None, [])
    assert {"n", "seeds", "usage"} <= supported(finding)


def test_tokens_written_to_the_cache_cost_a_quarter_more():
    details = {"cached_tokens": 200, "cache_write_tokens": 400}
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": details}
    prices = {"price_input": 2, "price_cached": 1, "price_output": 10}
    with (
        MockServer(faults=[Http(200, {"choices": [said("4")], "usage": usage})]) as server,
        Solver(base_url=server.url, strategy="cot", **prices) as solver,
    ):
        cost = solver.solve("What is 2 + 2?").cost
    assert cost == pytest.approx((400 * 2 + 400 * 2.5 + 200 * 1 + 10 * 10) / 1e6)


async def test_openrouter_gives_the_providers_own_error_and_403_for_moderation():
    raw = json.dumps({"error": {"message": "Unsupported parameter: 'seed'.", "param": "seed"}})
    faults = [
        error(400, "Provider returned error", metadata={"raw": raw}),
        error(400, "Provider returned error", metadata={"raw": "No such region."}),
        error(403, "Your input was flagged.", metadata={"reasons": ["violence"]}),
    ]
    with MockServer(faults=faults) as server:
        (plain,), (flagged,) = await ask_once(server, wave()), await ask_once(server, wave())
    assert "seed" not in server.bodies[1] and "No such region" in str(plain.error)
    assert isinstance(flagged.error, Filtered) and "API_KEY" not in str(flagged.error)


async def test_a_request_over_a_whole_minutes_limit_is_not_sent_again():
    words = "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 30601."
    with MockServer(faults=[error(429, words, code="rate_limit_exceeded")]) as server:
        (failure,) = await ask_once(server, wave())
    assert (len(server.calls), isinstance(failure.error, InputError)) == (1, True)


async def test_azures_content_filter_is_about_the_row():
    refusal = error(400, "The response was filtered.", param="prompt", code="content_filter")
    with MockServer(faults=[refusal]) as server:
        (failure,) = await ask_once(server, wave())
    assert isinstance(failure.error, Filtered) and "rephrase" in str(failure.error)


def labelled(count=1):
    return [replace(own, candidates=("yes", "no")) for own in wave(count)]


async def test_a_403_for_logprobs_is_met_once():
    refusal = error(403, "You are not allowed to request logprobs from this model")
    with MockServer(by_seed("yes"), faults=lambda body: "logprobs" in body and refusal) as server:
        async with connect(server.url) as generator:
            assert [texts(await ask(generator, labelled())) for _ in range(2)] == [["yes"]] * 2
    assert [call.status for call in server.calls] == [403, 200, 200]


async def test_azures_five_alternatives_are_asked_for():
    refusal = error(400, "Invalid value for 'top_logprobs': must be less than or equal to 5.")
    with MockServer(faults=lambda body: body["top_logprobs"] > 5 and refusal) as server:
        await ask_once(server, labelled())
    assert [body["top_logprobs"] for body in server.bodies] == [20, 5]


def closed(**fields):
    return {"type": "object", "properties": fields, "required": [*fields]} | CLOSED


CLOSED, TEXT = {"additionalProperties": False}, {"type": "string"}
OPEN = {"type": "object", "properties": {"a": TEXT}, "required": ["a"]}


def typed(schema, question="What is it?"):
    (request,) = wave(messages=({"role": "user", "content": question},))
    return [replace(request, constraint=Constraint(schema))]


def modes(server):
    sent = (body.get("response_format") for body in server.bodies)
    return [own and own["json_schema"].get("strict", "lenient") for own in sent]


@pytest.mark.parametrize(
    ("schema", "mode"),
    [
        (closed(a=TEXT), True),
        (closed(a={"type": "array", "items": closed(b={"anyOf": [TEXT, {"type": "null"}]})}), True),
        (closed(a={"$ref": "#/$defs/A"}) | {"$defs": {"A": closed(b=TEXT)}}, True),
        (closed(a={"$ref": "#/$defs/A"}) | {"$defs": {"A": OPEN}}, "lenient"),
        ({"type": "array", "items": OPEN}, "lenient"),
        (closed(a=TEXT, b=TEXT) | {"required": ["a"]}, "lenient"),
        (closed(a={}), "lenient"),
        (TEXT | {"enum": [*map(str, range(1000))]}, True),
        (TEXT | {"enum": [*map(str, range(1001))]}, "lenient"),
    ],
)
async def test_a_schema_is_strict_only_where_it_may_be_at_every_depth(schema, mode):
    with MockServer() as server:
        await ask_once(server, typed(schema))
    assert modes(server) == [mode]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (
            "Invalid schema for response_format 'coficot_answer': 'odd' is not permitted.",
            [True, "lenient", None, None, True],
        ),
        ("Generated JSON does not match the expected schema.", [True, None, True, None, True]),
        (
            "'response_format' of type 'json_schema' is not supported with this model.",
            [True, None, None, None],
        ),
    ],
    ids=["one schema", "one reply", "every schema"],
)
async def test_a_refused_schema_is_dropped_only_where_the_refusal_holds(words, expected):
    def refuse(body):
        return "odd" in json.dumps(body.get("response_format")) and error(400, words)

    with MockServer(faults=refuse) as server:
        async with connect(server.url) as generator:
            (first,) = await ask(generator, typed(closed(odd=TEXT)))
            await ask(generator, typed(closed(odd=TEXT), "And this?"))
            (other,) = await ask(generator, typed(closed(a=TEXT), "And that?"))
    assert modes(server) == expected
    assert "prompt alone" in first.notes[0] and bool(other.notes) == (expected[-1] is None)
