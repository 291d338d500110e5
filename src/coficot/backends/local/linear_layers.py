"""Swapping a model's linear layers for faster ones. Those that read one input are joined."""

import ctypes
import mmap
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from coficot.backends.local.matmul import BLOCK, FloatKernel, IntKernel, quantize
from coficot.backends.local.weight_cache import WeightCache

Product = Callable[[Tensor], Tensor]

CALIBRATION_CHAT = (
    {
        "role": "user",
        "content": "A ferry carries 48 cars on each trip and charges $12.50 a car. If it is 3/4 "
        "full on its 6 morning trips, how much does it earn? Explain your reasoning.",
    },
    {
        "role": "assistant",
        "content": "First, find the cars on one trip: 48 * 3/4 = 36.\n\n"
        "Step 2: Over the morning that makes $36 \\times 6 = 216$ cars, so the total is "
        "216 x 12.50 = 2,700 dollars.\n\nIs this correct? Yes. The answer is (B), \\boxed{2700}.",
    },
)
"""The text on which a model's channels are measured before it is rounded to 8 bits."""
_MADV_PAGEOUT = 21


def is_mostly_linear(model: Any) -> bool:
    """False where experts, or layers of the model's own kind, hold many of the weights."""
    plain = {
        layer.weight
        for layer in model.modules()
        if isinstance(layer, nn.Embedding) or _can_quantize(layer)
    }
    return bool(sum(weight.numel() for weight in plain) > 0.9 * model.num_parameters())


def pack_linears(model: Any) -> None:
    for names in _grouped_by_input(model, lambda layer: type(layer) is nn.Linear):
        _replace(model, names, FloatKernel(torch.cat(_weights(model, names))))


def quantize_linears(
    model: Any,
    calibration: list[int],
    format_name: str,
    kernel: IntKernel,
    cache: WeightCache | None,
) -> None:
    """To 8 bits, with the rest computed in float32. The whole model is never held in float32."""

    def quantized(name: str, weights: list[Tensor], inputs: Tensor) -> Product:
        rounded = quantize(weights, inputs, format_name)
        for weight in weights:
            _page_out(weight)
        if cache:
            cache.save(name, rounded)
        return kernel(rounded)

    needs_calibration = False
    for names in _grouped_by_input(model, _can_quantize):
        if cache and (stored := cache.load(names[0])):
            _replace(model, names, kernel(stored))
        else:
            needs_calibration = True
            make = partial(quantized, names[0], _weights(model, names))
            _replace(model, names, _QuantizedOnFirstUse(make))
    _compute_in_float32(model)
    if needs_calibration:
        model(torch.tensor([calibration]), use_cache=False)


@contextmanager
def zeroed_linears(model: Any) -> Iterator[None]:
    """For a pass that only looks at the model's structure, and should not read all its weights."""

    def zeros(width: int, x: Tensor) -> Tensor:
        return x.new_zeros(*x.shape[:-1], width)

    layers = [layer for layer in model.modules() if type(layer) is nn.Linear]
    for layer in layers:
        vars(layer)["forward"] = partial(zeros, layer.out_features)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["forward"]


def _can_quantize(layer: nn.Module) -> bool:
    return type(layer) is nn.Linear and layer.in_features % BLOCK == 0


def _compute_in_float32(model: Any) -> None:
    """A plain embedding table stays as it is: converting the rows that are read is enough."""
    embedding = model.get_input_embeddings()
    if type(embedding) is not nn.Embedding:
        model.float()
        return
    table, embedding.weight = embedding.weight, nn.Parameter(torch.empty(0), requires_grad=False)
    model.float()
    embedding.weight = table
    embedding.register_forward_hook(lambda _layer, _tokens, rows: rows.float())


def _page_out(weight: Tensor) -> None:
    """Tell Linux that a mapped weight is not needed again, so that it stops counting as memory."""
    if sys.platform == "linux":
        start = weight.data_ptr() - weight.data_ptr() % mmap.PAGESIZE
        madvise = ctypes.CDLL(None).madvise
        madvise(ctypes.c_void_p(start), ctypes.c_size_t(weight.nbytes), _MADV_PAGEOUT)


class _QuantizedOnFirstUse:
    """Calibration then runs in 8 bits itself, which is faster than the model as it was loaded."""

    def __init__(self, make: Callable[[Tensor], Product]) -> None:
        self._make: Callable[[Tensor], Product] | None = make

    def __call__(self, x: Tensor) -> Tensor:
        if self._make is not None:
            self._product, self._make = self._make(x), None
        return self._product(x)


class _SharedProduct:
    """One product for several layers. The first to see an input computes it for all."""

    def __init__(self, product: Product, sizes: list[int]) -> None:
        self._product = product
        self._sizes = sizes
        self._seen: Tensor | None = None
        self._parts: Sequence[Tensor] = ()

    def part(self, index: int, x: Tensor) -> Tensor:
        if len(self._sizes) == 1:
            return self._product(x)
        if self._seen is not x:
            self._seen, self._parts = x, self._product(x).split_with_sizes(self._sizes, -1)
        output = self._parts[index]
        if index == len(self._sizes) - 1:
            self._seen, self._parts = None, ()
        return output


class _FastLinear(nn.Module):
    def __init__(self, shared: _SharedProduct, index: int, bias: nn.Parameter | None) -> None:
        super().__init__()
        self._shared = shared
        self._index = index
        self.bias = bias

    def forward(self, x: Tensor) -> Tensor:
        output = self._shared.part(self._index, x)
        return output if self.bias is None else output + self.bias


def _weights(model: Any, names: list[str]) -> list[Tensor]:
    return [model.get_submodule(name).weight.detach() for name in names]


def _replace(model: Any, names: list[str], product: Product) -> None:
    layers = [model.get_submodule(name) for name in names]
    shared = _SharedProduct(product, [layer.out_features for layer in layers])
    for index, (name, layer) in enumerate(zip(names, layers, strict=True)):
        model.set_submodule(name, _FastLinear(shared, index, layer.bias))


def _grouped_by_input(model: Any, wanted: Callable[[nn.Module], bool]) -> list[list[str]]:
    """Run the model once, and group the layers' names by the input that they read."""
    groups: list[list[str]] = []
    names = {layer: name for name, layer in model.named_modules() if wanted(layer)}
    last = None

    def note(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        nonlocal last
        if inputs[0] is not last:
            last = inputs[0]
            groups.append([])
        if layer in names:
            groups[-1].append(names.pop(layer))

    hooks = [layer.register_forward_pre_hook(note) for layer in names]
    with zeroed_linears(model):
        model(torch.zeros(1, 1, dtype=torch.long), use_cache=False)
    for hook in hooks:
        hook.remove()
    return [group for group in groups if group]
