"""The one place where spending is counted.

A call is reserved, then started, then settled or marked unconfirmed. Budgets are enforced here.
Caps, quotas, metrics and the run store add up the `Paid` event that ends each call.
"""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeVar

from coficot.backends.batched import BatchCalls
from coficot.backends.budget import UNLIMITED, Budget, BudgetUse
from coficot.backends.cache import CallStore
from coficot.backends.prices import UNPRICED, Prices
from coficot.errors import BackendError, BudgetSpent, CoficotError
from coficot.records import FREE, Bill, Call, Event, Listener, Paid, Role, Usage

T = TypeVar("T")

_ONE_WAVE = Usage(waves=1)


@dataclass
class Account:
    roles: dict[Role, Usage] = field(default_factory=dict)
    cost: float | None = None
    members: dict[str, Usage] = field(default_factory=dict)
    member_costs: dict[str, float] = field(default_factory=dict)

    @property
    def bill(self) -> Bill:
        return Bill.of(self.roles, self.members)

    def add(self, role: Role, usage: Usage, prices: Prices, member: str | None = None) -> None:
        if usage != FREE:
            self.roles[role] = self.roles.get(role, FREE) + usage
            if member:
                self.members[member] = self.members.get(member, FREE) + usage
        if (cost := prices.cost(usage)) is not None:
            self.cost = (self.cost or 0.0) + cost
            if member:
                self.member_costs[member] = self.member_costs.get(member, 0.0) + cost


class Ledger:
    """The calls of one question or request, over all its roles and models."""

    def __init__(
        self,
        budget: Budget = UNLIMITED,
        listener: Listener | None = None,
        store: CallStore | None = None,
        batch: BatchCalls | None = None,
    ) -> None:
        self.budget, self.store, self._listener = budget, store, listener
        self.batch = batch
        self.paid = Account()
        self.attributed = Account()
        """What the strategy would pay alone: stored replies in full, and a prompt once a wave."""
        self.saved_seconds = 0.0
        """How much longer the waves took when their stored replies were made."""
        self.refused: BudgetSpent | None = None
        """Why the budget last held a call back."""
        self.failed = False
        """A request or a score failed for good, so asking again may give a fuller result."""
        self.fatal: CoficotError | None = None
        """A failure that every other question would meet too, though this one may have gone on."""
        self.notes: set[str] = set()
        """Those of this question's own replies."""
        self.spent = BudgetUse()
        """Against the budget. A call that is not fully known counts at its worst."""
        self.reserved: dict[Wave, BudgetUse] = {}
        self.released = asyncio.Event()

    def emit(self, event: Event) -> None:
        if self._listener:
            self._listener(event)

    @contextmanager
    def wave(
        self, role: Role, prices: Prices = UNPRICED, member: str | None = None
    ) -> Iterator["Wave"]:
        """However it ends, no call is left open and nothing is left reserved."""
        wave = Wave(self, role, prices, member)
        try:
            yield wave
        except BackendError:
            self.failed = True
            raise
        finally:
            wave.close()


class Wave:
    """Calls to one model that a strategy waits for together."""

    def __init__(self, ledger: Ledger, role: Role, prices: Prices, member: str | None) -> None:
        self.role, self._ledger, self._prices, self._member = role, ledger, prices, member
        self._open: dict[Call, Usage] = {}
        self._reported: dict[Call, Usage] = {}
        self._accounts: list[Account] = []
        self._started, self._stored_seconds = time.monotonic(), 0.0

    async def reserve(self, items: Sequence[T], worst_case: Callable[[T], Usage]) -> int:
        """How many of `items`, from the first, fit the budget. It ends the last reservation.

        With none, `Ledger.refused` says why.
        """
        ledger = self._ledger
        if not ledger.budget.limits_calls:
            return len(items)
        self._release()
        while True:
            count, refusal = self._reserve_what_fits(map(worst_case, items))
            if count:
                return count
            if not ledger.reserved:
                ledger.refused = refusal
                return 0
            ledger.released.clear()  # Another wave may not need all that it holds.
            await ledger.released.wait()

    async def start(self, worst: Usage) -> Call:
        """Just before a call goes out. A store hears first, so that a crash cannot hide it."""
        call = Call(secrets.token_hex(8), self.role, worst, self._prices.cost(worst))
        if self._ledger.store is not None:
            await self._ledger.store.begin(call)
        self._open[call] = FREE
        return call

    def add(self, call: Call, usage: Usage) -> None:
        """A part of what an open call used, such as one sample's share."""
        self._open[call] += usage

    def report(self, call: Call, usage: Usage) -> None:
        """All that an open call of one sample has used, in case it is cancelled."""
        self._reported[call] = usage

    def settle(self, call: Call, usage: Usage = FREE, failed: bool = False) -> None:
        """End a call with the rest of its usage. A `failed` one is a call even if it was free."""
        ledger, usage = self._ledger, self._open.pop(call) + usage
        unconfirmed_cost = None
        if usage.unconfirmed_calls:
            counted = self._reported.get(call, FREE)
            more = max(call.worst.total_tokens - counted.total_tokens, 0)
            usage = replace(usage, unconfirmed_tokens=more)
            if call.worst_cost is not None:
                unconfirmed_cost = max(call.worst_cost - (self._prices.cost(counted) or 0), 0)
        if ledger.budget.limits_calls:
            known = not (usage.unconfirmed_calls or usage.estimated_calls)
            counted = replace(usage, calls=max(usage.calls, failed)) if known else call.worst
            ledger.spent += BudgetUse.of(counted, self._prices)
        self._record(ledger.paid, usage)
        ledger.emit(Paid(self.role, usage, self._prices.cost(usage), call.id, unconfirmed_cost))

    def attribute(self, usage: Usage) -> None:
        """What a reply would have cost a strategy that shared nothing."""
        self._record(self._ledger.attributed, usage)

    def reuse(self, usage: Usage, seconds: float) -> None:
        """A stored reply is free, but uses up budget, or a resumed run would get further."""
        if self._ledger.budget.limits_calls:
            self._ledger.spent += BudgetUse.of(usage, self._prices)
        self._stored_seconds = max(self._stored_seconds, seconds)

    def close(self) -> None:
        self._release()
        self._ledger.saved_seconds += max(
            self._stored_seconds + self._started - time.monotonic(), 0
        )
        # A cancelled call may be billed all the same.
        for call, known in list(self._open.items()):
            if reported := self._reported.get(call):
                self.attribute(replace(reported, unconfirmed_calls=0))
            self.settle(call, reported or Usage(calls=int(not known.calls), unconfirmed_calls=1))
        for account in self._accounts:
            account.add(self.role, _ONE_WAVE, self._prices, self._member)

    def _record(self, account: Account, usage: Usage) -> None:
        account.add(self.role, usage, self._prices, self._member)
        if usage != FREE and not any(account is known for known in self._accounts):
            self._accounts.append(account)

    def _reserve_what_fits(self, worst_cases: Iterable[Usage]) -> tuple[int, BudgetSpent | None]:
        ledger, count = self._ledger, 0
        taken = sum(ledger.reserved.values(), ledger.spent)
        for worst in worst_cases:
            amount = BudgetUse.of(worst, self._prices)
            if refusal := ledger.budget.refusal(taken, amount):
                return count, refusal
            ledger.reserved[self] = ledger.reserved.get(self, BudgetUse()) + amount
            taken, count = taken + amount, count + 1
        return count, None

    def _release(self) -> None:
        if self._ledger.reserved.pop(self, None) is not None:
            self._ledger.released.set()
