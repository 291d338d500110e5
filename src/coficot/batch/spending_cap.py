"""A limit on what a batch pays, summed over every command that has written to its stores."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from coficot.backends.budget import worst_case
from coficot.batch.store import Spending
from coficot.errors import InputError
from coficot.records import Request, Task
from coficot.solver import Settings


@dataclass(frozen=True, slots=True)
class SpendingCap:
    tokens: int | None = None
    money: float | None = None

    def __bool__(self) -> bool:
        return self.tokens is not None or self.money is not None

    def __str__(self) -> str:
        return " or ".join(f"{flag} {limit}" for flag, limit in self._flags.items())

    def check(self, settings: Settings) -> None:
        for flag, limit in self._flags.items():
            if not 0 < limit < math.inf:
                raise InputError(f"{flag} is {limit}; it must be a number above 0.")
        for prefix, prices in settings.all_prices.items():
            if self.money and prices.price_input is None:
                raise InputError(
                    f"--cap-money needs prices; give --set {prefix}price_input=X and "
                    f"--set {prefix}price_output=X, each for a million tokens."
                )

    def share(self, spendings: Iterable[Spending]) -> float:
        """The fraction of the cap that these take, in tokens or in money, whichever is more.

        An unconfirmed call counts as the most that it can have used.
        """
        tokens = money = 0.0
        for spent in spendings:
            tokens += spent.usage.total_tokens + spent.usage.unconfirmed_tokens
            money += (spent.cost or 0) + (spent.unconfirmed_cost or 0)
        return max(tokens / (self.tokens or math.inf), money / (self.money or math.inf))

    def prompt_share(self, task: Task, settings: Settings) -> float:
        """The most of the cap that reading this question once can take."""
        prompt = worst_case(Request("sampling", task.messages, task.sampling, 0), {}, 0)
        costs = (prices.cost(prompt) or 0 for prices in settings.all_prices.values())
        return self.share([Spending(prompt, max(costs))])

    @property
    def _flags(self) -> dict[str, float]:
        limits = {"--cap-tokens": self.tokens, "--cap-money": self.money}
        return {flag: limit for flag, limit in limits.items() if limit is not None}
