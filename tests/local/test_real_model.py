"""SmolLM2-135M in the format that this machine picks."""

import pytest
import torch
from transformers import AutoTokenizer

from coficot import Solver
from coficot.backends.local import LocalGenerator, LocalSettings
from coficot.backends.local.model_runners import TokenSequence
from coficot.records import Prefill
from tests.local.models import SMALL_MODEL, answers, ask, plain_model

CAPITAL = "What is the capital of France?"


@pytest.fixture(scope="module")
def model():
    return LocalGenerator(SMALL_MODEL, LocalSettings(device="cpu"))


async def test_it_answers_and_ends_its_turn(model):
    [reply] = await answers(model, [ask(CAPITAL, temperature=0, max_tokens=30, stop=(".",))])
    assert reply.text == "The capital of France is Paris"
    assert not reply.truncated
    assert [token.end for token in reply.tokens] == [3, 11, 14, 21, 24, 30]
    assert len((await model.open()).revision) == 40


@pytest.mark.parametrize(("ending", "text"), [("is", " Paris"), ("is ", "Paris")])
async def test_a_prefill_continues_whatever_space_it_ends_in(model, ending, text):
    prefill = Prefill(ask(CAPITAL).messages, f"The capital of France {ending}")
    [reply] = await answers(model, [ask("", prefill=prefill, temperature=0, max_tokens=1)])
    assert reply.text == text


async def test_choices_are_weighed_and_nothing_is_written(model):
    prefill = Prefill(ask(CAPITAL).messages, "The capital of France is")
    [reply] = await answers(model, [ask("", prefill=prefill, choices=(" Rome", " Paris"))])
    assert reply.probabilities[0] < 0.01 and 0.5 < reply.probabilities[1] <= 1
    assert (reply.text, reply.completion_tokens) == ("", 0)


async def test_int8_gives_the_same_bits_in_any_batch(model):
    if not (await model.open()).settings["precision"].startswith("int"):
        pytest.skip("sums of floats depend on the shape of the batch")
    wave = [ask("Tom has 3 bags of 4 apples. How many?", seed, max_tokens=6) for seed in range(7)]
    together = await answers(model, [ask("Name a colour."), *wave])
    [alone] = await answers(model, [wave[3]])
    assert (alone.text, alone.tokens) == (together[4].text, together[4].tokens)


async def test_the_default_format_is_close_to_the_model(model):
    turns = [
        {"role": "user", "content": "Mia reads 12 pages a day. How long do 180 pages take?"},
        {"role": "assistant", "content": "Divide the pages by her pace: 180 / 12 = 15 days."},
    ]
    tokens = AutoTokenizer.from_pretrained(SMALL_MODEL).apply_chat_template(turns)["input_ids"]
    runner = (await model._engine()).runner
    rows = [TokenSequence(tokens[:end]) for end in range(len(tokens) - 21, len(tokens) - 1)]
    logits = []
    for part in (rows[:1], rows[1:]):
        assert all(runner.admit(row, 0) for row in part)
        logits.append(runner.forward([(row, row.unread) for row in part]).logits)
    for row in rows:
        runner.release(row)
    plain = plain_model(SMALL_MODEL)(torch.tensor([tokens[:-2]]), logits_to_keep=20).logits[0]
    plain, ours = plain.log_softmax(-1), torch.cat(logits).log_softmax(-1)
    assert (plain.exp() * (plain - ours)).sum(-1).mean() < 0.01


async def test_a_cancelled_chain_leaves_the_batch_and_is_billed_for_what_it_wrote(model, passes):
    async def first_of_three(run):
        run.start(3)
        await run.next()

    solver = Solver(generator=model, strategy=first_of_three, max_tokens=300, orm="none")
    trace = await solver.asolve(CAPITAL, prompts={"solve": "{question}"})
    usage, (chain,) = trace.usage, trace.chains
    assert 3 * chain.tokens - 2 <= usage.completion_tokens <= sum(map(len, passes))
    assert (usage.calls, usage.unconfirmed_calls, usage.estimated_calls) == (1, 0, 0)

    await answers(model, [ask(CAPITAL, max_tokens=3)])
    assert [len(rows) for rows in passes[-2:]] == [1, 1]
