"""Drawing the next token of each row, with that row's own random numbers.

Rows are drawn together, because each number that is read back from a GPU waits for all its work.
"""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor

_GREEDY_BELOW = 1e-5
# So few that their weights stay in the processor's cache.
_ROWS_ON_A_CPU = 2


class Draw(NamedTuple):
    temperature: float
    top_p: float
    random: Random
    banned: Tensor | None = None
    """A boolean for each token of the vocabulary."""


class Drawn(NamedTuple):
    token: int
    logprob: float
    """Under the model's own distribution, before temperature, top-p and bans."""


def draw(logits: Tensor, wanted: Sequence[Draw | int]) -> list[Drawn]:
    """One token for each row of `logits`. Where `wanted` gives a token, that one is taken."""
    step = _ROWS_ON_A_CPU if logits.is_cpu else len(wanted)
    drawn: list[Drawn] = []
    for start in range(0, len(wanted), step):
        logprobs = logits[start : start + step].log_softmax(-1)
        tokens = _tokens(logprobs, wanted[start : start + step])
        own = logprobs.gather(1, torch.tensor(tokens, device=logits.device)[:, None])
        drawn += map(Drawn, tokens, own[:, 0].tolist())
    return drawn


def _tokens(logprobs: Tensor, wanted: Sequence[Draw | int]) -> list[int]:
    draws = {row: each for row, each in enumerate(wanted) if isinstance(each, Draw)}
    if bans := {row: each.banned for row, each in draws.items() if each.banned is not None}:
        logprobs = logprobs.clone()
        masks = torch.stack(list(bans.values())).to(logprobs.device)
        for row, mask in zip(bans, masks, strict=True):
            logprobs[row].masked_fill_(mask, -torch.inf)
    tokens = {row: each for row, each in enumerate(wanted) if isinstance(each, int)}
    if greedy := [row for row, each in draws.items() if each.temperature < _GREEDY_BELOW]:
        tokens.update(zip(greedy, _rows(logprobs, greedy).argmax(-1).tolist(), strict=True))
    if rest := [row for row in draws if row not in tokens]:
        sampled = _sampled(_rows(logprobs, rest), [draws[row] for row in rest])
        tokens.update(zip(rest, sampled, strict=True))
    return [tokens[row] for row in range(len(wanted))]


def _rows(tensor: Tensor, rows: list[int]) -> Tensor:
    if len(rows) == len(tensor):
        return tensor
    return tensor.index_select(0, torch.tensor(rows, device=tensor.device))


def _sampled(logprobs: Tensor, draws: Sequence[Draw]) -> list[int]:
    temperatures = logprobs.new_tensor([[each.temperature] for each in draws])
    weights = (logprobs / temperatures).softmax(-1)
    tokens, rows = [0] * len(draws), list(range(len(draws)))
    while True:
        running = weights.cumsum(-1)
        # Above zero and at most the total, so the token that is found has some weight.
        shares = running.new_tensor([[1 - draws[row].random.random()] for row in rows])
        found = torch.searchsorted(running, running[:, -1:] * shares)
        found.clamp_max_(weights.shape[1] - 1)  # A row of NaN finds none.
        for row, token in zip(rows, found[:, 0].tolist(), strict=True):
            tokens[row] = token
        if all(draws[row].top_p >= 1 for row in rows):
            return tokens
        # Rejection finds the nucleus without sorting the vocabulary: a token is in it if the
        # likelier ones weigh less than top_p, and if it is not, only they can be.
        weights = weights * (weights > weights.gather(1, found))
        rejected = [
            index
            for index, likelier in enumerate(weights.sum(-1).tolist())
            if likelier > 0
            and draws[rows[index]].top_p < 1
            and likelier >= draws[rows[index]].top_p
        ]
        if not rejected:
            return tokens
        weights, rows = _rows(weights, rejected), [rows[index] for index in rejected]
