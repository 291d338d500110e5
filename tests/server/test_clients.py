"""Real SDKs and agent frameworks on their defaults, before an upstream that only has chat."""

import json

import agents
import anthropic
import pydantic_ai
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import BaseModel, TypeAdapter

from coficot.records import text_of
from tests.server.support import POEM, SUM, user
from tests.support.mock_server import Say

WEATHER = "What is the weather in Oslo?"
BOOKING = "A table for four in Oslo."
PROSE = "Grey water, grey sky."
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


class Booking(BaseModel):
    city: str
    people: int


def model(body, seed):
    """Competent, but every third sample of a typed or a short answer is wrong."""
    last = body["messages"][-1]
    tools = [tool["function"]["name"] for tool in body.get("tools", ())]
    booking = {"city": "Oslo", "people": 5 if body.get("n") and seed % 3 == 0 else 4}
    if last["role"] == "tool" and "final_result" not in tools and "response_format" not in body:
        return f"It is {text_of(last)}."
    if "weather" in tools and last["role"] != "tool":
        return Say(None, tools=(("weather", {"city": "Oslo"}),))
    if "final_result" in tools:
        return Say(None, tools=(("final_result", booking),))
    if "response_format" in body:
        return json.dumps(booking)
    return f"The answer is {booking['people']}." if SUM in text_of(last) else PROSE


def weather(city: str) -> str:
    """Today's weather."""
    return f"cold in {city}"


@pytest.fixture
def server(proxy, monkeypatch):
    """Every client finds it as a user's would, by the environment."""
    running = proxy(model, rules={"key": "open-sesame"})
    running.client.api_key = running.http.headers["x-api-key"] = "open-sesame"
    for vendor, root in (("OPENAI", "/v1"), ("ANTHROPIC", "")):
        monkeypatch.setenv(f"{vendor}_BASE_URL", running.url + root)
        monkeypatch.setenv(f"{vendor}_API_KEY", "open-sesame")
    return running


@pytest.mark.parametrize(
    ("question", "text", "route"), [(SUM, "The answer is 4.", "vote"), (POEM, PROSE, "pass")]
)
class TestText:
    def test_responses(self, server, question, text, route):
        whole = server.client.responses.create(model="any", input=question)
        Response.model_validate(whole.to_dict())
        with server.client.responses.stream(model="any", input=question) as stream:
            deltas = [e.delta for e in stream if e.type == "response.output_text.delta"]
            streamed = stream.get_final_response()
        assert whole.output_text == streamed.output_text == "".join(deltas) == text
        assert whole.coficot["route"] == streamed.coficot["route"] == route
        used = whole.usage.total_tokens + streamed.usage.total_tokens
        assert used == server.upstream.ledger.total_tokens

    def test_messages(self, server, question, text, route):
        asked = {"model": "any", "max_tokens": 1024, "messages": user(question)}
        with anthropic.Anthropic() as client:
            whole = client.messages.create(**asked)
            with client.messages.stream(**asked) as stream:
                assert "".join(stream.text_stream) == text
                streamed = stream.get_final_message()
        anthropic.types.Message.model_validate(whole.to_dict())
        assert whole.content[0].text == streamed.content[0].text == text
        assert (whole.coficot["route"], streamed.stop_reason) == (route, "end_turn")
        used = sum(m.usage.input_tokens + m.usage.output_tokens for m in (whole, streamed))
        assert used == server.upstream.ledger.total_tokens


def test_responses_with_a_tool_and_typed_output(server):
    responses, tools = (
        server.client.responses,
        [{"type": "function", "name": "weather", "parameters": CITY, "strict": False}],
    )
    events = list(responses.create(model="any", input=WEATHER, tools=tools, stream=True))
    for number, event in enumerate(events):
        assert (
            TypeAdapter(ResponseStreamEvent).validate_python(event.to_dict()).sequence_number
            == number
        )
    [call] = events[-1].response.output
    result = {
        "type": "function_call_output",
        "call_id": call.call_id,
        "output": weather(**json.loads(call.arguments)),
    }
    reply = responses.create(model="any", input=[*user(WEATHER), call, result], tools=tools)
    assert reply.output_text == "It is cold in Oslo."

    typed = responses.parse(model="any", input=BOOKING, text_format=Booking)
    assert (typed.output_parsed, typed.coficot["route"]) == (Booking(city="Oslo", people=4), "vote")


def test_messages_with_a_tool_and_typed_output(server):
    asked = {"model": "any", "max_tokens": 1024, "messages": user(WEATHER)}
    with anthropic.Anthropic() as client:
        runner = client.beta.messages.tool_runner(**asked, tools=[anthropic.beta_tool(weather)])
        assert runner.until_done().content[0].text == "It is cold in Oslo."
        with client.messages.stream(
            **asked, tools=[{"name": "weather", "input_schema": CITY}]
        ) as stream:
            called = stream.get_final_message()
        typed = client.messages.parse(**asked | {"messages": user(BOOKING)}, output_format=Booking)
        assert client.models.list().data[0].id == "mock"
    assert (called.stop_reason, called.content[0].input) == ("tool_use", {"city": "Oslo"})
    assert (typed.parsed_output, typed.coficot["route"]) == (Booking(city="Oslo", people=4), "vote")


async def test_the_openai_agents_sdk(server):
    agents.set_tracing_disabled(True)  # It would send its traces to OpenAI.
    plain = agents.Agent(name="Plain", instructions="Help.", tools=[agents.function_tool(weather)])
    assert (await agents.Runner.run(plain, WEATHER)).final_output == "It is cold in Oslo."
    streamed = agents.Runner.run_streamed(plain, WEATHER)
    events = [e.data async for e in streamed.stream_events() if e.type == "raw_response_event"]
    deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
    assert "".join(deltas) == streamed.final_output == "It is cold in Oslo."

    for tools in ([], plain.tools):
        typed = agents.Agent(name="Typed", output_type=Booking, tools=tools)
        assert (await agents.Runner.run(typed, BOOKING)).final_output == Booking(
            city="Oslo", people=4
        )
    assert server.metric("coficot_votes_total") == 1


@pytest.mark.parametrize(
    "name", ["openai:gpt-5.2", "openai-chat:any", "anthropic:claude-sonnet-4-6"]
)
async def test_pydantic_ai(server, name):
    plain = pydantic_ai.Agent(name, tools=[weather])
    assert (await plain.run(WEATHER)).output == "It is cold in Oslo."
    async with plain.run_stream(WEATHER) as streamed:
        assert "".join([t async for t in streamed.stream_text(delta=True)]) == "It is cold in Oslo."

    typed, expected = pydantic_ai.Agent(name, output_type=Booking), Booking(city="Oslo", people=4)
    before = server.upstream.ledger.total_tokens
    whole = await typed.run(BOOKING)
    async with typed.run_stream(BOOKING) as streamed:
        assert await streamed.get_output() == whole.output == expected
    assert server.metric("coficot_votes_total") == 2
    used = whole.usage.total_tokens + streamed.usage.total_tokens
    assert used == server.upstream.ledger.total_tokens - before
