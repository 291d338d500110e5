"""Embeddings from the server's /v1/embeddings."""

import asyncio
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, FiniteFloat

from coficot.backends.remote.connection import Connection
from coficot.backends.remote.discovery import discover
from coficot.backends.remote.errors import HttpError
from coficot.backends.remote.settings import ServerSettings
from coficot.backends.retry import retried_call
from coficot.errors import BackendError, InputError
from coficot.records import estimate_tokens

BATCH = 32
"""The most that Text Embeddings Inference takes by default."""
MOST_BYTES = 1000
"""Of a text, since many embedders refuse more than 512 tokens."""


class _Vector(BaseModel):
    index: int = 0
    embedding: list[FiniteFloat]


class _Reply(BaseModel):
    data: list[_Vector]


class RemoteEmbedder:
    def __init__(self, model: str, settings: ServerSettings) -> None:
        if settings.base_url is None:
            raise InputError(f"The embedder server:{model} needs a server; pass --base-url.")
        self._model, self._retries = model, settings.retries
        self._connection = Connection(settings, settings.base_url)
        self._is_found = False

    async def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        if not self._is_found:
            await discover(self._connection, self._model, self._retries)
            self._is_found = True
        cut = [text.encode()[:MOST_BYTES].decode(errors="ignore") for text in texts]
        try:
            async with asyncio.TaskGroup() as group:
                starts = range(0, len(cut), BATCH)
                calls = [group.create_task(self._call(cut[at : at + BATCH])) for at in starts]
            return np.concatenate([call.result() for call in calls])
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def aclose(self) -> None:
        await self._connection.aclose()

    async def _call(self, texts: Sequence[str]) -> NDArray[np.float32]:
        connection = self._connection

        async def attempt() -> str:
            body = {"model": self._model, "input": texts}
            async with connection.slot(body) as turn:
                turn.tokens = sum(map(estimate_tokens, texts))
                return await connection.call(f"{connection.root}/embeddings", body)

        def retry_after(error: Exception) -> float | None:
            return error.retry_after if isinstance(error, HttpError) else None

        try:
            text = await retried_call(attempt, self._retries, retry_after, connection.explain)
            data = sorted(_Reply.model_validate_json(text).data, key=lambda own: own.index)
            vectors = [own.embedding for own, _ in zip(data, texts, strict=True)]
            return np.array(vectors, np.float32)
        except HttpError as error:
            raise connection.explain(error) from None
        except ValueError:
            raise BackendError(
                f"{connection.name} did not send an embedding for each text; check that "
                f"{self._model} is an embedding model."
            ) from None
