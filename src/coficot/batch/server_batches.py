"""`--batch`: sending a store's queued calls to their servers, and collecting the replies."""

import asyncio
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from tempfile import TemporaryFile

from coficot.backends.batched import BatchCall
from coficot.backends.remote import RemoteGenerator, batch_api
from coficot.backends.remote.batch_api import BatchApi, BatchReply, BatchState
from coficot.backends.remote.chat_response import reply_usage
from coficot.batch.batch_store import BatchStore, StoredBatch
from coficot.batch.spending_cap import SpendingCap
from coficot.batch.store import NOTHING_SPENT, Spending
from coficot.errors import BackendError, InputError
from coficot.plurals import counted
from coficot.records import Paid

FIRST_POLL_SECONDS, LAST_POLL_SECONDS = 0.1, 60.0
CAP_MARGIN = 1.25
"""Under a cap, calls are taken to use this much more than those like them have."""

_LINE_BYTES = 128
"""Of a line, apart from its body."""
_NOT_RUN = BatchReply(None, json.dumps({"error": "its batch ended without this call"}))


class ServerBatches:
    def __init__(
        self,
        calls: BatchStore,
        servers: Sequence[RemoteGenerator],
        cap: SpendingCap,
        note: Callable[[str], None],
    ) -> None:
        self._calls, self._servers, self._cap, self._note = calls, servers, cap, note
        self._most_calls = batch_api.MOST_CALLS
        """Lowered when the account's queue is full. Batches then go one at a time."""
        self._used, self._worst = (
            defaultdict[object, float](float),
            defaultdict[object, float](float),
        )
        """By kind of call, the part of the cap that they took, and their worst case."""

    async def resume(self, show: Callable[[str], None], wait: bool) -> None:
        """Collect what an earlier command sent. If it may not `wait`, that must have ended."""
        self._calls.forget_unpaid()
        if wait:
            await self._finish(show)
            return
        for batch in self._calls.batches():
            api = await self._api(batch)
            if not (batch.id and (state := await api.state(batch.id)).has_ended):
                raise InputError(
                    f"The batch {batch.id or batch.name} is still under way, and its rows would be "
                    "paid for twice; add --batch to wait for it, or cancel it at the provider."
                )
            await self._collect(api, batch, state)
        self._calls.forget_unpaid()

    async def send(self, show: Callable[[str], None]) -> bool:
        """Send the queue, and wait for its replies. False if the cap has room for none of it."""
        if self._cap:
            self._calls.forget([*self._past_cap()])
        if not any(self._calls.unanswered(None)):
            return False
        await self._finish(show)
        return True

    async def _finish(self, show: Callable[[str], None]) -> None:
        pause = FIRST_POLL_SECONDS
        for batch in self._calls.batches():
            await self._submit(batch, again=True)
        while True:
            while not (self._most_calls < batch_api.MOST_CALLS and self._calls.batches()):
                if (new := self._next_batch()) is None:
                    break
                await self._submit(new, again=False)
            if not (batches := self._calls.batches()):
                return
            await asyncio.sleep(pause)
            pause, counts = min(1.3 * pause, LAST_POLL_SECONDS), Counter[str]()
            for batch in batches:
                api = await self._api(batch)
                state = await api.state(batch.id or "")
                counts.update(done=state.done, size=self._calls.size(batch))
                if state.has_ended:
                    await self._collect(api, batch, state)
                    self._react(api, batch, state)
            show(f"the batch API has run {counts['done']:,} of {counted(counts['size'], 'call')}")

    def _next_batch(self) -> StoredBatch | None:
        """The first queued calls of one model, as many as a file may hold."""
        numbers, size, first = list[int](), 0, None
        for number, call in self._calls.unanswered(None):
            first = first or call
            if (call.server, call.model) == (first.server, first.model):
                size += len(call.body) + _LINE_BYTES
                if numbers and (len(numbers) == self._most_calls or size > batch_api.MOST_BYTES):
                    break
                numbers.append(number)
        return self._calls.begin(first.server, first.model, numbers) if first else None

    async def _submit(self, batch: StoredBatch, again: bool) -> None:
        def lines() -> Iterator[bytes]:
            for number, call in self._calls.unanswered(batch):
                yield batch_api.request_line(f"{batch.name}-{number}", call.body)

        api = await self._api(batch)
        try:
            if batch.file is None:
                batch.file, again = await api.upload(f"{batch.name}.jsonl", lines, again), False
                self._calls.save(batch)
            if batch.id is None:
                batch.id = await api.create(batch.file, again)
                self._calls.save(batch)
        except BackendError as error:
            # After a plain refusal there is no batch. After anything else there may be one.
            if batch.file is None or (not again and error.status in (400, 403, 404, 405)):
                await self._end(api, batch)
            if error.status in (404, 405):
                raise BackendError(
                    f"{api.connection.name} has no batch API; leave out --batch.", error.status
                ) from None
            raise
        self._note(
            f"Waiting for the batch {batch.id}, which may take a day. If you stop this command, "
            "the same command collects it."
        )

    async def _collect(self, api: BatchApi, batch: StoredBatch, state: BatchState) -> None:
        for name in state.files:
            with TemporaryFile() as file:
                if self._calls.size(batch) and not await api.download(name, file):
                    self._note(f"The replies of the batch {batch.id} are no longer on the server.")
                file.seek(0)
                for line in file:
                    with suppress(ValueError, OverflowError):  # Its call counts as not run.
                        self._save_reply(batch, *batch_api.reply_line(line))
        if state.status in ("completed", "expired"):
            for number in [number for number, _ in self._calls.unanswered(batch)]:
                self._calls.answer(number, _NOT_RUN)
        self._calls.store.sync()
        await self._end(api, batch, *state.files)

    def _save_reply(self, batch: StoredBatch, name: str, reply: BatchReply) -> None:
        number = int(name.removeprefix(f"{batch.name}-"))
        if (call := self._calls.call(batch, number)) is None:
            return
        paid = None
        if reply.status == 200:
            usage = reply_usage(reply.text, json.loads(call.body))
            paid = Paid(call.role, usage, call.prices.cost(usage))
            self._used[_kind(call)] += self._cap.share([NOTHING_SPENT + paid])
            self._worst[_kind(call)] += self._worst_share(call)
        self._calls.answer(number, reply, paid)

    async def _end(self, api: BatchApi, batch: StoredBatch, *replies: str) -> None:
        for file in filter(None, (batch.file, *replies)):
            try:
                await api.delete(file)
            except BackendError as error:
                self._note(f"The file {file} is still on the server; delete it there. {error}")
        self._calls.end(batch)

    def _react(self, api: BatchApi, batch: StoredBatch, state: BatchState) -> None:
        """To a batch that ended with its calls back in the queue."""
        if state.status == "cancelled":
            raise BackendError(
                f"The batch {batch.id} was cancelled. Its replies are kept, and the same command "
                "sends the rest."
            )
        if state.status == "failed":
            size = min(self._most_calls, sum(1 for _ in self._calls.unanswered(None)))
            if state.problem.code != "token_limit_exceeded" or size < 2:
                words = api.connection.quote(state.problem.message or "no reason given").rstrip(".")
                raise BackendError(
                    f"{api.connection.name} refused the batch {batch.id} ({words}). Change what it "
                    "objects to, or leave out --batch."
                )
            self._most_calls = size // 2
            self._note("The account's batch queue is full, so smaller batches go one at a time.")

    def _past_cap(self) -> Iterator[int]:
        """Until calls of its kind have come back, a call is taken to use the most that it can."""
        taken = self._cap.share([self._calls.store.spending])
        for number, call in self._calls.unanswered(None):
            worst = self._worst[_kind(call)]
            part = min(CAP_MARGIN * self._used[_kind(call)] / worst, 1) if worst else 1
            taken += part * self._worst_share(call)
            if taken > 1:
                yield number

    def _worst_share(self, call: BatchCall) -> float:
        return self._cap.share([Spending(call.worst, call.prices.cost(call.worst))])

    async def _api(self, batch: StoredBatch) -> BatchApi:
        known = [(await own.open(), own) for own in self._servers]
        # Two models at one address may have different keys.
        for identity, own in sorted(known, key=lambda pair: pair[0].model != batch.model):
            if identity.server == batch.server:
                return BatchApi(own.connection, own.settings.retries)
        raise InputError(
            f"The batch {batch.id or batch.name} is waiting at {batch.server}; collect it with "
            "that --base-url and --batch, on one worker, or choose another --out."
        )


def _kind(call: BatchCall) -> object:
    return call.model, call.role, call.worst.completion_tokens
