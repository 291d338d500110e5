"""Which route a request takes. benchmarks/routing.py measures how often it is the wrong one."""

import tomllib
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coficot.errors import InputError
from coficot.server.catalog import Profile
from coficot.server.errors import ApiError
from coficot.server.protocols.adapter import without_nulls
from coficot.server.protocols.chat_completions import parse_chat
from coficot.server.protocols.fields import FORWARDED
from coficot.server.routing import choose_route
from coficot.solver import Settings
from tests.server.support import POEM, SUM, user

PROMPTS = Path(__file__).parents[2] / "benchmarks" / "routing_prompts"
SCHEMA = {"type": "json_schema", "json_schema": {"name": "x", "schema": {"type": "object"}}}


def route(prompt, **fields):
    *system, question = [prompt] if isinstance(prompt, str) else prompt
    messages = [*({"role": "system", "content": text} for text in system), *user(question)]
    request = parse_chat(without_nulls({"messages": messages, **fields}))
    return choose_route(request, Profile(Settings.of({}), None).settings_for(request))


def prompts(name, right_route):
    groups = tomllib.loads((PROMPTS / f"{name}.toml").read_text(encoding="utf-8"))[right_route]
    return [prompt for group in groups.values() for prompt in group]


def test_ordinary_problems_choices_and_labels_are_voted_on():
    assert [p for p in prompts("development_1", "vote") if not route(p).task] == []


@pytest.mark.parametrize("name", ["development_1", "development_2", "development_3"])
def test_open_ended_requests_pass(name):
    assert [p for p in prompts(name, "pass") if route(p).task] == []


@pytest.mark.parametrize(
    ("prompt", "fields", "fixed"),
    [
        (SUM, {}, False),
        (["You are a helpful assistant.", SUM], {}, False),
        (["Be terse.", SUM], {}, True),
        (f"{SUM} Number only.", {}, True),
        (f"{SUM} End with ANSWER: N", {}, True),
        (f"{SUM} Sound like a pirate.", {}, True),
        (SUM, {"max_tokens": 5}, True),
        (SUM, {"stop": "\n"}, True),
        (SUM, {"response_format": {"type": "json_object"}}, True),
        (SUM, {"coficot": {"fixed_format": True}}, True),
        (["Be terse.", SUM], {"coficot": {"fixed_format": False}}, False),
    ],
)
def test_the_callers_format_wins(prompt, fields, fixed):
    assert route(prompt, **fields).task.fixed_format == fixed


def test_labels_are_compared_as_text_and_sums_as_numbers():
    assert route("Reply with only the label, P1 or P2: 3 of 4 disks failed.").task.kind == "text"
    assert route(f"{SUM} Reply with only the number.").task.kind is None


def test_a_poem_in_a_schema_passes_unless_a_field_is_named():
    assert not route(POEM, response_format=SCHEMA).task
    assert route(POEM, response_format=SCHEMA, coficot={"vote_on": "mood"}).task


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["type", "text", "role", "content", "k", "function", "name", "choice"]),
            inner,
        )
    ),
    max_leaves=6,
)


@given(
    st.dictionaries(st.sampled_from([*sorted(FORWARDED), "coficot", "stop", "n"]), VALUES), VALUES
)
def test_any_body_is_routed_or_refused(fields, content):
    for question in (SUM, content):
        with suppress(ApiError, InputError):
            assert route([question], **fields).reason
