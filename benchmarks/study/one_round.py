"""One round of `paper` for each treatment, as strategies for `coficot eval`. See controls.py.

A chain that the token limit cut off is left alone. Finishing it needs no verifier, and is so much
cheaper than a fresh chain that it would hide what a repair is worth.
"""

from functools import partial

from coficot import Run
from coficot.method.flagging import Flaw
from coficot.method.triage import WHOLE_NUMBER, prediction_request
from coficot.strategies import Continue, DifficultyClassifier, Flagging, Repair, Resample, paper


class WrongSteps(Flagging):
    async def find_flaws(self, run: Run) -> list[Flaw]:
        return [flaw for flaw in await super().find_flaws(run) if flaw.rejected]


class AsSampled(DifficultyClassifier):
    """The triage that chose the stored repairs. It took any number in the first reply for the
    prediction, and on SmolLM3 that was the 1 of a list, or none."""

    async def predict_steps(self, run: Run) -> int | None:
        (reply,) = await run.write([prediction_request(run)])
        number = reply and WHOLE_NUMBER.search(reply.text)
        return int(number[0]) if number else None


_one_round = partial(paper, classifier=AsSampled(), medium_rounds=1, hard_rounds=1)


async def repair(run: Run) -> None:
    await _one_round(run, refine=Repair(WrongSteps()))


async def go_on(run: Run) -> None:
    await _one_round(run, refine=Continue(WrongSteps()))


async def fresh(run: Run) -> None:
    await _one_round(run, refine=Resample(WrongSteps()))
