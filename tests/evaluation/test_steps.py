"""`coficot steps`."""

import json

import pytest

from coficot.evaluation.steps import figures
from tests.evaluation.harness import USERS_CODE
from tests.support import SMALL_MODEL
from tests.support.mock_server import MockServer

SOLUTIONS = [
    {"problem": "What is 2 + 3?", "steps": ["We add.", "2 + 3 = 5."], "label": -1},
    {"problem": "What is 2 + 4?", "steps": ["We add.", "Zebra quilt vortex mango."], "label": 1},
    {"problem": "What is 2 + 5?", "steps": ["Zebra quilt vortex mango.", "2 + 5 = 7"], "label": 0},
]


@pytest.fixture
def steps(tmp_path, printed):
    def run(*arguments, rows=SOLUTIONS, status=0):
        (file := tmp_path / "steps.json").write_text(json.dumps(rows))
        return printed("steps", file, "--out", tmp_path / "run", *arguments, status=status)

    return run


def test_f1_is_the_harmonic_mean_of_locating_and_passing():
    first_errors = [1, 1, 0, 1, None, None]
    scores = [[0.9, 0.1], [0.4, 0.1], [0.6, 0.9], [None, 0.9], [0.9, 0.9], [0.9, 0.2]]
    rules = figures(first_errors, scores, 0.5)
    found = {rule: (own["located"], own["passed"], own["f1"]) for rule, own in rules.items()}
    assert found["first under 0.5"] == pytest.approx((1 / 4, 1 / 2, 1 / 3))
    assert found["the weakest step"] == (1, 0, 0)
    assert found["always the first step"] == (1 / 4, 0, 0)
    assert found["never"] == (0, 1, 0)


def test_a_fitted_threshold_finds_a_scale_that_half_misses():
    rules = figures([1, None] * 10, [[0.95, 0.8], [0.95, 0.95]] * 10, 0.5)
    assert (rules["first under 0.5"]["f1"], rules["first under a fitted threshold"]["f1"]) == (0, 1)


def test_a_judge_behind_a_server_is_paid_once(steps):
    def judge(body, seed):
        asked = body["messages"][-1]["content"]
        return "Verdict: part 2 is wrong" if "[Part 2] Zebra" in asked else "Verdict: correct"

    with MockServer(judge) as server:
        result = steps("--prm", "self", "--base-url", server.url, "--json")
        assert "66.7" in steps("--prm", "self", "--base-url", server.url)
    assert result["rules"]["first under 0.5"]["f1"] == pytest.approx(2 / 3)
    assert server.ledger.calls == 3
    assert result["charged"]["prompt_tokens"] == server.ledger.prompt_tokens


def test_rollouts_go_on_from_a_quoted_start_on_a_server_that_cannot_continue_a_reply(steps):
    def model(body, seed):
        return f"The answer is {6 if 'Zebra' in json.dumps(body['messages']) else 5}."

    rows = [
        {"problem": "What is 2 + 3?", "steps": steps, "label": label}
        for steps, label in [
            (["We add.", "The answer is 5."], -1),
            (["We add.", "Zebra.", "So.", "The answer is 6."], 1),
        ]
    ]
    with MockServer(model) as server:
        result = steps("--prm", "rollouts", "--base-url", server.url, "--json", rows=rows)
    assert result["rules"]["first under 0.5"]["f1"] == 1


def test_a_named_scorer_needs_no_model_and_an_edit_counts(steps, tmp_path):
    def f1(code):
        (mine := tmp_path / "mine.py").write_text(code)
        result = steps("--prm", f"{mine}:score_steps", "--model", "absent", "--json")
        return result["rules"]["first under 0.5"]["f1"]

    assert (f1(USERS_CODE), f1(USERS_CODE.replace("Zebra", "Yak"))) == (1, 0)


def test_an_abstention_comes_with_its_reason(steps):
    with MockServer(lambda body, seed: "Who can say?") as server:
        result = steps("--prm", "self", "--base-url", server.url, "--json")
        shown = steps("--prm", "self", "--base-url", server.url)
    (reason,) = result["abstentions"]
    assert result["unscored"] == 3 and "verdict" in reason
    assert f"It abstained: {reason}" in " ".join(shown.split())


def test_a_real_model_is_least_sure_of_a_nonsense_step(steps):
    result = steps("--prm", "confidence", "--model", SMALL_MODEL, "--json")
    assert (result["rules"]["the weakest step"]["located"], result["unscored"]) == (1, 0)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"label": 2}, "item 1: 'label' is 2"),
        ({"label": True}, "'label' is True"),
        ({"steps": "We add."}, "'steps' must be a list"),
        ({"problem": " "}, "no 'problem'"),
        ({"label": 0}, "must include a right one and a wrong one"),
    ],
)
def test_a_bad_file_is_refused_before_any_model_loads(steps, change, complaint):
    rows = [SOLUTIONS[0] | change, *SOLUTIONS[1:]]
    assert complaint in steps("--prm", "self", "--model", "absent", rows=rows, status=2)
