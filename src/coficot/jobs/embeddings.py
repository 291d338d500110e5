"""Embeddings of rows, each made once and kept in the store."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coficot.backends.embedding import ON_THE_SERVER, Embedder, open_embedder
from coficot.backends.retry import patiently
from coficot.batch.runner import ProgressDisplay, RunStatus
from coficot.batch.store import Store
from coficot.batch.work import digest
from coficot.errors import BackendError, needs_extra
from coficot.jobs.settings import JobSettings
from coficot.solver import Settings

CHUNK = 512
LONGEST_TEXT = 4000
"""In characters. No embedder here reads as far."""

# Format 1: a vector has length 1, as little-endian 16-bit floats.
_TABLE = "CREATE TABLE IF NOT EXISTS embeddings (key TEXT PRIMARY KEY, vector BLOB NOT NULL)"
_STORED = np.dtype("<f2")


def text_to_embed(cells: Iterable[str]) -> str:
    """The cells without the prompt, which is the same for every row and would drown them."""
    return "\n".join(filter(None, cells))[:LONGEST_TEXT]


@dataclass(frozen=True)
class Embeddings:
    embedder: str
    store: Store
    job: JobSettings
    settings: Settings
    progress: ProgressDisplay

    async def of(self, count: int, text_at: Callable[[int], str]) -> NDArray[np.float16]:
        """The texts are read a few at a time, and never held together."""
        with self.store.transaction() as connection:
            connection.execute(_TABLE)
        texts = map(text_at, range(count))
        keys = await asyncio.to_thread(lambda: [digest(self.embedder, text) for text in texts])
        missing = {key: place for place, key in enumerate(keys) if not self._stored(key)}
        if missing:
            await self._make(list(missing), lambda key: text_at(missing[key]))
        size = len(self._stored(keys[0]))
        vectors = np.empty((count, size // _STORED.itemsize), np.float16)
        for place, key in enumerate(keys):
            if len(blob := self._stored(key)) != size:
                raise BackendError(f"The embedder {self.embedder} gave vectors of two lengths.")
            vectors[place] = np.frombuffer(blob, _STORED)
        return vectors

    def _stored(self, key: str) -> bytes:
        with self.store.transaction() as connection:
            found = connection.execute("SELECT vector FROM embeddings WHERE key = ?", [key])
            return next((vector for (vector,) in found), b"")

    async def _make(self, keys: Sequence[str], text_of: Callable[[str], str]) -> None:
        self.progress.begin(status := RunStatus("embedding", len(keys), self.store.spending))
        chunks = (keys[start : start + CHUNK] for start in range(0, len(keys), CHUNK))

        async def work(embedder: Embedder) -> None:
            for chunk in chunks:
                vectors = await embedder.embed(list(map(text_of, chunk)))
                vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
                rows = zip(chunk, (own.tobytes() for own in vectors.astype(_STORED)), strict=True)
                with self.store.transaction() as connection:
                    connection.executemany("REPLACE INTO embeddings VALUES (?, ?)", rows)
                status.done += len(chunk)

        async with self._embedders(-(-len(keys) // CHUNK)) as embedders:
            try:
                with patiently():
                    async with asyncio.TaskGroup() as group:
                        for embedder in embedders:
                            group.create_task(work(embedder))
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None

    @asynccontextmanager
    async def _embedders(self, most: int) -> AsyncIterator[Sequence[Embedder]]:
        async with AsyncExitStack() as stack:
            embedders: Sequence[Embedder]
            if self.job.ray and not self.embedder.startswith(ON_THE_SERVER):
                with needs_extra("ray", "--ray"):
                    from coficot.batch.ray_workers import ray_embedders
                embedders = stack.enter_context(ray_embedders(self.job.ray, self.embedder, most))
            else:
                embedders = [open_embedder(self.embedder, self.settings.server)]
            for embedder in embedders:
                stack.push_async_callback(embedder.aclose)
            yield embedders
