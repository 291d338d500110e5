"""`coficot replay`."""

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
