"""From questions to a probe in use, on a tiny model that writes only ones and twos."""

import json
import random

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, decoders
from tokenizers.models import BPE
from transformers import PreTrainedTokenizerFast

from coficot.backends.probe import Probe
from coficot.evaluation.calibration import logistic_regression
from coficot.evaluation.data import load_dataset
from coficot.evaluation.store import open_run
from tests.local import models

QUESTIONS = 60


@pytest.fixture(scope="module")
def model(tiny, tmp_path_factory):
    """Flags under which a chain's answer is its first digit, which its states give away."""
    core = Tokenizer(BPE({"1": 0, "2": 1}, []))
    core.decoder = decoders.Fuse()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<|end|>", chat_template=models.TEMPLATE
    )
    folder = tmp_path_factory.mktemp("digits")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(models, "byte_tokenizer", lambda: tokenizer)
        models.save_model("llama", folder)
    settings = ["precision=exact", "cache_gb=0.02", "top_p=1", r"answer_pattern=^(\d)"]
    flags = ["--model", folder, "--k", 6, "--max-tokens", 2, "--temperature", 5]
    return [*flags, *(word for setting in settings for word in ("--set", setting))]


def paid(run):
    return json.loads((run / "summary.json").read_text())["paid"]


def test_a_probe_that_helps_becomes_the_scorer(coficot, quiz, model, tmp_path):
    out = tmp_path / "run"
    fits = coficot("calibrate", quiz([1] * QUESTIONS), "--out", out, *model, "--json")["fits"]
    figures = fits["probe"]["held_out"]
    assert figures["AUC"]["low"] > 0.8
    assert figures["weighted vote over plain vote"]["low"] > 0
    assert "scorer probe" in fits["step_threshold"]["note"]
    assert Probe.read(out / "probe.safetensors").is_proven

    config = ["--config", out / "calibrated.toml", "--strategy", "weighted-vote", "--k", 16]
    trace = coficot("solve", "How much is another item?", *config, "--json")
    scores = {key: [] for key in "12"}
    for chain in filter(lambda chain: chain["answer"], trace["chains"]):
        scores[chain["answer"]["key"]].append(chain["score"])
    assert (trace["answer"], trace["settings"]["orm"]) == ("1", "probe")
    assert min(scores["1"]) > max(scores["2"])

    # The directory alone gives the same fit, and lost states cost only their own chains.
    assert coficot("calibrate", out, "--json")["fits"] == fits
    first, second, *_ = sorted((out / "states-1").iterdir())
    first.unlink()
    second.write_bytes(second.read_bytes()[:200])
    assert coficot("calibrate", out, "--json")["fits"]["probe"]["settings"]


def test_a_probe_with_nothing_to_find_is_not_proven(coficot, quiz, model, tmp_path):
    out, gold = tmp_path / "run", quiz(random.Random(0).choices([1, 2], k=QUESTIONS))
    fit = coficot("calibrate", gold, "--out", out, *model, "--json")["fits"]["probe"]
    assert fit["held_out"]["AUC"]["low"] < 0.5
    trace = coficot("solve", "How much is it?", "--config", out / "calibrated.toml", "--json")
    assert trace["settings"]["orm"] == "confidence"

    # A smaller sample is the start of the run, and is already paid for.
    spent = paid(out)
    with open_run(out) as run:
        asked = [row.problem.id for row in run.rows()]
    assert set(asked[:50]) == {problem.id for problem in load_dataset(gold, sample=50).problems}
    assert coficot("calibrate", gold, "--out", out, *model, "--sample", 50, "--json")["k"] == 6
    assert paid(out) == spent


@pytest.mark.parametrize(("chains", "width", "c"), [(200, 3, 10.0), (40, 300, 0.01), (30, 1, 1e4)])
def test_the_regression_finds_the_minimum_that_torch_does(chains, width, c):
    rng = np.random.default_rng(0)
    features = rng.normal(1, 2, (chains, width))
    right = (features[:, 0] + rng.normal(size=chains) > 0).astype(float)

    theta = torch.zeros(width + 1, dtype=torch.double, requires_grad=True)
    optimiser = torch.optim.LBFGS([theta], max_iter=500, line_search_fn="strong_wolfe")

    def loss():
        optimiser.zero_grad()
        logits = torch.tensor(features) @ theta[:-1] + theta[-1]
        errors = torch.nn.functional.softplus(logits) - torch.tensor(right) * logits
        total = errors.sum() + theta[:-1].square().sum() / (2 * c)
        total.backward()
        return total

    optimiser.step(loss)
    assert np.append(*logistic_regression.fit(features, right, c)) == pytest.approx(
        theta.tolist(), abs=2e-3
    )
