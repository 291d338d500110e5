"""What is sent: sampling fields, prefill, the address and the model."""

import asyncio
from dataclasses import replace

import pytest
from pydantic import ValidationError

from coficot.backends.remote import RemoteGenerator, ServerSettings, quirks
from coficot.backends.remote.errors import ServerError
from coficot.errors import InputError
from tests.remote.support import QUESTION, QUOTED, ask, ask_once, connect, repair, texts, wave
from tests.support.mock_server import DIALECTS, Dialect, Http, MockServer, Say, by_seed, error

STARTED = [*QUESTION, {"role": "assistant", "content": "Step 1: Add.\n"}]


async def test_the_body_holds_what_was_asked_for_and_nothing_else():
    requests = wave(top_p=0.9, stop=("\n\n",), extra={"min_p": 0.1, "n": 9})
    with MockServer(dialect="vllm") as server:
        await ask_once(
            server,
            requests,
            reasoning_effort="low",
            extra_body={"top_k": 20, "temperature": 2},
            headers={"x-title": "coficot"},
        )
    (call,) = server.calls
    assert call.headers["x-title"] == "coficot"
    assert call.body == {
        "model": "mock",
        "messages": [*QUESTION],
        "temperature": 0.8,
        "top_p": 0.9,
        "stop": ["\n\n"],
        "seed": 100,
        "max_tokens": 64,
        "reasoning_effort": "low",
        "top_k": 20,
        "min_p": 0.1,
    }


@pytest.mark.parametrize("name", DIALECTS)
async def test_the_length_limit_holds_under_whichever_name_the_server_obeys(name):
    with MockServer(by_seed("one two three four"), name) as server:
        (reply,) = await ask_once(server, wave(max_tokens=2))
    assert (reply.text, reply.truncated) == ("one two", True)


async def test_a_reasoning_model_is_asked_without_the_fields_it_refuses():
    with MockServer(by_seed("Four. END and more"), "openai-reasoning") as server:
        async with connect(server.url, logprobs=True, retries=0) as generator:
            (reply,) = await ask(generator, wave(top_p=0.9, stop=(" END",)))
    assert set(server.bodies[-1]) == {"model", "messages", "seed", "max_completion_tokens"}
    assert (await generator.quirks()).refused({}) == {"temperature", "top_p", "logprobs", "stop"}
    assert "The server refuses `temperature`, so it was left out." in generator.notes
    assert reply.text == "Four."


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "Invalid 'temperature': decimal above maximum value.", param="temperature"),
        error(400, "Unsupported parameter: 'reasoning_effort'.", param="reasoning_effort"),
        Http(422, {"detail": [{"msg": "Extra inputs are not permitted", "input": {"seed": 1}}]}),
    ],
)
async def test_other_refusals_are_reported_and_teach_nothing(refusal):
    with MockServer(faults=[refusal]) as server:
        async with connect(server.url, reasoning_effort="low") as generator:
            (failure,) = await ask(generator, wave())
    assert failure.error.status == refusal.status
    assert (len(server.calls), (await generator.quirks()).refused({})) == (1, set())


@pytest.mark.parametrize("name", ["vllm", "sglang", "llama-server"])
async def test_a_repair_continues_the_assistants_turn_where_the_server_can(name):
    with MockServer(by_seed("Step 2: It is 4."), name) as server:
        assert texts(await ask_once(server, repair())) == ["Step 2: It is 4."]
    (body,) = server.bodies
    assert body["messages"] == STARTED
    assert (body["continue_final_message"], body["add_generation_prompt"]) == (True, False)


@pytest.mark.parametrize(
    ("dialect", "prefill"),
    [
        ("ollama", "auto"),
        ("openai", "auto"),
        ("plain", "auto"),
        (replace(DIALECTS["llama-server"], prefill=None), "auto"),
        ("vllm", "off"),
    ],
)
async def test_elsewhere_a_repair_quotes_the_kept_steps(dialect, prefill):
    with MockServer(dialect=dialect) as server:
        await ask_once(server, repair(), prefill=prefill)
    assert server.bodies == [{"model": "mock", "messages": [*QUOTED], "seed": 7}]


async def test_forced_prefill_gives_way_when_it_is_refused():
    with MockServer(dialect="openai") as server:
        async with connect(server.url, prefill="on") as generator:
            await ask(generator, repair())
    assert [body["messages"] for body in server.bodies] == [STARTED, [*QUOTED]]
    assert "refuses prefill" in generator.notes[0]


async def test_a_model_that_thinks_is_not_prefilled():
    with MockServer(by_seed(Say("Four.", thinking="Hm.")), "vllm") as server:
        async with connect(server.url) as generator:
            await ask(generator, wave())
            await ask(generator, repair())
    assert server.bodies[-1]["messages"] == [*QUOTED]


@pytest.mark.parametrize(
    "once",
    [
        error(400, "continue_final_message is set but the final message does not appear."),
        Http(200, {"choices": [{"message": {"content": "4", "reasoning": "Hm, let me see."}}]}),
    ],
    ids=["refused", "thought"],
)
async def test_prefill_comes_back_after_a_one_off(once, monkeypatch):
    monkeypatch.setattr(quirks, "FIRST_RECHECK_CALLS", 2)
    with MockServer(dialect="vllm", faults=[once]) as server:
        async with connect(server.url) as generator:
            while len(server.calls) < 4:
                await ask(generator, repair())
    assert [body["messages"] == STARTED for body in server.bodies] == [True, False, False, True]


async def test_white_space_that_the_template_trimmed_is_not_doubled():
    with MockServer(by_seed("\nStep 2: It is 4."), "vllm") as server:
        assert texts(await ask_once(server, repair())) == ["Step 2: It is 4."]


@pytest.mark.parametrize(
    ("root", "given"),
    [
        ("/v1", "http://127.0.0.1:{}"),
        ("/v1", "127.0.0.1:{}/v1/"),
        ("/v1", "http://127.0.0.1:{}/v1/chat/completions"),
        ("/api/v1", "http://127.0.0.1:{}/api"),
        ("", "http://127.0.0.1:{}"),
    ],
)
async def test_the_address_as_people_type_it(root, given):
    with MockServer(by_seed("Four."), root=root) as server:
        async with connect(given.format(server.port)) as generator:
            assert texts(await ask(generator, wave())) == ["Four."]
            assert (await generator.open()).server == server.url


async def test_the_environment_names_the_server_and_the_key(monkeypatch):
    with MockServer(by_seed("Four."), models=("only",), api_key="sk-right") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-right\n")
        generator = RemoteGenerator(None, ServerSettings())
        assert texts(await ask(generator, wave())) == ["Four."]
        await generator.aclose()
    assert server.bodies[0]["model"] == "only"


@pytest.mark.parametrize(
    ("models", "says"), [(("a", "b"), r"has 2 models \(a, b\)"), (None, "lists no models")]
)
async def test_the_model_must_be_named_unless_there_is_just_one(models, says):
    with MockServer(by_seed("Four."), models=models) as server:
        async with connect(server.url) as generator:
            with pytest.raises(InputError, match=f"{says}; name one with --model"):
                await generator.open()
        assert texts(await ask_once(server, wave(), model="b")) == ["Four."]


async def test_a_server_that_is_loading_is_waited_for():
    loading = error(503, "Loading model", {"retry-after-ms": "1"}, type="unavailable_error")
    answers = iter([loading, loading, Http(200, {"data": [{"id": "late"}]})])
    with MockServer(routes={"/v1/models": lambda body: next(answers)}) as server:
        async with connect(server.url) as generator:
            assert (await generator.open()).model == "late"


@pytest.mark.parametrize(("failures", "software"), [(1, "vLLM"), (9, None)])
async def test_a_lookup_that_is_not_needed_gets_one_more_try(failures, software):
    listing = Http(200, {"data": [{"id": "mock", "owned_by": "vllm"}]})
    answers = iter([*[error(500)] * failures, listing])
    with MockServer(routes={"/v1/models": lambda body: next(answers)}) as server:
        async with connect(server.url, "mock") as generator:
            assert (await generator.quirks()).server.software == software
    assert len(server.lookups) == 2


async def test_a_crowd_shares_one_failed_lookup_and_a_later_call_tries_again():
    with MockServer(routes={"/v1/models": lambda body: error(500)}) as server:
        async with connect(server.url, retries=0) as generator:
            errors = await asyncio.gather(
                *(generator.open() for _ in range(10)), return_exceptions=True
            )
            assert {type(error) for error in errors} == {ServerError}
            assert len(server.lookups) == 1
            server.routes.clear()
            assert (await generator.open()).model == "mock"


async def test_the_identity_holds_what_shapes_replies_and_nothing_about_transport():
    with MockServer(dialect=Dialect()) as server:
        async with connect(server.url, extra_body={"top_k": 5}, concurrency=2) as generator:
            assert (await generator.open()).settings == {"extra_body": {"top_k": 5}}


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"base_url": "ftp://127.0.0.1/v1"}, "http:// or https://"),
        ({"base_url": "http://127.0.0.1:port"}, "not a URL"),
        ({"extra_body": {"seed": 1}}, "sets seed itself"),
        ({"headers": {"X Title": "a"}}, "one word"),
        ({"concurrency": 0}, "greater than or equal to 1"),
    ],
)
def test_bad_settings_are_refused(settings, says):
    with pytest.raises(ValidationError, match=says):
        ServerSettings(**settings)
