"""Switching a model's thinking, and limiting it."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from transformers import AutoTokenizer

from coficot import Solver
from coficot.backends.local import LocalGenerator, LocalSettings
from coficot.backends.local.prompt_encoder import PromptEncoder, fix_template_date
from coficot.backends.local.request_fields import reply_form
from coficot.backends.local.settings import DEFAULT_MODEL, DEFAULT_REVISION
from coficot.records import Constraint
from tests.local.models import TEMPLATE, answers, ask, byte_tokenizer

NO_THOUGHT = "assistant\n<think>\n\n</think>\n"


def switch(on):
    return {"chat_template_kwargs": {"enable_thinking": on}}


@pytest.fixture(scope="module")
def rendered():
    """With SmolLM3's own template."""
    tokenizer = AutoTokenizer.from_pretrained(DEFAULT_MODEL, revision=DEFAULT_REVISION)
    fix_template_date(tokenizer)
    encoder = PromptEncoder(tokenizer, 9999)

    def render(request, **settings):
        form = reply_form(request, LocalSettings(**settings).for_model(DEFAULT_MODEL).thinking)
        return tokenizer.decode(encoder.prompt(request, form).tokens)

    return render


def test_the_date_in_the_prompt_is_fixed(rendered):
    assert "Today Date: 08 July 2025\n" in rendered(ask("Why?"))


@pytest.mark.parametrize(
    ("setting", "extra", "thinks"),
    [(None, {}, False), (True, {}, True), (None, switch(True), True), (True, switch(False), False)],
)
def test_a_request_overrides_the_setting(rendered, setting, extra, thinks):
    text = rendered(ask("Why?", extra=extra), thinking=setting)
    assert text.endswith("assistant\n" if thinks else NO_THOUGHT)


@pytest.mark.parametrize("system", [(), ({"role": "system", "content": "/think"},)])
@pytest.mark.parametrize(
    "asked", [{"choices": ("Yes", "No")}, {"candidates": ("a", "b")}, {"role": "triage"}]
)
def test_no_verdict_is_read_from_a_thought(rendered, system, asked):
    request = replace(ask(""), messages=(*system, *ask("Right?").messages), **asked)
    assert rendered(request, thinking=True).endswith(NO_THOUGHT)


def test_a_thought_is_opened_where_a_grammar_would_forbid_it(rendered):
    request = replace(ask("Right?"), constraint=Constraint(labels=("yes", "no")))
    assert rendered(request, thinking=True).endswith("assistant\n<think>\n")


@pytest.fixture
def thinker(tiny, tmp_path):
    """A random model never closes the thought that this template opens."""
    folder = Path(shutil.copytree(tiny(), tmp_path / "model"))
    byte_tokenizer(TEMPLATE + "<think>").save_pretrained(folder)
    return lambda **settings: LocalGenerator(str(folder), LocalSettings(device="cpu", **settings))


@pytest.mark.parametrize(
    ("settings", "thought"), [({"max_thinking_tokens": 5}, 5), ({"thinking": True}, 45)]
)
async def test_a_thought_is_closed_at_its_limit(thinker, settings, thought):
    model = thinker(**settings)
    replies = await answers(model, [ask("Why?", seed, max_tokens=60) for seed in range(12)])
    # Random bytes that follow the thought count with it until they make a character.
    answered = [reply.thinking_tokens for reply in replies if reply.text]
    assert len(answered) > 6 and min(answered) == thought + len("\n</think>\n")
    assert all(r.thinking and "think>" not in r.thinking for r in replies if r.text)
    assert settings.items() <= (await model.open()).settings.items()


async def test_unset_settings_leave_a_released_identity_as_it_was(thinker):
    assert (await thinker(precision="exact").open()).settings == {"precision": "exact"}


async def test_a_thinking_model_is_still_asked_to_predict_its_steps(thinker):
    solver = Solver(
        generator=thinker(thinking=True),
        strategy="paper",
        k=2,
        max_tokens=60,
        hard_rounds=0,
        medium_rounds=0,
        extract=lambda text: text,
    )
    triage = (await solver.asolve("Why?")).usage.roles["triage"]
    assert triage.completion_tokens and not triage.thinking_tokens


async def test_a_label_follows_the_thought(thinker):
    constraint = Constraint(labels=("yes", "no"))
    wave = [replace(ask("Why?", s, max_tokens=200), constraint=constraint) for s in range(8)]
    for reply in await answers(thinker(thinking=True), wave):
        assert reply.text in constraint.labels and reply.thinking_tokens and not reply.truncated
