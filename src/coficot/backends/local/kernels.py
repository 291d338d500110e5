"""Matrix products for x86 CPUs, on the oneDNN and FBGEMM kernels that come with torch.

Those kernels are fast only on weights that were laid out for them beforehand, which torch does
for compiled models alone. Its operators for that are not a stable API, so `int_kernels` and
`can_pack` try them on known numbers before anything relies on them.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cache

import torch
from torch import Tensor

BLOCK = 64
"""Channels that are mixed with one another before rounding to 8 bits."""
_ROWS_HINT = 64
_CACHED_NUMBERS = 2**18


class Packed:
    """The same numbers as `nn.Linear`, but for the order of the sums."""

    def __init__(self, weight: Tensor) -> None:
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight, _ROWS_HINT)

    def __call__(self, x: Tensor) -> Tensor:
        output: Tensor = torch.ops.mkldnn._linear_pointwise(x, self._weight, None, "none", [], "")
        return output


class Vnni:
    """Signed bytes with a scale for each row, times inputs from -127 to 127, which it rounds."""

    def __init__(self, weight: Tensor, scales: Tensor) -> None:
        self._weight = torch.ops.onednn.qlinear_prepack(weight, [_ROWS_HINT, weight.shape[1]])
        self._scales = scales
        self._zeros = torch.zeros(len(weight), dtype=torch.long)

    def __call__(self, x: Tensor) -> Tensor:
        # 128 stands for zero, and the half makes truncation round to nearest.
        output: Tensor = torch.ops.onednn.qlinear_pointwise(
            (x + 128.5).to(torch.uint8), 1.0, 128, self._weight, self._scales, self._zeros,
            None, 1.0, 0, torch.float32, "none", [], "",
        )  # fmt: skip
        return output

    @staticmethod
    def peaks(weight: Tensor) -> Tensor:
        """What must be at most 127 in each row, before rounding."""
        return _peaks(weight)


class Avx2:
    """The same without VNNI, where FBGEMM is faster than oneDNN, above all on few rows."""

    def __init__(self, weight: Tensor, scales: Tensor) -> None:
        zeros = torch.zeros(len(weight), dtype=torch.long)
        with warnings.catch_warnings():
            # torch means to drop these tensors, and `int_kernels` will notice when it does.
            warnings.filterwarnings("ignore", ".*quantized tensor creation")
            scaled = torch._make_per_channel_quantized_tensor(weight, scales.double(), zeros, 0)
        self._weight = torch.ops.quantized.linear_prepack(scaled, None)

    def __call__(self, x: Tensor) -> Tensor:
        product = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32
        output: Tensor = product(x, 1.0, 128, self._weight)
        return output

    @staticmethod
    def peaks(weight: Tensor) -> Tensor:
        """The CPU adds neighbouring products in 16 bits, which hold 255 times 128 and no more.

        Bounding each pair's sum costs half a bit, where halving every weight would cost a whole.
        """
        return torch.maximum(_peaks(weight), _peaks(weight[..., ::2] + weight[..., 1::2]))


class Avx2OnVnni(Vnni):
    """The numbers of `Avx2`, bit for bit, at the speed of `Vnni`."""

    def __call__(self, x: Tensor) -> Tensor:
        # FBGEMM adds its zero first, which loses low bits, and rounds a half to the even side.
        return super().__call__((x + 128).round_().sub_(128))

    peaks = staticmethod(Avx2.peaks)


Kernel = type[Vnni | Avx2]
KERNELS: dict[str, tuple[Kernel, ...]] = {"int8": (Vnni,), "int7": (Avx2OnVnni, Avx2)}
"""By the name of the number format. Formats and their kernels go fastest first."""


class Int8:
    """Weights and inputs in 8 bits, each with one scale for a row.

    Rounding is fine only if no channel towers over its row, and in language models some do. Two
    changes of basis, which cancel between input and weight, level them: channels that are always
    large are scaled down (SmoothQuant), then a Hadamard matrix spreads what is left (QuaRot).
    Sums of integers are exact, so a row's result does not depend on the other rows.
    """

    def __init__(self, weights: Sequence[Tensor], inputs: Tensor, kernel: Kernel) -> None:
        """`weights` are stacked into one product; `inputs` are a sample of what it will read."""
        self._mix = _hadamard()
        width = inputs.shape[-1]
        # Each token counts alike, however large it is as a whole.
        tokens = torch.nn.functional.normalize(inputs.reshape(-1, width), dim=-1)
        rows = torch.cat([weight[:: max(1, len(weight) // 256)] for weight in weights]).float()
        self._smoothing = (_channel_sizes(rows) / _channel_sizes(tokens)).sqrt()
        rounded = torch.empty(sum(map(len, weights)), width, dtype=torch.int8)
        scales = torch.empty(len(rounded), 1)
        inverse, start = 1 / self._smoothing, 0
        # In parts that stay in the processor's cache.
        step = max(1, _CACHED_NUMBERS // width)
        for part in (part for weight in weights for part in torch.split(weight, step)):
            end = start + len(part)
            mixed, scales[start:end] = self._levelled(part, inverse, kernel.peaks)
            rounded[start:end] = mixed.round_()
            start = end
        self._product = kernel(rounded, scales[:, 0])

    def __call__(self, x: Tensor) -> Tensor:
        mixed, scale = self._levelled(x, self._smoothing, _peaks)
        return self._product(mixed).mul_(scale)

    def _levelled(
        self, rows: Tensor, smoothing: Tensor, peaks: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        mixed = self._mix((rows * smoothing).reshape(-1, BLOCK)).view(rows.shape)
        scale = peaks(mixed).clamp_min_(1e-20).div_(127)
        return mixed.div_(scale), scale


def _peaks(rows: Tensor) -> Tensor:
    return rows.abs().amax(-1, keepdim=True)


@cache
def _hadamard() -> Packed:
    matrix = torch.ones(1, 1)
    while len(matrix) < BLOCK:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    return Packed(matrix / BLOCK**0.5)


def _channel_sizes(rows: Tensor) -> Tensor:
    sizes = rows.square().mean(0).sqrt()
    # A channel that is quiet in this sample may not always be.
    return sizes.clamp_min(sizes.median() / 2 + 1e-12)


def can_pack(dtype: torch.dtype) -> bool:
    if not torch.cpu._is_avx2_supported():
        return False
    ones = torch.ones(BLOCK, BLOCK, dtype=dtype)
    try:
        return bool(Packed(ones)(ones).eq(BLOCK).all())
    except (AttributeError, RuntimeError):
        return False


@cache
def int_kernels() -> Mapping[str, Kernel]:
    """For each format, the fastest of its `KERNELS` that is exact on this CPU, if any is."""
    usable = KERNELS if can_pack(torch.float32) else {}
    fastest = {name: next(filter(_is_exact, kernels), None) for name, kernels in usable.items()}
    return {name: kernel for name, kernel in fastest.items() if kernel}


def _is_exact(kernel: Kernel) -> bool:
    # For `Avx2`, the largest pairs that its `peaks` lets through. Paired otherwise, they overflow.
    pattern = [1, 127, 127, 1, 127, -127] if kernel is Avx2 else [127, 127]
    weight = torch.tensor(pattern, dtype=torch.int8).repeat(BLOCK, BLOCK)
    try:
        output = kernel(weight, torch.ones(BLOCK))(torch.full(weight.shape, 127.0))
    except (AttributeError, RuntimeError):
        return False
    return bool(output.eq(127 * sum(pattern) * BLOCK).all())
