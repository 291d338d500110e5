"""The embedded model as a generator: the bridge between event loops and the engine's thread."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from coficot.backends.base import BeforeCall, Capabilities, Identity, unrecorded
from coficot.backends.local.settings import LocalSettings, Projection
from coficot.backends.local.threads import device_lock, in_background
from coficot.errors import needs_extra
from coficot.records import Completion, Failure, Request

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from coficot.backends.local.engine import Engine
    from coficot.backends.local.job import WorkResult


class LocalGenerator:
    """A Hugging Face causal model in this process. Any number of loops and threads may share it."""

    capabilities = Capabilities(
        prefill=True,
        logprobs=True,
        logits=True,
        candidates=True,
        constraints=True,
    )
    notes: Sequence[str] = ()

    def __init__(
        self, model: str, settings: LocalSettings, probe: Projection | None = None
    ) -> None:
        self._model = model
        self._settings = settings.for_model(model)
        self._probe = probe
        self._lock = threading.Lock()
        self._loading: Future[Engine] | None = None
        # By identity, as requests cannot be hashed; holding the request keeps its id its own.
        self._states: dict[int, tuple[Request, NDArray[Any]]] = {}

    async def open(self) -> Identity:
        return (await self._engine()).identity

    async def aclose(self) -> None:
        with self._lock:
            loading, self._loading = self._loading, None
        if loading is not None and loading.done() and loading.exception() is None:
            loading.result().scheduler.close()

    async def generate(
        self, requests: Sequence[Request], before_call: BeforeCall = unrecorded
    ) -> AsyncGenerator[Completion | Failure, None]:
        engine = await self._engine()
        loop = asyncio.get_running_loop()
        results: asyncio.Queue[WorkResult] = asyncio.Queue()

        def deliver(result: "WorkResult") -> None:
            with suppress(RuntimeError):  # The caller's loop has closed.
                loop.call_soon_threadsafe(results.put_nowait, result)

        jobs = await asyncio.to_thread(engine.jobs, requests, deliver)
        reports = {id(request): await before_call([request]) for request in requests}
        billed: set[tuple[int, ...]] = set()
        try:
            engine.scheduler.submit(jobs)
            for _ in requests:
                reply, prompt, states = await results.get()
                if isinstance(reply, Completion):
                    share = reply.paid
                    if prompt in billed:
                        share = replace(share, prompt_tokens=0, calls=0)
                    billed.add(prompt)
                    reply = replace(reply, share=share)
                if states is not None:
                    self._states[id(reply.request)] = reply.request, states
                yield reply
        finally:
            for job in jobs:
                job.delivery.over = True
            for index, delivery in enumerate(
                j.delivery for j in jobs if j.delivery.request.streamed
            ):
                shared = replace(delivery.used, prompt_tokens=0, calls=0)
                reports[id(delivery.request)](shared if billed or index else delivery.used)

    def take_states(self, request: Request) -> "NDArray[Any]":
        """Hand over the hidden states of the completion that answered this very request object.

        They are kept only under a `Projection` without directions: float16, with a row for each
        of `Completion.tokens` and the layers side by side.
        """
        return self._states.pop(id(request))[1]

    async def _engine(self) -> "Engine":
        with self._lock:
            if self._loading is None or (self._loading.done() and self._loading.exception()):
                self._loading = in_background(self._load)
            loading = self._loading
        return loading.result() if loading.done() else await asyncio.wrap_future(loading)

    def _load(self) -> "Engine":
        purpose = "Running a model in process, and not on a server (--base-url, OPENAI_BASE_URL),"
        with needs_extra("local", purpose):
            from coficot.backends.local.engine import Engine
            from coficot.backends.local.loading import choose_device

            with device_lock(choose_device(self._settings.device).type):
                return Engine(self._model, self._settings, self._probe)
