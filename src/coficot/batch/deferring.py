"""Putting an item aside when it needs a call that a batch has yet to answer."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import NoReturn

from coficot.backends.batched import BatchCall
from coficot.backends.remote.batch_api import BatchReply
from coficot.batch.work import BatchEntry

TURNS_FOR_OTHER_WAVES = 30
"""Of the event loop. An item's waves that start together then get into the same batch."""
LIVE_CALL_SECONDS = 0.05


class ItemBatchCalls:
    """One item's `BatchCalls`."""

    def __init__(self, entries: Sequence[BatchEntry], defers: bool) -> None:
        self.defers = defers
        self.new: list[BatchCall] = []
        self.live_calls = 0
        """Under way outside the batch, such as a reward model's. They are not cancelled."""
        self._entries = entries
        self._latest = {key: own for own in entries for key in own.call.keys}

    def find(self, key: str) -> tuple[BatchCall, BatchReply | None] | None:
        if (latest := self._latest.get(key)) is None:
            return None
        for own in self._entries:
            own.is_read |= key in own.call.keys and own.reply is not None
        return latest.call, latest.reply

    async def wait(self, new: Sequence[BatchCall]) -> NoReturn:
        self.new += new
        self._latest |= {key: BatchEntry(0, call, None) for call in new for key in call.keys}
        for _ in range(TURNS_FOR_OTHER_WAVES):
            await asyncio.sleep(0)
        while True:
            if not (self.live_calls or self._end.expired()):
                self._end.reschedule(0)
            await asyncio.sleep(LIVE_CALL_SECONDS)

    @asynccontextmanager
    async def until_deferred(self) -> AsyncIterator[None]:
        """Leaves the block, as a time-out would, once it waits for a batch."""
        self._end = asyncio.timeout(None)
        try:
            async with self._end:
                yield
        except TimeoutError:
            if not self._end.expired():
                raise
