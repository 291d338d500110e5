"""Reading whole sequences in padded batches, as reward models do."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch

T = TypeVar("T")

_BATCH_TOKENS = 4096


@dataclass(frozen=True, slots=True)
class Batch:
    indices: tuple[int, ...]
    """Where each row stands among the caller's sequences."""
    input_ids: torch.Tensor
    """`[rows, width]`, padded on the right, so that every token keeps its position."""
    attention_mask: torch.Tensor


def run_in_batches(
    sequences: Sequence[Sequence[int]],
    run: Callable[[Batch], Sequence[T]],
    *,
    pad_id: int,
    device: torch.device,
    max_tokens: int = _BATCH_TOKENS,
) -> list[T]:
    """One result for each sequence, in their order. `run` gives one for each row of a batch.

    A batch holds sequences of like length and at most `max_tokens`, padding included; a longer
    sequence runs alone.
    """
    results: dict[int, T] = {}
    for indices in _groups(sequences, max_tokens):
        rows = [torch.tensor(sequences[index], dtype=torch.long) for index in indices]
        ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=pad_id)
        mask = torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]
        with torch.inference_mode():
            outputs = run(Batch(indices, ids.to(device), mask.long().to(device)))
        results.update(zip(indices, outputs, strict=True))
    return [results[index] for index in range(len(sequences))]


def _groups(sequences: Sequence[Sequence[int]], max_tokens: int) -> Iterator[tuple[int, ...]]:
    # Longest first: if memory is short, that shows before any work is done.
    order = sorted(range(len(sequences)), key=lambda index: -len(sequences[index]))
    start = 0
    while start < len(order):
        rows = max(1, max_tokens // max(1, len(sequences[order[start]])))
        yield tuple(order[start : start + rows])
        start += rows
