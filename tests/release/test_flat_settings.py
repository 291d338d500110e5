"""The flat settings ask, decide and spend what they did in release 0.1.1."""

import pytest

from tests.release.compare import differences, recorded
from tests.release.flat_settings import CASES, behaviour

RELEASED = recorded("behaviour.jsonl")


@pytest.mark.parametrize("case", CASES)
def test_a_combination_behaves_as_released(case, model):
    released = {row["question"]: row["seen"] for row in RELEASED if row["case"] == case}
    today = {number: behaviour(case, number, model) for number in released}
    assert len(released) >= 2
    if case in ("adaptive, triage off", "vote, stopping settled"):
        # The release called a settled question Easy even with no triage, against its manual.
        released = {number: {**seen, "label": None} for number, seen in released.items()}
    assert differences(released, today) == []
    assert [set(own["usage"]) for own in today.values()] == [
        set(own["usage"]) for own in released.values()
    ]
