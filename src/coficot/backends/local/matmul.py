"""Matrix products for x86 CPUs: our own kernels, and those of oneDNN and FBGEMM in torch.

torch's kernels are fast only on weights that were laid out for them beforehand, which torch does
for compiled models alone. Its operators for that are not a stable API, so `int_kernels` and
`can_pack` try them on known numbers before anything relies on them.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from coficot.backends.local import c_kernels

BLOCK = 64
"""Channels that are mixed with one another before rounding to 8 bits."""
_TILE, _PANEL, _GROUP = 16, 64, 6
"""`SIDE`, `PANEL` and `GROUP` in c/."""
_ROWS_HINT = 64
_CACHED_NUMBERS = 2**18


class FloatKernel:
    """The same numbers as `nn.Linear`, but for the order of the sums."""

    def __init__(self, weight: Tensor) -> None:
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight, _ROWS_HINT)

    def __call__(self, x: Tensor) -> Tensor:
        output: Tensor = torch.ops.mkldnn._linear_pointwise(x, self._weight, None, "none", [], "")
        return output


class QuantizedWeights(NamedTuple):
    values: Tensor
    """`[outputs, width]`, in signed bytes."""
    scales: Tensor
    """One for each output."""
    smoothing: Tensor
    """What each input channel is multiplied by."""


def quantize(weights: Sequence[Tensor], inputs: Tensor, format_name: str) -> QuantizedWeights:
    """Stack `weights`, and round them to `int8` or `int7`. `inputs` are a sample of what they read.

    Rounding works only if no channel is much larger than the rest of its row, and in language
    models some are. Two changes of basis, which cancel between input and weight, even them out:
    channels that are always large are scaled down (SmoothQuant), then a Hadamard matrix spreads
    what is left (QuaRot).
    """
    width = inputs.shape[-1]
    # Each token counts alike, however large it is as a whole.
    tokens = torch.nn.functional.normalize(inputs.reshape(-1, width), dim=-1)
    rows = torch.cat([weight[:: max(1, len(weight) // 256)] for weight in weights]).float()
    smoothing = (_channel_sizes(rows) / _channel_sizes(tokens)).sqrt()
    values = torch.empty(sum(map(len, weights)), width, dtype=torch.int8)
    scales = torch.empty(len(values), 1, dtype=torch.float32)
    inverse, start = 1 / smoothing, 0
    peaks = _pair_peaks if format_name == "int7" else _peaks
    # In parts that stay in the processor's cache.
    step = max(1, _CACHED_NUMBERS // width)
    for part in (part for weight in weights for part in torch.split(weight, step)):
        end = start + len(part)
        rotated, scales[start:end] = _rotated(part, inverse, peaks)
        values[start:end] = rotated.round_()
        start = end
    return QuantizedWeights(values, scales[:, 0], smoothing)


def _rotated(
    rows: Tensor, smoothing: Tensor, peaks: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    """The rows in the new basis, scaled so that each one's peak is 127, and their scales."""
    rotated = _hadamard()((rows * smoothing).reshape(-1, BLOCK)).view(rows.shape)
    scale = peaks(rotated).clamp_min_(1e-20).div_(127)
    return rotated.div_(scale), scale


def _peaks(rows: Tensor) -> Tensor:
    return rows.abs().amax(-1, keepdim=True)


def _pair_peaks(rows: Tensor) -> Tensor:
    """Without VNNI, the CPU adds neighbouring products in 16 bits, which hold 255 times 128.

    Bounding the sum of each pair of weights costs half a bit. Halving them would cost a whole one.
    """
    return torch.maximum(_peaks(rows), _peaks(rows[..., ::2] + rows[..., 1::2]))


@cache
def _hadamard() -> FloatKernel:
    matrix = torch.ones(1, 1, dtype=torch.float32)
    while len(matrix) < BLOCK:
        matrix = torch.kron(matrix.new_tensor([[1, 1], [1, -1]]), matrix)
    return FloatKernel(matrix / BLOCK**0.5)


def _channel_sizes(rows: Tensor) -> Tensor:
    sizes = rows.square().mean(0).sqrt()
    # A channel that is quiet in this sample may not always be.
    return sizes.clamp_min(sizes.median() / 2 + 1e-12)


class TorchIntKernel(ABC):
    """Rounds each row of the input to 8 bits, and multiplies it by quantized weights.

    Sums of integers are exact, so a row's result does not depend on the other rows.
    """

    def __init__(self, weights: QuantizedWeights) -> None:
        self._smoothing = weights.smoothing

    def __call__(self, x: Tensor) -> Tensor:
        rotated, scale = _rotated(x, self._smoothing, _peaks)
        return self.multiply(rotated).mul_(scale)

    @abstractmethod
    def multiply(self, x: Tensor) -> Tensor:
        """The product with inputs from -127 to 127, which are rounded first."""

    @classmethod
    def works(cls) -> bool:
        """Whether the largest products come out exact, on this CPU and with this torch."""
        # FBGEMM gets the largest pairs that `int7` allows. Paired otherwise, these overflow.
        pattern = [1, 127, 127, 1, 127, -127] if cls is FbgemmKernel else [127, 127]
        values = torch.tensor(pattern, dtype=torch.int8).repeat(BLOCK, BLOCK)
        ones = torch.ones(values.shape, dtype=torch.float32)
        try:
            kernel = cls(QuantizedWeights(values, ones[0, :BLOCK], ones[0]))
            output = kernel.multiply(127 * ones)
        except (AttributeError, RuntimeError):
            return False
        return bool(output.eq(127 * sum(pattern) * BLOCK).all())


class OnednnKernel(TorchIntKernel):
    """oneDNN's product, for CPUs with VNNI."""

    def __init__(self, weights: QuantizedWeights) -> None:
        super().__init__(weights)
        values, self._scales, _ = weights
        self._weight = torch.ops.onednn.qlinear_prepack(values, [_ROWS_HINT, values.shape[1]])
        self._zeros = torch.zeros(len(values), dtype=torch.long)

    def multiply(self, x: Tensor) -> Tensor:
        # 128 stands for zero, and the half makes truncation round to nearest.
        output: Tensor = torch.ops.onednn.qlinear_pointwise(
            (x + 128.5).to(torch.uint8), 1.0, 128, self._weight, self._scales, self._zeros,
            None, 1.0, 0, torch.float32, "none", [], "",
        )  # fmt: skip
        return output


class OnednnInt7Kernel(OnednnKernel):
    """The numbers of `FbgemmKernel`, bit for bit, at the speed of `OnednnKernel`."""

    def multiply(self, x: Tensor) -> Tensor:
        # FBGEMM adds its zero first, which loses low bits, and rounds a half to the even side.
        return super().multiply((x + 128).round_().sub_(128))


class FbgemmKernel(TorchIntKernel):
    """Without VNNI, FBGEMM is faster than oneDNN, above all on few rows."""

    def __init__(self, weights: QuantizedWeights) -> None:
        super().__init__(weights)
        values, scales, _ = weights
        zeros = torch.zeros(len(values), dtype=torch.long)
        with warnings.catch_warnings():
            # torch means to drop these tensors, and `works` will notice when it does.
            warnings.filterwarnings("ignore", ".*quantized tensor creation")
            scaled = torch._make_per_channel_quantized_tensor(values, scales.double(), zeros, 0)
        self._weight = torch.ops.quantized.linear_prepack(scaled, None)

    def multiply(self, x: Tensor) -> Tensor:
        product = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32
        output: Tensor = product(x, 1.0, 128, self._weight)
        return output


class CKernel:
    """The numbers of a `TorchIntKernel`, bit for bit, from the faster products in c/."""

    target: ClassVar[c_kernels.Target]
    bits: ClassVar[int] = 7

    def __init__(self, weights: QuantizedWeights) -> None:
        library = c_kernels.library(self.target)
        assert library is not None
        self._call = library.call
        values, scales, self._smoothing = weights
        self._outputs, self._width = values.shape
        if padding := -self._outputs % _PANEL:
            values = torch.nn.functional.pad(values, (0, 0, 0, padding))
        self._scales = torch.nn.functional.pad(scales, (0, padding))
        # NumPy asks Linux for huge pages, and torch does not. The weights start on a cache line.
        memory = torch.from_numpy(np.empty(values.numel() + 64, np.int8))
        self._packed = memory[-memory.data_ptr() % 64 :]
        notes = len(values) if self.target == "vnni" else values.numel() // _TILE**2
        self._notes = torch.empty(notes, dtype=torch.int32)
        self._call("pack", values.contiguous(), *values.shape, self._packed, self._notes)

    def __call__(self, x: Tensor) -> Tensor:
        x, outputs = x.float().contiguous(), len(self._scales)
        rows = x.numel() // self._width
        output = x.new_empty(*x.shape[:-1], outputs)
        self._call(
            "multiply", x, rows, self._width, self._smoothing,
            self._packed, self._notes, self._scales, outputs, self.bits,
            torch.empty_like(x), torch.empty(rows + _GROUP, self._width, dtype=torch.uint8), output,
        )  # fmt: skip
        return output if outputs == self._outputs else output[..., : self._outputs].contiguous()

    @classmethod
    def works(cls) -> bool:
        return c_kernels.library(cls.target) is not None


class Avx2Kernel(CKernel):
    target = "avx2"


class VnniInt7Kernel(CKernel):
    target = "vnni"


class VnniKernel(CKernel):
    target = "vnni"
    bits = 8


IntKernel = type[TorchIntKernel | CKernel]
KERNELS: dict[str, tuple[IntKernel, ...]] = {
    "int8": (VnniKernel, OnednnKernel),
    "int7": (VnniInt7Kernel, OnednnInt7Kernel, Avx2Kernel, FbgemmKernel),
}
"""By the name of the number format. Formats and their kernels go fastest first."""


def can_pack(dtype: torch.dtype) -> bool:
    if not torch.cpu._is_avx2_supported():
        return False
    ones = torch.ones(BLOCK, BLOCK, dtype=dtype)
    try:
        return bool(FloatKernel(ones)(ones).eq(BLOCK).all())
    except (AttributeError, RuntimeError):
        return False


@cache
def int_kernels() -> Mapping[str, IntKernel]:
    """For each format, the fastest of its `KERNELS` that works here, if any does."""
    usable = KERNELS if can_pack(torch.float32) else {}
    fastest = {name: next((k for k in usable[name] if k.works()), None) for name in usable}
    return {name: kernel for name, kernel in fastest.items() if kernel}
