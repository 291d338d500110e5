"""Writing one reply, token by token: any thought, then free text, then what a grammar allows."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import torch
from torch import Tensor

from coficot.backends.local.detokenizer import THINK_END, Detokenizer
from coficot.backends.local.grammar import Grammars, grammar_error
from coficot.backends.local.job import Delivery, Job, WorkResult
from coficot.backends.local.model_runners import TokenSequence
from coficot.backends.local.prompt_encoder import EncodedPrompt
from coficot.backends.local.request_fields import ReplyForm, as_tool_call
from coficot.backends.local.sampling import Draw, Drawn
from coficot.records import Completion, Token, Usage

_DEFAULT_MAX_TOKENS = 1024
_REASONING_SHARE = 3 / 4
"""Of the token limit. The rest is kept for the answer."""


@dataclass(frozen=True, slots=True)
class JobDefaults:
    """What all of a model's jobs have in common."""

    tokenizer: Any
    vocabulary_size: int
    grammars: Grammars
    end_tokens: frozenset[int]
    temperature: float
    top_p: float
    max_length: int
    max_thinking_tokens: int | None
    state_size: int
    """0 without a probe."""
    directions: Tensor | None


class WritingJob:
    def __init__(
        self, prompt: EncodedPrompt, form: ReplyForm, defaults: JobDefaults, delivery: Delivery
    ) -> None:
        self.row = TokenSequence(list(prompt.tokens))
        self.delivery = delivery
        self._prompt, self._form, self._defaults = prompt, form, defaults
        sampling = delivery.request.sampling
        self._draw = Draw(
            _first(sampling.temperature, defaults.temperature),
            _first(sampling.top_p, defaults.top_p),
            Random(str(delivery.request.seed)),  # As text, because Random would take -1 for 1.
        )
        wanted = len(prompt.dictated) or sampling.max_tokens or _DEFAULT_MAX_TOKENS
        self._max_tokens = min(wanted, defaults.max_length - len(prompt.tokens))
        self._max_reasoning = int(_REASONING_SHARE * self._max_tokens)
        self._max_thinking = defaults.max_thinking_tokens or self._max_tokens
        if form.thinking or form.grammar:
            self._max_thinking = min(self._max_thinking, self._max_reasoning)
        self._reply = Detokenizer(
            defaults.tokenizer, prompt.tokens, sampling.stop, prompt.thinking, prompt.held_back
        )
        self._matcher = defaults.grammars.matcher(form.grammar) if form.grammar else None
        self._matching = False
        self._given = deque(prompt.dictated)
        """Tokens that are written whatever the model would draw."""
        self._logprobs: list[float] = []
        self._states: list[Tensor] = []

    def wanted(self) -> Draw | int:
        if self._written:
            return 0  # This pass is only for the last token's states.
        if not self._given:
            self._steer()
        if self._given:
            return self._given[0]
        if self._matcher and self._matching:
            return self._draw._replace(banned=self._defaults.grammars.banned(self._matcher))
        if self._prompt.openers and not self._logprobs:
            banned = torch.ones(self._defaults.vocabulary_size, dtype=torch.bool)
            banned[list(self._prompt.openers)] = False
            return self._draw._replace(banned=banned)
        return self._draw

    def advance(self, drawn: Drawn, logits: Tensor, state: Tensor | None) -> Sequence[Job]:
        if math.isnan(drawn.logprob):
            self.delivery.fail_on_nan()
            return ()
        if state is not None and self._logprobs:
            directions = self._defaults.directions
            self._states.append(_halved(state) if directions is None else directions @ state)
        if self._written:
            self._finish()
            return ()
        token, logprob = drawn
        if self._given:
            self._given.popleft()
        elif self._matcher and self._matching:
            if self._matcher.is_error() or not self._matcher.consume_token(token):
                self.delivery.fail(grammar_error(self._matcher))
                return ()
        elif self._matcher and (instead := self._instead_of(token)):
            token, logprob = instead[0], float(logits.log_softmax(0)[instead[0]])
            self._given.extend(instead[1:])
        if token in self._defaults.end_tokens:
            self._finish(ended=True)
            return ()
        self.row.tokens.append(token)
        self._logprobs.append(logprob)
        self._reply.add(token)
        if self.delivery.request.streamed:
            self.delivery.used = Usage(len(self._prompt.tokens), 0, len(self._logprobs), calls=1)
        # A probe needs one more pass, for the last token's states.
        if self._written and state is None:
            self._finish()
        return ()

    @property
    def _written(self) -> bool:
        matched = self._matcher is not None and self._matching and self._matcher.is_stopped()
        return matched or self._reply.stopped or len(self._logprobs) >= self._max_tokens

    def _steer(self) -> None:
        """End a thought or free reasoning that has used its tokens, and start the grammar."""
        if self._reply.in_thought:
            if len(self._logprobs) >= self._max_thinking:
                self._given.extend(self._closing_tokens())
        elif self._matcher and not self._matching:
            if self._form.after in self._reply.text:
                self._matching = True
            elif len(self._logprobs) >= self._max_reasoning:
                self._given.extend(self._defaults.grammars.tokens(f"\n{self._form.after}"))

    def _instead_of(self, token: int) -> list[int]:
        """Tokens to write if this one would end the reply, or run past the grammar's start."""
        grammars, after = self._defaults.grammars, self._form.after
        if token in self._defaults.end_tokens:
            thinking = self._reply.in_thought
            return self._closing_tokens() if thinking else grammars.tokens(f"\n{after}")
        if self._reply.in_thought:
            return []
        text = self._reply.text
        before, found, past = (text + grammars.piece(token)).partition(after)
        return grammars.tokens((before + found)[len(text) :]) if past.strip() else []

    def _closing_tokens(self) -> list[int]:
        return list(self._defaults.tokenizer.encode(f"\n{THINK_END}\n", add_special_tokens=False))

    def _finish(self, ended: bool = False) -> None:
        text, hidden, ends = self._reply.visible()
        kept = self._states[hidden : hidden + len(ends)]
        states = None
        probes: list[tuple[float, ...]] = [()] * len(ends)
        if self._defaults.directions is not None:
            probes = list(map(tuple, torch.stack(kept).tolist())) if kept else []
        elif self._defaults.state_size:
            empty = torch.empty(0, self._defaults.state_size, dtype=torch.half)
            states = (torch.stack(kept) if kept else empty).cpu().numpy()
        tokens = tuple(map(Token, ends, self._logprobs[hidden:], probes))
        whole = ended or self._reply.stopped
        if self._matcher:
            # "cat" is not whole where the limit cut it on its way to "catalogue".
            whole = self._matching and self._matcher.is_stopped() and not self._reply.stopped
        if self._form.tools:
            text, tokens = as_tool_call(text, self._form, self.delivery.request, whole), ()
        completion = Completion(
            self.delivery.request,
            text,
            prompt_tokens=len(self._prompt.tokens),
            completion_tokens=len(self._logprobs) + ended,
            thinking_tokens=hidden,
            truncated=not whole,
            tokens=tokens,
            thinking=self._reply.thought,
        )
        self.delivery.send(WorkResult(completion, self._prompt.tokens, states))


def _halved(state: Tensor) -> Tensor:
    """A few channels of some models, such as Gemma 3, go past float16's range."""
    largest = torch.finfo(torch.half).max
    return state.clamp(-largest, largest).half()


def _first(asked: float | None, default: float) -> float:
    return default if asked is None else asked
