"""OpenAI's completions and embeddings, which are never voted on."""

import re
from collections.abc import Set
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from coficot.records import Message, Sampling
from coficot.server.protocols.adapter import (
    ApiRequest,
    Json,
    invalid,
    refuse_unknown,
    split_model,
    validated,
)
from coficot.server.protocols.chat_completions import ChatCompletions, SharedFields, upstream_body
from coficot.server.protocols.fields import BOOKKEEPING, GUIDED_OUTPUT, SAMPLING

Texts = str | list[str] | list[int] | list[list[int]]

_COMPLETION_FIELDS = {"echo", "suffix", "logprobs", "prompt_logprobs", "response_format"}
_EMBEDDING_FIELDS = {"dimensions", "encoding_format", "input_type", "truncate_prompt_tokens"}
_PLAIN_NAME = re.compile(r"@?\w[\w.:@+-]*(?:/\w[\w.:@+-]*){0,4}")
"""No path or address, which some servers would load a model from."""


class _CompletionFields(SharedFields):
    prompt: Texts
    max_tokens: int | None = Field(default=None, ge=0, lt=2**31)
    """0, with `echo`, scores the prompt."""
    best_of: Literal[1] = 1
    """More would be paid for and never seen."""


class _EmbeddingFields(BaseModel):
    model_config = ConfigDict(strict=True)

    model: str = Field(default="", max_length=1024)
    input: Texts


class Completions(ChatCompletions):
    ID_PREFIX: ClassVar[str] = "cmpl-"
    OPERATION = "text_completion"
    UPSTREAM_PATH = "/completions"

    def _parse(self, body: Json, allowed: Set[str]) -> ApiRequest:
        known = _CompletionFields.model_fields
        refuse_unknown(
            body, known, _COMPLETION_FIELDS, BOOKKEEPING, GUIDED_OUTPUT, SAMPLING, allowed
        )
        fields = validated(_CompletionFields, body)
        limit = None if fields.max_tokens is None else max(fields.max_tokens, 1)
        return ApiRequest(
            *split_model(fields.model, fields.coficot),
            _as_messages(fields.prompt, "prompt"),
            Sampling(max_tokens=limit, extra={k: body[k] for k in body.keys() & {"suffix"}}),
            upstream_body(body),
            n=fields.n,
            stream=fields.stream,
        )


class Embeddings(ChatCompletions):
    ID_PREFIX: ClassVar[str] = "embd-"
    OPERATION = "embeddings"
    UPSTREAM_PATH = "/embeddings"

    def parse(self, body: Json, allowed: Set[str]) -> ApiRequest:
        refuse_unknown(body, _EmbeddingFields.model_fields, _EMBEDDING_FIELDS, BOOKKEEPING, allowed)
        fields = validated(_EmbeddingFields, body)
        name, options = split_model(fields.model)
        if name and not _PLAIN_NAME.fullmatch(name):
            raise invalid("model", "be a model's name, and no path or address")
        messages = _as_messages(fields.input, "input")
        return ApiRequest(name, options, messages, Sampling(max_tokens=1), upstream_body(body))


def _as_messages(given: Texts, field: str) -> tuple[Message, ...]:
    """One for each text, for budgets and estimates. A token's id stands for four characters."""
    if not given:
        raise invalid(field, "not be empty")
    texts: Any = [given] if isinstance(given, str) or isinstance(given[0], int) else given
    return tuple(
        {"role": "user", "content": text if isinstance(text, str) else "[id]" * len(text)}
        for text in texts
    )
