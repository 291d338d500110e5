"""Two ways to run the model a few tokens further: paged, or with the model's own cache."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from coficot.backends.local.attention import (
    AttentionShape,
    KVCache,
    PagedAttention,
    Span,
    paged_attention,
)
from coficot.backends.local.linear_layers import zeroed_linears
from coficot.backends.local.prefix_cache import PAGE, Page, PageTree

_PAGED = "coficot_paged"


@dataclass(eq=False, slots=True)
class TokenSequence:
    """One sequence."""

    tokens: list[int]
    read: int = 0
    """How many of them are in the cache."""
    pages: list[Page] = field(default_factory=list)

    @property
    def unread(self) -> int:
        return len(self.tokens) - self.read


class ModelOutput(NamedTuple):
    """For the last token that each row read."""

    logits: Tensor
    states: Tensor | None


class ModelRunner(Protocol):
    max_rows: int
    pass_tokens: int
    """The most tokens that a pass should read."""
    capacity: int
    """The longest sequence that the cache can hold."""

    def admit(self, row: TokenSequence, spare: int) -> bool:
        """Make room for the row's tokens, if that leaves room for `spare` other rows to grow."""
        ...

    def grow(self, row: TokenSequence) -> bool:
        """Make room for a token that was appended."""
        ...

    def release(self, row: TokenSequence) -> None: ...

    def forward(self, reads: Sequence[tuple[TokenSequence, int]]) -> ModelOutput:
        """Read so many further tokens of each row."""
        ...


def make_runner(
    model: Any, shape: AttentionShape | None, layers: tuple[int, ...], memory: int, exact: bool
) -> ModelRunner:
    """`layers` are the hidden states to return; `memory` is the cache's size in bytes."""
    if shape is None:
        return SequentialRunner(model, layers)
    model.set_attn_implementation(_PAGED)
    key_type = value_type = model.dtype
    on_cpu = model.device.type == "cpu"
    if on_cpu:
        # Scores come out in the keys' type, and in half precision large ones lose too much.
        key_type, value_type = torch.float32, torch.float32 if exact else torch.float16
    _, kv_heads, width = shape
    depth = model.config.get_text_config().num_hidden_layers
    page_bytes = depth * kv_heads * width * PAGE * (key_type.itemsize + value_type.itemsize)
    size = (depth, memory // page_bytes, kv_heads)
    keys = _reserve((*size, width, PAGE), key_type, model.device)
    values = _reserve((*size, PAGE, width), value_type, model.device)
    return PagedRunner(model, layers, KVCache(shape, keys, values, in_place=on_cpu))


def _reserve(size: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    if device.type != "cpu":
        return torch.empty(size, dtype=dtype, device=device)
    # Committed only as it is used. NumPy asks Linux for huge pages, and torch does not.
    return torch.from_numpy(np.empty(size, dtype=f"float{8 * dtype.itemsize}"))


def attention_shape(model: Any) -> AttentionShape | None:
    """Try paged attention on one token, and give the layers' shape if all of them can use it."""
    config = model.config.get_text_config()
    kinds = set(getattr(config, "layer_types", None) or ())
    if not model.is_backend_compatible() or kinds - {"full_attention", "sliding_attention"}:
        return None
    windowed = bool(getattr(config, "sliding_window", None)) and kinds != {"full_attention"}
    shapes = []

    def record(query: Tensor, key: Tensor, value: Tensor, _: float, options: Any) -> Tensor:
        sinks = options.get("s_aux") is not None
        if key.shape == value.shape and not sinks and (not windowed or "sliding_window" in options):
            shapes.append(AttentionShape(len(query), len(key), key.shape[-1]))
        return value.new_zeros(*query.shape[:2], value.shape[-1])

    AttentionInterface.register(_PAGED, paged_attention)
    own = model.config._attn_implementation
    model.set_attn_implementation(_PAGED)
    with zeroed_linears(model):
        token = torch.zeros(1, 1, dtype=torch.long, device=model.device)
        model(token, use_cache=False, attend=record)
    model.set_attn_implementation(own)
    return shapes[0] if len(shapes) == config.num_hidden_layers and len(set(shapes)) == 1 else None


def _states(output: Any, layers: tuple[int, ...], tokens: Tensor | list[int]) -> Tensor | None:
    if not layers:
        return None
    return torch.cat([output.hidden_states[layer][0, tokens] for layer in layers], dim=-1).float()


class PagedRunner:
    """Many rows in one pass, sharing whatever they start with."""

    def __init__(self, model: Any, layers: tuple[int, ...], kv_cache: KVCache) -> None:
        self._model = model
        self._layers = layers
        self._kv_cache = kv_cache
        self._tree = PageTree(kv_cache.keys.shape[1], kv_cache.fill)
        # On a CPU, more tokens multiply no faster, and their tensors outgrow what malloc keeps,
        # so that each layer would take its memory from the system anew.
        self.max_rows, self.pass_tokens = (64, 120) if model.device.type == "cpu" else (256, 1024)
        self.capacity = kv_cache.keys.shape[1] * PAGE

    def admit(self, row: TokenSequence, spare: int) -> bool:
        row.pages = self._tree.claim(row.tokens, spare) or []
        row.read = sum(len(page.tokens) for page in row.pages)
        return bool(row.pages)

    def grow(self, row: TokenSequence) -> bool:
        return self._tree.extend(row.pages, len(row.tokens))

    def release(self, row: TokenSequence) -> None:
        self._tree.release(row.pages)
        row.pages, row.read = [], 0

    def forward(self, reads: Sequence[tuple[TokenSequence, int]]) -> ModelOutput:
        spans: list[Span] = []
        tokens: list[int] = []
        for row, count in reads:
            spans.append(Span([page.number for page in row.pages], row.read, len(tokens), count))
            tokens += row.tokens[row.read : row.read + count]
        device = self._model.device
        positions = [position for span in spans for position in range(span.position, span.end)]
        lasts = torch.tensor([span.offset + span.length - 1 for span in spans], device=device)
        output = self._model(
            torch.tensor([tokens], device=device),
            position_ids=torch.tensor([positions], device=device),
            use_cache=False,
            logits_to_keep=lasts,
            output_hidden_states=bool(self._layers),
            attend=PagedAttention(spans, self._kv_cache),
        )
        for row, count in reads:
            for position in range(row.read, row.read + count):
                row.pages[position // PAGE].tokens.append(row.tokens[position])
            row.read += count
        return ModelOutput(output.logits[0].float(), _states(output, self._layers, lasts))


class SequentialRunner:
    """One row at a time, for models with recurrent layers or an attention of their own."""

    max_rows = pass_tokens = 1
    capacity = 2**31

    def __init__(self, model: Any, layers: tuple[int, ...]) -> None:
        self._model = model
        self._layers = layers
        self._cache: dict[str, Any] = {}

    def admit(self, row: TokenSequence, spare: int) -> bool:
        return True

    def grow(self, row: TokenSequence) -> bool:
        return True

    def release(self, row: TokenSequence) -> None:
        self._cache = {}

    def forward(self, reads: Sequence[tuple[TokenSequence, int]]) -> ModelOutput:
        # The whole prompt at once: not every recurrent layer can take it in parts.
        [(row, _)] = reads
        tokens = row.tokens[row.read :] if self._cache else row.tokens
        output = self._model(
            torch.tensor([tokens], device=self._model.device),
            use_cache=True,
            logits_to_keep=1,
            output_hidden_states=bool(self._layers),
            **self._cache,
        )
        names = ("cache", "past_key_values", "cache_params")
        self._cache = {name: value for name, value in output.items() if name in names}
        row.read = len(row.tokens)
        return ModelOutput(output.logits[0, -1:].float(), _states(output, self._layers, [-1]))
