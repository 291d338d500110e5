"""One round of `paper` for each treatment, as strategies for `coficot eval`. See controls.py.

A chain that the token limit cut off is left alone. Finishing it needs no verifier, and is so much
cheaper than a fresh chain that it would hide what a repair is worth.
"""

from functools import partial

from coficot import Run
from coficot.method.flagging import Flaw
from coficot.strategies import Continue, Flagging, Repair, Resample, paper


class WrongSteps(Flagging):
    async def find_flaws(self, run: Run) -> list[Flaw]:
        return [flaw for flaw in await super().find_flaws(run) if flaw.rejected]


_one_round = partial(paper, medium_rounds=1, hard_rounds=1)


async def repair(run: Run) -> None:
    await _one_round(run, refine=Repair(WrongSteps()))


async def go_on(run: Run) -> None:
    await _one_round(run, refine=Continue(WrongSteps()))


async def fresh(run: Run) -> None:
    await _one_round(run, refine=Resample(WrongSteps()))
