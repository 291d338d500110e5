"""One queue for every caller: each pass of the model serves whichever jobs fit."""

import threading
from collections import deque
from collections.abc import Iterable

import torch

from coficot.backends.local.job import Job
from coficot.backends.local.model_runners import ModelRunner, TokenSequence
from coficot.backends.local.prefix_cache import common_prefix
from coficot.backends.local.sampling import draw
from coficot.backends.local.threads import device_lock, in_background
from coficot.errors import BackendError

# A job waits a pass for another to read their common prefix, if that saves this many tokens.
_WORTH_WAITING = 4


class Scheduler:
    """Its thread runs only while there is work, and is the only one to touch the runner."""

    def __init__(self, runner: ModelRunner, device_type: str) -> None:
        self._device_lock = device_lock(device_type)
        self._runner = runner
        self._pass_tokens = runner.pass_tokens
        self._lock = threading.Lock()
        self._arrived: list[Job] = []
        self._busy = False
        self._closed = False
        self._waiting: deque[Job] = deque()
        self._running: list[Job] = []

    def submit(self, jobs: Iterable[Job]) -> None:
        with self._lock:
            self._arrived.extend(jobs)
            if not self._busy:
                self._busy = True
                in_background(self._work)

    def close(self) -> None:
        """Fail every job, as soon as the pass under way is done."""
        self._closed = True

    def _work(self) -> None:
        while self._take_arrivals():
            if self._closed:
                for job in (*self._running, *self._waiting):
                    job.delivery.fail(BackendError("The embedded model was closed; open it again."))
            try:
                with self._device_lock, torch.inference_mode():
                    self._step()
            except Exception as error:  # The callers are waiting on other threads.
                cause = next(iter(str(error).splitlines()), type(error).__name__)
                failure = BackendError(
                    f"The embedded model failed ({cause}); if memory ran out, lower `cache_gb`."
                )
                failure.__cause__ = error
                for job in self._running or self._waiting:
                    job.delivery.fail(failure)

    def _take_arrivals(self) -> bool:
        with self._lock:
            self._waiting.extend(self._arrived)
            self._arrived.clear()
            self._busy = bool(self._waiting or self._running)
            return self._busy

    def _step(self) -> None:
        for job in [job for job in self._running if job.delivery.over or not job.row.unread]:
            self._running.remove(job)
            self._runner.release(job.row)
        self._make_room()
        self._admit()
        if not self._running:
            return
        # Every row reads a token, and prompts share what is left of the pass, oldest first.
        spare = self._pass_tokens - len(self._running)
        reads = []
        for job in self._running:
            extra = min(job.row.unread - 1, spare)
            spare -= extra
            reads.append((job.row, 1 + extra))
        logits, states = self._runner.forward(reads)
        ready = [
            (index, job)
            for index, job in enumerate(self._running)
            if not (job.row.unread or job.delivery.over)
        ]
        if not ready:
            return
        own = logits if len(ready) == len(logits) else logits[[index for index, _ in ready]]
        tokens = draw(own, [job.wanted() for _, job in ready])
        for (index, job), drawn in zip(ready, tokens, strict=True):
            further = job.advance(drawn, logits[index], None if states is None else states[index])
            # First in the queue, while their prompt is still in the cache.
            self._waiting.extendleft(further)

    def _make_room(self) -> None:
        """When the cache is full, the youngest jobs go back to the queue, keeping their tokens."""
        index = 0
        while index < len(self._running):
            if self._runner.grow(self._running[index].row):
                index += 1
            else:
                youngest = self._running.pop()
                self._runner.release(youngest.row)
                self._waiting.appendleft(youngest)

    def _admit(self) -> None:
        passed_over: list[Job] = []
        while self._waiting and len(self._running) + len(passed_over) < self._runner.max_rows:
            job = self._waiting[0]
            if job.delivery.over:
                self._waiting.popleft()
            elif sum(other.row.unread for other in self._running) >= self._pass_tokens:
                break
            elif self._is_being_read(job.row):
                passed_over.append(self._waiting.popleft())
            elif self._runner.admit(job.row, spare=len(self._running)):
                self._running.append(self._waiting.popleft())
            else:
                break
        self._waiting.extendleft(reversed(passed_over))

    def _is_being_read(self, row: TokenSequence) -> bool:
        return any(
            common_prefix(other.tokens, row.tokens) >= other.read + _WORTH_WAITING
            for other in (job.row for job in self._running)
            if other.unread >= _WORTH_WAITING
        )
