"""SmolLM2-135M, embedded and behind llama-server. It is tiny, so only validity is tested."""

from typing import Literal

import pytest
from pydantic import BaseModel, Field

from coficot import Solver
from tests.support.llama_server import llama_server

LABELS = ["positive", "negative", "neutral", "not_sure"]
REVIEW = "Is this review positive or negative? I loved it."


class Review(BaseModel):
    liked: bool
    about: set[Literal["food", "service"]] = Field(max_length=1)


@pytest.fixture(scope="module", params=["embedded", "llama-server"])
def solver(request):
    if request.param == "embedded":
        with Solver(model="HuggingFaceTB/SmolLM2-135M-Instruct", k=3, max_tokens=40) as solver:
            yield solver
    else:
        with llama_server() as url, Solver(base_url=url, k=3, max_tokens=40) as solver:
            yield solver


@pytest.mark.parametrize(
    ("settings", "is_valid"),
    [
        ({"labels": LABELS}, LABELS.__contains__),
        ({"scale": (1, 5)}, lambda value: 1 <= value <= 5),
        ({"schema": Review}, lambda value: isinstance(value, Review)),
    ],
    ids=["labels", "scale", "schema"],
)
def test_a_model_that_cannot_follow_a_prompt_still_gives_a_valid_value(solver, settings, is_valid):
    trace = solver.solve(REVIEW, direct=True, **settings)
    assert trace.value is not None and is_valid(trace.value)
    assert not any("refuses" in note or "no log-prob" in note for note in trace.notes)
