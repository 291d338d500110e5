"""Each fault is one sentence, and shows before the first paid call."""

import sys

import pytest

from tests.evaluation.harness import model, write_quiz
from tests.support.mock_server import MockServer


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--strategy vote,papr", "did you mean `paper`"),
        ("--strategy ,", "No strategy is named"),
        ("--strategy vote:120", "as in vote:k=120"),
        ("--strategy vote,k=120", "as in vote:k=120"),
        ("--strategy vote,paper:kk=3", "no setting `kk`"),
        ("--strategy vote,paper:k=0", "`k` is not valid"),
        ("--strategy vote,paper:model=x", "cannot change from one question or strategy"),
        ("--strategy vote,paper:seed=3", "give --seed once"),
        ("--strategy vote:label=x,cot:label=x", "labelled 'x'"),
        ("--strategy " + ",".join(f"vote:k={k}" for k in range(1, 66)), "at most 64"),
        ("--strategy vote,paper --orm probe", "no probe"),
        ("--preset table7", "choose from table1"),
        ("--seeds 0", "from 1 to 100"),
        ("--limit 0", "at least 1"),
        ("--cap-tokens 0", "above 0"),
        ("--cap-money nan", "finite number"),
        ("--cap-money 5", "needs prices"),
        ("--answer-column nope", "nope"),
        ("--workers 2", "add --ray"),
        ("--ray auto --workers 0", "--workers is 0"),
        ("--ray auto --workers 4 --concurrency 2", "raise --concurrency"),
        ("--set config=x", "no setting `config`"),
    ],
)
def test_bad_options(evaluate, server, arguments, message):
    ran = evaluate(*arguments.split(), status=2)
    assert message in ran.err
    assert (ran.out, ran.err.count("\n"), server.calls) == ("", 1, [])


def test_a_fault_in_the_last_data_set_shows_first(evaluate, server, quiz, tmp_path):
    late = write_quiz(tmp_path / "late.jsonl")
    late.write_text(late.read_text() + "{oops\n")
    assert "line 7" in evaluate(sources=[quiz, late], status=2).err
    assert "named 'quiz'" in evaluate(sources=[quiz, quiz], status=2).err
    assert not server.calls


def test_an_out_that_is_a_file(evaluate, quiz):
    assert "choose another --out" in evaluate("--out", quiz, status=2).err


def test_servers_of_different_models_are_refused(evaluate, server):
    with MockServer(model, models=("other",)) as other:
        ran = evaluate("--base-url", f"{server.url},{other.url}", status=2)
    assert f"other at {other.url}" in ran.err
    assert not server.calls + other.calls


def test_a_refused_key_stops_the_run_at_once(evaluate, server):
    server.api_key = "right"
    assert "401" in evaluate(status=1).err
    assert not server.calls


def test_a_question_too_long_for_the_model_fails_alone(evaluate, tmp_path):
    quiz = tmp_path / "long.csv"
    quiz.write_text(f"question\nWhat is 1 + 1?\nWhat is 2 + 2?{' Well?' * 40_000}\n")
    ran = evaluate("--strategy", "cot", sources=[quiz], status=1)
    assert (ran["cot"]["finished"], ran["cot"]["errors"]) == (1, 1)
    assert any("context" in note for note in ran.summary["notes"])


def test_ray_names_its_extra(evaluate, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.delitem(sys.modules, "coficot.batch.ray_workers", raising=False)
    assert "`ray` extra" in evaluate("--ray", "auto", status=2).err
