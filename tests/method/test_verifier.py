from dataclasses import replace

import pytest

from coficot import BackendError, Chain, Failure, Sampling, Task
from coficot.method.prompts import PromptBuilder
from coficot.method.verifier import CritiqueVerifier, LogitVerifier, read_verdict
from coficot.records import Step
from tests.support.scripted import Scripted, complete, prompt_of

TASK = Task.ask("What is 2 + 2?")
PROMPTS = PromptBuilder(TASK, "number", Sampling(max_tokens=20))


def chain(*steps):
    return Chain("0.0", tuple(Step(f"{text}\n") for text in steps))


@pytest.mark.parametrize(
    ("review", "approved"),
    [
        ("It looked wrong at first.\nVerdict: correct", True),
        ("**Verdict:** Correct.", True),
        ("Verdict:\nyes", True),
        ("Correct.", True),
        ("Verdict: correct\nWait, 2 + 2 is 4.\nVerdict: incorrect", False),
        ("Verdict: not entirely correct", False),
        ("Verdict: it isn't right", False),
        ("Verdict: not valid", False),
        ("Verdict: partially correct", False),
        ("No", False),
        ("The first step is correct, and then the", None),
        ('End with the line "Verdict: correct" or "Verdict: incorrect".', None),
        ("<think>Verdict: correct</think>", None),
        ("Verdict: unsure", None),
        ("", None),
    ],
)
def test_reading_a_verdict(review, approved):
    assert read_verdict(review) is approved


@pytest.mark.parametrize(
    ("verdict", "scores"),
    [
        ("correct", [1, 1, 1]),
        ("part 1 is incorrect", [0, None, None]),
        ("Step 3 is wrong", [1, 1, 0]),
        ("incorrect (part 2)", [1, 0, None]),
        ("part 1 is correct, but part 2 is incorrect, as is part 3", [1, 0, None]),
        ("part 4 is incorrect", [None] * 3),
        ("part 0 is incorrect", [None] * 3),
        ("incorrect", [None] * 3),
        ("part 2 is interesting", [None] * 3),
    ],
)
async def test_a_written_check_blames_one_step_or_abstains(verdict, scores):
    model = Scripted([], step_scoring=f"It adds badly.\nVerdict: {verdict}")
    (verdicts,) = await CritiqueVerifier(model, PROMPTS).score_steps(TASK, [chain("a", "b", "c")])
    assert [v.score for v in verdicts] == scores
    assert all(v.critique == "It adds badly." for v in verdicts if v.score == 0)


async def test_equal_chains_share_one_check_which_has_room_for_its_verdict():
    def judge(request):
        verdict = "correct" if "four" in prompt_of(request) else "incorrect"
        return f"{'Hm. ' * 100}Verdict: {verdict}"

    model = Scripted([], outcome_scoring=judge)
    chains = [chain("four"), chain("five"), chain("four")]
    verdicts = await CritiqueVerifier(model, PROMPTS).score_chains(TASK, chains)
    assert [verdict.score for verdict in verdicts] == [1, 0, 1]
    assert model.ledger.calls == 2


async def test_logits_give_yes_against_no_for_each_prefix():
    def judge(request):
        assert request.choices == ("Yes", "No")
        seen = prompt_of(request)
        odds = (0, 0) if "third" in seen else (0.1, 0.4) if "second" in seen else (0.3, 0.1)
        return replace(complete(request, ""), probabilities=odds)

    verifier = LogitVerifier(Scripted([], step_scoring=judge, outcome_scoring=judge), PROMPTS)
    chains = [chain("first", "second", "third"), chain("first")]
    scores = [[v.score for v in review] for review in await verifier.score_steps(TASK, chains)]
    assert scores == [[pytest.approx(0.75), 0.2, None], [pytest.approx(0.75)]]
    assert [v.score for v in await verifier.score_chains(TASK, chains)] == [None, scores[1][0]]


async def test_a_judge_that_never_replies_is_down_and_one_that_fails_later_abstains():
    def judge(request):
        down = Failure(request, BackendError("The judge is down."))
        return down if "late" in prompt_of(request) else "Verdict: correct"

    verifier = CritiqueVerifier(Scripted([], outcome_scoring=judge), PROMPTS)
    with pytest.raises(BackendError, match="down"):
        await verifier.score_chains(TASK, [chain("late")])
    await verifier.score_chains(TASK, [chain("early")])
    (verdict,) = await verifier.score_chains(TASK, [chain("late")])
    assert (verdict.score, verdict.critique) == (None, "The judge is down.")
