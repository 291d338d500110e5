"""Token confidence: a scorer that costs no call."""

import math
from collections.abc import Sequence

from coficot.records import Chain, Task, Verdict


class TokenConfidence:
    """The geometric mean of the tokens' probabilities. It ranks, but 0.5 means nothing."""

    async def score_chains(self, task: Task, chains: Sequence[Chain]) -> list[Verdict]:
        return [_verdict(chain.logprob) for chain in chains]

    async def score_steps(self, task: Task, chains: Sequence[Chain]) -> list[list[Verdict]]:
        return [[_verdict(step.logprob) for step in chain.steps] for chain in chains]


def _verdict(logprob: float | None) -> Verdict:
    if logprob is None:
        return Verdict(None, "some text had no log-probabilities; a server needs `logprobs=true`.")
    return Verdict(math.exp(min(logprob, 0.0)))
