"""Replies that cannot be read are noticed early, with the setting that would help."""

import pytest

from coficot import Solver
from tests.support.mock_server import MockServer
from tests.support.scripted import Scripted

PROSE = "Rain falls on the roof all night.\nThe gutters sing until the dawn."


@pytest.mark.parametrize(
    ("question", "reply", "settings", "advice"),
    [
        ("What is 2 + 2?", PROSE, {}, "set answer_pattern"),
        ("What is 2 + 2?", "The answer is 4.", {"answer_pattern": "Sum: (.+)"}, "correct answer_"),
        ("Which?\n(A) tin\n(B) oak", "The answer is E.", {}, "allow only A, B"),
        ("Wie viele sind es, wenn er 5 hat?", "The answer is 1,250.", {}, "1,250 casts no vote"),
    ],
)
def test_sampling_stops_and_says_why(question, reply, settings, advice):
    trace = Solver(generator=Scripted([reply] * 40), **settings).solve(question)
    assert (trace.answer, trace.stop) == (None, "hopeless")
    assert len(trace.chains) < 20
    assert advice in " ".join(trace.notes)


def test_eval_warns_after_its_first_question(coficot, tmp_path):
    quiz = tmp_path / "quiz.csv"
    quiz.write_text("question,answer\n" + "".join(f"What is {n} + 1?,{n + 1}\n" for n in range(9)))
    with MockServer(lambda body, seed: PROSE) as server:
        where = ("--out", tmp_path / "run", "--base-url", server.url)
        _, _, errors = coficot("eval", quiz, *where, "--strategy", "vote", "--k", 5)
    assert errors.count("chains have no answer") == 1
    assert "5 of the first 5 chains have no answer. Half or more" in errors


def test_a_number_in_another_unit_is_still_a_number():
    trace = Solver(generator=Scripted(["The answer is 5 km."] * 3), k=3).solve("How far is it?")
    assert (trace.answer, trace.value) == ("5 km", 5)
