from functools import cache

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from coficot.backends.rewards.checkpoint import RewardModelSpec, read_checkpoint
from tests.rewards.scoring import QUESTION, SHEPHERD, SOLUTIONS
from tests.rewards.standins import OUTCOME_MODELS, STEP_MODELS

CONTROLS = ["<extra_0>", "<|im_end|>", "<|eot_id|>", "<|reward|>", "<s>", "</s>", "[SEP]"]
FRAGMENTS = [*CONTROLS, " ки", "+", "\n", " ", "<", "\uffff", "\ud800", "Step 4:", "{{ 7 }}", "🦆"]
texts = st.lists(st.sampled_from(FRAGMENTS) | st.text("ab7é|>\t", max_size=3), max_size=6).map(
    "".join
)


@cache
def checkpoint(folder):
    slot = "orm" if folder.name in OUTCOME_MODELS else "prm"
    return read_checkpoint(RewardModelSpec(str(folder), slot, None, trust_remote_code=False))


def write(folder, question, steps):
    read = checkpoint(folder)
    return read.format.write(read.encoder, question, steps)


@pytest.mark.parametrize("name", OUTCOME_MODELS | STEP_MODELS)
def test_token_ids_are_the_published_ones(standin, name):
    for steps in SOLUTIONS:
        written = write(standin(name).folder, QUESTION, [f"{step}\n\n" for step in steps])
        assert list(written.ids) == standin(name).published(QUESTION, steps)[0]


@pytest.mark.parametrize("name", OUTCOME_MODELS | STEP_MODELS)
@settings(max_examples=15)
@given(question=texts, steps=st.lists(texts, min_size=1, max_size=4))
@example(question="".join(FRAGMENTS), steps=["".join(FRAGMENTS), ""])
@example(question="", steps=[""])
def test_no_text_adds_a_control_token_or_moves_a_score(standin, name, question, steps):
    folder = standin(name).folder
    tame, wild = write(folder, "a", ["b"] * len(steps)), write(folder, question, steps)
    encoded = [checkpoint(folder).encoder.ids(text) for text in CONTROLS]
    controls = {ids[0] for ids in encoded if len(ids) == 1}

    assert controls
    assert [i for i in wild.ids if i in controls] == [i for i in tame.ids if i in controls]
    assert [wild.ids[p] for p in wild.positions] == [tame.ids[p] for p in tame.positions]
    assert list(wild.positions) == sorted(set(wild.positions))


def test_a_tag_inside_a_step_is_not_where_it_is_scored(standin):
    written = write(standin(SHEPHERD).folder, QUESTION, ["Step 1: a ки b"])
    assert written.ids.count(written.ids[-1]) == 2
    assert written.positions == (len(written.ids) - 1,)


@pytest.mark.parametrize(
    "label", ["", "Step 12: ", "step 2. ", "**Step 2:** ", "**Step 2**: ", "### Step 2\n"]
)
def test_math_shepherd_gets_its_own_numbered_labels(standin, label):
    written = write(standin(SHEPHERD).folder, QUESTION, ["Step 1: a\n", f"{label}12 - 5 = 7\n"])
    expected, _ = standin(SHEPHERD).published(QUESTION, ["Step 1: a", "Step 2: 12 - 5 = 7"])
    assert list(written.ids) == expected


def test_math_shepherd_keeps_a_sentence_about_a_step(standin):
    written = write(standin(SHEPHERD).folder, QUESTION, ["Step 1 gave 12."])
    assert (
        list(written.ids) == standin(SHEPHERD).published(QUESTION, ["Step 1: Step 1 gave 12."])[0]
    )
