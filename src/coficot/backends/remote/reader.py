"""From a server's reply to one completion or failure for each request."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import ValidationError

from coficot.backends.per_loop import PerLoop
from coficot.backends.remote.billing import bill, counts_first_choice_only, shares
from coficot.backends.remote.dialect import Body, Dialect
from coficot.backends.remote.discovery import ollama_context
from coficot.backends.remote.faults import Fault
from coficot.backends.remote.samples import Sample
from coficot.backends.remote.wire import Reply
from coficot.errors import BackendError, CoficotError, Filtered, InputError
from coficot.records import FREE, Completion, Failure, Request, Usage, estimate_tokens, text_of

if TYPE_CHECKING:
    from coficot.backends.remote.connection import Connection

LOST = Usage(calls=1, unconfirmed_calls=1)
OLLAMA_DEFAULT_CONTEXT = 4096
# A count this far under the estimate means over six characters a token, which whole text lacks.
SHRUNK = 0.6


class Reader:
    def __init__(self, connection: Connection, dialect: Dialect) -> None:
        self.dialect = dialect
        self._connection = connection
        self._ollama_context: int | None = None
        self._asking = PerLoop(asyncio.Lock)

    async def read(
        self, text: str, body: Body, run: Sequence[Request]
    ) -> list[Completion | Failure]:
        try:
            reply = Reply.parse(text)
        except ValidationError:
            return fail_all(run, self._unusable("something that is not JSON"), 0.0, LOST)

        prefill = body["messages"][-1]["content"] if "continue_final_message" in body else ""
        choices = sorted(reply.choices or (), key=lambda choice: choice.index or 0)
        samples = [Sample.read(choice, prefill, run[0].sampling.stop) for choice in choices]
        estimate = sum(estimate_tokens(text_of(message)) for message in body["messages"])
        usage = bill(reply, samples, estimate)
        if not samples:
            words = self._connection.quote(Fault.from_reply(200, text, {}).message)
            error = self._unusable(f"no choices ({words})" if words else "no choices")
            return fail_all(run, error, 0.0, usage if reply.usage else LOST)

        ollama = self.dialect.server.software == "Ollama" or reply.system_fingerprint == "fp_ollama"
        if ollama and (overflow := await self._cut_by_ollama(usage, estimate)):
            return fail_all(run, overflow, None, usage)

        answered, unanswered = run[: len(samples)], run[len(samples) :]
        samples = samples[: len(run)]
        self._learn(reply, body, samples, usage)
        replies = [
            self._outcome(request, sample, share, usage.prompt_tokens)
            for request, sample, share in zip(
                answered, samples, shares(usage, samples), strict=True
            )
        ]
        if unanswered:
            self.dialect.cap_choices(len(samples))
            replies += fail_all(unanswered, self._unusable("too few choices"), None, adapted=True)
        return replies

    def _outcome(
        self, request: Request, sample: Sample, share: Usage, prompt_tokens: int
    ) -> Completion | Failure:
        if sample.finish == "content_filter":
            name = self._connection.name
            error = Filtered(f"{name} withheld its reply by a content filter; rephrase.", 200)
            return Failure(request, error, paid=share)
        if sample.finish in ("abort", "error"):
            return Failure(request, self._unusable("a reply that it broke off"), 0.0, paid=share)
        return Completion(
            request,
            sample.text,
            prompt_tokens,
            share.completion_tokens,
            share.thinking_tokens,
            truncated=sample.finish in ("length", "repetition"),
            tokens=sample.tokens,
            share=share,
        )

    def _learn(self, reply: Reply, body: Body, samples: Sequence[Sample], usage: Usage) -> None:
        if counts_first_choice_only(reply):
            self.dialect.cap_choices(1)
        if usage.thinking_tokens:
            self.dialect.saw_thinking()
        if usage.estimated_calls:
            self.dialect.note(
                "The server left tokens uncounted, so they are estimated from length."
            )
        written = any(sample.text for sample in samples)
        if body.get("logprobs") and written and not any(sample.tokens for sample in samples):
            self.dialect.note("The server gave no log-probabilities, though asked for them.")

    async def _cut_by_ollama(self, usage: Usage, estimate: int) -> InputError | None:
        """Ollama drops whole messages, then tokens, from a long prompt, and answers the rest."""
        async with self._asking.get():
            if self._ollama_context is None:
                found = await ollama_context(self._connection, self.dialect.server.model)
                self._ollama_context = found or OLLAMA_DEFAULT_CONTEXT
        context = self._ollama_context
        fix = "restart it with a larger OLLAMA_CONTEXT_LENGTH"
        full = context - 1 <= usage.prompt_tokens <= context
        if full or (estimate > context / 2 and usage.prompt_tokens < SHRUNK * estimate):
            return InputError(
                f"{self._connection.name} read only {usage.prompt_tokens} tokens of a prompt that "
                f"is too long for its context of {context}; {fix}."
            )
        if usage.prompt_tokens < context < usage.total_tokens:
            self.dialect.note(f"A reply outgrew Ollama's context of {context} tokens; {fix}.")
        return None

    def _unusable(self, what: str) -> BackendError:
        name = self._connection.name
        return BackendError(f"{name} sent {what}. Check the server's log, and --base-url.", 200)


def fail_all(
    run: Sequence[Request],
    error: CoficotError,
    retry_after: float | None,
    paid: Usage = FREE,
    adapted: bool = False,
) -> list[Completion | Failure]:
    """The failures of one call, the first of which carries its cost."""
    return [
        Failure(request, error, retry_after, adapted, FREE if index else paid)
        for index, request in enumerate(run)
    ]
