"""Each protocol through a real llama-server. Its model is tiny, so these test only the plumbing."""

import re
from contextlib import contextmanager
from types import SimpleNamespace

import anthropic
import httpx2
import pytest
from pydantic import BaseModel

from tests.server.support import serving, user
from tests.support.llama_server import ALIAS, llama_server

QUESTION = "Is the sea salty?"


class Reply(BaseModel):
    salty: bool


@pytest.fixture(scope="module")
def server():
    flags = (
        "--ctx-size",
        "2048",
        "--metrics",
        "--no-cache-prompt",
        "--embeddings",
        "--pooling",
        "mean",
    )
    with (
        llama_server(*flags) as url,
        serving(SimpleNamespace(url=url), strategy="vote", k=3) as running,
    ):
        yield running


@contextmanager
def counted(server):
    """Put each reply's prompt and completion tokens in the list, to be held to the server's own."""

    def totals():
        text = httpx2.get(server.upstream.url.replace("/v1", "/metrics")).text
        names = ("prompt_tokens_total", "tokens_predicted_total")
        return [int(re.search(rf"^llamacpp:{name} (\d+)", text, re.M)[1]) for name in names]

    before, used = totals(), []
    yield used
    reported = [sum(counts) for counts in zip(*used, strict=True)]
    assert reported == [after - start for after, start in zip(totals(), before, strict=True)]
    assert min(reported) > 0


def test_chat_completions(server):
    asked, chat = {"model": "any", "messages": user(QUESTION)}, server.client.chat.completions
    with counted(server) as used:
        voted = chat.parse(**asked, response_format=Reply, max_tokens=40, seed=0)
        *_, passed = chat.create(**asked, max_tokens=6, stream=True)
        used += [(r.usage.prompt_tokens, r.usage.completion_tokens) for r in (voted, passed)]
    assert isinstance(voted.choices[0].message.parsed, Reply)
    assert (voted.model, voted.coficot["samples"], passed.coficot["route"]) == (ALIAS, 3, "pass")


def test_responses(server):
    asked, responses = {"model": "any", "input": QUESTION}, server.client.responses
    with counted(server) as used:
        voted = responses.parse(
            **asked, text_format=Reply, max_output_tokens=40, extra_body={"seed": 0}
        )
        *_, last = responses.create(**asked, max_output_tokens=6, stream=True)
        used += [(r.usage.input_tokens, r.usage.output_tokens) for r in (voted, last.response)]
    assert isinstance(voted.output_parsed, Reply) and last.response.output_text
    assert (voted.coficot["samples"], last.response.coficot["route"]) == (3, "pass")


def test_messages(server):
    asked = {"model": "any", "messages": user(QUESTION)}
    with anthropic.Anthropic(base_url=server.url, api_key="x") as client, counted(server) as used:
        voted = client.messages.parse(
            **asked, output_format=Reply, max_tokens=40, extra_body={"seed": 0}
        )
        with client.messages.stream(**asked, max_tokens=6) as stream:
            passed = stream.get_final_message()
        used += [(m.usage.input_tokens, m.usage.output_tokens) for m in (voted, passed)]
    assert isinstance(voted.parsed_output, Reply) and passed.content[0].text
    assert voted.coficot["samples"] == 3


@pytest.mark.filterwarnings("ignore:deprecated")
def test_completions_and_embeddings(server):
    asked = {"model": ALIAS, "prompt": "1, 2, 3, 4, 5, 6,", "max_tokens": 3, "temperature": 0}
    with counted(server) as used:
        whole = server.client.completions.create(**asked)
        chunks = list(server.client.completions.create(**asked, stream=True))
        used += [(r.usage.prompt_tokens, r.usage.completion_tokens) for r in (whole, chunks[-1])]
    assert whole.choices[0].text == "".join(chunk.choices[0].text for chunk in chunks) == " 7,"

    embedding = {"model": ALIAS, "input": [QUESTION, "Yes."]}
    direct = httpx2.post(f"{server.upstream.url}/embeddings", json=embedding).json()
    vectors = server.client.embeddings.create(**embedding)
    assert vectors.data[1].embedding == pytest.approx(direct["data"][1]["embedding"], abs=1e-2)
    assert (
        server.metric("coficot_tokens_total", role="embedding") == direct["usage"]["prompt_tokens"]
    )
