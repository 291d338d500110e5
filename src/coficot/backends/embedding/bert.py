"""BERT's encoder in NumPy, which runs the multilingual model from its publisher's own weights."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from scipy.special import ndtr, softmax

LAYERS, HEADS = 12, 12

States = NDArray[np.float32]


class Bert:
    def __init__(self, weights: Path) -> None:
        self._weights = load_file(weights)

    def __call__(self, ids: NDArray[np.int64], mask: NDArray[np.int64]) -> States:
        words, places, types = (
            self._weights[f"embeddings.{name}_embeddings.weight"]
            for name in ("word", "position", "token_type")
        )
        states = self._norm("embeddings", words[ids] + places[: ids.shape[1]] + types[0])
        for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
            mixed = self._attention(f"{layer}.attention.self", states, mask)
            states = self._added(f"{layer}.attention.output", mixed, states)
            wide = self._linear(f"{layer}.intermediate.dense", states)
            states = self._added(f"{layer}.output", wide * ndtr(wide), states)
        return states

    def _attention(self, name: str, states: States, mask: NDArray[np.int64]) -> States:
        queries, keys, values = (
            self._linear(f"{name}.{part}", states).reshape(*mask.shape, HEADS, -1).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        scores = queries @ keys.swapaxes(2, 3) / queries.shape[3] ** 0.5
        weights = softmax(np.where(mask[:, None, None], scores, -np.inf), axis=3)
        return np.asarray(weights @ values).swapaxes(1, 2).reshape(states.shape)

    def _added(self, name: str, states: States, residual: States) -> States:
        return self._norm(name, self._linear(f"{name}.dense", states) + residual)

    def _linear(self, name: str, states: States) -> States:
        flat = states.reshape(-1, states.shape[2]) @ self._weights[f"{name}.weight"].T
        return np.asarray(flat + self._weights[f"{name}.bias"]).reshape(*states.shape[:2], -1)

    def _norm(self, name: str, states: States) -> States:
        centred = states - states.mean(axis=2, keepdims=True)
        scaled = centred / np.sqrt(centred.var(axis=2, keepdims=True) + 1e-12)
        scale, shift = (self._weights[f"{name}.LayerNorm.{own}"] for own in ("weight", "bias"))
        return np.asarray(scaled * scale + shift)
