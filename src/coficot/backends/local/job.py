"""One request on its way through the engine."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor

from coficot.backends.local.detokenizer import Detokenizer
from coficot.backends.local.model_runners import TokenSequence
from coficot.backends.local.prompt_encoder import EncodedPrompt
from coficot.backends.local.sampling import draw
from coficot.errors import BackendError, CoficotError
from coficot.records import Completion, Failure, Request, Token

_DEFAULT_MAX_TOKENS = 1024


class JobResult(NamedTuple):
    reply: Completion | Failure
    prompt: tuple[int, ...] = ()
    states: NDArray[Any] | None = None


@dataclass(frozen=True, slots=True)
class JobDefaults:
    """What all of a model's jobs have in common."""

    tokenizer: Any
    end_tokens: frozenset[int]
    temperature: float
    top_p: float
    max_length: int
    state_size: int
    """0 without a probe."""
    directions: Tensor | None


class Job:
    def __init__(
        self,
        request: Request,
        prompt: EncodedPrompt,
        writing: JobDefaults,
        deliver: Callable[[JobResult], None],
    ) -> None:
        self.row = TokenSequence(list(prompt.tokens))
        self.over = False
        """Answered or cancelled. Any thread may set this; the scheduler then drops the job."""
        self._request = request
        self._prompt = prompt
        self._defaults = writing
        self._deliver = deliver
        sampling = request.sampling
        self._temperature = _first(sampling.temperature, writing.temperature)
        self._top_p = _first(sampling.top_p, writing.top_p)
        wanted = len(prompt.dictated) or sampling.max_tokens or _DEFAULT_MAX_TOKENS
        self._max_tokens = min(wanted, writing.max_length - len(prompt.tokens))
        # As text, because Random would take -1 for 1.
        self._random = Random(str(request.seed))
        self._reply = Detokenizer(
            writing.tokenizer, prompt.tokens, sampling.stop, prompt.thinking, prompt.held_back
        )
        self._logprobs: list[float] = []
        self._states: list[Tensor] = []

    def advance(self, logprobs: Tensor, state: Tensor | None) -> None:
        """Take what the model made of the row's last token; append another, or finish."""
        if math.isnan(logprobs[0]):
            self.fail(BackendError("The model's output is not a number; set `precision` to exact."))
            return
        if self._prompt.choices:
            self._finish(probabilities=tuple(logprobs[list(self._prompt.choices)].exp().tolist()))
            return
        if state is not None and self._logprobs:
            directions = self._defaults.directions
            self._states.append(_halved(state) if directions is None else directions @ state)
        if self._written:
            self._finish()
            return
        if self._prompt.dictated:
            token = self._prompt.dictated[len(self._logprobs)]
        else:
            token = draw(self._allowed(logprobs), self._temperature, self._top_p, self._random)
        if token in self._defaults.end_tokens:
            self._finish(ended=True)
            return
        self.row.tokens.append(token)
        self._logprobs.append(float(logprobs[token]))
        self._reply.add(token)
        # A probe needs one more pass, for the last token's states.
        if self._written and state is None:
            self._finish()

    def fail(self, error: CoficotError) -> None:
        self._end(JobResult(Failure(self._request, error)))

    @property
    def _written(self) -> bool:
        return self._reply.stopped or len(self._logprobs) >= self._max_tokens

    def _allowed(self, logprobs: Tensor) -> Tensor:
        if self._logprobs or not self._prompt.openers:
            return logprobs
        openers = torch.tensor(self._prompt.openers, device=logprobs.device)
        return torch.full_like(logprobs, -torch.inf).index_copy_(0, openers, logprobs[openers])

    def _finish(self, ended: bool = False, probabilities: tuple[float, ...] = ()) -> None:
        text, hidden, ends = self._reply.visible()
        kept = self._states[hidden : hidden + len(ends)]
        states = None
        probes: list[tuple[float, ...]] = [()] * len(ends)
        if self._defaults.directions is not None:
            probes = [tuple(state.tolist()) for state in kept]
        elif self._defaults.state_size and not probabilities:
            empty = torch.empty(0, self._defaults.state_size, dtype=torch.half)
            states = (torch.stack(kept) if kept else empty).cpu().numpy()
        completion = Completion(
            self._request,
            text,
            prompt_tokens=len(self._prompt.tokens),
            completion_tokens=len(self._logprobs) + ended,
            thinking_tokens=hidden,
            truncated=not (ended or probabilities or self._reply.stopped),
            tokens=tuple(map(Token, ends, self._logprobs[hidden:], probes)),
            probabilities=probabilities,
        )
        self._end(JobResult(completion, self._prompt.tokens, states))

    def _end(self, result: JobResult) -> None:
        if not self.over:
            self.over = True
            self._deliver(result)


def _halved(state: Tensor) -> Tensor:
    """A few channels of some models, such as Gemma 3, go past float16's range."""
    largest = torch.finfo(torch.half).max
    return state.clamp(-largest, largest).half()


def _first(asked: float | None, default: float) -> float:
    return default if asked is None else asked
