"""Each strategy and each ablation does what its name says."""

from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coficot import BackendError, Failure, Solver, Task, Trace, Verdict
from coficot.records import FREE
from coficot.solver.named_strategies import STRATEGIES
from coficot.strategies import Flagging, Repair
from tests.support.scripted import Scripted, answers, prompt_of, solution

QUESTION = "How many of the 20 are left?"
# 1 has the most chains, 2 the most score, and 3 the best chain.
SPLIT = answers(4, 1, 1, 1, 2, 2, 3)
SCORES = {"1": 0.1, "2": 0.6, "3": 0.9, "4": 0.05, "5": 0.95}
SCATTERED = answers(*range(10, 16))


def orm(question, text):
    return SCORES.get(text.rstrip(".\n").rpartition(" ")[2], 0.5)


def flags_the_end(question, steps):
    return [0.9] * (len(steps) - 1) + [0.1]


def astray(request):
    """A repair to an answer that no other chain has."""
    return f" The answer is {request.seed}."


def solve(samples, strategy="paper", roles=(), **settings):
    model = Scripted(samples, **{"triage": "4", "repair": astray, **dict(roles)})
    settings = {"orm": orm, "prm": flags_the_end, "k": len(samples), **settings}
    return Solver(generator=model, strategy=strategy, **settings).solve(QUESTION), model


def unused(*_):
    raise AssertionError("this scorer must not be called")


@pytest.mark.parametrize(
    ("strategy", "scorer", "answer", "calls"),
    [
        ("cot", unused, "4", 1),
        ("vote", unused, "1", 7),
        ("weighted-vote", orm, "2", 7),
        ("best-of-k", orm, "3", 7),
    ],
)
def test_the_sampling_baselines(strategy, scorer, answer, calls):
    trace, model = solve(SPLIT, strategy, orm=scorer, prm=unused)
    assert (trace.answer, trace.strategy) == (answer, strategy)
    assert (len(model.waves), model.ledger.calls) == (1, calls)


def test_the_papers_defaults():
    model = Scripted(answers(1), triage="2")
    Solver(generator=model, orm=orm, prm=unused, strategy="paper").solve(QUESTION)
    samples, (prediction,) = model.waves
    assert len({request.seed for request in samples}) == 40
    assert {request.sampling.temperature for request in samples} == {0.8}
    assert prediction.sampling.temperature == 0


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_starts_from_the_same_samples(strategy):
    shared = solve(SPLIT, "vote")[1].asked("sampling")
    own = solve(SPLIT, strategy)[1].asked("sampling")
    assert own and own == shared[: len(own)]


@pytest.mark.parametrize("name", STRATEGIES)
@pytest.mark.parametrize(
    "scorers", [{}, {"orm": orm, "prm": flags_the_end}], ids=["default", "named"]
)
def test_a_name_its_function_and_a_call_of_it_do_the_same(name, scorers):
    async def calling(run):
        return await STRATEGIES[name](run)

    def done(strategy):
        verdicts = dict.fromkeys(("outcome_scoring", "step_scoring"), "Verdict: correct")
        model = Scripted(SCATTERED, triage="4", repair=astray, **verdicts)
        trace = Solver(generator=model, strategy=strategy, k=6, **scorers).solve(QUESTION)
        return trace.answer, trace.stop, trace.rounds, model.waves

    assert done(name) == done(STRATEGIES[name]) == done(calling)


@pytest.mark.parametrize(
    ("strategy", "settings", "ignored"),
    [
        ("vote", {"prm": unused, "effort": "low"}, "`effort`, `prm`"),
        (
            "cot",
            {"orm": unused, "judge": "big", "on_rejection": "repair"},
            "`orm`, `judge`, `on_rejection`",
        ),
        ("adaptive", {"stopping": "beta", "effort": 3, "beta_confidence": 0.9}, "`effort`"),
        ("adaptive", {"effort": 3, "max_repairs": None, "selection": "best"}, None),
    ],
)
def test_a_setting_that_the_strategy_does_not_take_is_named(strategy, settings, ignored):
    trace = Solver(generator=Scripted(answers(4)), strategy=strategy, **settings).solve(QUESTION)
    said = [note for note in trace.notes if "ignores" in note]
    assert said == [f"The strategy {strategy} ignores {ignored}."] * bool(ignored)


def test_a_setting_reaches_the_parameter_of_a_users_strategy():
    async def mine(run, hard_rounds=1):
        await run.sample(hard_rounds)

    trace = Solver(generator=Scripted(answers(4)), strategy=mine, hard_rounds=3).solve(QUESTION)
    assert (len(trace.chains), trace.notes) == (3, ())


def test_a_setting_reaches_a_users_own_part():
    class LastChain(Flagging):
        async def find_flaws(self, run):
            return (await super().find_flaws(run))[-1:]

    mine = partial(STRATEGIES["paper"], refine=Repair(LastChain()), triage=False)
    trace, _ = solve(SCATTERED, mine, flagging="threshold", step_threshold=0.95, hard_rounds=1)
    assert [(c.origin.parent, c.origin.kept) for c in trace.chains if c.origin] == [("0.5", 0)]


@pytest.mark.parametrize("critique", ["", "That sum is off."])
def test_adaptive_hides_a_flagged_step_unless_it_is_told_what_is_wrong(critique):
    class Steps:
        async def score_steps(self, task, chains):
            return [[Verdict(0.9), Verdict(0.1, critique)] for _ in chains]

    trace, model = solve(SCATTERED, "adaptive", prm=Steps())
    assert {(c.origin.kept, c.origin.feedback) for c in trace.chains if c.origin} == {(1, critique)}
    assert ("Work it out" in prompt_of(model.asked("repair")[0])) == bool(critique)


def reviews(request):
    said = prompt_of(request)
    if "improved" in said:
        return solution(5 if "should be five" in said else 0)
    return "Verdict: correct" if "answer is 5" in said else "It should be five. Verdict: incorrect"


@pytest.mark.parametrize(
    ("strategy", "pool", "calls"),
    [("self-refine", ("1.0",), 3), ("self-refine-vote", ("1.0", "0.1", "1.1"), 7)],
)
def test_self_refine_rewrites_each_chain_until_its_review_approves(strategy, pool, calls):
    trace, model = solve(answers(1, 5, 1), strategy, {"repair": reviews}, orm=unused, prm=unused)
    assert (trace.answer, trace.rounds[-1].pool) == ("5", pool)
    assert len(model.asked("repair")) == calls


@pytest.mark.parametrize(("refine", "kept"), [("continue", {1}), ("cut", {0, 1})])
def test_the_controls_go_on_from_a_prefix_and_hear_no_feedback(refine, kept):
    trace, model = solve(SCATTERED, refine=refine, medium_rounds=1, hard_rounds=1)
    assert {chain.origin.kept for chain in trace.chains if chain.origin} == kept
    assert len(model.asked("repair")) == len(SCATTERED)
    assert not any("rejected" in prompt_of(request) for request in model.asked("repair"))


def test_resample_asks_the_bare_question_again_where_paper_would_repair():
    trace, model = solve(SCATTERED, "resample", {"repair": solution(5)})
    first = model.asked("sampling")
    assert trace.answer == "5"
    for request in model.asked("repair"):
        assert (request.messages, request.prefill) == (first[0].messages, None)
        assert request.seed not in [sample.seed for sample in first]


@pytest.mark.parametrize(
    ("samples", "predicted", "label", "rounds", "stop"),
    [
        (answers(1) * 6, "3", "easy", 0, "easy"),
        (SCATTERED, "3", "medium", 2, "rounds_spent"),
        (SCATTERED, "9", "hard", 3, "rounds_spent"),
    ],
)
def test_the_first_label_fixes_the_rounds(samples, predicted, label, rounds, stop):
    trace, model = solve(samples, roles={"triage": predicted})
    assert (trace.label, len(trace.rounds) - 1, trace.stop) == (label, rounds, stop)
    assert len(model.asked("triage")) == 1
    assert bool(model.asked("repair")) == bool(rounds)


@pytest.mark.parametrize(
    ("predicted", "departs", "rounds", "stop"),
    [("3", False, 1, "converged"), ("9", False, 3, "rounds_spent"), ("9", True, 1, "converged")],
)
def test_with_complexity_hard_only_the_departures_let_a_unanimous_pool_exit(
    predicted, departs, rounds, stop
):
    roles = {"triage": predicted, "repair": " The answer is 5."}
    trace, _ = solve(SCATTERED, roles=roles, trust_consensus=departs, exit_on_agreement=departs)
    assert (trace.answer, len(trace.rounds) - 1, trace.stop) == ("5", rounds, stop)


@pytest.mark.parametrize(
    ("reply", "steps"), [("About 12 steps.", 12), ("A few.", None), ("0", None)]
)
def test_the_predicted_steps_are_read_or_the_metric_abstains(reply, steps):
    triage = solve(SCATTERED, roles={"triage": reply})[0].rounds[0].triage
    assert (triage.predicted_steps, triage.complexity_label) == (steps, steps and "hard")


def test_a_model_that_begins_a_list_of_steps_is_held_to_a_number():
    def talkative(request):
        listing = "To solve it we need these steps: 1. Read it. " + "And so on. " * 9
        return '{"steps": 5}' if request.constraint else listing

    trace, model = solve(SCATTERED, roles={"triage": talkative})
    assert (trace.rounds[0].triage.predicted_steps, len(model.asked("triage"))) == (5, 2)


def test_table_5_without_the_coarse_stage_even_a_unanimous_pool_gets_three_rounds():
    trace, model = solve(answers(1) * 6, roles={"repair": " The answer is 1."}, triage=False)
    assert (len(trace.rounds) - 1, trace.label, model.asked("triage")) == (3, None, [])


def test_table_5_without_the_fine_stage_is_the_weighted_vote():
    trace, model = solve(SPLIT, refine="none", prm=unused)
    assert trace.votes == solve(SPLIT, "weighted-vote")[0].votes
    assert len(model.waves) == 1


@pytest.mark.parametrize(
    ("settings", "label"),
    [
        ({}, "medium"),
        ({"metric_weights": (1, 0, 0)}, "hard"),
        ({"metric_weights": (0, 1, 0)}, "medium"),
        ({"metric_weights": (0, 0, 1)}, "easy"),
        ({"metric_weights": (1, 1, 0)}, "hard"),
        ({"synthesis": "pessimistic"}, "hard"),
        ({"synthesis": "optimistic"}, "easy"),
        ({"synthesis": "democratic"}, "medium"),
    ],
)
def test_tables_6_and_8_on_a_pool_that_is_hard_medium_and_easy(settings, label):
    trace, model = solve(answers(*range(10, 19), 10), roles={"triage": "2"}, **settings)
    assert trace.label == label
    assert len(model.asked("triage")) == settings.get("metric_weights", (1, 1, 1))[2]


@pytest.mark.parametrize(
    ("aggregate", "score"), [("min", 0.6), ("product", 0.48), ("mean", 0.7), ("last", 0.8)]
)
def test_table_9_prm_only_ranks_chains_by_their_steps(aggregate, score):
    scorers = {"orm": unused, "prm": lambda question, steps: [0.6, 0.8]}
    trace, _ = solve(SPLIT, outcome_from="steps", step_aggregate=aggregate, **scorers)
    assert [chain.score for chain in trace.chains] == pytest.approx([score] * 7)


def test_table_9_orm_only_has_the_model_check_its_own_steps():
    roles = {"step_scoring": "Too hasty. Verdict: part 2 is incorrect"}
    trace, _ = solve(SCATTERED, roles=roles, step_feedback="self", prm=unused)
    assert trace.chain("1.0").origin.feedback == "Too hasty."


def test_max_repairs_goes_to_the_leading_answers():
    trace, _ = solve(SPLIT, max_repairs=3, triage=False, hard_rounds=1)
    assert [c.origin.parent for c in trace.chains if c.origin] == ["0.4", "0.5", "0.6"]


@pytest.mark.parametrize(("merge", "pool"), [("top_k", ("0.1", "1.0")), ("better", ("0.0", "1.1"))])
def test_a_child_competes_with_the_whole_pool_or_with_its_parent(merge, pool):
    # Under top_k both children (0.5) rank between the parents; under better they meet their own.
    samples = answers(4, 3) if merge == "top_k" else answers(3, 4)
    trace, _ = solve(samples, merge=merge, triage=False, hard_rounds=1)
    assert trace.rounds[1].pool == pool


def test_a_fixed_format_gets_no_instructions_and_only_votes():
    model = Scripted(["1", "2", "2"])
    task = Task(({"role": "user", "content": QUESTION},), fixed_format=True)
    trace = Solver(generator=model, orm=orm, prm=unused, strategy="paper", k=3).solve(task)
    assert trace.answer == "2"
    assert [[r.messages for r in wave] for wave in model.waves] == [[task.messages] * 3]


def test_when_no_chain_ever_answers_there_is_no_answer():
    trace, _ = solve(answers(None, None), roles={"repair": "Step 3: I am still lost"})
    assert (trace.answer, trace.best, trace.label) == (None, None, "hard")


def test_when_the_repairs_fail_the_samples_still_answer():
    def down(request):
        return Failure(request, BackendError("The model is down."))

    trace, _ = solve(SPLIT, roles={"repair": down}, triage=False)
    assert (trace.answer, trace.stop, trace.failed_chains) == ("2", "backend_failed", 7)


pools = st.lists(st.sampled_from([1, 2, 3, 4, None]), min_size=1, max_size=8)
strategies = st.sampled_from(list(STRATEGIES))


def judged(values, strategy, shuffle=None, **settings):
    """A run in which the one model plays every role."""
    roles = {
        "shuffle": shuffle,
        "outcome_scoring": lambda r: f"Verdict: {['correct', 'wrong'][len(prompt_of(r)) % 2]}",
        "step_scoring": "Verdict: part 2 is incorrect",
    }
    return solve(answers(*values), strategy, roles, orm="self", prm="self", **settings)


def test_adaptive_says_when_its_repairs_have_no_evidence():
    def is_warned(run):
        trace, _ = run
        assert any(chain.origin for chain in trace.chains)
        return any("not shown to beat a fresh chain" in note for note in trace.notes)

    assert is_warned(judged(range(10, 16), "adaptive"))
    assert not is_warned(judged(range(10, 16), "paper"))
    assert not is_warned(solve(SCATTERED, "adaptive"))


@given(pools, strategies)
def test_usage_adds_up_to_the_models_own_ledger(values, strategy):
    trace, model = judged(values, strategy)
    usage, ledger, parts = trace.usage, model.ledger, sum(trace.usage.roles.values(), FREE)
    for count in ("prompt_tokens", "completion_tokens", "calls"):
        assert getattr(usage, count) == getattr(parts, count) == getattr(ledger, count)
    assert usage.waves == len(model.waves)
    assert all(part.calls == len(model.asked(role)) for role, part in usage.roles.items())
    assert trace.charged.completion_tokens == usage.completion_tokens
    assert Trace.from_json(trace.to_json()) == trace


@given(pools, strategies, st.integers(0, 2**40), st.integers())
def test_the_same_seed_gives_the_same_trace_in_whatever_order_replies_come(
    values, strategy, seed, shuffle
):
    trace, model = judged(values, strategy, seed=seed)
    assert judged(values, strategy, shuffle, seed=seed)[0] == trace
    assert judged(values, "cot", seed=seed + 1)[1].waves[0][0].seed != model.waves[0][0].seed


@given(pools)
def test_the_pool_stays_k_distinct_chains_each_scored_once(values):
    scored = []

    def counting(question, text):
        scored.append(text)
        return orm(question, text)

    trace, _ = solve(answers(*values), orm=counting, triage=False)
    assert [len(set(r.pool)) for r in trace.rounds] == [len(values)] * 4
    assert sorted(scored) == sorted(chain.text for chain in trace.chains)
