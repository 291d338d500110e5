"""The probe as a scorer, on a tiny model."""

import asyncio
import json
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save_file

from coficot import Solver
from coficot.backends.ledger import Ledger
from coficot.backends.local import DEFAULT_MODEL, LocalGenerator, LocalSettings
from coficot.backends.local.settings import FIRST_DEFAULT_MODEL
from coficot.backends.probe import SHIPPED, Evidence, Probe, Scope, StateFolder, StateRecorder
from coficot.errors import InputError
from coficot.method.prompts import Prompts
from coficot.method.token_scorers import ProbeScorer
from coficot.records import Chain, Step, Task
from coficot.solver import Settings, model_set
from coficot.solver.solver import models_of, prepare, settings_of
from tests.support.mock_server import MockServer

QUESTION = "How many legs do 3 cats have?"
VOTE = {"strategy": "weighted-vote", "k": 3, "max_tokens": 16, "kind": "number"}


class Memory(dict):
    async def get(self, keys):
        return [dict.get(self, key) for key in keys]

    async def put(self, key, value):
        self[key] = value

    async def begin(self, call):
        pass


@pytest.fixture(scope="module")
def probe(tiny):
    identity = asyncio.run(LocalGenerator(tiny["model"], LocalSettings(precision="exact")).open())
    scope = Scope(
        model=identity.model,
        revision=identity.revision,
        layers=(1, 2),
        system_prompt=None,
        prompt=Prompts().solve,
        kinds=("number",),
    )
    evidence = Evidence(
        dataset="none",
        dataset_sha256="",
        questions=1,
        chains=1,
        auc=(0.7, 0.6, 0.8),
        vote_gain=(0.05, 0.01, 0.09),
    )
    directions = np.random.default_rng(0).normal(0, 0.05, (2, 128)).astype(np.float32)
    return Probe(scope, evidence, directions, 0.25)


@pytest.fixture
def saved(probe, tmp_path):
    def save(name="probe", **changes):
        path = tmp_path / f"{name}.safetensors"
        path.write_bytes(replace(probe, **changes).to_bytes())
        return path

    return save


def unproven(probe):
    return probe.evidence.model_copy(update={"vote_gain": (0.05, -0.01, 0.11)})


async def test_a_step_is_scored_as_the_chain_that_ends_with_it():
    steps = (Step("a", 1, probe=(3.0, 0.5)), Step("b"), Step("c", 3, probe=(-1.0, -2.0)), Step(""))
    scorer, chains = ProbeScorer(bias=1.0), [Chain("0", steps), Chain("1", (Step("x"),))]
    first, last = 1 / (1 + np.exp(-(3 + 0.5 + 1))), 1 / (1 + np.exp(-(0 - 2 + 1)))
    [verdicts, _] = await scorer.score_steps(Task.ask("?"), chains)
    assert [v.score for v in verdicts] == [pytest.approx(first), None, pytest.approx(last), None]
    outcomes = await scorer.score_chains(Task.ask("?"), chains)
    assert [v.score for v in outcomes] == [pytest.approx(last), None]


async def test_live_scores_are_the_regression_on_the_recorded_states(tiny, probe, saved, tmp_path):
    settings = {**tiny, **VOTE, "max_tokens": 150, "temperature": 3}
    live = await Solver(**settings, orm="probe", probe=saved()).asolve(QUESTION)

    recorder = await StateRecorder.of(tiny["model"], settings_of(Solver(**tiny)).local, tmp_path)
    question = prepare(Solver(generator=recorder, **settings), QUESTION, {})
    chains = (await question.answer(Ledger())).chains
    prompt = question.prompts.problem
    folder = StateFolder(tmp_path, await recorder.open())
    states = [folder.load(prompt, chain) for chain in chains]

    assert max(len(chain.steps) for chain in chains) > 1
    assert live.usage.roles.keys() == {"sampling"}
    for chain, means, scored in zip(chains, states, live.chains, strict=True):
        whole = np.average(means, 0, [step.tokens for step in chain.steps if step.tokens])
        logit = probe.directions[0] @ whole + probe.directions[1] @ means[-1] + probe.bias
        assert scored.score == pytest.approx(1 / (1 + np.exp(-logit)), abs=1e-3)


async def test_a_store_never_mixes_the_samples_of_different_probes(tiny, probe, saved):
    store = Memory()

    async def run(**settings):
        return await prepare(Solver(**tiny, **VOTE, **settings), QUESTION, {}).answer(
            Ledger(store=store)
        )

    await run()
    first = await run(orm="probe", probe=saved())
    other = await run(orm="probe", probe=saved("other", directions=-probe.directions, bias=-0.25))
    again = await run(orm="probe", probe=saved("moved"))
    scores = [chain.score for chain in first.chains]
    assert [1 - chain.score for chain in other.chains] == pytest.approx(scores)
    assert ([chain.score for chain in again.chains], again.usage.total_tokens) == (scores, 0)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"system_prompt": "Be brief."}, "another system prompt"),
        ({"prompts": {"solve": "Think, then give {form}."}}, "another `solve` prompt"),
        ({"kind": "text"}, "for number answers, not text"),
    ],
)
async def test_another_prompt_switches_the_probe_off(tiny, saved, change, reason):
    solver = Solver(**tiny, **VOTE, orm="probe", probe=saved())
    trace = await solver.asolve(QUESTION, **change)
    assert trace.settings["orm"] == "confidence"
    assert any("probe is switched off" in note and reason in note for note in trace.notes)
    assert (await solver.asolve(QUESTION)).settings["orm"] == "probe"


async def test_a_conversation_switches_the_probe_off(tiny, saved):
    task = Task(({"role": "system", "content": "Be brief."}, *Task.ask(QUESTION).messages))
    trace = await Solver(**tiny, **VOTE, probe=saved()).asolve(task)
    assert trace.settings["orm"] == "confidence"
    assert any("lone question" in note for note in trace.notes)


@pytest.mark.parametrize(
    ("field", "reason"), [("model", "the model x"), ("revision", "revision x")]
)
async def test_another_model_switches_the_probe_off(tiny, probe, saved, field, reason):
    path = saved(scope=probe.scope.model_copy(update={field: "x"}))
    trace = await Solver(**tiny, **VOTE, orm="probe", probe=path).asolve(QUESTION)
    assert any(reason in note for note in trace.notes)
    assert [c.score for c in trace.chains] == pytest.approx(
        np.exp([c.logprob for c in trace.chains])
    )


def test_a_server_switches_the_probe_off(saved):
    with MockServer() as server:
        settings = {"base_url": server.url, "k": 3, "orm": "probe", "probe": saved()}
        with Solver(**settings) as solver:
            trace = solver.solve(QUESTION)
    assert "orm" not in trace.settings
    assert any("only the embedded model" in note for note in trace.notes)


async def test_auto_takes_a_probe_only_if_its_gain_is_proven(tiny, probe, saved):
    doubtful = saved("doubtful", evidence=unproven(probe))

    async def scorer(**settings):
        return (await Solver(**tiny, **VOTE, **settings).asolve(QUESTION)).settings["orm"]

    assert await scorer(probe=saved()) == "probe"
    assert await scorer(probe=doubtful) == "confidence"
    assert await scorer(probe=doubtful, orm="probe") == "probe"


async def test_the_shipped_probe_serves_its_own_model_alone(tiny, saved, monkeypatch):
    monkeypatch.setattr(model_set, "SHIPPED", saved())
    with pytest.raises(InputError, match="no probe for this model"):
        await Solver(**tiny, **VOTE, orm="probe").asolve(QUESTION)
    monkeypatch.setattr(model_set, "FIRST_DEFAULT_MODEL", tiny["model"])
    paper = {**tiny, **VOTE, "strategy": "paper", "hard_rounds": 1}
    trace = await Solver(**paper).asolve(QUESTION)
    assert (trace.settings["orm"], trace.settings["prm"]) == ("probe", "rollouts")
    trace = await Solver(**paper, prm="probe").asolve(QUESTION)
    assert any(step.score is not None for chain in trace.chains for step in chain.steps)


@pytest.mark.parametrize(
    ("settings", "model"),
    [
        ({}, DEFAULT_MODEL),
        ({"revision": "main"}, DEFAULT_MODEL),
        ({"orm": "probe"}, FIRST_DEFAULT_MODEL),
        ({"probe": str(SHIPPED), "prm": "probe"}, FIRST_DEFAULT_MODEL),
        ({"orm": "probe", "model": DEFAULT_MODEL}, DEFAULT_MODEL),
    ],
)
def test_a_probe_keeps_its_model(settings, model):
    models = model_set.ModelSet(Settings.of({**settings, "judge": {}}))
    assert {each.backend._model for each in models.language_models} == {model}


async def test_a_fitted_probe_brings_its_model(tiny, saved):
    unnamed = {name: value for name, value in tiny.items() if name != "model"}
    trace = await Solver(**unnamed, **VOTE, probe=saved()).asolve(QUESTION)
    assert (trace.settings["model"], trace.settings["orm"]) == (tiny["model"], "probe")


def test_the_shipped_probe_fits_its_model_and_the_default_prompt():
    scope = Probe.read(SHIPPED).scope
    assert (scope.model, scope.prompt, scope.system_prompt) == (
        FIRST_DEFAULT_MODEL,
        Prompts().solve,
        None,
    )


def test_a_bad_file_is_refused_in_a_sentence(probe, saved, tmp_path):
    (tmp_path / "cut").write_bytes(probe.to_bytes()[:-9])
    (tmp_path / "text").write_text(json.dumps({"not": "a probe"}))
    save_file({"weight": np.zeros(2)}, tmp_path / "weights")
    save_file({"weight": np.zeros(2)}, tmp_path / "newer", {"coficot_probe": "2"})
    complaints = {
        tmp_path / "absent": "does not exist",
        tmp_path / "newer": "upgrade coficot",
        **dict.fromkeys([tmp_path / name for name in ("", "cut", "text", "weights")], "not a cof"),
        saved("nan", bias=float("nan")): "not a coficot probe",
        saved("flat", directions=probe.directions[0]): "not a coficot probe",
    }
    for path, complaint in complaints.items():
        with pytest.raises(InputError, match=complaint):
            Solver(orm="probe", probe=path)


def test_maps_fitted_on_the_probe_go_off_with_it(tiny, saved):
    fitted = {"score_map": (2, 1), "confidence_map": (2, 1), "flagging": "threshold"}
    solver = Solver(**tiny, strategy="paper", orm="probe", prm="probe", probe=saved(), **fitted)
    for fits, expected in {True: [*fitted.values()], False: [None, None, None]}.items():
        choice = models_of(solver).choose_scorers(settings_of(solver), fits)
        found = choice.method.model_dump() | choice.strategy.parameters
        assert [found[name] for name in fitted] == expected
