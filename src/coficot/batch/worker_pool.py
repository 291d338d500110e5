"""A batch's workers: one for each server, in this process or on a Ray cluster."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

from coficot.backends.remote import ServerSettings
from coficot.batch.work import Operation
from coficot.batch.worker import LocalWorker, Worker
from coficot.errors import InputError, needs_extra
from coficot.method.protocols import Generator
from coficot.records import Listener
from coficot.solver import Settings
from coficot.solver.model_set import ModelSet

MOST_WORKERS = 256


@dataclass(frozen=True, repr=False)
class WorkerPool:
    settings: Sequence[Settings]
    """Each worker's. They differ only in the server, and in their share of the limits."""
    ray_address: str | None = None
    make_generator: Callable[[Settings], Awaitable[Generator]] | None = None
    """Builds a worker's main model, in place of the usual one. It does not work on Ray."""
    models: ModelSet | None = None
    """The caller's own, which stay open afterwards."""
    listener: Listener | None = None

    @classmethod
    def of(
        cls, given: Mapping[str, Any], ray_address: str | None = None, size: int | None = None
    ) -> Self:
        """`base_url` may list several servers of one model, or separate them with commas."""
        urls = given.get("base_url")
        if isinstance(urls, str):
            urls = [url for url in urls.split(",") if url.strip()]
        listed = [{"base_url": url} for url in urls] if isinstance(urls, list) else []
        servers = [Settings.of({**given, **server}) for server in listed or [{}]]
        if size is not None and ray_address is None:
            raise InputError("--workers counts Ray workers; add --ray ADDRESS, or leave it out.")
        size = len(servers) if size is None else size
        if not len(servers) <= size <= MOST_WORKERS:
            raise InputError(
                f"--workers is {size}; give from {len(servers)}, which is one for each server, "
                f"to {MOST_WORKERS}."
            )
        concurrency = servers[0].server.concurrency
        if concurrency < size:
            raise InputError(
                f"{size} workers cannot share {concurrency} requests in flight; "
                f"raise --concurrency to {size} or more."
            )
        shares = [len(range(index, concurrency, size)) for index in range(size)]
        own = [
            _for_worker(servers[i % len(servers)], n, n / concurrency) for i, n in enumerate(shares)
        ]
        return cls(own, ray_address)

    def with_settings(self, changes: Mapping[str, Any]) -> Self:
        changed = [Settings.of({**own.given, **changes}) for own in self.settings]
        return replace(self, settings=changed)

    @asynccontextmanager
    async def start(self, operation: Operation) -> AsyncIterator[Sequence[Worker]]:
        async with AsyncExitStack() as stack:
            workers: list[Worker] = []
            if self.ray_address is None:
                for own in self.settings:
                    if (models := self.models) is None:
                        generator = await self.make_generator(own) if self.make_generator else None
                        stack.push_async_callback((models := ModelSet(own, generator)).aclose)
                    workers.append(LocalWorker(own, operation, models, self.listener))
            else:
                with needs_extra("ray", "--ray"):
                    from coficot.batch.ray_workers import RayWorker, connected
                stack.enter_context(connected(self.ray_address))
                for own in self.settings:
                    workers.append(remote := RayWorker(own.given, operation))
                    stack.push_async_callback(remote.aclose)
            yield workers


def _for_worker(settings: Settings, concurrency: int, share: float) -> Settings:
    """The address and the key may have come from an environment that the worker lacks."""
    server = settings.server
    own = {"base_url": server.base_url, "api_key": server.api_key, "concurrency": concurrency}
    return Settings.of({**settings.given, **own, **(_limits(settings, share) if share < 1 else {})})


def _limits(settings: Settings, share: float) -> dict[str, Any]:
    """The settings that give a worker its share of each model's limits a minute."""

    def shared(server: ServerSettings) -> dict[str, float]:
        limits = server.model_dump(include={"requests_per_minute", "tokens_per_minute"})
        return {name: limit * share for name, limit in limits.items() if limit}

    models, changes = settings.models, dict[str, Any](shared(settings.server))
    for role, other in (("judge", models.judge), ("escalate", models.escalate)):
        if other and shared(other):
            changes[role] = other.model_copy(update=shared(other))
    if any(map(shared, models.members.values())):
        members = models.members.items()
        changes["members"] = {name: own.model_copy(update=shared(own)) for name, own in members}
    return changes
