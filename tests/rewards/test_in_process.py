import asyncio
import json
import math
import shutil
import threading

import pytest
import torch
from pytest import approx
from safetensors.torch import load_file, save_file

from coficot.backends.rewards import network
from coficot.backends.rewards.scorers import probability
from coficot.errors import BackendError, InputError
from coficot.records import FREE, Usage
from tests.rewards import standins
from tests.rewards.scoring import (
    EXACT,
    INTERNLM2,
    QUESTION,
    QWEN,
    SHEPHERD,
    SKYWORK,
    SOLUTIONS,
    judge,
    published_scores,
    reward_model,
    scores,
    verdicts,
)
from tests.rewards.standins import CONTEXT, OUTCOME_MODELS, STEP_MODELS

every_model = pytest.mark.parametrize("name", OUTCOME_MODELS | STEP_MODELS)
TRUSTING = EXACT.model_copy(update={"trust_remote_code": True})


def copy(standin, folder, **config):
    shutil.copytree(standin.folder, folder)
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | config))
    return folder


def edit_weights(folder, edit):
    for file in folder.glob("*.safetensors"):
        save_file(edit({name: w.clone() for name, w in load_file(file).items()}), file)


@every_model
async def test_scores_are_the_published_ones_in_any_batch(standin, name):
    model, expected = reward_model(standin(name).folder), published_scores(standin(name))
    assert len({round(score, 4) for score in expected}) == len(expected)

    together = await verdicts(model)
    backwards = await verdicts(model, SOLUTIONS[::-1])
    alone = await asyncio.gather(*(verdicts(model, [steps]) for steps in SOLUTIONS))

    assert scores(together) == approx(expected, abs=1e-5)
    assert scores(backwards[::-1]) == approx(expected, abs=1e-5)
    assert scores(row for (row,) in alone) == approx(expected, abs=1e-5)
    for steps, (first, *rest) in zip(SOLUTIONS, together, strict=True):
        ids, _ = standin(name).published(QUESTION, steps)
        assert first.usage == Usage(prompt_tokens=len(ids), calls=1)
        assert all(verdict.usage == FREE for verdict in rest)


@every_model
async def test_a_chain_past_the_context_abstains_and_spares_the_others(standin, name):
    long = ["Step 1: " + "7 " * CONTEXT, "Step 2: The answer is: 7"]
    refused, scored = await judge(standin(name).folder, [long, SOLUTIONS[0]])

    assert scores([refused]) == [None] * (1 if name in OUTCOME_MODELS else 2)
    assert f"whose context is {CONTEXT}" in refused[0].critique
    assert refused[0].usage == FREE
    assert scores([scored]) == approx(published_scores(standin(name), SOLUTIONS[:1]), abs=1e-5)


async def test_a_chain_that_just_fills_the_context_is_scored(standin, tmp_path):
    tokens = len(standin(QWEN).published(QUESTION, SOLUTIONS[0])[0])
    for context in (tokens, tokens - 1):
        folder = copy(standin(QWEN), tmp_path / str(context), max_position_embeddings=context)
        (score,) = scores(await judge(folder, SOLUTIONS[:1]))
        assert (score is None) == (context < tokens)


async def test_empty_chains_and_batches(standin):
    assert await judge(standin(SHEPHERD).folder, []) == []
    assert await judge(standin(SHEPHERD).folder, [[]]) == [[]]
    assert 0 < scores(await judge(standin(SKYWORK).folder, [[]]))[0] < 1


async def test_bfloat16_stays_close(standin):
    half = EXACT.model_copy(update={"precision": "bfloat16"})
    for name in (INTERNLM2, SHEPHERD):
        judged = await judge(standin(name).folder, local=half)
        assert scores(judged) == approx(published_scores(standin(name)), abs=0.05)


def test_large_rewards_stay_apart_and_within_bounds():
    assert probability([23.0]) < probability([30.0]) < 1
    assert (probability([-1e4]), probability([0.0]), probability([1e4])) == (0, 0.5, 1)
    assert probability([1.0, 1 + math.log(3)]) == approx(0.75)


async def test_a_score_that_is_not_a_number_abstains(standin, tmp_path):
    folder = copy(standin(SKYWORK), tmp_path / SKYWORK)
    edit_weights(folder, lambda w: w | {"score.weight": w["score.weight"] * math.nan})
    ((verdict,),) = await judge(folder, SOLUTIONS[:1])
    assert verdict.score is None
    assert "no finite number" in verdict.critique


@pytest.mark.parametrize("name", [INTERNLM2, SKYWORK, QWEN, "Skywork-o1-Open-PRM-Qwen-2.5-1.5B"])
async def test_a_head_that_would_be_random_is_refused(standin, tmp_path, name):
    folder = copy(standin(name), tmp_path / name)
    edit_weights(folder, lambda w: {key: w[key] for key in w if key.startswith("model.")})
    with pytest.raises(InputError, match="has no weights for score"):
        await reward_model(folder).open()


@pytest.mark.parametrize("name", [INTERNLM2, QWEN])
async def test_known_families_never_run_their_own_code(standin, name):
    judged = await judge(standin(name).folder, local=TRUSTING)
    assert scores(judged) == approx(published_scores(standin(name)), abs=1e-5)


async def test_another_classifier_runs_its_own_code_only_when_trusted(
    standin, tmp_path, monkeypatch
):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path))
    monkeypatch.syspath_prepend(tmp_path)
    auto_map = {"AutoConfig": "own.Config", "AutoModelForSequenceClassification": "own.Model"}
    folder = copy(standin(SKYWORK), tmp_path / SKYWORK, model_type="novel", auto_map=auto_map)
    (folder / "own.py").write_text(
        "from pathlib import Path\n"
        "import transformers\n"
        f"Path({str(tmp_path / 'ran')!r}).touch()\n"
        "class Config(transformers.LlamaConfig):\n    model_type = 'novel'\n"
        "class Model(transformers.LlamaForSequenceClassification):\n"
        "    config_class = Config\n"
        "    def __init__(self, config):\n"
        "        fields = config.to_dict() | {'model_type': 'llama', 'auto_map': {}}\n"
        "        super().__init__(transformers.LlamaConfig(**fields))\n"
    )
    with pytest.raises(InputError, match="set `trust_remote_code`"):
        await judge(folder)
    assert not (tmp_path / "ran").exists()

    judged = await judge(folder, local=TRUSTING)
    assert scores(judged) == approx(published_scores(standin(SKYWORK)), abs=1e-5)


async def test_a_renamed_folder_needs_its_format(standin, tmp_path):
    folder = copy(standin(SHEPHERD), tmp_path / "renamed")
    with pytest.raises(InputError, match=r"set `prm_format` to one of: .*math-shepherd"):
        await judge(folder)
    judged = await judge(folder, prm_format="math-shepherd")
    assert scores(judged) == approx(published_scores(standin(SHEPHERD)), abs=1e-5)


async def test_the_wrong_kind_of_model_is_named(standin, tmp_path):
    with pytest.raises(InputError, match="give it as `orm`, not as `prm`"):
        await judge(copy(standin(SKYWORK), tmp_path / "given-as-prm"))
    with pytest.raises(InputError, match="no single token for '<extra_0>'"):
        await judge(standin(SHEPHERD).folder, prm_format="qwen-prm")
    with pytest.raises(InputError, match="no chat template"):
        await judge(standin(SHEPHERD).folder, prm_format="rlhflow")
    with pytest.raises(InputError, match="has 3 labels"):
        await judge(standins.sequence_classifier(tmp_path / SKYWORK, num_labels=3).folder)


async def test_missing_files_are_bad_input_and_open_can_be_tried_again(standin, tmp_path):
    model = reward_model(tmp_path / QWEN)
    with pytest.raises(InputError, match="could not be read"):
        await model.open()
    copy(standin(QWEN), tmp_path / QWEN)
    assert (await model.open()).settings == {"format": "qwen-prm", "context": CONTEXT}


async def test_reward_device_overrides_the_generators(standin):
    with pytest.raises(InputError, match="'tpu:7' is not available"):
        await judge(standin(SKYWORK).folder, reward_device="tpu:7")


async def test_running_out_of_memory_is_a_backend_error(standin, monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")

    monkeypatch.setattr(network.RewardNetwork, "_logits", exhausted)
    with pytest.raises(BackendError, match=r"\(CUDA out of memory\).*`reward_device`"):
        await judge(standin(SKYWORK).folder)


async def test_a_cancelled_call_returns_at_once_and_reads_no_further_batch(standin, monkeypatch):
    model = reward_model(standin(SKYWORK).folder)
    started, release, threads = threading.Event(), threading.Event(), []
    logits = network.RewardNetwork._logits

    def held(*arguments):
        threads.append(threading.current_thread())
        started.set()
        release.wait(10)
        return logits(*arguments)

    monkeypatch.setattr(network.RewardNetwork, "_logits", held)
    call = asyncio.create_task(verdicts(model, SOLUTIONS * 60))
    await asyncio.to_thread(started.wait, 10)
    call.cancel()
    await asyncio.wait([call])
    assert threads[0].daemon and threads[0].is_alive()

    release.set()
    await asyncio.to_thread(threads[0].join, 10)
    assert len(threads) == 1


def test_one_model_serves_one_loop_after_another(standin):
    model = reward_model(standin(QWEN).folder)
    assert asyncio.run(verdicts(model)) == asyncio.run(verdicts(model))
