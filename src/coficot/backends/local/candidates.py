"""Weighing given replies against one another after one prompt, without writing any."""

import math
from collections.abc import Sequence

from torch import Tensor

from coficot.backends.local.job import Delivery, Job, WorkResult
from coficot.backends.local.model_runners import TokenSequence
from coficot.backends.local.prompt_encoder import EncodedPrompt
from coficot.backends.local.sampling import Drawn
from coficot.records import Completion

NEGLIGIBLE = 1e-3
"""Candidates that together have less than this share are not told apart, and divide it evenly."""


class CandidateTree:
    """The candidates' tokens form a tree. Only the tokens that several of them share are read."""

    def __init__(self, prompt: EncodedPrompt, delivery: Delivery) -> None:
        self.prompt = prompt
        self.delivery = delivery
        self._probabilities = [0.0] * len(prompt.candidates)
        self._total = 0.0
        self._open = 1
        self._read = 0

    def root(self) -> Job:
        return _Node(self, range(len(self._probabilities)), 0, 1.0)

    def split(self, node: "_Node", logits: Tensor) -> list[Job]:
        """Divide a node's probability by the next token. Gives the nodes that are still shared."""
        groups: dict[int, list[int]] = {}
        for member in node.members:
            groups.setdefault(self.prompt.candidates[member][node.depth], []).append(member)
        chances = logits.log_softmax(0)[list(groups)].exp().tolist()
        self._total = self._total or sum(chances)
        children: list[Job] = []
        for members, chance in zip(groups.values(), chances, strict=True):
            probability = node.probability * chance
            if len({self.prompt.candidates[member] for member in members}) == 1:
                share = probability
            elif probability <= NEGLIGIBLE * self._total:
                share = probability / len(members)
            else:
                children.append(_Node(self, members, node.depth + 1, probability))
                continue
            for member in members:
                self._probabilities[member] = share
        self._read += len(children)
        self._open += len(children) - 1
        if not self._open:
            completion = Completion(
                self.delivery.request,
                "",
                prompt_tokens=len(self.prompt.tokens),
                completion_tokens=self._read,
                probabilities=tuple(self._probabilities),
            )
            self.delivery.send(WorkResult(completion, self.prompt.tokens))
        return children


class _Node:
    """The candidates that share their first `depth` tokens. The prompt comes from the cache."""

    def __init__(
        self, tree: CandidateTree, members: Sequence[int], depth: int, probability: float
    ) -> None:
        self._tree = tree
        self.members, self.depth, self.probability = members, depth, probability
        self.delivery = tree.delivery
        self.row = TokenSequence([*tree.prompt.tokens, *tree.prompt.candidates[members[0]][:depth]])

    def wanted(self) -> int:
        return self._tree.prompt.candidates[self.members[0]][self.depth]

    def advance(self, drawn: Drawn, logits: Tensor, state: Tensor | None) -> Sequence[Job]:
        if math.isnan(drawn.logprob):
            self.delivery.fail_on_nan()
            return ()
        return self._tree.split(self, logits)
