"""A chat completion from a server: its schema, its samples, and what they cost."""

import codecs
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    Field,
    NonNegativeInt,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from coficot.answers import thoughts, visible
from coficot.records import LOST, TOOL_CALLS, Token, Usage, estimate_tokens, text_of

T = TypeVar("T")

CHARACTERS_PER_TOKEN = 4
UNKNOWN_LOGPROB = -9999.0
"""OpenAI's placeholder."""

# Finish reasons, in lower case. Any other means that the server broke the reply off.
FINISHED = {
    *("", "stop", "tool_calls", "function_call", "eos", "eos_token", "stop_sequence"),
    *("end_turn", "tool_use", "complete"),
}
TRUNCATED = {"length", "repetition", "max_tokens", "model_length", "model_context_window_exceeded"}
FILTERED = ("content_filter", "safety", "recitation", "refusal", "prohibited", "sensitive")
"""How such a reason starts: Gemini adds the filter's name."""

# Escaped backslashes and whole surrogate pairs are matched only so that they are skipped.
_HALF_PAIR = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)


def _or_none(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value)
    except ValidationError:
        return None


# Servers omit or garble almost any field, and that must not lose a sample that was paid for.
Lenient = Annotated[T | None, WrapValidator(_or_none)]


class Alternative(BaseModel):
    token: str
    logprob: float | None = None


class Logprob(Alternative):
    top_logprobs: Lenient[list[Alternative]] = None
    bytes: list[Annotated[int, Field(ge=0, le=255)]] | None = None


class Logprobs(BaseModel):
    content: list[Logprob]


class ContentPart(BaseModel):
    text: str = ""


class ChoiceMessage(BaseModel):
    content: str | list[ContentPart] | None = None
    reasoning: Lenient[str] = None
    reasoning_content: Lenient[str] = None
    tool_calls: Lenient[list[dict[str, Any]]] = None


class Choice(BaseModel):
    index: Lenient[int] = None
    message: Lenient[ChoiceMessage] = None
    finish_reason: Lenient[str] = None
    logprobs: Lenient[Logprobs] = None


class TokenDetails(BaseModel):
    cached_tokens: Lenient[NonNegativeInt] = None
    cache_write_tokens: Lenient[NonNegativeInt] = None
    reasoning_tokens: Lenient[NonNegativeInt] = None


class ReportedUsage(BaseModel):
    prompt_tokens: NonNegativeInt
    completion_tokens: NonNegativeInt
    total_tokens: Lenient[NonNegativeInt] = None
    prompt_tokens_details: Lenient[TokenDetails] = None
    completion_tokens_details: Lenient[TokenDetails] = None


class Timings(BaseModel):
    predicted_n: int


class ChatResponse(BaseModel):
    choices: Lenient[list[Choice]] = None
    usage: Lenient[ReportedUsage] = None
    system_fingerprint: Lenient[str] = None
    timings: Lenient[Timings] = None
    """llama-server's own."""

    @classmethod
    def parse(cls, text: str) -> "ChatResponse":
        """A reply cut inside an emoji may hold half a surrogate pair, which is not valid text."""
        if "\\ud" in text or "\\uD" in text:
            text = _HALF_PAIR.sub(lambda m: "\ufffd" if m[1] else m[0], text)
        return cls.model_validate_json(text)


@dataclass(frozen=True, slots=True)
class Sample:
    """A choice's new, visible text, and its tokens."""

    text: str = ""
    visible_chars: int = 0
    thinking_chars: int = 0
    finish: str | None = None
    tokens: tuple[Token, ...] = ()
    thinking: str = ""

    @classmethod
    def read(cls, choice: Choice, prefill: str, stop: Sequence[str]) -> "Sample":
        message = choice.message
        if message is None:
            finished = (choice.finish_reason or "").lower() in FINISHED
            return cls(finish="error" if finished else choice.finish_reason)
        content = message.content or ""
        if not isinstance(content, str):
            content = "".join(part.text for part in content)

        # Some builds of llama-server repeat the prefill. Some templates trim the white space that
        # ends it, which the model then writes again.
        words = prefill.rstrip()
        content = content.removeprefix(words).removeprefix(prefill[len(words) :])
        shown = visible(content)
        apart = message.reasoning or message.reasoning_content or ""
        thought, thinking = (
            len(apart) + len(content) - len(shown),
            apart.strip() or thoughts(content),
        )
        if message.tool_calls:
            text = TOOL_CALLS + json.dumps(
                {"content": shown or None, "tool_calls": message.tool_calls}
            )
            return cls(text, len(text), thought, choice.finish_reason, thinking=thinking)

        # Stop strings are still here if the server refuses or ignores them.
        end = min((shown.index(s) for s in stop if s and s in shown), default=None)
        text = shown[:end]
        # Plain text must never pass for a tool call.
        text = text.replace(TOOL_CALLS, TOOL_CALLS.replace("\x00", " "))
        tokens = _align_tokens(choice.logprobs.content, shown, len(text)) if choice.logprobs else ()
        finish = choice.finish_reason if end is None else "stop"
        return cls(text, len(shown), thought, finish, tokens, thinking)


def _align_tokens(logprobs: Sequence[Logprob], shown: str, length: int) -> tuple[Token, ...]:
    """The tokens of `shown[:length]`, from a list that may also hold thinking and a stop."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    pieces = [decoder.decode(bytes(p.bytes or p.token.encode())) for p in logprobs]
    whole = "".join(pieces)
    offset = 0 if shown.startswith(whole) else whole.rfind(shown)
    if offset < 0:
        return ()
    tokens, end = [], -offset
    for piece, entry in zip(pieces, logprobs, strict=True):
        # A token that holds only part of a character decodes to nothing, and belongs to the next.
        start, end = end, end + len(piece)
        reach = max(end, start + 1)
        known = entry.logprob is not None and UNKNOWN_LOGPROB < entry.logprob < math.inf
        if entry.logprob is not None and known and reach > 0 and start < length:
            tokens.append(Token(min(reach, length), entry.logprob))
    return tuple(tokens)


def counts_first_choice_only(reply: ChatResponse) -> bool:
    """llama-server does this. Behind a gateway, only its `timings` show that."""
    if not (reply.timings and reply.usage and len(reply.choices or ()) > 1):
        return False
    return reply.usage.completion_tokens == reply.timings.predicted_n


def call_usage(reply: ChatResponse, samples: Sequence[Sample], prompt_estimate: int) -> Usage:
    """The whole call's usage: the server's own counts, where it gave any."""
    lengths = [sample.visible_chars + sample.thinking_chars for sample in samples]
    estimates = [math.ceil(length / CHARACTERS_PER_TOKEN) for length in lengths]
    counts, reasoning = reply.usage, None
    if counts is None or not (counts.prompt_tokens or counts.completion_tokens):
        usage = Usage(prompt_estimate, 0, sum(estimates), calls=1, estimated_calls=1)
    else:
        # Some hosts count hidden reasoning in the total only.
        completion = max(
            counts.completion_tokens, (counts.total_tokens or 0) - counts.prompt_tokens
        )
        cache = counts.prompt_tokens_details or TokenDetails()
        read, written = cache.cached_tokens or 0, cache.cache_write_tokens or 0
        usage = Usage(counts.prompt_tokens, read, completion, calls=1, cache_write_tokens=written)
        if details := counts.completion_tokens_details:
            reasoning = details.reasoning_tokens
        if counts_first_choice_only(reply):
            completion += sum(estimates[1:])
            usage = replace(usage, completion_tokens=completion, estimated_calls=1)

    thought = sum(sample.thinking_chars for sample in samples) / (sum(lengths) or 1)
    thinking = reasoning or round(usage.completion_tokens * thought)
    return replace(usage, thinking_tokens=min(thinking, usage.completion_tokens))


def reply_usage(text: str, body: Mapping[str, Any]) -> Usage:
    """What a call cost, for a reply whose samples are read later."""
    try:
        reply = ChatResponse.parse(text)
    except ValidationError:
        return LOST
    samples = [Sample.read(choice, "", ()) for choice in reply.choices or ()]
    return call_usage(reply, samples, sum(estimate_tokens(text_of(m)) for m in body["messages"]))


def split_usage(usage: Usage, samples: Sequence[Sample]) -> list[Usage]:
    """Each sample's part of `usage`. The first sample carries the prompt and the call."""
    thinking = _split(usage.thinking_tokens, [sample.thinking_chars for sample in samples])
    written = _split(
        usage.completion_tokens - usage.thinking_tokens, [s.visible_chars for s in samples]
    )
    return [
        replace(
            Usage() if index else usage, completion_tokens=seen + hidden, thinking_tokens=hidden
        )
        for index, (seen, hidden) in enumerate(zip(written, thinking, strict=True))
    ]


def _split(total: int, weights: Sequence[int]) -> list[int]:
    marks = list(accumulate(weights if any(weights) else [1] * len(weights), initial=0))
    return [b - a for a, b in pairwise(round(total * mark / marks[-1]) for mark in marks)]
