"""From a server's reply to one completion or failure for each request."""

import math
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pydantic import ValidationError

from coficot.backends.concurrency import SharedSemaphore
from coficot.backends.remote import constraints
from coficot.backends.remote.chat_response import (
    FILTERED,
    FINISHED,
    TRUNCATED,
    ChatResponse,
    Choice,
    Sample,
    call_usage,
    counts_first_choice_only,
    split_usage,
)
from coficot.backends.remote.connection import Connection
from coficot.backends.remote.discovery import ollama_context
from coficot.backends.remote.errors import HttpError
from coficot.backends.remote.quirks import Body, ServerQuirks
from coficot.errors import BackendError, CoficotError, Filtered, InputError
from coficot.records import (
    FREE,
    LOST,
    Completion,
    Failure,
    Request,
    Usage,
    estimate_tokens,
    text_of,
)

OLLAMA_DEFAULT_CONTEXT = 4096
# Ollama may be restarted with another context, so a known one is trusted only for this long.
OLLAMA_CONTEXT_SECONDS = 60.0
# A count this far under the estimate means over six characters a token, so some text was cut.
TRUNCATED_RATIO = 0.6
# Ollama cuts a prompt to half its context plus half of `num_keep`, which is commonly 4 or 24.
MOST_OVER_HALF = 13

UNCOUNTED = "The server left tokens uncounted, so they are estimated from length."

_LARGER_CONTEXT = "restart it with a larger OLLAMA_CONTEXT_LENGTH"
_SHORT_TOKEN = re.compile(r"[A-Za-z]{1,3}|\S")


class ResponseHandler:
    def __init__(self, connection: Connection, quirks: ServerQuirks) -> None:
        self.quirks = quirks
        self._connection = connection
        self._context, self._context_read_at = OLLAMA_DEFAULT_CONTEXT, -math.inf
        self._context_lock = SharedSemaphore(1)

    async def read(
        self, text: str, body: Body, requests: Sequence[Request]
    ) -> list[Completion | Failure]:
        try:
            reply = ChatResponse.parse(text)
        except ValidationError:
            return fail_all(requests, self._unusable("something that is not JSON"), 0.0, LOST)

        prefill = body["messages"][-1]["content"] if "continue_final_message" in body else ""
        choices = sorted(reply.choices or (), key=lambda choice: choice.index or 0)
        samples = [Sample.read(choice, prefill, requests[0].sampling.stop) for choice in choices]
        prompt = [text_of(message) for message in body["messages"]]
        usage = call_usage(reply, samples, sum(map(estimate_tokens, prompt)))
        if not samples:
            words = self._connection.quote(HttpError.from_reply(200, text, {}).message)
            error = self._unusable(f"no choices ({words})" if words else "no choices")
            return fail_all(requests, error, 0.0, usage if reply.usage else LOST)

        ollama = self.quirks.server.software == "Ollama" or reply.system_fingerprint == "fp_ollama"
        if ollama and (overflow := await self._check_ollama_context(usage, prompt)):
            return fail_all(requests, overflow, None, usage)

        answered, unanswered = requests[: len(samples)], requests[len(samples) :]
        samples = samples[: len(requests)]
        self._learn(reply, body, samples, usage)
        notes = tuple(self._notes(body, samples, usage, ollama))
        if requests[0].constraint and "response_format" not in body:
            notes += ("The server does not enforce the answer's type, so the prompt alone asks.",)
        replies = [
            self._outcome(request, sample, share, usage.prompt_tokens, notes)
            for request, sample, share in zip(
                answered, samples, split_usage(usage, samples), strict=True
            )
        ]
        if requests[0].constraint and constraints.is_ours(body):
            replies = [_unwrapped(own) if isinstance(own, Completion) else own for own in replies]
        if requests[0].candidates and isinstance(first := replies[0], Completion):
            replies[0] = self._with_probabilities(first, choices[0])
        if unanswered:
            replies += fail_all(unanswered, self._unusable("too few choices"), None, adapted=True)
        return self._with_room(replies, body)

    def read_error(
        self, http: HttpError, body: Body, requests: Sequence[Request]
    ) -> list[Completion | Failure]:
        if http.is_out_of_tokens:
            return self._with_room(_cut_off(requests), body)
        adapted, paid = self.quirks.learn(http, body), LOST if http.lost else FREE
        error = self._connection.explain(http)
        return fail_all(requests, error, http.retry_after, paid, adapted, http.excused)

    def _with_room(
        self, replies: list[Completion | Failure], body: Body
    ) -> list[Completion | Failure]:
        """A reply that only `enough_tokens` cut off is asked for again, without that limit."""
        request = replies[0].request
        is_limited = body.keys() & {"max_tokens", "max_completion_tokens"}
        if request.sampling.max_tokens or not (request.enough_tokens and is_limited):
            return replies
        error = BackendError("The reply was cut off before its value; set max_tokens.", 200)
        for index, reply in enumerate(replies):
            if isinstance(reply, Completion) and reply.truncated:
                self.quirks.needs_room = True
                replies[index] = Failure(reply.request, error, 0.0, adapted=True, paid=reply.paid)
        return replies

    def _outcome(
        self,
        request: Request,
        sample: Sample,
        share: Usage,
        prompt_tokens: int,
        notes: tuple[str, ...],
    ) -> Completion | Failure:
        finish = (sample.finish or "").lower()
        if finish.startswith(FILTERED):
            name = self._connection.name
            error: BackendError = Filtered(
                f"{name} withheld its reply by a content filter; rephrase.", 200
            )
            return Failure(request, error, paid=share)
        if finish not in FINISHED and finish not in TRUNCATED:
            error = self._unusable(f"a reply that it broke off ({self._connection.quote(finish)})")
            return Failure(request, error, 0.0, paid=share)
        return Completion(
            request,
            sample.text,
            prompt_tokens,
            share.completion_tokens,
            share.thinking_tokens,
            truncated=finish in TRUNCATED,
            tokens=sample.tokens,
            share=share,
            thinking=sample.thinking,
            notes=notes,
        )

    def _with_probabilities(self, reply: Completion, choice: Choice) -> Completion:
        written = choice.logprobs.content if choice.logprobs else []
        if not (reply.text or reply.thinking_tokens):
            return reply  # One empty reply says nothing of the server.
        # After a thought, the label's probability only says that the thought has been copied.
        if reply.thinking_tokens or not any(token.top_logprobs for token in written):
            if not self.quirks.in_batches:  # The other questions have paid for this call too.
                self.quirks.saw_no_alternatives()
            return reply
        found = constraints.candidate_probabilities(reply.request.candidates, written)
        return replace(reply, probabilities=found)

    def _learn(
        self, reply: ChatResponse, body: Body, samples: Sequence[Sample], usage: Usage
    ) -> None:
        self.quirks.saw_choices(body.get("n", 1), len(samples))
        if counts_first_choice_only(reply):
            self.quirks.n_is_usable = False
        if usage.thinking_tokens:
            self.quirks.saw_thinking()

    def _notes(
        self, body: Body, samples: Sequence[Sample], usage: Usage, ollama: bool
    ) -> Iterator[str]:
        """What is true of this reply, and need not be of the next."""
        if usage.estimated_calls:
            yield UNCOUNTED
        written = any(sample.text for sample in samples)
        for_tokens = body.get("logprobs") and body.get("top_logprobs", 1) == 1
        if for_tokens and written and not any(sample.tokens for sample in samples):
            yield "The server gave no log-probabilities, though asked for them."
        if ollama and usage.prompt_tokens < self._context < usage.total_tokens:
            yield f"A reply outgrew Ollama's context of {self._context} tokens; {_LARGER_CONTEXT}."

    async def _check_ollama_context(self, usage: Usage, prompt: list[str]) -> InputError | None:
        """Ollama drops whole messages, then tokens, from a long prompt, and answers the rest."""
        estimate = sum(map(estimate_tokens, prompt))

        def is_cut(context: int) -> bool:
            is_full = context - 1 <= usage.prompt_tokens <= context
            has_shrunk = usage.prompt_tokens < TRUNCATED_RATIO * estimate
            is_halved = 0 <= usage.prompt_tokens - context // 2 <= MOST_OVER_HALF and (
                # Digits and other scripts take far more tokens than the estimate.
                sum(len(_SHORT_TOKEN.findall(text)) for text in prompt) >= context
            )
            return is_full or is_halved or (estimate > context / 2 and has_shrunk)

        now = time.monotonic()
        context = await self._ollama_context(read_after=now - OLLAMA_CONTEXT_SECONDS)
        if is_cut(context):  # Never reject a paid sample on an old figure.
            context = await self._ollama_context(read_after=now)
        if is_cut(context):
            return InputError(
                f"{self._connection.name} read only {usage.prompt_tokens} tokens of a prompt that "
                f"is too long for its context of {context}; {_LARGER_CONTEXT}."
            )
        return None

    async def _ollama_context(self, read_after: float) -> int:
        async with self._context_lock:
            if self._context_read_at < read_after:
                found = await ollama_context(self._connection, self.quirks.server.model)
                self._context, self._context_read_at = found or self._context, time.monotonic()
            return self._context

    def _unusable(self, what: str) -> BackendError:
        name = self._connection.name
        return BackendError(f"{name} sent {what}. Check the server's log, and --base-url.", 200)


def _cut_off(requests: Sequence[Request]) -> list[Completion | Failure]:
    """For a call that ran out of tokens before any text, and did not say how many it used."""
    return [
        Completion(request, "", truncated=True, share=FREE if index else LOST)
        for index, request in enumerate(requests)
    ]


def _unwrapped(reply: Completion) -> Completion:
    assert reply.request.constraint
    text = constraints.unwrapped(reply.text, reply.request.constraint)
    tokens = tuple(token._replace(end=min(token.end, len(text))) for token in reply.tokens)
    return replace(reply, text=text, tokens=tokens)


def fail_all(
    requests: Sequence[Request],
    error: CoficotError,
    retry_after: float | None,
    paid: Usage = FREE,
    adapted: bool = False,
    excused: bool = False,
) -> list[Completion | Failure]:
    """The failures of one call, the first of which carries its cost."""
    return [
        Failure(request, error, retry_after, adapted, FREE if index else paid, excused)
        for index, request in enumerate(requests)
    ]
