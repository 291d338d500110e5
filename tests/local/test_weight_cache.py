"""A second start reads the rounded weights, and gives the first one's numbers."""

import shutil
from pathlib import Path

import pytest
from huggingface_hub import constants

from coficot.backends.local import LocalGenerator, LocalSettings, linear_layers, weight_cache
from coficot.backends.local.matmul import int_kernels, quantize
from tests.local.models import answers, ask
from tests.local.test_bad_input import edit_weights

pytestmark = pytest.mark.skipif(not int_kernels(), reason="no 8-bit kernels on this CPU")
MATRICES = 9


@pytest.fixture
def start(tiny, tmp_path, monkeypatch):
    """Gives a reply's tokens, and how many matrices the start had to round."""
    folder = shutil.copytree(tiny(), tmp_path / "model")
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr(weight_cache, "_SMALLEST_MODEL", 0)

    async def run():
        rounded = []
        monkeypatch.setattr(linear_layers, "quantize", lambda *a: rounded.append(1) or quantize(*a))
        model = LocalGenerator(str(folder), LocalSettings(device="cpu", precision="int7"))
        [reply] = await answers(model, [ask("Why?")])
        return reply.tokens, len(rounded)

    return run


def flip_a_bit(file):
    data = bytearray(file.read_bytes())
    data[-100] ^= 1
    file.write_bytes(data)


async def test_a_second_start_rounds_nothing(start):
    first, second = await start(), await start()
    assert first[1] == MATRICES and second == (first[0], 0)


@pytest.mark.parametrize(
    "spoil", [flip_a_bit, Path.unlink, lambda f: f.write_bytes(f.read_bytes()[:-9])]
)
async def test_a_damaged_file_is_rebuilt(start, tmp_path, spoil):
    tokens, _ = await start()
    spoil(next(tmp_path.rglob("*1.mlp.gate_proj.safetensors")))
    assert [await start(), await start()] == [(tokens, 1), (tokens, 0)]


async def test_new_weights_are_rounded_anew(start, tmp_path):
    tokens, _ = await start()
    edit_weights(tmp_path / "model", lambda weights: weights["lm_head.weight"].neg_())
    changed, rounded = await start()
    assert rounded == MATRICES and changed != tokens


async def test_a_folder_that_cannot_be_written_only_slows_the_start(start, tmp_path):
    (tmp_path / "assets").write_text("a file")
    first = await start()
    assert await start() == first
