"""The 8-bit products against plain ones, and against each other."""

import pytest
import torch

from coficot.backends.local import c_kernels
from coficot.backends.local.matmul import (
    Avx2Kernel,
    FbgemmKernel,
    OnednnInt7Kernel,
    OnednnKernel,
    QuantizedWeights,
    VnniInt7Kernel,
    VnniKernel,
    int_kernels,
    quantize,
)

pytestmark = pytest.mark.skipif(not int_kernels(), reason="no 8-bit kernels on this CPU")
needs_compiler = pytest.mark.skipif(not Avx2Kernel.works(), reason="c/ cannot be built here")
TORCH_TWINS = {Avx2Kernel: FbgemmKernel, VnniInt7Kernel: FbgemmKernel, VnniKernel: OnednnKernel}
C_KERNELS = [
    pytest.param(kernel, marks=pytest.mark.skipif(not kernel.works(), reason="not on this CPU"))
    for kernel in TORCH_TWINS
]


def normal(*size, seed=0):
    return torch.randn(*size, generator=torch.Generator().manual_seed(seed))


def unsmoothed(values, scales):
    return QuantizedWeights(values.to(torch.int8), scales, torch.ones(values.shape[1]))


@pytest.mark.parametrize("kernel", [OnednnKernel, FbgemmKernel])
def test_a_kernel_rounds_its_inputs_and_sums_exactly(kernel):
    weight = (normal(96, 128) * 20).clamp(-63, 63).round()
    x, scales = (normal(5, 128, seed=1) * 60).clamp(-127, 127), normal(96, seed=2).abs()
    output = kernel(unsmoothed(weight, scales)).multiply(x)
    torch.testing.assert_close(output, x.round() @ weight.T * scales)


def test_without_vnni_the_largest_inputs_overflow_no_pair_of_weights():
    weight = quantize([normal(96, 256)], normal(8, 256), "int7").values.float()
    assert weight.abs().amax(-1).min() > 64
    assert weight.view(-1, 2).sum(-1).abs().max() <= 128
    x = torch.cat([127 * weight.sign(), torch.full((1, 256), 127.0)])
    assert FbgemmKernel(unsmoothed(weight, torch.ones(96))).multiply(x).equal(x @ weight.T)


def test_int7_has_the_same_numbers_with_vnni():
    weights = unsmoothed((normal(96, 128) * 20).clamp(-63, 63), normal(96, seed=2).abs())
    x = (normal(64, 128, seed=1) * 60).clamp(-127, 127)
    x[:32] = (x[:32] * 2).round() / 2  # Ties, which the two libraries round differently.
    x[:16] = x[:16].nextafter(normal(16, 128, seed=3) * 1000)  # Ties only once 128 is added.
    assert OnednnInt7Kernel(weights).multiply(x).equal(FbgemmKernel(weights).multiply(x))


@pytest.mark.parametrize("kernel", C_KERNELS)
@pytest.mark.parametrize(("outputs", "width"), [(101, 192), (128, 2112)])
def test_a_c_product_has_the_same_bits_as_torchs(kernel, outputs, width):
    weights = quantize([normal(outputs, width)], normal(8, width, seed=1), f"int{kernel.bits}")
    for rows in (*range(1, 14), 70):
        x = normal(1, rows, width, seed=rows)
        x[0, 1:2] = 0
        assert kernel(weights)(x).equal(TORCH_TWINS[kernel](weights)(x))


@needs_compiler
@pytest.mark.parametrize("size", [32, 33, 64])
def test_the_avx2_product_does_not_overflow_its_16_bit_sums(size):
    """One channel is rotated into 64 inputs of 127. Eight of them times 33 pass 2^15."""
    weights = unsmoothed(torch.full((16, 64), size), torch.ones(16))
    output = Avx2Kernel(weights)(8 * 127 * torch.eye(64)[:1])
    assert output.eq(64 * 127 * size).all()


@pytest.mark.parametrize("kernel", C_KERNELS)
def test_a_c_product_passes_on_what_is_not_a_number(kernel):
    x = normal(2, 64)
    x[0, 5] = torch.nan
    output = kernel(quantize([normal(16, 64)], normal(8, 64), "int7"))(x)
    assert output[0].isnan().all() and output[1].isfinite().all()


@pytest.mark.parametrize("name", int_kernels())
def test_int8_survives_channels_that_are_far_larger_than_the_rest(name):
    weight, x = normal(128, 256), normal(64, 256, seed=1)
    x[:, 7] *= 300
    weight[:, 7] /= 300
    error = int_kernels()[name](quantize([weight], x[:32], name))(x[32:]) - x[32:] @ weight.T
    assert error.norm() / (x[32:] @ weight.T).norm() < 0.03


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_without_a_working_compiler_torchs_kernels_are_used(monkeypatch, compiler):
    monkeypatch.setenv("CC", compiler)
    monkeypatch.setattr(c_kernels, "library", c_kernels.library.__wrapped__)
    assert int_kernels.__wrapped__()["int7"] in (OnednnInt7Kernel, FbgemmKernel)


def test_kernels_that_torch_has_dropped_are_passed_over(monkeypatch):
    monkeypatch.delattr(torch, "_make_per_channel_quantized_tensor")
    monkeypatch.setattr(torch.ops, "onednn", None)
    assert set(int_kernels.__wrapped__().values()) <= set(TORCH_TWINS)
