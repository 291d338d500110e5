"""The 8-bit products against plain ones."""

import pytest
import torch

from coficot.backends.local.kernels import Avx2, Avx2OnVnni, Int8, Vnni, int_kernels

pytestmark = pytest.mark.skipif(not int_kernels(), reason="no 8-bit kernels on this CPU")


def normal(*size, seed=0):
    return torch.randn(*size, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("kernel", [Vnni, Avx2])
def test_a_kernel_rounds_its_inputs_and_sums_exactly(kernel):
    weight = (normal(96, 128) * 20).clamp(-63, 63).round()
    x, scales = (normal(5, 128, seed=1) * 60).clamp(-127, 127), normal(96, seed=2).abs()
    output = kernel(weight.to(torch.int8), scales)(x)
    torch.testing.assert_close(output, x.round() @ weight.T * scales)


def test_without_vnni_the_largest_inputs_overflow_no_pair_of_weights():
    weight = normal(96, 256)
    weight = (weight * 127 / Avx2.peaks(weight)).round()
    assert weight.abs().amax(-1).min() > 64
    assert weight.view(-1, 2).sum(-1).abs().max() <= 128
    x = torch.cat([127 * weight.sign(), torch.full((1, 256), 127.0)])
    assert Avx2(weight.to(torch.int8), torch.ones(96))(x).equal(x @ weight.T)


def test_int7_has_the_same_numbers_on_either_kernel():
    weight = (normal(96, 128) * 20).clamp(-63, 63)
    x = (normal(64, 128, seed=1) * 60).clamp(-127, 127)
    x[:32] = (x[:32] * 2).round() / 2  # Ties, which the two libraries round differently.
    x[:16] = x[:16].nextafter(normal(16, 128, seed=3) * 1000)  # Ties only once 128 is added.
    assert Avx2OnVnni.peaks(weight).equal(Avx2.peaks(weight))
    parts = weight.to(torch.int8), normal(96, seed=2).abs()
    assert Avx2OnVnni(*parts)(x).equal(Avx2(*parts)(x))


@pytest.mark.parametrize("name", int_kernels())
def test_int8_survives_channels_that_tower_over_the_rest(name):
    weight, x = normal(128, 256), normal(64, 256, seed=1)
    x[:, 7] *= 300
    weight[:, 7] /= 300
    error = Int8([weight], x[:32], int_kernels()[name])(x[32:]) - x[32:] @ weight.T
    assert error.norm() / (x[32:] @ weight.T).norm() < 0.03


def test_kernels_that_torch_has_dropped_are_passed_over(monkeypatch):
    monkeypatch.delattr(torch, "_make_per_channel_quantized_tensor")
    monkeypatch.setattr(torch.ops, "onednn", None)
    assert int_kernels.__wrapped__() == {}
