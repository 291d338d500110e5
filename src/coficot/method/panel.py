"""A panel: several models, or prompts for one model, that take turns. See docs/panels.md."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from coficot.records import Chain

MOST_TURNS_RATIO = 3
"""However cheap a member is, it gets at most this many turns for each of another's. A panel that
asks only its cheapest member is that member."""


@dataclass(frozen=True, slots=True)
class Member:
    name: str
    weight: float = 1.0
    """What its chain's vote counts, where the panel's heaviest counts 1."""
    price: float = 1.0
    """Of a written token, in any unit that the members share."""
    prompt_cost: float = 0.0
    """Of the prompt, in the same unit."""
    limit: int | None = None
    """The most chains that it can give: one under greedy sampling, or as many as a pool holds."""


class Turn(NamedTuple):
    member: Member
    number: int
    """The index that the chain would have if the member answered alone."""


class Panel:
    """Who writes each of one question's chains."""

    def __init__(self, members: Sequence[Member], orders: int = 1) -> None:
        """With 2 `orders`, as for a pair of replies, a member's turn is one chain in each."""
        heaviest = max(member.weight for member in members)
        self.members = [
            member if heaviest == 1 else replace(member, weight=member.weight / heaviest)
            for member in sorted(members, key=lambda member: member.price)
        ]
        """Cheapest first, and otherwise as given."""
        self._orders = orders
        self._turns = [Counter[str]() for _ in range(orders)]
        self._lengths: dict[str, list[int]] = {member.name: [] for member in members}

    def next_turn(self, index: int) -> Turn | None:
        """Members share a question's cost equally, as far as whole chains allow.

        So the one that is brief on this question, or cheap, writes more of its chains.
        """
        order = index % self._orders
        turns = self._turns[order]
        if not (able := [m for m in self.members if m.limit is None or turns[m.name] < m.limit]):
            return None
        cost = self._costs(able)
        member = min(able, key=lambda member: (turns[member.name] + 0.5) * cost[member.name])
        turns[member.name] += 1
        return Turn(member, (turns[member.name] - 1) * self._orders + order)

    def record(self, chain: Chain) -> None:
        self._lengths[chain.source or ""].append(chain.tokens)

    def leave_out(self, name: str) -> bool:
        """Whether the member is out. The last one that could write more stays."""
        others = [member for member in self.members if member.name != name]
        turns = self._turns[-1]
        if any(member.limit is None or turns[member.name] < member.limit for member in others):
            self.members = others
        return all(member.name != name for member in self.members)

    def _costs(self, members: Sequence[Member]) -> dict[str, float]:
        """A chain's mean cost on this question. They count as equal until all have been seen."""
        costs = {}
        for member in members:
            if not (lengths := self._lengths[member.name]):
                return {member.name: 1.0 for member in members}
            costs[member.name] = member.prompt_cost + member.price * sum(lengths) / len(lengths)
        least = min(costs.values())
        return {
            name: 1.0 if cost == least else cost / max(least, cost / MOST_TURNS_RATIO)
            for name, cost in costs.items()
        }
