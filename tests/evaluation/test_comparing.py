"""Strategies share what they can, and each is charged as if it ran alone."""

import json

import pytest

from coficot.batch.work import variants_of
from coficot.evaluation.comparison_presets import PRESETS, preset
from coficot.evaluation.store import open_run
from coficot.solver import Settings
from coficot.solver.named_strategies import STRATEGIES
from tests.evaluation.harness import delivered, figures, model, write_quiz
from tests.support.mock_server import MockServer

PRICES = ("--set", "price_input=2", "--set", "price_output=10")


def test_the_json_has_the_public_fields_and_agrees_with_the_servers_ledger(evaluate, server):
    ran = evaluate("--strategy", "vote", *PRICES)
    ledger, vote = server.ledger, ran["vote"]
    assert (ran.summary["questions"], vote["samples"]) == (6, 6)
    assert vote["tokens"] * 6 == pytest.approx(ledger.completion_tokens)
    assert vote["prompt_tokens"] * 6 == pytest.approx(ledger.prompt_tokens)
    cost = (2 * ledger.prompt_tokens + 10 * ledger.completion_tokens) / 1e6
    assert (vote["cost"] * 6, ran.summary["paid_cost"]) == pytest.approx((cost, cost))
    assert "6/6 questions" in ran.err


def test_every_strategy_has_the_same_figures_in_company_as_alone(evaluate, server, tmp_path):
    together = evaluate("--strategy", ",".join(STRATEGIES), "--limit", 2)
    assert set(delivered(server).values()) == {1}
    paid = together.summary["paid"]
    assert paid["completion_tokens"] == server.ledger.completion_tokens
    assert (paid["prompt_tokens"], paid["calls"]) == (
        server.ledger.prompt_tokens,
        len(server.calls),
    )
    assert together["paper"]["roles"].keys() >= {"sampling", "triage", "outcome_scoring"}
    for name in STRATEGIES:
        alone = figures(
            evaluate("--strategy", name, "--limit", 2, "--out", tmp_path / name).summary
        )
        assert alone[name] == {**figures(together.summary)[name], "differences": {}, "pairs": {}}


def test_a_strategy_carries_its_own_settings_and_label(evaluate, server):
    named = 'Vote, vote:k=9,paper:metric_weights=[1,0,0]:k=2,cot:label="a, b: c"'
    ran = evaluate("--strategy", named, "--limit", 2)
    labels = ["vote", "vote:k=9", "paper:metric_weights=[1,0,0]:k=2", "a, b: c"]
    assert [*ran.summary["strategies"]] == labels
    assert [ran[label]["samples"] for label in ("vote", "vote:k=9", "a, b: c")] == [6, 9, 1]
    assert "triage" not in ran[labels[2]]["roles"]


def test_a_config_may_list_the_strategies(evaluate, tmp_path):
    config = tmp_path / "run.toml"
    config.write_text('strategy = ["cot", "vote:k=3"]')
    assert [*evaluate("--config", config).summary["strategies"]] == ["cot", "vote:k=3"]


def test_seeds_draw_different_samples_and_add_no_questions(evaluate, server, out):
    ran = evaluate("--strategy", "cot,vote", "--seeds", 3, "--seed", 5)
    assert (ran.summary["seeds"], ran["vote"]["finished"]) == ([5, 6, 7], 18)
    assert len(delivered(server)) == delivered(server).total() == 6 * 3 * 6
    assert ran["vote"]["differences"]["cot"]["questions"] == 6
    with open_run(out) as run:
        grades = [result.correct for result in run.results("cot")]
    assert ran["cot"]["accuracy"] == pytest.approx(sum(grades) / 18)
    assert 0 < sum(grades) < 18


@pytest.mark.parametrize("name", PRESETS)
def test_each_presets_rows_are_valid_and_differ(name):
    settings = Settings.of({})
    arms = variants_of(settings, preset(name, 40), 1)
    rows = [settings.override(arm.changes) for arm in arms]
    assert not any(row.strategy.ignored for row in rows)
    assert len({(row.method, str(row.strategy.parameters)) for row in rows}) == len(arms) > 2


def test_table_1_has_the_papers_layout_over_several_data_sets(evaluate, quiz, tmp_path, out):
    sources = quiz, write_quiz(tmp_path / "hard.jsonl", gold=lambda n: -1)
    arguments = "--preset", "Table 1", "--k", 2, "--limit", 2
    summary = evaluate(*arguments, sources=sources).summary
    rows = ["cot", "self-refine", "best-of-k:k=6", "vote:k=6", "self-refine-vote", "paper"]
    assert [*summary["strategies"]] == rows
    best = [
        summary["datasets"][name]["strategies"][rows[2]]["accuracy"] for name in ("quiz", "hard")
    ]
    assert (best, summary["strategies"][rows[2]]["accuracy"]) == ([1, 0], 0.5)
    assert json.loads((out / "hard/summary.json").read_text()) == summary["datasets"]["hard"]

    last = evaluate(*arguments, sources=sources, as_json=False).out.split("All data sets")[1]
    lines = [line.split() for line in last.splitlines()]
    assert ["quiz", "hard", "Avg."] in lines
    assert [rows[2], "100.0", "0.0", "50.0"] in lines


def test_files_named_for_their_split_are_told_apart_by_their_folders(evaluate, tmp_path):
    for name in ("sums", "more"):
        (tmp_path / name).mkdir()
    sources = [write_quiz(tmp_path / name / "test.jsonl", 1) for name in ("sums", "more")]
    summary = evaluate("--strategy", "cot", sources=sources).summary
    assert [*summary["datasets"]] == ["sums-test", "more-test"]


def test_without_gold_it_just_answers(evaluate, tmp_path, out):
    bare = tmp_path / "bare.csv"
    bare.write_text("Frage\nWhat is 4 + 4?\n")
    arguments = "--question-column", "Frage", "--strategy", "best-of-k"
    ran = evaluate(*arguments, sources=[bare])
    assert (ran.summary["graded"], ran["best-of-k"]["accuracy"]) == (0, None)
    record = json.loads((out / "results.jsonl").read_text())
    assert (record["answer"], record["correct"]) == ("8", None)
    assert "Accuracy" not in evaluate(*arguments, sources=[bare], as_json=False).out


def test_a_repeated_question_is_paid_for_once_and_graded_twice(evaluate, tmp_path, server):
    twice = tmp_path / "twice.csv"
    twice.write_text("question,answer\nWhat is 4 + 4?,8\nWhat is 4 + 4?,-1\n")
    ran = evaluate("--strategy", "best-of-k", sources=[twice])
    assert (ran["best-of-k"]["correct"], ran["best-of-k"]["wrong"]) == (1, 1)
    assert set(delivered(server).values()) == {1}


def test_several_servers_share_the_work_and_the_concurrency(evaluate, server, tmp_path):
    alone = evaluate("--strategy", "vote", "--out", tmp_path / "alone")
    with (
        MockServer(model, "ollama", latency=0.01) as one,
        MockServer(model, "ollama", latency=0.01) as two,
    ):
        ran = evaluate(
            "--strategy", "vote", "--base-url", f"{one.url},{two.url}", "--concurrency", 4
        )
    assert figures(ran.summary) == figures(alone.summary)
    assert (one.most_in_flight, two.most_in_flight) == (2, 2)
