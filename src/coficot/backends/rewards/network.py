"""A reward model's weights, and reading logits from them at recorded positions."""

import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from itertools import count
from typing import Any

import torch

from coficot.backends.local import LocalSettings
from coficot.backends.local.loading import choose_device
from coficot.backends.local.padded_batches import Batch, run_in_batches
from coficot.backends.local.threads import device_lock
from coficot.backends.rewards.architectures import load_model
from coficot.backends.rewards.checkpoint import Checkpoint
from coficot.backends.rewards.encoding import EncodedChain
from coficot.errors import BackendError

Logits = list[list[float]]


class RewardNetwork:
    def __init__(self, checkpoint: Checkpoint, settings: LocalSettings) -> None:
        self._checkpoint = checkpoint
        self._device_lock = device_lock(choose_device(settings.device).type)
        with self._device_lock:
            self._model = load_model(checkpoint, settings)
        self._config = self._model.config.get_text_config()
        self._config.use_cache = False
        self._pad_id: int | None = getattr(self._config, "pad_token_id", None)
        # One pass at a time, so that memory does not grow with the questions in flight.
        self._lock = threading.Lock()

    def read(self, inputs: Sequence[EncodedChain], abandoned: threading.Event) -> list[Logits]:
        """For each input, the head's logits at each of its positions."""

        def run(batch: Batch) -> list[Logits]:
            if abandoned.is_set():
                raise CancelledError
            rows = [inputs[index] for index in batch.indices]
            return [logits.tolist() for logits in self._logits(batch, rows)]

        sequences = [encoded.ids for encoded in inputs]
        try:
            with self._lock, self._device_lock:
                pad_id = self._padding_for(sequences)
                return run_in_batches(sequences, run, pad_id=pad_id, device=self._model.device)
        except (RuntimeError, IndexError, MemoryError) as error:
            cause = (str(error) or type(error).__name__).splitlines()[0].split(". ")[0]
            raise BackendError(
                f"The reward model {self._checkpoint.source.name} failed ({cause}); "
                "if memory is short, set `reward_device` or run the model behind a server."
            ) from error

    def _padding_for(self, sequences: Sequence[Sequence[int]]) -> int:
        """A sequence classifier reads the last token that is not its config's padding."""
        if self._pad_id is not None and self._pad_id >= 0:
            return self._pad_id
        endings = {sequence[-1] for sequence in sequences}
        pad_id = self._config.pad_token_id = next(i for i in count() if i not in endings)
        return pad_id

    def _logits(self, batch: Batch, rows: Sequence[EncodedChain]) -> list[torch.Tensor]:
        inputs: dict[str, Any] = {
            "input_ids": batch.input_ids,
            "attention_mask": batch.attention_mask,
        }
        head = self._checkpoint.format.head
        if head == "sequence":
            if any(row.second_segment for row in rows):
                inputs["token_type_ids"] = _segments(batch, rows)
            return list(self._model(**inputs).logits[:, None])
        if head == "token":
            return _at_positions(self._model(**inputs).logits, rows)
        # Only two rows of the output matrix: logits for the whole vocabulary would take gigabytes.
        words = self._model.get_output_embeddings().weight[list(self._checkpoint.verdict_tokens)]
        states = self._model.base_model(**inputs).last_hidden_state
        return [state.float() @ words.float().T for state in _at_positions(states, rows)]


def _at_positions(values: torch.Tensor, rows: Sequence[EncodedChain]) -> list[torch.Tensor]:
    return [value[list(row.positions)] for value, row in zip(values, rows, strict=True)]


def _segments(batch: Batch, rows: Sequence[EncodedChain]) -> torch.Tensor:
    width = batch.input_ids.shape[1]
    starts = torch.tensor([row.second_segment or width for row in rows])
    return (torch.arange(width) >= starts[:, None]).to(batch.input_ids)
