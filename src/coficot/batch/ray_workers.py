"""Workers as Ray actors. Each streams its messages to the command's process, which saves them."""

import asyncio
import logging
import os
import sys
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray
from ray.exceptions import RayError, RayTaskError

from coficot.backends.embedding.local import LocalEmbedder
from coficot.batch.work import Input, Operation, Variant, WorkItem
from coficot.batch.worker import LocalWorker, Message, Send, WorkerInfo, WorkerLost
from coficot.errors import BackendError, CoficotError, InputError
from coficot.solver.model_set import ModelSet
from coficot.solver.settings import Settings

ACTOR_OPTIONS = {
    # A worker mostly waits for its server, so it reserves no CPU. Ray would then limit a model in
    # its process to one thread, through OMP_NUM_THREADS; the empty list of variables stops that.
    "num_cpus": 0,
    "runtime_env": {"env_vars": {"RAY_NUM_THREADS_ENV_VARS": ""}},
    "max_concurrency": 8192,  # More items at once than any `concurrency` can ask for.
    "scheduling_strategy": "SPREAD",
}


@contextmanager
def connected(address: str) -> Iterator[None]:
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    if address.strip() in ("", "local"):
        raise InputError("--ray joins a running cluster; use `ray start --head`, then --ray auto.")
    if "://" in address:
        raise InputError(
            f"{address} is not a cluster's HOST:PORT, and Ray Client cannot stream the workers' "
            "replies; run this command on a node of the cluster, with --ray HOST:PORT."
        )
    # Ray prints its warnings on standard output, where the summary goes.
    with redirect_stdout(sys.stderr):
        try:
            ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, ValueError, RuntimeError, RayError) as error:
            raise BackendError(
                f"No Ray cluster can be joined at {address!r} ({_first_line(error)}); check it "
                "with `ray status`, or start one with `ray start --head`."
            ) from error
        try:
            yield
        finally:
            ray.shutdown()


class WorkerActor:
    def __init__(self, settings: Mapping[str, Any], operation: Operation) -> None:
        own = Settings.of(settings)
        self._worker = LocalWorker(own, operation, ModelSet(own))

    async def describe(
        self, variants: Sequence[Variant], example: Input
    ) -> WorkerInfo | CoficotError:
        try:
            return await self._worker.describe(variants, example)
        except CoficotError as error:
            return error  # If raised, it would arrive wrapped in a traceback.

    async def work(self, item: WorkItem, halted: bool) -> AsyncIterator[list[Message]]:
        if halted:
            self._worker.halt()
        queue: asyncio.Queue[Message | None] = asyncio.Queue()
        working = asyncio.create_task(self._worker.work(item, queue.put_nowait))
        working.add_done_callback(lambda _: queue.put_nowait(None))
        ended = False
        while not ended:
            batch = [await queue.get(), *(queue.get_nowait() for _ in range(queue.qsize()))]
            ended = batch[-1] is None
            yield [message for message in batch if message]
        await working

    async def halt(self) -> None:
        self._worker.halt()


class RayWorker:
    """Ray's own retries are off: they would resend an item without its replies, and pay again."""

    servers = ()

    def __init__(self, settings: Mapping[str, Any], operation: Operation) -> None:
        self._settings, self._operation = settings, operation
        self._halted = False
        self._actor = self._start()

    async def describe(self, variants: Sequence[Variant], example: Input) -> WorkerInfo:
        try:
            found: WorkerInfo | CoficotError = await self._actor.describe.remote(variants, example)
        except RayError as error:
            raise BackendError(
                f"A Ray worker did not start ({_first_line(error)}); install the same coficot "
                "on every node."
            ) from error
        if isinstance(found, CoficotError):
            raise found
        return found

    async def work(self, item: WorkItem, send: Send) -> None:
        actor = self._actor
        try:
            async for batch in actor.work.remote(item, self._halted):
                for message in await batch:
                    send(message)
        except RayTaskError:
            raise
        except RayError as error:
            if actor is self._actor:
                ray.kill(actor)
                self._actor = self._start()
            raise WorkerLost("A Ray worker died; a new one takes over its questions.") from error

    def halt(self) -> None:
        if not self._halted:
            self._halted = True
            self._actor.halt.remote()

    async def aclose(self) -> None:
        ray.kill(self._actor)

    def _start(self) -> Any:
        actor: Any = ray.remote(WorkerActor)
        return actor.options(**ACTOR_OPTIONS).remote(self._settings, self._operation)


class EmbedderActor:
    def __init__(self, name: str) -> None:
        self._embedder = LocalEmbedder(name, threads=1)

    async def embed(self, texts: Sequence[str]) -> NDArray[np.float32] | CoficotError:
        try:
            return await self._embedder.embed(texts)
        except CoficotError as error:
            return error


class RayEmbedder:
    """Embedding costs nothing but time, so Ray may restart an actor and send its texts again."""

    def __init__(self, name: str) -> None:
        actor: Any = ray.remote(EmbedderActor)
        options = {"num_cpus": 0, "scheduling_strategy": "SPREAD"}
        self._actor = actor.options(**options, max_restarts=2, max_task_retries=2).remote(name)

    async def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        try:
            found: NDArray[np.float32] | CoficotError = await self._actor.embed.remote(texts)
        except RayError as error:
            raise BackendError(f"A Ray worker cannot embed ({_first_line(error)}).") from error
        if isinstance(found, CoficotError):
            raise found
        return found.copy()  # Ray's is read-only.

    async def aclose(self) -> None:
        ray.kill(self._actor)


@contextmanager
def ray_embedders(address: str, name: str, most: int) -> Iterator[list[RayEmbedder]]:
    """One for each of the cluster's free CPUs."""
    with nullcontext() if ray.is_initialized() else connected(address):
        cpus = int(ray.available_resources().get("CPU", 0))
        yield [RayEmbedder(name) for _ in range(min(max(cpus, 1), most))]


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")[:200]
