"""Hard limits on one question, and the worst case that is reserved before each call."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from coficot.backends.prices import Prices
from coficot.config import SettingsGroup
from coficot.errors import BudgetSpent
from coficot.records import Chain, Message, Request, Task, Usage

# No token is shorter than a byte, so a prompt's bytes bound its tokens, apart from these.
TEMPLATE_TOKENS = 128
MESSAGE_TOKENS = 8
MEDIA_TOKENS = 50_000

LONGEST_DEFAULT_CHAIN = 2048
FEWEST_CHAINS = 4
LIMIT_STEP = 4
"""By this factor a token limit that no user chose is raised, or lowered, when it does not fit."""


@dataclass(frozen=True, slots=True)
class BudgetUse:
    """Usage in the three units that a budget limits."""

    tokens: float = 0
    calls: float = 0
    money: float = 0

    @classmethod
    def of(cls, usage: Usage, prices: Prices) -> "BudgetUse":
        return cls(usage.total_tokens, usage.calls, prices.cost(usage) or 0)

    def __add__(self, other: "BudgetUse") -> "BudgetUse":
        return BudgetUse(
            self.tokens + other.tokens, self.calls + other.calls, self.money + other.money
        )


class Budget(SettingsGroup):
    """Limits on each question, over all roles."""

    budget_tokens: int | None = Field(default=None, ge=1)
    """Prompt and completion tokens."""
    budget_calls: int | None = Field(default=None, ge=1)
    """Calls, failed ones included."""
    budget_seconds: float | None = Field(default=None, gt=0)
    """Seconds from request to answer, loading excluded."""
    budget_money: float | None = Field(default=None, gt=0)
    """In the currency of the prices, which must be set."""

    @property
    def limits_calls(self) -> bool:
        """Whether it can refuse a call. `budget_seconds` cancels calls instead."""
        return bool(self.budget_tokens or self.budget_calls or self.budget_money)

    def refusal(self, taken: BudgetUse, wanted: BudgetUse) -> BudgetSpent | None:
        """Which limit a further call could pass, if any."""
        for unit in ("tokens", "calls", "money"):
            limit = getattr(self, f"budget_{unit}")
            used, amount = getattr(taken, unit), getattr(wanted, unit)
            if limit is not None and used + amount > limit:
                return BudgetSpent(
                    f"Stopped by budget_{unit} = {limit:,.10g}: {limit - used:,.10g} was left, "
                    f"and the next call could have used {amount:,.10g}."
                )
        return None

    def chain_limit(self, prices: Prices) -> int | None:
        """The `max_tokens` that all of a question's models can share, if there is one."""
        return None if self.budget_money else self.reply_limit(prices)

    def reply_limit(self, prices: Prices) -> int | None:
        """One model's `max_tokens` where none was given, as an endless call cannot be reserved."""
        if self.budget_tokens is None and self.budget_money is None:
            return None
        affordable: float = self.budget_tokens or math.inf
        if self.budget_money and prices.price_output:
            affordable = min(affordable, self.budget_money / prices.price_output * 1e6)
        return max(int(min(affordable / FEWEST_CHAINS, LONGEST_DEFAULT_CHAIN)), 1)

    def longest_reply(self, spent: BudgetUse, prompt: Usage, prices: Prices) -> int | None:
        """The most tokens that one more call may write, if a budget limits them."""
        taken, limits = spent + BudgetUse.of(prompt, prices), []
        if self.budget_tokens:
            limits.append(self.budget_tokens - taken.tokens)
        if self.budget_money and prices.price_output:
            # One fewer, so that rounding cannot take the call over the budget.
            limits.append((self.budget_money - taken.money) / prices.price_output * 1e6 - 1)
        return int(min(limits)) if limits else None


UNLIMITED = Budget()


def worst_case(request: Request, extra_body: Mapping[str, Any], completion_tokens: int) -> Usage:
    prompt = _messages_bound(request.messages)
    if request.prefill:
        start = {"role": "assistant", "content": request.prefill.text}
        prompt = max(prompt, _messages_bound([*request.prefill.messages, start]))
    # Servers write tools and schemas into the prompt, often indented.
    fields = {**extra_body, **request.sampling.extra}
    prompt += len(json.dumps(fields, indent=4)) if fields else 0
    return Usage(prompt, completion_tokens=completion_tokens, calls=1)


def scoring_worst_case(task: Task, chain: Chain) -> Usage:
    texts = [task.question, *(step.text for step in chain.steps)]
    return Usage(TEMPLATE_TOKENS + sum(map(_text_bound, texts)), completion_tokens=1, calls=1)


def _text_bound(text: str) -> int:
    return MESSAGE_TOKENS + len(text.encode(errors="replace"))


def _messages_bound(messages: Sequence[Message]) -> int:
    tokens = TEMPLATE_TOKENS
    for message in messages:
        content = message.get("content") or ""
        if isinstance(content, str):
            tokens += _text_bound(content)
        else:
            tokens += sum(_text_bound(p["text"]) if "text" in p else MEDIA_TOKENS for p in content)
        if others := {k: v for k, v in message.items() if k not in ("role", "content")}:
            tokens += len(json.dumps(others, indent=4))
    return tokens
