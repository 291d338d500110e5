"""Tokens in money."""

from typing import Self

from pydantic import Field, model_validator

from coficot.config import SettingsGroup
from coficot.records import Usage

USUAL_PROMPT_PRICE = 0.25
"""Hosted models commonly ask about a quarter as much for a prompt token as for a written one."""
CACHE_WRITE_SURCHARGE = 0.25
"""OpenAI bills a prompt token that it writes to its cache at 1.25 times the price."""
BATCH_PRICE = 0.5
"""Of the usual prices, for a call in a batch."""


class Prices(SettingsGroup):
    """What a model costs, for a million tokens, in any one currency."""

    price_input: float | None = Field(default=None, ge=0)
    """For a million prompt tokens."""
    price_cached: float | None = Field(default=None, ge=0)
    """For a million prompt tokens that a prefix cache served. Unset: as `price_input`."""
    price_output: float | None = Field(default=None, ge=0)
    """For a million completion tokens, thinking included."""

    @model_validator(mode="after")
    def _are_complete(self) -> Self:
        given = (self.price_input, self.price_cached, self.price_output) != (None, None, None)
        if given and None in (self.price_input, self.price_output):
            raise ValueError("prices need both price_input and price_output")
        if (self.price_cached or 0) > (self.price_input or 0):
            raise ValueError("price_cached cannot be above price_input")
        return self

    @property
    def prompt_price(self) -> float:
        """What a prompt token costs, in completion tokens."""
        if self.price_input is None or not self.price_output:
            return USUAL_PROMPT_PRICE
        return self.price_input / self.price_output

    @property
    def in_batch(self) -> "Prices":
        given = self.model_dump(include=set(Prices.model_fields), exclude_none=True)
        return Prices(**{name: BATCH_PRICE * price for name, price in given.items()})

    def cost(self, usage: Usage) -> float | None:
        if self.price_input is None or self.price_output is None:
            return None
        cached = self.price_input if self.price_cached is None else self.price_cached
        return (
            (usage.prompt_tokens - usage.cached_tokens) * self.price_input
            + usage.cached_tokens * cached
            + usage.cache_write_tokens * self.price_input * CACHE_WRITE_SURCHARGE
            + usage.completion_tokens * self.price_output
        ) / 1e6


UNPRICED = Prices()
