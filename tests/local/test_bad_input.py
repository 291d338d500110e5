import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

from coficot.backends.local import LocalGenerator, LocalSettings, Projection
from coficot.backends.local.precision import _check_room
from coficot.errors import BackendError, InputError
from coficot.records import Completion
from tests.local.models import CONTEXT, answers, ask

IMAGE = [{"type": "text", "text": "What is it?"}, {"type": "image_url", "image_url": {"url": "x"}}]


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        (ask("x" * CONTEXT), "tokens and the model's context holds 2,048 tokens"),
        (ask("x" * 10**7), "characters and the model's context holds 2,048 tokens"),
        (replace(ask(""), messages=({"role": "user", "content": IMAGE},)), "only text"),
        (replace(ask(""), messages=()), "chat template refuses"),
        (ask("caf\udce9"), "UTF-8"),
        (ask("Why?", extra={"top_k": 5}), "does not support `top_k`"),
        (ask("Why?", choices=("",)), "choices is empty"),
    ],
)
async def test_a_bad_request_fails_alone(generator, request_, words):
    bad, good = await answers(generator(), [request_, ask("Why?")])
    assert isinstance(bad.error, InputError) and words in str(bad.error)
    assert bad.retry_after is None
    assert isinstance(good, Completion)


@pytest.mark.parametrize("cache_gb", [1e-9, 4e-5])
async def test_a_prompt_larger_than_the_cache(generator, cache_gb):
    [reply] = await answers(generator(cache_gb=cache_gb), [ask("x" * 100)])
    assert isinstance(reply.error, InputError) and "raise `cache_gb`" in str(reply.error)


async def test_a_reply_ends_with_the_context(generator):
    [reply] = await answers(generator(), [ask("x" * (CONTEXT - 20), max_tokens=500)])
    assert reply.truncated
    assert reply.prompt_tokens + reply.completion_tokens == CONTEXT


async def test_the_cache_takes_at_most_half_of_what_is_free(generator, monkeypatch):
    monkeypatch.setattr("coficot.backends.local.engine.free_memory", lambda _: 2**20)
    store = (await generator(cache_gb=1000)._engine()).runner._kv_cache
    assert store.keys.nbytes + store.values.nbytes == 2**19


@pytest.mark.parametrize("precision", ["auto", "exact"])
async def test_a_model_larger_than_free_memory_is_refused(generator, monkeypatch, precision):
    monkeypatch.setattr("coficot.backends.local.precision.free_memory", lambda _: 2**16)
    with pytest.raises(InputError, match="choose a smaller model"):
        await generator(precision=precision).open()


@pytest.mark.parametrize(
    ("needed", "bytes_a_weight", "free", "words"),
    [
        (4.1e9, 1, 3e9, "set `model` to HuggingFaceTB/SmolLM2-1.7B-Instruct"),
        (4.1e9, 1, 1e9, "set `model` to HuggingFaceTB/SmolLM2-360M-Instruct"),
        (12.3e9, 4, 7e9, "set `precision` to bfloat16"),
    ],
)
def test_on_a_small_machine_the_error_names_what_fits(needed, bytes_a_weight, free, words):
    with pytest.raises(InputError, match=words):
        _check_room("the default", needed, bytes_a_weight, free)


async def test_longrope_is_held_to_the_context_in_which_keys_can_be_shared(generator):
    [reply] = await answers(generator("phi3"), [ask("x" * 300)])
    assert "context holds 256 tokens" in str(reply.error)


def edit_weights(folder, edit):
    weights = load_file(folder / "model.safetensors")
    edit(weights)
    save_file({name: w.clone() for name, w in weights.items()}, folder / "edited")
    (folder / "edited").replace(folder / "model.safetensors")


DAMAGE = {
    "no folder": (shutil.rmtree, "not a folder with a config.json"),
    "bad config": (lambda f: (f / "config.json").write_text("{"), "could not be loaded"),
    "no weights": (lambda f: (f / "model.safetensors").unlink(), "could not be loaded"),
    "cut weights": (lambda f: (f / "model.safetensors").write_bytes(b"1"), "could not be loaded"),
    "no head": (lambda f: edit_weights(f, lambda w: w.pop("lm_head.weight")), "no weights for"),
    "no tokenizer": (lambda f: [p.unlink() for p in f.glob("tokenizer*")], "tokenizer"),
}


@pytest.mark.parametrize("damage", DAMAGE)
async def test_a_model_that_cannot_be_loaded(tiny, tmp_path, damage):
    spoil, words = DAMAGE[damage]
    folder = Path(shutil.copytree(tiny(), tmp_path / "model"))
    spoil(folder)
    with pytest.raises(InputError, match=words) as raised:
        await LocalGenerator(str(folder), LocalSettings()).open()
    assert "\n" not in str(raised.value)


async def test_a_name_that_the_hub_could_not_have():
    with pytest.raises(InputError, match="could not be loaded"):
        await LocalGenerator("not a/model/name", LocalSettings()).open()


async def test_output_that_is_not_a_number(tiny, tmp_path):
    folder = Path(shutil.copytree(tiny(), tmp_path / "model"))
    edit_weights(folder, lambda weights: weights["model.norm.weight"].fill_(float("nan")))
    [reply] = await answers(LocalGenerator(str(folder), LocalSettings()), [ask("Why?")])
    assert isinstance(reply.error, BackendError) and "not a number" in str(reply.error)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"device": "cuda:99"}, "set `device` to one of: auto, cpu"),
        ({"probe": Projection((3,))}, "probe does not fit"),
        ({"probe": Projection((1,), np.zeros((1, 63)))}, "probe does not fit"),
        ({"kind": "lfm2", "precision": "int8"}, "set `precision` to auto"),
        ({"kind": "lfm2", "precision": "int7"}, "set `precision` to auto"),
    ],
)
async def test_settings_that_do_not_fit(generator, options, words):
    with pytest.raises(InputError, match=words):
        await generator(**options).open()


def test_without_torch_the_error_names_the_extra():
    script = (
        "import asyncio, sys; sys.modules['torch'] = None\n"
        "from coficot.backends.local import LocalGenerator, LocalSettings\n"
        "asyncio.run(LocalGenerator('any', LocalSettings()).open())"
    )
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "InputError" in errors and "install the `local` extra" in errors
