"""The request that scores a chain on each server, and the logits in its reply.

Every route is sent token ids, so that a server reads exactly what the model reads in process.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from coficot.backends.rewards.checkpoint import Checkpoint
from coficot.backends.rewards.encoding import EncodedChain
from coficot.backends.rewards.settings import ServerKind
from coficot.errors import InputError

Logits = list[list[float]]

# A step's prompt repeats all before it, so a long chain in one request would be huge.
_STEPS_PER_REQUEST = 32


@dataclass(frozen=True, slots=True)
class ScoringCall:
    path: str
    body: dict[str, Any]
    tokens: int
    """How many the server reads."""
    logits: Callable[[Any], Logits]
    """Reads the reply. An unexpected one raises `LookupError`, `TypeError` or `ValueError`."""


Route = Callable[[str, Checkpoint, EncodedChain], Iterator[ScoringCall]]
"""From the model's name on the server and a chain, the calls that score it."""


def choose_route(kind: ServerKind, checkpoint: Checkpoint) -> Route:
    source, form = checkpoint.source, checkpoint.format
    # Token ids alone cannot carry the segment types of a cross-encoder's pair.
    is_pair = form.head == "sequence" and not checkpoint.encoder.has_chat_template
    if is_pair or form.name == "skywork-o1":
        raise InputError(f"{source.name} runs only in process; leave out `{source.slot}_url`.")
    if kind == "sglang":
        if source.slot == "prm":
            raise InputError(
                f"SGLang gives no score for each step; serve {source.name} with vLLM, "
                "or leave out `prm_url`."
            )
        return _sglang_classify
    if form.name == "qwen-prm":
        return _vllm_step_pooling
    return {
        "sequence": _vllm_classify,
        "token": _vllm_token_pooling,
        "vocabulary": _vllm_completions,
    }[form.head]


def _sglang_classify(_: str, __: Checkpoint, chain: EncodedChain) -> Iterator[ScoringCall]:
    # Not /v1/classify, whose softmax over one label is always 1.
    def logits(reply: Any) -> Logits:
        return _rows([result["embedding"] for result in reply], 1)

    yield ScoringCall("/classify", {"input_ids": [chain.ids]}, len(chain.ids), logits)


def _vllm_classify(model: str, _: Checkpoint, chain: EncodedChain) -> Iterator[ScoringCall]:
    def logits(reply: Any) -> Logits:
        return _rows([result["probs"] for result in reply["data"]], 1)

    # vLLM's own sigmoid would round every large logit to 1.
    body = {"model": model, "input": chain.ids, "use_activation": False}
    yield ScoringCall("/classify", body, len(chain.ids), logits)


def _vllm_token_pooling(model: str, _: Checkpoint, chain: EncodedChain) -> Iterator[ScoringCall]:
    def logits(reply: Any) -> Logits:
        rows = _rows(reply["data"][0]["data"], len(chain.ids))
        return [rows[position] for position in chain.positions]

    body = {"model": model, "input": chain.ids, "use_activation": False}
    yield ScoringCall("/pooling", body, len(chain.ids), logits)


def _vllm_step_pooling(model: str, _: Checkpoint, chain: EncodedChain) -> Iterator[ScoringCall]:
    """vLLM itself picks the rows at the separators, and takes their softmax."""

    def logits(reply: Any) -> Logits:
        rows = _rows(reply["data"][0]["data"], len(chain.positions))
        if any(min(row) < 0 or abs(sum(row) - 1) > 0.01 for row in rows):
            raise ValueError("its scores are not probabilities")
        return [[math.log(max(p, math.ulp(0))) for p in (bad, good)] for bad, good in rows]

    body = {"model": model, "input": chain.ids, "use_activation": True}
    yield ScoringCall("/pooling", body, len(chain.ids), logits)


def _vllm_completions(
    model: str, checkpoint: Checkpoint, chain: EncodedChain
) -> Iterator[ScoringCall]:
    """One prompt for each step, because a pooling server cannot return next-token logits."""
    keys = [f"token_id:{token}" for token in checkpoint.verdict_tokens]
    for start in range(0, len(chain.positions), _STEPS_PER_REQUEST):
        prompts = [chain.ids[: p + 1] for p in chain.positions[start : start + _STEPS_PER_REQUEST]]

        def logits(reply: Any, expected: int = len(prompts)) -> Logits:
            choices = sorted(reply["choices"], key=lambda choice: choice["index"])
            tops = [choice["logprobs"]["top_logprobs"][0] for choice in choices]
            if any(key not in top for top in tops for key in keys):
                raise ValueError("it ignored `logprob_token_ids`, as older vLLM does")
            return _rows([[top[key] for key in keys] for top in tops], expected)

        body = {
            "model": model,
            "prompt": prompts,
            "max_tokens": 1,
            "temperature": 0,
            "logprobs": len(keys),
            "logprob_token_ids": checkpoint.verdict_tokens,
            "return_tokens_as_token_ids": True,
        }
        yield ScoringCall("/v1/completions", body, sum(map(len, prompts)), logits)


def _rows(rows: Any, expected: int) -> Logits:
    if len(rows) != expected:
        raise ValueError(f"{len(rows)} rows came for {expected}")
    if not all(isinstance(row, list) and len(row) in (1, 2) for row in rows):
        raise ValueError("a row is not one or two numbers")
    # JSON has no NaN, so servers write null.
    return [[math.nan if value is None else float(value) for value in row] for row in rows]
