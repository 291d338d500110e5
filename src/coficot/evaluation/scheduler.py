"""Dealing questions to workers, saving what they report, and knowing when to stop."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from coficot.errors import BackendError, BudgetSpent, CoficotError
from coficot.evaluation.cap import Cap
from coficot.evaluation.plan import Arm, Item
from coficot.evaluation.standing import Standing, Watcher
from coficot.evaluation.store import Spending
from coficot.evaluation.worker import Finished, Job, Replied, Worker, WorkerLost
from coficot.evaluation.writer import Writer
from coficot.records import Paid

MOST_FAILURES = 10
"""With no reply between them. After these a worker gets no more questions."""
MOST_LOSSES = 3
"""A question that has been on this many dying workers may be what kills them."""


@dataclass
class Seat:
    worker: Worker
    concurrency: int
    busy: int = 0
    failures: int = 0
    broken: str | None = None

    @property
    def has_room(self) -> bool:
        # A question is between calls for some of its time, so a few more keep every slot in use.
        return not self.broken and self.busy < self.concurrency + self.concurrency // 4


class Scheduler:
    def __init__(
        self,
        seats: Sequence[Seat],
        arms: Sequence[Arm],
        cap: Cap,
        writers: Sequence[Writer],
        watcher: Watcher,
    ) -> None:
        self._seats, self._arms, self._cap = seats, arms, cap
        self._writers, self._watcher = writers, watcher
        self._freed, self._paid = asyncio.Event(), asyncio.Event()
        self._dearest = 0.0
        """The largest share of the cap that one question has taken."""
        self.stopped: CoficotError | None = None
        """Why questions were left untried."""

    async def run(self, name: str, writer: Writer, items: Sequence[Item]) -> None:
        standing = Standing(name, len(items), writer.spending)
        waiting = self._unfinished(writer, items, standing)
        self._watcher.begin(standing)
        self._enforce_cap()
        try:
            async with asyncio.TaskGroup() as group:
                accountant = group.create_task(self._keep_account(writer))
                for copies in waiting:
                    if (seat := await self._free_seat()) is None:
                        break
                    seat.busy += 1
                    group.create_task(self._answer(seat, writer, copies, standing))
                while any(seat.busy for seat in self._seats):
                    await _next(self._freed)
                accountant.cancel()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            writer.flush()

    async def _keep_account(self, writer: Writer) -> None:
        while True:
            writer.flush()
            await _next(self._paid)

    def _unfinished(
        self, writer: Writer, items: Sequence[Item], standing: Standing
    ) -> list[list[Item]]:
        """A question that the data repeats is asked once. Those that failed before go last, so
        that they cannot keep the rest from being tried."""
        fresh: dict[str, list[Item]] = {}
        failed: dict[str, list[Item]] = {}
        for item in items:
            outcomes = writer.outcomes(item)
            if not all(outcome.complete for outcome in outcomes):
                failed.setdefault(item.task_key, []).append(item)
            elif len(outcomes) < len(self._arms):
                fresh.setdefault(item.task_key, []).append(item)
            else:
                standing.add(item.gold_key, outcomes)
        standing.free = standing.done
        return [*fresh.values(), *failed.values()]

    async def _free_seat(self) -> Seat | None:
        while not self.stopped:
            free = [seat for seat in self._seats if seat.has_room]
            if free and self._cap_has_room():
                return min(free, key=lambda seat: seat.busy)
            await _next(self._freed)
        return None

    async def _answer(
        self, seat: Seat, writer: Writer, copies: Sequence[Item], standing: Standing
    ) -> None:
        item, share, paid = copies[0], 0.0, False
        done = {(o.strategy, o.seed) for o in writer.outcomes(item) if o.complete}
        left = [arm for arm in self._arms if (arm.label, arm.seed) not in done]

        def report(news: Replied | Paid | Finished) -> None:
            nonlocal share, paid
            if isinstance(news, Paid):
                paid = True
                writer.count(news)
                self._paid.set()
                standing.spending = writer.spending
                if self._cap:
                    share += self._cap.share([Spending(news.usage, news.cost)])
                    self._enforce_cap()
                return
            writer.save(item, news)
            if isinstance(news, Replied):
                seat.failures = 0
            else:
                left.remove(news.arm)
                if news.backend_failed:
                    self._count_failure(seat, str(news.error))

        for losses in range(1, MOST_LOSSES + 1):
            try:
                await seat.worker.work(Job(item.task, tuple(left), writer.calls(item)), report)
                break
            except WorkerLost as loss:
                self._watcher.note(str(loss))
                for arm in tuple(left) if losses == MOST_LOSSES else ():
                    report(Finished(arm, error=f"{losses} workers died while answering it."))

        if not left:
            outcomes = writer.outcomes(item)
            for copy in copies:
                standing.add(copy.gold_key, outcomes)
            standing.free += 0 if paid else len(copies)
        elif not seat.broken:
            self.stopped = self.stopped or BudgetSpent(
                f"The run has reached {self._cap}; run it again with a higher cap, or none, "
                "to go on."
            )
        self._dearest = max(self._dearest, share)
        seat.busy -= 1
        self._freed.set()

    def _count_failure(self, seat: Seat, error: str) -> None:
        seat.failures += 1
        if seat.failures < MOST_FAILURES or seat.broken:
            return
        seat.broken = error
        seat.worker.halt()
        if all(seat.broken for seat in self._seats):
            self.stopped = BackendError(
                f"The run stopped after {MOST_FAILURES} failures in a row; the same command "
                f"resumes it. {error}"
            )
        else:
            self._watcher.note(f"One worker gets no more questions, as it keeps failing. {error}")

    def _cap_has_room(self) -> bool:
        """Near the cap, and until a question's price is known, questions go one at a time."""
        busy = sum(seat.busy for seat in self._seats)
        if not self._cap or not busy:
            return True
        return self._dearest > 0 and self._spent() + (busy + 1) * self._dearest <= 1

    def _enforce_cap(self) -> None:
        if self._spent() >= 1:
            for seat in self._seats:
                seat.worker.halt()

    def _spent(self) -> float:
        return self._cap.share(writer.spending for writer in self._writers)


async def _next(event: asyncio.Event) -> None:
    event.clear()
    await event.wait()
