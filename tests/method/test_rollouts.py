import math

import pytest

from coficot import BackendError, Chain, Failure, InputError, Sampling, Solver, Task
from coficot.answers import AnswerReader
from coficot.method.prompts import PromptBuilder
from coficot.method.rollouts import NO_REFERENCE, RolloutVerifier
from coficot.method.sampling import ChainWriter
from coficot.records import Step, Verdict
from tests.support.mock_server import MockServer
from tests.support.scripted import Scripted, prompt_of, solution

TASK = Task.ask("What is 2 + 2?")
PROMPTS = PromptBuilder(TASK, "number", Sampling(temperature=0.8, max_tokens=20))


def steps(answer, count=3, slip=None):
    lines = [f"Step {n + 1}: {'Slip' if n == slip else 'Add'}.\n" for n in range(count)]
    return [*lines[:-1], f"{lines[-1]}The answer is {answer}." if answer else lines[-1]]


def chain(*args, **kwargs):
    return Chain("0.0", tuple(map(Step, steps(*args, **kwargs))), truncated=not args[0])


def misled_by_a_slip(request):
    return f"The answer is {5 if 'Slip' in prompt_of(request) else 4}."


def verifier(script=misled_by_a_slip):
    model = Scripted([], step_scoring=script)
    return RolloutVerifier(ChainWriter(model, PROMPTS, AnswerReader("number"))), model


@pytest.mark.parametrize("count", range(1, 10))
async def test_it_flags_the_step_that_changes_the_answer_in_few_calls(count):
    for slip in range(count):
        scorer, model = verifier()
        (verdicts,) = await scorer.score_steps(TASK, [chain(5, count, slip)])
        assert [v.score for v in verdicts] == [1] * slip + [0] + [None] * (count - slip - 1)
        assert model.ledger.calls <= 1 + math.ceil(math.log2(count))


async def test_chains_that_agree_or_have_no_answer_cost_only_the_one_greedy_solution():
    scorer, model = verifier(lambda request: f"{'Hm. ' * 100}The answer is 4.")
    agrees, cut_off = await scorer.score_steps(TASK, [chain("4.0"), chain(None)])
    await scorer.score_steps(TASK, [chain(4, count=5)])
    assert [v.score for v in agrees + cut_off] == [1, 1, 1, None, None, None]
    (request,) = model.asked("step_scoring")
    assert request.sampling.temperature == 0


async def test_chains_are_halved_together_and_share_a_prefix():
    scorer, model = verifier()
    chains = [chain(5, 4, slip) for slip in (0, 2, 3)]
    reviews = await scorer.score_steps(TASK, chains)
    assert [[v.score for v in own].index(0) for own in reviews] == [0, 2, 3]
    assert [len(wave) for wave in model.waves] == [1, 2, 3]


async def test_it_abstains_without_a_reference():
    scorer, _ = verifier(solution(None))
    assert await scorer.score_steps(TASK, [chain(5, slip=1)]) == [[NO_REFERENCE] * 3]


async def test_a_failed_continuation_flags_nothing_and_a_dead_model_is_an_error():
    def down(request):
        return Failure(request, BackendError("It is down."))

    scorer, _ = verifier(lambda r: down(r) if "Slip" in prompt_of(r) else misled_by_a_slip(r))
    failed, found = await scorer.score_steps(TASK, [chain(5, slip=0), chain(5, slip=2)])
    assert failed == [Verdict(None, "It is down.")] * 3
    assert [v.score for v in found] == [1, 1, 0]
    with pytest.raises(BackendError, match="It is down"):
        await verifier(down)[0].score_steps(TASK, [chain(5)])


def split_vote():
    samples = ["".join(steps(4)), "".join(steps(5, slip=1))]
    repair = "Step 2: Add.\nThe answer is 4."
    return Scripted(samples, step_scoring=misled_by_a_slip, repair=repair, triage="3")


def test_repairs_toward_the_reference_do_not_raise_the_confidence():
    plain = Solver(generator=split_vote(), k=6).solve(TASK)
    trace = Solver(generator=split_vote(), k=6, prm="rollouts").solve(TASK)
    assert [(vote.key, len(vote.chains)) for vote in trace.votes] == [("4", 6)]
    assert {chain.origin.kept for chain in trace.chains if chain.origin} == {1}
    assert trace.confidence == plain.confidence
    assert trace.unsettled
    assert any("counts only the samples" in note for note in trace.notes)


def test_a_spent_budget_is_not_blamed_on_the_model():
    solver = Solver(generator=split_vote(), k=6, prm="rollouts", budget_calls=7)
    (why,) = [note for note in solver.solve(TASK).notes if "abstained" in note]
    assert "budget" in why


def test_a_judge_named_for_rollouts_writes_them_and_gives_no_verdicts():
    def judge(body, seed):
        return f"The answer is {5 if 'Slip' in str(body['messages']) else 4}."

    with MockServer(judge) as server:
        other = {"model": "mock", "base_url": server.url}
        trace = Solver(generator=split_vote(), k=6, prm="rollouts", judge=other).solve(TASK)
    assert len(trace.votes) == 1
    assert "outcome_scoring" not in trace.usage.roles
    assert trace.usage.roles["step_scoring"].calls == server.ledger.calls


def test_it_never_ranks_chains():
    trace = Solver(generator=split_vote(), k=6, prm="rollouts").solve(TASK)
    assert {chain.score for chain in trace.chains} == {None}
    with pytest.raises(InputError, match="give it as `prm`"):
        Solver(generator=split_vote(), orm="Rollouts")
    with pytest.raises(InputError, match="cannot rank chains"):
        Solver(generator=split_vote(), prm="rollouts", outcome_from="steps").solve(TASK)
