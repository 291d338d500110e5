"""Attention over the paged cache, plugged into transformers' attention interface.

One forward pass takes the new tokens of many sequences, packed into a single row with no
padding. Each layer stores their keys and values, then lets each token see its own pages.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, scaled_dot_product_attention

from coficot.backends.local import c_kernels
from coficot.backends.local.prefix_cache import PAGE, pages_for

# Past this many tokens of context, the fused kernel is worth its copy of the pages on a CPU too.
_LONG = 1024
# The most tokens of context that are copied out of the cache at a time, padding included.
_COPIED = 2**15


class AttentionShape(NamedTuple):
    heads: int
    kv_heads: int
    width: int


class Span(NamedTuple):
    """Consecutive new tokens of one sequence."""

    pages: Sequence[int]
    position: int
    """Of the first token, in its sequence."""
    offset: int
    """Of the first token, in the packed row."""
    length: int

    @property
    def end(self) -> int:
        return self.position + self.length


@dataclass(frozen=True, slots=True)
class KVCache:
    shape: AttentionShape
    keys: Tensor
    """`[layers, pages, kv_heads, width, PAGE]`: transposed, for `_InPlaceAttention`."""
    values: Tensor
    """`[layers, pages, kv_heads, PAGE, width]`."""
    in_place: bool
    """Read pages where they lie, as suits a CPU, rather than copy them for the fused kernel."""

    def fill(self, page: int, source: int | None) -> None:
        for tensor in (self.keys, self.values):
            tensor[:, page] = 0 if source is None else tensor[:, source]


class _SpanGroup:
    """Spans that attend together."""

    def __init__(self, spans: Sequence[Span], kv_cache: KVCache) -> None:
        self.shape = kv_cache.shape
        self.device = kv_cache.keys.device
        pages = pages_for(max(span.end for span in spans))
        self.tables = self._tensor([([*span.pages] + [0] * pages)[:pages] for span in spans])
        self.lengths = self._tensor([span.length for span in spans])
        self.positions = self._tensor([p for s in spans for p in range(s.position, s.end)])
        self.tokens = self._tensor([s.offset + i for s in spans for i in range(s.length)])
        self._masks: dict[int | None, Tensor] = {}

    def _tensor(self, values: list[Any]) -> Tensor:
        return torch.tensor(values, device=self.device)

    def _range(self, end: int) -> Tensor:
        return torch.arange(end, dtype=torch.int32, device=self.device)

    def mask(self, window: int | None, dtype: torch.dtype) -> Tensor:
        """`[tokens, context]`: 0 where a token may look, and minus infinity elsewhere."""
        if window not in self._masks:
            age = self.positions[:, None] - self._range(self.tables.shape[1] * PAGE)
            hidden = age < 0 if window is None else (age < 0) | (age >= window)
            self._masks[window] = torch.where(hidden, -torch.inf, 0.0).to(dtype)
        return self._masks[window]


class _FusedAttention(_SpanGroup):
    """Copies the pages out for torch's fused kernel. The spans have one length."""

    def attend(self, query: Tensor, keys: Tensor, values: Tensor, window: int | None) -> Tensor:
        spans, group = len(self.tables), self.shape.heads // self.shape.kv_heads
        # Heads that share keys become more queries of one head. `enable_gqa` would do the same,
        # but together with a mask it makes CUDA fall back to its slowest kernel.
        queries = query.reshape(self.shape.kv_heads, group, spans, -1, self.shape.width)
        mask = torch.unflatten(self.mask(window, query.dtype), 0, (spans, 1, -1))
        output = scaled_dot_product_attention(
            queries.permute(2, 0, 1, 3, 4).flatten(2, 3),
            keys[self.tables].permute(0, 2, 1, 4, 3).contiguous().flatten(2, 3),
            values[self.tables].transpose(1, 2).flatten(2, 3).to(query.dtype),
            attn_mask=mask.repeat(1, 1, group, 1),
            scale=1.0,
        )
        return torch.unflatten(output, 2, (group, -1)).permute(1, 2, 0, 3, 4).reshape(query.shape)


class _InPlaceAttention(_SpanGroup, ABC):
    """Reads the pages where they lie, which matters where memory bandwidth is the limit.

    Each token's sums are made alone and in order, so its result does not depend on what else is
    in the pass.
    """

    def __init__(self, spans: Sequence[Span], kv_cache: KVCache) -> None:
        super().__init__(spans, kv_cache)
        self._token_tables = self.tables.repeat_interleave(self.lengths, dim=0).int()

    def attend(
        self, query: Tensor, keys: Tensor, values: Tensor, window: int | None, cap: float | None
    ) -> Tensor:
        scores = self._score_keys(query, keys)
        if cap is not None:
            scores.div_(cap).tanh_().mul_(cap)
        weights = torch.softmax(scores.add_(self.mask(window, scores.dtype)), -1, out=scores)
        return self._sum_values(weights, values).view(query.shape)

    @abstractmethod
    def _score_keys(self, query: Tensor, keys: Tensor) -> Tensor: ...

    @abstractmethod
    def _sum_values(self, weights: Tensor, values: Tensor) -> Tensor: ...


class _EmbeddingBagAttention(_InPlaceAttention):
    """Both products are weighted sums of the cache's rows, which `embedding_bag` computes."""

    def __init__(self, spans: Sequence[Span], kv_cache: KVCache) -> None:
        super().__init__(spans, kv_cache)
        heads, kv_heads, width = self.shape
        tables = self._token_tables
        used = self._range(tables.shape[1]) <= (self.positions // PAGE)[:, None]
        # A "read" is one head of one token looking at one page.
        reads = used.expand(heads, -1, -1)
        self._reads = reads.flatten().nonzero().squeeze(1)
        self._readers = self._reads // tables.shape[1]
        slabs = tables[used] * kv_heads + (self._range(heads) // (heads // kv_heads))[:, None]
        self._key_rows = (slabs[..., None] * width + self._range(width)).flatten()
        self._value_rows = (slabs[..., None] * PAGE + self._range(PAGE)).flatten()
        self._key_bags = _starts(reads.flatten() * width)
        self._value_bags = _starts(reads.sum(-1).flatten() * PAGE)

    def _score_keys(self, query: Tensor, keys: Tensor) -> Tensor:
        heads, tokens, width = query.shape
        factors = query.reshape(-1, width).index_select(0, self._readers)
        return _sums(keys, self._key_rows, self._key_bags, factors).view(heads, tokens, -1)

    def _sum_values(self, weights: Tensor, values: Tensor) -> Tensor:
        weights = weights.view(-1, PAGE).index_select(0, self._reads).to(values.dtype)
        return _sums(values, self._value_rows, self._value_bags, weights)


class _CAttention(_InPlaceAttention):
    """The same numbers from c/attention.c."""

    def _score_keys(self, query: Tensor, keys: Tensor) -> Tensor:
        tokens, pages = self._token_tables.shape
        scores = torch.empty(self.shape.heads, tokens, pages * PAGE, dtype=torch.float32)
        return self._call("score_keys", query.contiguous(), keys, scores)

    def _sum_values(self, weights: Tensor, values: Tensor) -> Tensor:
        output = torch.zeros(*weights.shape[:2], self.shape.width, dtype=torch.float32)
        return self._call("sum_values", weights, values, output)

    def _call(self, name: str, factors: Tensor, cached: Tensor, output: Tensor) -> Tensor:
        (heads, kv_heads, width), tables = self.shape, self._token_tables
        sizes = (heads, kv_heads, *tables.shape, width)
        library = c_kernels.fastest_library()
        assert library is not None
        library.call(name, factors, cached, tables, self.positions, *sizes, output)
        return output


def _in_place(spans: Sequence[Span], kv_cache: KVCache) -> _InPlaceAttention:
    types = kv_cache.keys.dtype, kv_cache.values.dtype
    fits = types == (torch.float32, torch.float16) and kv_cache.shape.width % 32 == 0
    compiled = fits and kv_cache.keys.is_cpu and c_kernels.fastest_library() is not None
    return (_CAttention if compiled else _EmbeddingBagAttention)(spans, kv_cache)


def _parts(spans: list[Span]) -> Iterator[list[Span]]:
    """Spans of like context together, few enough to copy. Each part is in the order of the pass."""
    spans = sorted(spans, key=lambda span: -span.end)
    while spans:
        count = max(1, _COPIED // spans[0].end)
        yield sorted(spans[:count], key=lambda span: span.offset)
        spans = spans[count:]


def _starts(sizes: Tensor) -> Tensor:
    return torch.nn.functional.pad(sizes.cumsum(0), (1, 0)).int()


def _sums(table: Tensor, rows: Tensor, bags: Tensor, weights: Tensor) -> Tensor:
    return embedding_bag(
        rows,
        table.flatten(0, -2),
        bags,
        mode="sum",
        per_sample_weights=weights.flatten(),
        include_last_offset=True,
    )


class PagedAttention:
    """One forward pass. What depends only on the spans is worked out once, for all layers."""

    def __init__(self, spans: Sequence[Span], kv_cache: KVCache) -> None:
        self._spans = spans
        self._kv_cache = kv_cache
        self._layer = 0
        places = [(s.pages[p // PAGE], p % PAGE) for s in spans for p in range(s.position, s.end)]
        self._pages, self._slots = torch.tensor(places, device=kv_cache.keys.device).unbind(1)

    @cached_property
    def _all_in_place(self) -> list[_InPlaceAttention]:
        return [_in_place(self._spans, self._kv_cache)]

    @cached_property
    def _groups(self) -> Sequence[_InPlaceAttention | _FusedAttention]:
        in_place = self._kv_cache.in_place
        short = [span for span in self._spans if in_place and span.end <= _LONG]
        rest = [span for span in self._spans if not in_place or span.end > _LONG]
        # A last token goes the same way whether or not those before it came from the cache.
        lasts = [Span(s.pages, s.end - 1, s.offset + s.length - 1, 1) for s in rest]
        groups: list[_InPlaceAttention | _FusedAttention] = [
            _FusedAttention([s._replace(length=s.length - 1)], self._kv_cache)
            for s in rest
            if s.length > 1
        ]
        groups += [
            (_in_place if in_place else _FusedAttention)(part, self._kv_cache)
            for part in _parts(lasts)
        ]
        if short:
            groups.append(_in_place(short, self._kv_cache))
        return groups

    def __call__(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, options: dict[str, Any]
    ) -> Tensor:
        """From `[heads, tokens, width]` to the same."""
        keys, values = self._kv_cache.keys[self._layer], self._kv_cache.values[self._layer]
        self._layer += 1
        keys[self._pages, :, :, self._slots] = key.transpose(0, 1).to(keys.dtype)
        values[self._pages, :, self._slots] = value.transpose(0, 1).to(values.dtype)
        query = query.to(keys.dtype) * scale
        window, cap = options.get("sliding_window"), options.get("softcap")

        def attend(group: _InPlaceAttention | _FusedAttention, part: Tensor) -> Tensor:
            if isinstance(group, _FusedAttention):
                return group.attend(part, keys, values, window)
            return group.attend(part, keys, values, window, cap)

        # The fused kernel cannot cap scores, as Gemma 2 does.
        groups = self._groups if cap is None else self._all_in_place
        if len(groups) == 1:
            return attend(groups[0], query)
        output = torch.empty_like(query)
        for group in groups:
            output[:, group.tokens] = attend(group, query[:, group.tokens]).to(query.dtype)
        return output


def paged_attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    attend: Any,
    scaling: float | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """What the model's layers call. `attend` is the `PagedAttention` of this pass."""
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    output = attend(query[0], key[0], value[0], scale, options).transpose(0, 1)
    return output.to(query.dtype, memory_format=torch.contiguous_format)[None], None
