"""The engine's numbers against those of the untouched model, reading one sequence at a time."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest
import torch

from coficot.backends.local import LocalSettings, Projection, attention, c_kernels
from coficot.backends.local.matmul import int_kernels
from coficot.backends.local.model_runners import (
    PagedRunner,
    SequentialRunner,
    TokenSequence,
    make_runner,
)
from coficot.backends.local.precision import prepare
from tests.local.models import PAGED, answers, ask, byte_tokenizer, plain_model

needs_int8 = pytest.mark.skipif(not int_kernels(), reason="no 8-bit kernels on this CPU")


def runner_for(folder, precision="exact"):
    loaded, shape, _ = prepare(folder, LocalSettings(device="cpu", precision=precision))
    return make_runner(loaded.model, shape, (), 2**22, exact=precision == "exact")


def branching_logits(runner, shared=70):
    """Rows that branch off one prefix, inside a page and at its edge, then grow side by side."""
    random = Random(0)
    trunk = TokenSequence(random.choices(range(256), k=shared))
    assert runner.admit(trunk, 0)
    runner.forward([(trunk, shared - 5)])
    rows = [trunk]
    for cut, more in ((shared - 5, 1), (64, 9), (33, 40), (0, 3)):
        rows.append(TokenSequence(trunk.tokens[:cut] + random.choices(range(256), k=more)))
        assert runner.admit(rows[-1], 0)
        assert rows[-1].read == cut
    logits = []
    for _ in range(4):
        logits.append(runner.forward([(row, row.unread) for row in rows]).logits)
        for row in rows:
            row.tokens.append(random.randrange(256))
            assert runner.grow(row)
    return [row.tokens[:-1] for row in rows], torch.stack(logits, dim=1)


def plain_logits(folder, sequences):
    model = plain_model(folder)
    return torch.stack([model(torch.tensor([tokens])).logits[0, -4:] for tokens in sequences])


def divergence(reference, logits):
    reference, logprobs = reference.log_softmax(-1), logits.log_softmax(-1)
    return float((reference.exp() * (reference - logprobs)).sum(-1).mean())


@pytest.mark.parametrize("kind", PAGED)
@pytest.mark.parametrize("kernel", ["in place", "fused"])
def test_batched_shared_prefix_logits_equal_plain_ones(tiny, kind, kernel, monkeypatch):
    runner = runner_for(tiny(kind))
    assert isinstance(runner, PagedRunner)
    if kernel == "fused":  # As on a GPU, and in several parts.
        runner._kv_cache = replace(runner._kv_cache, in_place=False)
        monkeypatch.setattr(attention, "_COPIED", 160)
    sequences, logits = branching_logits(runner)
    torch.testing.assert_close(logits, plain_logits(tiny(kind), sequences), atol=1e-4, rtol=0)


def test_long_and_short_rows_share_a_pass(tiny):
    sequences, logits = branching_logits(runner_for(tiny()), shared=1100)
    torch.testing.assert_close(logits, plain_logits(tiny(), sequences), atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", PAGED)
@pytest.mark.parametrize("precision", [pytest.param("int8", marks=needs_int8), "bfloat16"])
def test_fast_formats_stay_close(tiny, kind, precision):
    sequences, logits = branching_logits(runner_for(tiny(kind), precision))
    assert 0 < divergence(plain_logits(tiny(kind), sequences), logits) < 0.01


@needs_int8
@pytest.mark.parametrize("target", ["avx2", "vnni"])
def test_attention_in_c_has_the_same_bits_as_torchs(tiny, monkeypatch, target):
    if not (library := c_kernels.library(target)):
        pytest.skip("not on this CPU")
    calls, call = [], library.call
    monkeypatch.setattr(library, "call", lambda *words: (calls.append(words[0]), call(*words)))
    logits = []
    for chosen in (None, library):
        monkeypatch.setattr(c_kernels, "fastest_library", lambda chosen=chosen: chosen)
        logits.append(branching_logits(runner_for(tiny("qwen3"), "int7"))[1])
    assert "score_keys" in calls and logits[0].equal(logits[1])


@pytest.mark.parametrize("kind", ["llama", "lfm2"])
async def test_log_probabilities_and_states_belong_to_their_tokens(generator, tiny, kind):
    directions = np.random.default_rng(0).normal(size=(3, 128))
    keeping = generator(kind, Projection((1, 2)))
    projecting = generator(kind, Projection((1, 2), directions))
    request = ask("How many?", temperature=0, max_tokens=6)
    kept, _ = await answers(keeping, [request, ask("How much?")])
    [projected] = await answers(projecting, [request])

    model = plain_model(tiny(kind))
    tokens = byte_tokenizer().apply_chat_template(
        list(request.messages), add_generation_prompt=True, return_dict=False
    )
    logprobs = []
    for _ in range(6):
        best = model(torch.tensor([tokens])).logits[0, -1].log_softmax(0).max(0)
        logprobs.append(float(best.values))
        tokens.append(int(best.indices))
    hidden = model(torch.tensor([tokens]), output_hidden_states=True).hidden_states
    states = torch.cat(hidden[1:3], dim=-1)[0, -6:].numpy()

    assert [token.logprob for token in kept.tokens] == pytest.approx(logprobs, abs=1e-4)
    np.testing.assert_allclose(keeping.take_states(request), states, rtol=2e-3, atol=1e-3)
    probes = [token.probe for token in projected.tokens]
    np.testing.assert_allclose(probes, states @ directions.T, atol=1e-2)


def test_a_model_with_other_layers_takes_the_plain_path(tiny):
    assert isinstance(runner_for(tiny("lfm2"), "auto"), SequentialRunner)


@pytest.mark.parametrize(
    ("asked", "formats", "bfloat16", "chosen"),
    [
        ("auto", ("int8", "int7"), True, "int8"),
        ("auto", ("int7",), False, "int7"),
        ("auto", (), True, "bfloat16"),
        ("auto", (), False, "exact"),
        ("int8", ("int7",), False, "int7"),
        ("int7", ("int8", "int7"), True, "int7"),
    ],
)
@needs_int8
def test_the_format_follows_the_cpu(tiny, monkeypatch, asked, formats, bfloat16, chosen):
    kernels = dict.fromkeys(formats, int_kernels()["int7"])
    monkeypatch.setattr("coficot.backends.local.precision.int_kernels", lambda: kernels)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: bfloat16)
    assert prepare(tiny(), LocalSettings(device="cpu", precision=asked)).precision == chosen
