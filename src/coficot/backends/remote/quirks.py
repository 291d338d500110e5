"""What one server refuses or ignores, learned from its replies, and request bodies that fit it."""

import asyncio
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from coficot.backends.remote import constraints
from coficot.backends.remote.discovery import PREFILL_FIELDS, ServerInfo
from coficot.backends.remote.errors import HttpError
from coficot.backends.remote.settings import RESERVED_FIELDS, ServerSettings
from coficot.method.prompts import GREEDY
from coficot.records import Constraint, Request

Body = Mapping[str, Any]

DROPPABLE = ("temperature", "top_p", "stop", "seed", "logprobs")
THINKING_SWITCHES = (
    *("reasoning_effort", "reasoning", "thinking", "think", "enable_thinking", "thinking_budget"),
    *("thinking_token_budget", "chat_template_kwargs"),
)
"""A model may refuse a field only while it thinks, so refusals are kept by these fields."""
MOST_THINKING_SETTINGS = 256
MOST_REFUSED_SCHEMAS = 1024
# OpenAI's and SGLang's limit, and far above any wave.
MOST_CHOICES = 128
FIRST_RECHECK_CALLS = 256
# Refusals come at once, so a call that has lasted this long has been accepted.
CANARY_SECONDS = 1.0

# A field is dropped only if the server does not support it. One caller's value that is out of
# range must not change what other callers get.
_UNSUPPORTED = re.compile(
    r"unsupported|not (\w+ )?(support|allow|permit|enable|accept|available)|n't support|unknown"
    r"|unrecogni[sz]ed|deprecated|incompatible|cannot both|only .{1,30} (supported|allowed)",
    re.IGNORECASE,
)
_TOO_MANY = re.compile(r"greater|exceed|above|maximum|too (large|many|high)", re.IGNORECASE)
_ABOUT_SCHEMA = re.compile(r"response.?format|schema|grammar|guided|structured", re.IGNORECASE)
_ABOUT_ONE_SCHEMA = re.compile(
    r"invalid (json )?schema|in context=|strict|keyword|too (complex|large|many)", re.IGNORECASE
)
_ABOUT_THE_FIELD = re.compile(r"response.?format|json_schema|structured output", re.IGNORECASE)
_ABOUT_ONE_REPLY = re.compile(
    r"json_validate_failed|generated json|failed to (generate|validate) json", re.IGNORECASE
)
_STREAM_FIELD = re.compile(r"\bstream(_options)?", re.IGNORECASE)
_NAMES = {
    **{field: field for field in (*DROPPABLE, "max_tokens", "n")},
    "top_logprobs": "logprobs",
    **dict.fromkeys(("n_cmpl", "completion choice"), "n"),
    **dict.fromkeys(("candidate", "candidates", "candidatecount", "candidate_count"), "n"),
    **dict.fromkeys((*PREFILL_FIELDS, "prefill"), "continue_final_message"),
}
_NAME = re.compile(rf"(?<![\w\\])({'|'.join(_NAMES)})(?!\w)", re.IGNORECASE)


@dataclass
class _Restriction:
    """Something to avoid for a number of calls, since what taught it may have been a one-off.

    Each time that it has to be learned again, it lasts twice as long.
    """

    calls_left: int = 0
    duration: int = 0

    @property
    def holds(self) -> bool:
        return self.calls_left > 0

    def impose(self) -> None:
        if not self.holds:
            self.duration = 2 * self.duration or FIRST_RECHECK_CALLS
        self.calls_left = self.duration


class ServerQuirks:
    def __init__(self, server: ServerInfo, settings: ServerSettings) -> None:
        self.server = server
        self.limit_field = "max_tokens"
        self.needs_room = settings.reasoning_effort not in (None, "none")
        """Whether the model writes or thinks more than a bare value's `enough_tokens`."""
        self.in_batches = False
        """Trying a refused field again would then cost a whole batch."""
        self.notes: tuple[str, ...] = ()
        self._settings = settings
        self._refused: dict[str, frozenset[str]] = {}
        # Ollama ignores `n`. llama-server honours it, but then reports the tokens of the first
        # choice alone; its prompt cache makes separate calls nearly as cheap.
        self.n_is_usable = server.software not in ("Ollama", "llama-server")
        self._n_limit = MOST_CHOICES
        self._n_limited, self._no_prefill = _Restriction(), _Restriction()
        self._no_schema, self._no_alternatives = _Restriction(), _Restriction()
        self._refused_schemas: set[int] = set()
        """Hashes of each `response_format` that was refused, and of prompts that one failed on."""
        self._most_alternatives = constraints.MOST_ALTERNATIVES
        self._stream_fields = {"stream": True, "stream_options": {"include_usage": True}}
        self._short_reply = 0
        """The choices in the last reply that had too few, unless a larger reply has come since."""

    @property
    def most_choices(self) -> int:
        if not self.n_is_usable:
            return 1
        return self._n_limit if self._n_limited.holds else MOST_CHOICES

    @property
    def prefill(self) -> bool:
        wanted = self._settings.prefill
        known = wanted == "on" or (wanted == "auto" and self.server.prefills)
        return known and not self._no_prefill.holds

    def refused(self, fields: Body) -> frozenset[str]:
        """The sampling fields that have to be left out of a request with these further fields."""
        if not self._refused:
            return frozenset()
        return self._refused.get(self._thinking(fields), frozenset())

    @property
    def gives_alternatives(self) -> bool:
        """The likeliest tokens at each place, from which candidates' probabilities are read."""
        return not (self._no_alternatives.holds or "logprobs" in self.refused({}))

    def choices(self, request: Request) -> int:
        """How many samples like this one a call may ask for."""
        temperature = self._sampling(request).get("temperature")
        # vLLM refuses `n` with greedy sampling.
        greedy = isinstance(temperature, int | float) and temperature < GREEDY
        return 1 if greedy or request.streamed else self.most_choices

    def body(self, requests: Sequence[Request]) -> Body:
        """One call for requests that differ only in their consecutive seeds."""
        request = requests[0]
        body = {"model": self.server.model, "messages": request.messages, **self._sampling(request)}
        if request.prefill and self.prefill:
            start = {"role": "assistant", "content": request.prefill.text}
            body["messages"] = request.prefill.messages
            if request.prefill.text:
                body |= {"messages": (*request.prefill.messages, start), **PREFILL_FIELDS}
        if request.sampling.max_tokens is not None:
            body[self.limit_field] = request.sampling.max_tokens
        elif request.enough_tokens and not self.needs_room:
            body[self.limit_field] = request.enough_tokens
        if request.candidates and self.gives_alternatives and "logprobs" not in self.refused(body):
            body |= {"logprobs": True, "top_logprobs": self._most_alternatives}
        if request.constraint and "response_format" not in body and not self._no_schema.holds:
            messages = constraints.reworded(body["messages"], request)
            if wanted := self._response_format(request.constraint, messages):
                body |= {"messages": messages, "response_format": wanted}
        if len(requests) > 1:
            body["n"] = len(requests)
        if request.streamed:
            body |= self._stream_fields
        return body

    def learn(self, error: HttpError, body: Body) -> bool:
        """Learn from a refusal. Returns whether later calls will differ from `body`."""
        if error.status == 403 and "logprobs" in body and "logprobs" in error.message:
            self._refuse("logprobs", body)
            return True
        about_the_prompt = error.is_overflow or error.moderated
        if error.status not in (400, 422, 500, 501) or about_the_prompt or error.stops_run:
            return False
        # Validation errors end by quoting the request, and so name every field.
        message = re.split(r"""['"]input['"]:""", error.message)[0]
        words = f"{error.code} {error.param} {message}"
        if constraints.is_ours(body) and self._learn_of_schema(words, body):
            return True
        if self._asks_for_alternatives(body) and "logprobs" in words:
            self._learn_of_alternatives(message, body["top_logprobs"])
            return True
        if body.get("stream") and (about := _STREAM_FIELD.search(f"{error.param} {message}")):
            self._refuse_streaming(about[0].lower())
            return True
        named = [_NAMES[name.lower()] for name in _NAME.findall(error.param or message)]
        field = next((name for name in named if name in body), None)
        unsupported = bool(_UNSUPPORTED.search(f"{error.code} {message}"))
        if field is None or (error.status == 500 and not unsupported):
            return False
        if field == "n":
            self._limit_choices(_stated_limit(message, body["n"]))
        elif field == "continue_final_message":
            self._no_prefill.impose()
            self.note("The server refuses prefill, so repairs quote the kept steps in a prompt.")
        elif not unsupported:
            return False
        elif field == "max_tokens":
            self.limit_field = "max_completion_tokens"
        else:
            # Anthropic takes only one of the two, and a vote depends more on the temperature.
            either = "cannot both" in message and {"temperature", "top_p"} <= body.keys() & named
            self._refuse("top_p" if either else field, body)
        return True

    def saw_choices(self, asked: int, given: int) -> None:
        """One short reply may be an accident. Two in a row show a limit on `n`."""
        self.count_call()
        if given < asked:
            if self._short_reply:
                self._limit_choices(max(given, self._short_reply))
            self._short_reply = given
        elif given > self._short_reply:
            self._short_reply = 0

    def saw_thinking(self) -> None:
        """Prefill would skip the model's thinking, and servers then report the text as thinking."""
        if self._settings.prefill == "auto":
            self._no_prefill.impose()

    def saw_no_alternatives(self) -> None:
        self._no_alternatives.impose()
        self.note("The server gives no log-probabilities of labels.")

    def count_call(self) -> None:
        if self.in_batches:
            return
        for restriction in (
            self._n_limited,
            self._no_prefill,
            self._no_schema,
            self._no_alternatives,
        ):
            restriction.calls_left -= 1

    def note(self, note: str) -> None:
        if note not in self.notes:
            self.notes += (note,)

    def _response_format(self, constraint: Constraint, messages: object) -> Body | None:
        """Strict if it can be, else lenient, unless the server has refused that too."""
        for strict in (True, False):
            wanted = constraints.response_format(constraint, strict)
            if not self._refused_schemas:
                return wanted
            if _hash(messages) in self._refused_schemas:
                return None
            if _hash(wanted) not in self._refused_schemas:
                return wanted
        return None

    def _learn_of_schema(self, words: str, body: Body) -> bool:
        """A refusal may concern one reply, one schema, or every schema."""
        if len(self._refused_schemas) >= MOST_REFUSED_SCHEMAS:
            self._refused_schemas.clear()
        if _ABOUT_ONE_REPLY.search(words):
            self._refused_schemas.add(_hash(body["messages"]))
        elif not _ABOUT_SCHEMA.search(words):
            return False
        elif _ABOUT_THE_FIELD.search(words) and not _ABOUT_ONE_SCHEMA.search(words):
            self._no_schema.impose()
        else:
            self._refused_schemas.add(_hash(body["response_format"]))
        return True

    def _asks_for_alternatives(self, body: Body) -> bool:
        own = body.get("top_logprobs")
        return own in (constraints.MOST_ALTERNATIVES, self._most_alternatives)

    def _learn_of_alternatives(self, message: str, asked: int) -> None:
        if (most := _stated_limit(message, asked)) > 1:
            self._most_alternatives = most
        else:
            self.saw_no_alternatives()

    def _refuse(self, field: str, body: Body) -> None:
        thinking, refused = self._thinking(body), self.refused(body)
        if len(self._refused) >= MOST_THINKING_SETTINGS:
            self._refused.clear()
        self._refused[thinking] = refused | {field}
        where = "" if thinking == self._thinking({}) else " where a request has the model think"
        self.note(f"The server refuses `{field}`{where}, so it was left out.")

    def _refuse_streaming(self, field: str) -> None:
        self._stream_fields.pop("stream_options", None)
        if field == "stream":
            self._stream_fields.clear()
            self.note("The server refuses to stream, so it may write a cancelled chain to its end.")

    def _thinking(self, fields: Body) -> str:
        effort = self._settings.reasoning_effort
        given = {**self._settings.extra_body, **({"reasoning_effort": effort} if effort else {})}
        return json.dumps([fields.get(name, given.get(name)) for name in THINKING_SWITCHES])

    def _limit_choices(self, most: int) -> None:
        self._n_limit = min(self.most_choices, most)
        self._n_limited.impose()

    def _sampling(self, request: Request) -> dict[str, Any]:
        sampling = request.sampling
        chosen = {
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "stop": sampling.stop or None,
            "seed": request.seed,
            "reasoning_effort": self._settings.reasoning_effort,
            "logprobs": self._settings.logprobs or None,
        }
        if self._settings.logprobs and self.server.software == "llama-server":
            # Its default is 20 alternatives a token, and 0 turns log-probabilities off.
            chosen["top_logprobs"] = 1
        fields = {
            **self._settings.extra_body,
            **{name: value for name, value in chosen.items() if value is not None},
            **{
                name: value for name, value in sampling.extra.items() if name not in RESERVED_FIELDS
            },
        }
        refused = self.refused(fields)
        return {k: v for k, v in fields.items() if _NAMES.get(k) not in refused}


class FirstRequestGate:
    """Lets one call try a new kind of body first, so that many questions meet each refusal once."""

    def __init__(self) -> None:
        self._accepted_fields: set[str] = set()
        self._accepted_n = 1
        self._canary: Body | None = None
        self._returned = asyncio.Event()

    async def admit(self, build: Callable[[], Body]) -> Body:
        """Wait until the body is of a kind that the server has accepted, or becomes the canary."""
        while True:
            body = build()
            if self._accepted_fields.issuperset(body) and body.get("n", 1) <= self._accepted_n:
                return body
            if (canary := self._canary) is None:
                self._canary, self._returned = body, asyncio.Event()
                return body
            with suppress(TimeoutError):
                async with asyncio.timeout(CANARY_SECONDS):
                    await self._returned.wait()
            self.report(canary, refused=False)

    def report(self, body: Body, refused: bool) -> None:
        if body is not self._canary:
            return
        if not refused:
            self._accepted_fields.update(body)
            self._accepted_n = max(self._accepted_n, body.get("n", 1))
        self._canary = None
        self._returned.set()


def _hash(value: object) -> int:
    return hash(json.dumps(value, default=dict))


def _stated_limit(message: str, asked: int) -> int:
    numbers = [int(digits) for digits in re.findall(r"(?<![\w.-])\d{1,5}\b", message)]
    guess = asked // 2 if _TOO_MANY.search(message) else 1
    return max((number for number in numbers if 0 < number < asked), default=guess)
