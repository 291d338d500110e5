"""Swapping a model's linear layers for faster ones. Those that read one input are joined."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from coficot.backends.local.kernels import BLOCK, Int8, Kernel, Packed

Product = Callable[[Tensor], Tensor]


def is_mostly_linear(model: Any) -> bool:
    """Not so where experts, or layers of the model's own kind, hold the weights."""
    plain = {
        layer.weight
        for layer in model.modules()
        if isinstance(layer, nn.Embedding) or _can_round(layer)
    }
    return bool(sum(weight.numel() for weight in plain) > 0.9 * model.num_parameters())


def pack_linears(model: Any) -> None:
    for names in _readers(model, lambda layer: type(layer) is nn.Linear):
        _replace(model, names, lambda weights: Packed(torch.cat(weights)))


def round_linears(model: Any, calibration: list[int], kernel: Kernel) -> None:
    """To 8 bits, leaving the rest in float32. The model is never held in float32 as a whole."""
    for names in _readers(model, _can_round):
        _replace(model, names, lambda weights: _RoundedOnFirstUse(weights, kernel))
    model.float()
    model(torch.tensor([calibration]), use_cache=False)


def _can_round(layer: nn.Module) -> bool:
    return type(layer) is nn.Linear and layer.in_features % BLOCK == 0


class _RoundedOnFirstUse:
    """So calibration itself runs in 8 bits, which is faster than the model as it was loaded."""

    def __init__(self, weights: list[Tensor], kernel: Kernel) -> None:
        self._weights = weights
        self._kernel = kernel
        self._product: Int8 | None = None

    def __call__(self, x: Tensor) -> Tensor:
        if self._product is None:
            self._product, self._weights = Int8(self._weights, x, self._kernel), []
        return self._product(x)


class _Joint:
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


class _Linear(nn.Module):
    def __init__(self, joint: _Joint, index: int, bias: nn.Parameter | None) -> None:
        super().__init__()
        self._joint = joint
        self._index = index
        self.bias = bias

    def forward(self, x: Tensor) -> Tensor:
        output = self._joint.part(self._index, x)
        return output if self.bias is None else output + self.bias


def _replace(model: Any, names: list[str], make: Callable[[list[Tensor]], Product]) -> None:
    layers = [model.get_submodule(name) for name in names]
    weights = [layer.weight.detach() for layer in layers]
    joint = _Joint(make(weights), [len(weight) for weight in weights])
    for index, (name, layer) in enumerate(zip(names, layers, strict=True)):
        model.set_submodule(name, _Linear(joint, index, layer.bias))


def _readers(model: Any, wanted: Callable[[nn.Module], bool]) -> list[list[str]]:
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
    model(torch.zeros(1, 1, dtype=torch.long), use_cache=False)
    for hook in hooks:
        hook.remove()
    return [group for group in groups if group]
