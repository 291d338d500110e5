"""`coficot replay`."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coficot import Solver
from coficot.evaluation.data import read_pool
from coficot.evaluation.replay import ReplaySettings, read_question, replay
from coficot.solver import Settings
from tests.support.scripted import Scripted, solution

QUESTION = "How many are left?"


def write_pool(path, *pools):
    lines = [
        {"id": str(i), "question": f"{i}. {QUESTION}", "answer": "4", "samples": samples}
        for i, samples in enumerate(pools)
    ]
    path.write_text("\n".join(map(json.dumps, lines)))
    return path


def stated(*values, **fields):
    return [{"answer": value and str(value), "tokens": 10, **fields} for value in values]


@pytest.fixture
def run(tmp_path, printed):
    def run(pools, *arguments, status=0):
        pool = write_pool(tmp_path / "pool.jsonl", *pools)
        return printed("replay", pool, *arguments, status=status)

    return run


def test_accuracy_samples_and_tokens_are_means_over_questions(run):
    pools = [stated(5, 4, 4, None), stated(4, 5, 5, 5), stated(4, 4, 4, 4), stated(5, 4, 4, 4)]
    result = run(pools, "--strategy", "cot,vote", "--json")
    figures = {
        name: (own["accuracy"], own["samples"], own["tokens"])
        for name, own in result["strategies"].items()
    }
    assert (result["questions"], figures) == (4, {"cot": (0.5, 1, 10), "vote": (0.75, 4, 40)})


def test_shuffles_are_seeded_and_shared_by_the_strategies(run):
    arguments = ([stated(4, 5, 5, 5)], "--strategy", "cot,vote:k=1", "--shuffles", 400, "--json")
    cot, vote = run(*arguments)["strategies"].values()
    assert cot["accuracy"] == vote["accuracy"] == pytest.approx(0.25, abs=0.06)
    assert run(*arguments) == run(*arguments) != run(*arguments, "--seed", 1)


def test_scores_weigh_a_vote_and_counting_ignores_them(run):
    pool = stated(5, 5, 5, score=0.05) + stated(*[4] * 2, score=0.9)
    result = run([pool], "--strategy", "vote,weighted-vote,best-of-k,adaptive", "--json")
    assert [own["accuracy"] for own in result["strategies"].values()] == [0, 1, 1, 1]


def test_the_table_says_what_was_estimated(run):
    out = run([[{"text": "Two and two. The answer is 4."}] * 3], "--strategy", "vote")
    assert "100.0" in out and "estimated from length for 3 of the samples" in out


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("--shuffles", -1), "--shuffles is -1"),
        (("--strategy", "voet"), "voet"),
        (("--set", "budget_tokens=100"), "cannot be replayed"),
    ],
)
def test_bad_settings_are_named(run, arguments, complaint):
    assert complaint in run([stated(4)], *arguments, status=2)


@given(
    st.lists(
        st.tuples(st.sampled_from([4, 5, 6, None]), st.sampled_from([0, 0.1, 0.5, 0.95])),
        min_size=1,
        max_size=20,
    ),
    st.sampled_from(["adaptive", "vote", "weighted-vote", "best-of-k", "beta", "esc", "doubling"]),
    st.sampled_from([None, (2, -1)]),
    st.booleans(),
)
async def test_a_replay_stops_where_a_live_run_does(
    tmp_path_factory, drawn, strategy, score_map, score_agreement
):
    settings = {"strategy": strategy, "k": len(drawn), "triage": False}
    settings |= {"score_map": score_map, "score_agreement": score_agreement}
    scores = {f"Try {n}.\n{solution(value)}": score for n, (value, score) in enumerate(drawn)}
    model = Scripted([*scores])
    solver = Solver(generator=model, orm=lambda question, text: scores[text], **settings)
    live = await solver.asolve(f"0. {QUESTION}")

    samples = [{"text": t, "tokens": len(t.split()), "score": s} for t, s in scores.items()]
    (entry,) = read_pool(write_pool(tmp_path_factory.mktemp("pool") / "pool.jsonl", samples))
    checked = Settings.of(settings)
    (result,) = await replay(await read_question(entry, checked), ReplaySettings.of(checked))
    assert (result.key, result.stop, result.confidence) == (live.answer, live.stop, live.confidence)
    assert (result.samples, result.waves) == (len(live.chains), len(model.waves))


def figures(run, samples, *arguments):
    (own,) = run([samples], *arguments, "--json")["strategies"].values()
    return own


def by_source(**answers):
    return [sample for name, own in answers.items() for sample in stated(*own, source=name)]


def test_a_panel_draws_from_its_members_and_leaves_out_the_rest(run):
    samples = by_source(x=[5] * 9, a=[4] * 9, b=[4] * 9)
    own = figures(run, samples, "--panel", "a,b")
    assert (own["accuracy"], own["samples"], own["waves"]) == (1, 2, 1)
    assert figures(run, samples, "--panel", "a,b", "--strategy", "vote")["samples"] == 18


def test_a_panel_of_one_is_that_model_alone(run):
    values = [4, 5, 5, 4, 4, None, 4, 4, 4]
    alone = figures(run, stated(*values))
    assert figures(run, by_source(x=[5] * 9, a=values), "--panel", "a") == alone


def test_without_a_panel_sources_mean_nothing(run):
    samples = by_source(a=[4], b=[4], c=[4] * 9)
    assert figures(run, samples)["samples"] == 3
    assert "With no --panel" in " ".join(run([samples], "--json")["notes"])


def test_each_strategy_may_have_its_own_panel(run):
    samples = by_source(a=[5] * 9, b=[4] * 9, c=[4] * 9)
    result = run([samples], "--strategy", "vote:panel=a,vote:panel=[a,b,c]", "--json")
    assert [own["accuracy"] for own in result["strategies"].values()] == [0, 1]


@pytest.mark.parametrize("panel", ["z", "a,z"])
def test_an_unknown_member_is_refused_with_the_pools_sources(tmp_path, coficot, panel):
    pool = write_pool(tmp_path / "pool.jsonl", by_source(a=[4], b=[4]))
    status, _, error = coficot("replay", pool, "--panel", panel)
    assert status == 2 and "'z'" in error and "'a', 'b'" in " ".join(error.split())


def test_a_member_with_no_samples_for_a_question_is_left_out_of_it(run):
    result = run(
        [by_source(a=[4] * 5, b=[4] * 5), by_source(a=[4] * 5)], "--panel", "a,b", "--json"
    )
    assert result["strategies"]["adaptive"]["samples"] == 2.5
    assert any(note.startswith("b is left out of 1 question") for note in result["notes"])


def test_members_prices_set_the_order_and_the_cost(run):
    prices = [
        f"--set=members.{name}.price_{side}={price}"
        for name, price in {"a": 9, "b": 2, "c": 1}.items()
        for side in ("input", "output")
    ]
    samples = by_source(a=[5] * 9, b=[4] * 9, c=[4] * 9)
    own = figures(run, samples, *prices, "--prompt-tokens", 100)
    assert (own["samples"], own["cost"]) == (2, pytest.approx(110 * (2 + 1) / 1e6))


def test_a_race_waits_for_the_first_that_agree_and_pays_for_what_the_rest_wrote(run):
    samples = [{"answer": "4", "tokens": n} for n in (900, 10, 20, 30, 800, 700)]
    waves, race = (figures(run, samples, "--spare", n, "--prompt-tokens", 7) for n in (0, 2))
    costs = ("samples", "wait", "tokens", "prompt_tokens")
    assert [waves[name] for name in costs] == [3, 900, 930, 7]
    assert [race[name] for name in costs] == [5, 30, 10 + 20 + 30 + 2 * 30, 5 * 7]


def test_a_race_starts_more_as_soon_as_a_chain_disagrees(run):
    samples = [*stated(5, 4, tokens=1), *stated(4, tokens=100), *stated(*[4] * 37)]
    race = figures(run, samples, "--spare", 1)
    assert (race["accuracy"], race["wait"]) == (1, 11)
    assert figures(run, samples)["wait"] == 110


@given(st.lists(st.tuples(st.sampled_from("45"), st.integers(0, 9)), min_size=1, max_size=9))
def test_a_race_keeps_to_k_and_never_pays_for_more_than_its_chains(tmp_path_factory, drawn):
    samples = [{"answer": answer, "tokens": tokens} for answer, tokens in drawn]
    (entry,) = read_pool(write_pool(tmp_path_factory.mktemp("race") / "pool.jsonl", samples))
    settings = Settings.of({"spare": 3, "k": 7})

    async def play():
        return await replay(await read_question(entry, settings), ReplaySettings.of(settings))

    (result,) = asyncio.run(play())
    assert result.samples <= 7 and result.key
    assert result.wait <= result.tokens <= sum(tokens for _, tokens in drawn[: result.samples])
