"""Responses and Messages in translation, the relayed routes, and which models and fields go on."""

import json
from contextlib import suppress
from functools import partial

import anthropic
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat.completion_create_params import CompletionCreateParamsBase

from coficot.server.app import PROTOCOLS
from coficot.server.errors import ApiError
from coficot.server.protocols.adapter import without_nulls
from coficot.server.protocols.chat_completions import parse_chat
from tests.server.support import POEM, SUM, eventually, user
from tests.support.mock_server import Http, Say, by_seed, error

PIXEL = "data:image/png;base64,AAAA"
OBJECT = {"type": "object"}
CALLS = [
    {"id": id_, "type": "function", "function": {"name": "look", "arguments": '{"at": 1}'}}
    for id_ in ("a", "b")
]
AS_CHAT = {
    "model": "mock",
    "messages": [
        {"role": "system", "content": "Be brief."},
        *user(
            [{"type": "text", "text": "Look."}, {"type": "image_url", "image_url": {"url": PIXEL}}]
        ),
        {"role": "assistant", "content": "Looking.", "tool_calls": CALLS},
        {"role": "tool", "tool_call_id": "a", "content": ""},
        {"role": "tool", "tool_call_id": "b", "content": "A cat."},
        *user([{"type": "image_url", "image_url": {"url": PIXEL}}]),
    ],
    "tools": [{"type": "function", "function": {"name": "look", "parameters": OBJECT}}],
    "tool_choice": "auto",
    "parallel_tool_calls": False,
    "max_tokens": 50,
    "reasoning_effort": "low",
    "temperature": 0.5,
    "user": "u",
}


def anthropic_client(server):
    return anthropic.Anthropic(base_url=server.url, api_key="x", max_retries=0)


def test_a_whole_responses_conversation_reaches_the_upstream(proxy):
    image = {"type": "input_image", "image_url": PIXEL, "file_id": None}
    items = [
        *user([{"type": "input_text", "text": "Look."}, image]),
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {"role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
        *({"type": "function_call", "call_id": call["id"], **call["function"]} for call in CALLS),
        {"type": "function_call_output", "call_id": "a", "output": [image]},
        {"type": "function_call_output", "call_id": "b", "output": "A cat."},
    ]
    server = proxy()
    server.client.responses.create(
        model="any",
        instructions="Be brief.",
        input=items,
        tools=[{"type": "function", "name": "look", "parameters": OBJECT}],
        max_output_tokens=50,
        reasoning={"effort": "low", "summary": "auto"},
        store=True,
        **{
            name: AS_CHAT[name]
            for name in ("tool_choice", "parallel_tool_calls", "temperature", "user")
        },
    )
    assert server.upstream.bodies == [AS_CHAT]


def test_a_whole_messages_conversation_reaches_the_upstream(proxy):
    image = {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"},
    }
    said = [
        {"type": "thinking", "thinking": "Hm.", "signature": ""},
        {"type": "text", "text": "Looking."},
        *({"type": "tool_use", "id": id_, "name": "look", "input": {"at": 1}} for id_ in "ab"),
    ]
    results = [
        {"type": "tool_result", "tool_use_id": "a", "content": [image]},
        {"type": "tool_result", "tool_use_id": "b", "content": "A cat."},
    ]
    body = {
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "messages": [
            *user([{"type": "text", "text": "Look."}, image]),
            {"role": "assistant", "content": said},
            *user(results),
        ],
        "tools": [{"name": "look", "input_schema": OBJECT}],
        "tool_choice": {"type": "auto", "disable_parallel_tool_use": True},
        "max_tokens": 50,
        "thinking": {"type": "enabled", "budget_tokens": 1024},
        "temperature": 0.5,
        "metadata": {"user_id": "u"},
    }
    server = proxy()
    assert server.http.post("/v1/messages", json=body).status_code == 200
    assert server.upstream.bodies == [AS_CHAT]


def test_thinking_and_a_cut_reply_keep_their_meaning(proxy):
    server = proxy(by_seed(Say("One two three", thinking="Hm so")), dialect="vllm")
    events = list(
        server.client.responses.create(model="m", input=POEM, max_output_tokens=4, stream=True)
    )
    response = events[-1].response
    assert (events[-1].type, response.incomplete_details.reason) == (
        "response.incomplete",
        "max_output_tokens",
    )
    assert [item.content[0].text for item in response.output] == ["Hm so", "One two"]
    with anthropic_client(server) as client:
        asked = {"model": "m", "max_tokens": 4, "messages": user(POEM)}
        with client.messages.stream(**asked, thinking={"type": "adaptive"}) as stream:
            thought, text = stream.get_final_message().content
        plain = client.messages.create(**asked)
    assert (thought.thinking, text.text) == ("Hm so", "One two")
    assert ([block.type for block in plain.content], plain.stop_reason) == (["text"], "max_tokens")


def test_tool_calls_whose_chunks_interleave_come_out_whole(proxy):
    def chunk(index, finish=None, **function):
        call = {
            "index": index,
            "function": function,
            **({"id": f"c{index}"} if "name" in function else {}),
        }
        choice = {"index": 0, "delta": {"tool_calls": [call]}, "finish_reason": finish}
        return f"data: {json.dumps({'choices': [choice]})}\n\n"

    pieces = (
        chunk(0, name="f", arguments='{"a"'),
        chunk(1, name="g", arguments='{"b"'),
        chunk(0, arguments=": 1}"),
        chunk(1, "tool_calls", arguments=": 2}"),
    )
    server = proxy(faults=[Http(200, pieces, {"content-type": "text/event-stream"})])
    with (
        anthropic_client(server) as client,
        client.messages.stream(model="m", max_tokens=9, messages=user(POEM)) as stream,
    ):
        calls = [(c.id, c.name, c.input) for c in stream.get_final_message().content]
    assert calls == [("c0", "f", {"a": 1}), ("c1", "g", {"b": 2})]


def test_a_translated_token_limit_finds_the_name_that_the_upstream_takes(proxy):
    server = proxy(dialect="openai-reasoning")
    assert (
        server.client.responses.create(model="m", input=POEM, max_output_tokens=2).output_text
        == "2 +"
    )


@pytest.mark.parametrize(
    ("path", "fields", "param"),
    [
        ("responses", {"previous_response_id": "resp_1"}, "previous_response_id"),
        ("responses", {"background": True}, "background"),
        ("responses", {"tools": [{"type": "web_search"}]}, "tools[0].type"),
        ("responses", {"input": [{"type": "item_reference", "id": "x"}]}, "input[0].type"),
        (
            "responses",
            {"input": user([{"type": "input_file", "file_id": "f"}])},
            "input[0].content[0]",
        ),
        ("responses", {"n": 2}, "n"),
        ("messages", {"tools": [{"type": "web_search_20250305", "name": "w"}]}, "tools[0].type"),
        ("messages", {"mcp_servers": []}, "mcp_servers"),
        (
            "messages",
            {"messages": user([{"type": "image", "source": {"type": "file", "file_id": "f"}}])},
            "messages[0].content[0]",
        ),
        ("chat/completions", {"tools": [{"type": "mcp"}]}, "tools[0].type"),
        (
            "chat/completions",
            {"chat_template_kwargs": {"chat_template": "x"}},
            "chat_template_kwargs",
        ),
        ("embeddings", {"model": "../weights"}, "model"),
        ("completions", {"lora_path": "adapter"}, "lora_path"),
    ],
)
def test_what_only_the_upstream_could_do_is_refused_by_name(path, fields, param):
    text = {"responses": "input", "embeddings": "input", "completions": "prompt"}.get(path)
    with pytest.raises(ApiError) as refused:
        PROTOCOLS[f"/v1/{path}"]("id").parse(
            ({text: SUM} if text else {"messages": user(SUM)}) | fields, set()
        )
    assert (refused.value.status, refused.value.param) == (400, param)


NAMES = st.sampled_from(
    [
        "type",
        "role",
        "content",
        "text",
        "input",
        "messages",
        "tools",
        "tool_choice",
        "name",
        "source",
        "system",
        "format",
        "thinking",
        "output",
        "call_id",
        "arguments",
        "prompt",
        "user",
        "function",
        "message",
        "tool_use",
        "tool_result",
        "image",
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | NAMES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=4),
    max_leaves=8,
)


@given(st.sampled_from(sorted(PROTOCOLS)), NAMES, VALUES)
def test_any_body_is_read_or_refused(path, name, value):
    for body in ({"input": SUM}, {"prompt": SUM}, {"messages": user(SUM)}):
        for fields in ({name: value}, {name: [value]}, {name: user([value])}):
            with suppress(ApiError):
                assert PROTOCOLS[path]("id").parse(without_nulls(body | fields), set()).messages


def test_each_sdk_raises_its_own_error_before_and_during_a_stream(proxy):
    server = proxy(faults=[error(429, "Slow down."), "cut", "cut"])
    with anthropic_client(server) as client:
        asked = {"model": "m", "max_tokens": 9, "messages": user(POEM)}
        with pytest.raises(anthropic.RateLimitError, match="rate_limit_error") as refused:
            client.messages.create(**asked)
        assert refused.value.request_id == refused.value.body["request_id"]
        with pytest.raises(anthropic.APIStatusError, match="upstream"):
            list(client.messages.create(**asked, stream=True))
        with pytest.raises(anthropic.NotFoundError, match="not_found_error"):
            client.messages.batches.list()
    with pytest.raises(openai.APIError, match="upstream"):
        list(server.client.responses.create(model="m", input=POEM, stream=True))


@pytest.mark.filterwarnings("ignore:deprecated")
def test_embeddings_and_completions_are_relayed_and_counted(proxy):
    def embed(body):
        data = [{"object": "embedding", "index": 0, "embedding": [0.5, len(body["input"])]}]
        return Http(
            200,
            {
                "model": body["model"],
                "data": data,
                "usage": {"prompt_tokens": 3, "total_tokens": 3},
            },
        )

    def complete(body):
        choices = [{"index": 0, "text": f"{body['prompt']} two", "finish_reason": "stop"}]
        reply = {
            "model": body["model"],
            "choices": choices,
            "usage": {"prompt_tokens": 1, "completion_tokens": 4},
        }
        if not body.get("stream"):
            return Http(200, reply)
        return Http(200, (f"data: {json.dumps(reply)}\n\n",), {"content-type": "text/event-stream"})

    server = proxy(routes={"/v1/embeddings": embed, "/v1/completions": complete})
    vectors = server.client.embeddings.create(model="org/embedder", input="four")
    assert (vectors.model, vectors.data[0].embedding) == ("org/embedder", [0.5, 4])
    whole = server.client.completions.create(model="any", prompt="one")
    [chunk] = server.client.completions.create(model="any", prompt="one", stream=True)
    assert (whole.model, whole.choices[0].text, chunk.choices[0].text) == (
        "mock",
        "one two",
        "one two",
    )
    assert server.metric("coficot_tokens_total", role="embedding") == 3
    assert server.metric("coficot_tokens_total", role="sampling") == 10


def test_no_other_route_reaches_the_upstream(proxy):
    server = proxy()
    for path in (
        "files",
        "responses/resp_1",
        "batches",
        "organization/costs",
        "embeddings/%2e%2e/files",
    ):
        for method in ("GET", "POST", "DELETE"):
            assert server.http.request(method, f"/v1/{path}").status_code == 404
    assert server.upstream.lookups == server.upstream.calls == []


def test_a_listed_model_is_honoured_under_one_limit_and_any_other_is_a_404(proxy):
    server = proxy(
        faults=lambda body: body.get("user") == "slow" and "hang",
        settings={"model": "small", "concurrency": 1},
        rules={"models": ("small", "big")},
    )
    for question in (SUM, POEM):
        assert server.ask(question, model="big@effort=low").model == "big"
    assert server.post().json()["model"] == "small"
    assert [body["model"] for body in server.upstream.bodies] == ["big", "big", "small"]
    for path in PROTOCOLS:
        text = "prompt" if path == "/v1/completions" else "input"
        body = {"messages": user(SUM)} if "chat" in path or "messages" in path else {text: SUM}
        reply = server.http.post(path, json={"model": "huge", **body})
        assert (reply.status_code, reply.json()["error"]["code"]) == (404, "model_not_found")
    assert server.http.get("/v1/models/huge").status_code == 404

    with server.connection(POEM, model="small", user="slow"):
        eventually(lambda: server.upstream.in_flight)
        assert server.post(POEM, model="big@budget_seconds=0.1").status_code == 504


def test_every_field_of_openais_sdk_is_known():
    for name in CompletionCreateParamsBase.__annotations__:
        try:
            parse_chat({"messages": user(SUM), name: "?"})
        except ApiError as refusal:
            assert refusal.code != "unknown_parameter", name


def test_vendors_fields_and_the_operators_further_ones_go_on_by_both_routes(proxy):
    server = proxy(rules={"allow_fields": frozenset({"provider"})})
    extra = {
        "enable_thinking": False,
        "reasoning": {"effort": "low"},
        "guided_regex": ".*",
        "provider": {"sort": "price"},
    }
    routes = [server.ask(question, extra=extra).coficot["route"] for question in (SUM, POEM)]
    assert routes == ["vote", "pass"]
    assert all(extra.items() <= body.items() for body in server.upstream.bodies)
    assert "--allow-fields" in server.post(transforms=[]).text


def test_instructions_and_later_system_turns_become_one_first_message(proxy):
    server, expected = proxy(), [{"role": "system", "content": "One.\nTwo."}, *user(POEM)]
    items = [{"role": "developer", "content": "Two."}, *user(POEM)]
    server.client.responses.create(model="m", instructions="One.", input=items)
    turns = [*user(POEM), {"role": "system", "content": [{"type": "text", "text": "Two."}]}]
    server.http.post("/v1/messages", json={"system": "One.", "messages": turns})
    assert [body["messages"] for body in server.upstream.bodies] == [expected] * 2


@pytest.mark.parametrize("route", ["pass", "vote"])
@pytest.mark.parametrize("protocol", ["responses", "messages"])
def test_a_thought_signature_comes_back_with_its_call(proxy, protocol, route):
    signed = {**CALLS[0], "extra_content": {"google": {"thought_signature": "Cv4+/x_-9=="}}}
    choice = {"message": {"content": None, "tool_calls": [signed]}, "finish_reason": "tool_calls"}
    server = proxy(faults=lambda body: Http(200, {"choices": [choice] * body.get("n", 1)}))
    model = f"m@route={route}"
    if protocol == "responses":
        tools = [{"type": "function", "name": "look", "parameters": OBJECT}]
        (call,) = server.client.responses.create(model=model, input=POEM, tools=tools).output
        result = {"type": "function_call_output", "call_id": call.call_id, "output": "A cat."}
        server.client.responses.create(model="m", input=[*user(POEM), call, result], tools=tools)
    else:
        tools = [{"name": "look", "input_schema": OBJECT}]
        create = partial(anthropic_client(server).messages.create, max_tokens=99, tools=tools)
        (call,) = create(model=model, messages=user(POEM)).content
        result = {"type": "tool_result", "tool_use_id": call.id, "content": "A cat."}
        turns = [*user(POEM), {"role": "assistant", "content": [call]}, *user([result])]
        create(model="m", messages=turns)
    _, called, answered = server.upstream.bodies[-1]["messages"]
    assert (called["tool_calls"], answered["tool_call_id"]) == ([signed], "a")


def test_anthropics_clients_can_count_tokens_and_warm_a_cache(proxy):
    server = proxy()
    messages = anthropic_client(server).messages
    count = partial(messages.count_tokens, model="m", messages=user("word " * 400))
    tools = [{"name": "look", "description": "word " * 400, "input_schema": OBJECT}]
    assert 400 < count().input_tokens < 600 < count(tools=tools).input_tokens
    assert not server.upstream.calls
    with pytest.raises(anthropic.BadRequestError, match="messages"):
        count(messages=[])

    warm = {"model": "m@route=vote", "max_tokens": 0, "messages": user(SUM)}
    with messages.stream(**warm) as stream:
        replies = [stream.get_final_message(), messages.create(**warm)]
    assert [(reply.content, reply.stop_reason) for reply in replies] == [([], "max_tokens")] * 2
    assert [(body["max_tokens"], "n" in body) for body in server.upstream.bodies] == [
        (1, False)
    ] * 2


@pytest.mark.parametrize("question", [SUM, POEM])
def test_an_overloaded_upstream_is_still_overloaded(proxy, question):
    server = proxy(faults=lambda body: error(529, "Overloaded"))
    reply = server.http.post("/v1/messages", json={"messages": user(question)})
    assert (reply.status_code, reply.json()["error"]["type"]) == (529, "overloaded_error")


@pytest.mark.parametrize(
    ("thinking", "sent"), [(None, None), ("disabled", None), ("adaptive", "low")]
)
def test_an_effort_is_sent_only_with_thinking_on(proxy, thinking, sent):
    fields = {"output_config": {"effort": "low"}, "thinking": thinking and {"type": thinking}}
    server = proxy()
    server.http.post("/v1/messages", json={"messages": user(POEM), **fields})
    assert server.upstream.bodies[0].get("reasoning_effort") == sent


@pytest.mark.parametrize(("required", "strict"), [(["n"], True), ([], None)])
def test_a_messages_format_is_strict_where_its_schema_allows(proxy, required, strict):
    schema = {**OBJECT, "properties": {"n": {"type": "integer"}}, "required": required}
    wanted = {"type": "json_schema", "schema": {**schema, "additionalProperties": False}}
    server, body = proxy(), {"messages": user(SUM), "output_config": {"format": wanted}}
    server.http.post("/v1/messages", json=body)
    assert server.upstream.bodies[0]["response_format"]["json_schema"].get("strict") == strict


def test_the_operators_system_prompt_joins_the_clients(proxy):
    server = proxy(settings={"system_prompt": "One."})
    server.ask([{"role": "system", "content": "Two."}, *user(SUM)], model="m@route=vote")
    assert [m["content"] for m in server.upstream.bodies[0]["messages"]] == ["One.\n\nTwo.", SUM]
