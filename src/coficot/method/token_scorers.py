"""Scorers that cost no call, because they read what came with the chain's own tokens."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from coficot.method.protocols import ScorerCapabilities
from coficot.records import Chain, Step, Task, Verdict

NO_STATES = Verdict(None, "the probe needs hidden states, and some text had none.")


class TokenConfidence:
    """The geometric mean of the tokens' probabilities. It ranks, but 0.5 means nothing."""

    capabilities = ScorerCapabilities(ranks_only=True)

    async def score_chains(self, task: Task, chains: Sequence[Chain]) -> list[Verdict]:
        return [_verdict(chain.logprob) for chain in chains]

    async def score_steps(self, task: Task, chains: Sequence[Chain]) -> list[list[Verdict]]:
        return [[_verdict(step.logprob) for step in chain.steps] for chain in chains]


def _verdict(logprob: float | None) -> Verdict:
    if logprob is None:
        return Verdict(None, "some text had no log-probabilities; a server needs `logprobs=true`.")
    return Verdict(math.exp(min(logprob, 0.0)))


@dataclass(frozen=True)
class ProbeScorer:
    """A linear probe on two means of the hidden states: over the chain, and over its last step.

    The engine has already projected each token on the two directions, and a projection of a mean
    is the mean of the projections. A step gets the score that the chain would if it ended there.
    """

    bias: float
    capabilities = ScorerCapabilities(ranks_only=True, scores_agreement=True)

    async def score_chains(self, task: Task, chains: Sequence[Chain]) -> list[Verdict]:
        return [self._chain_verdict(chain) for chain in chains]

    async def score_steps(self, task: Task, chains: Sequence[Chain]) -> list[list[Verdict]]:
        return [self.read(chain.steps) for chain in chains]

    def read(self, steps: Sequence[Step]) -> list[Verdict]:
        verdicts, total, tokens = [], 0.0, 0
        for step in steps:
            if not step.probe:
                verdicts.append(NO_STATES)
                continue
            in_chain, as_last = step.probe
            total, tokens = total + in_chain * step.tokens, tokens + step.tokens
            logit = total / tokens + as_last + self.bias
            verdicts.append(Verdict((1 + math.tanh(logit / 2)) / 2))
        return verdicts

    def _chain_verdict(self, chain: Chain) -> Verdict:
        return next((v for v in reversed(self.read(chain.steps)) if v is not NO_STATES), NO_STATES)
