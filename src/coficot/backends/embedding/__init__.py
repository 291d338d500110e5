"""Sentence embeddings, from a model in this process or from the server. Neither needs torch."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from coficot.backends.embedding.local import LocalEmbedder, default_for
from coficot.backends.embedding.remote import RemoteEmbedder
from coficot.backends.remote.settings import ServerSettings

ON_THE_SERVER = "server:"


class Embedder(Protocol):
    async def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """A row for each text. A failure is a `CoficotError`."""

    async def aclose(self) -> None: ...


def open_embedder(name: str, server: ServerSettings) -> Embedder:
    """`name` is a folder, a model on the Hub with perhaps `@revision`, or `server:MODEL`."""
    if name.startswith(ON_THE_SERVER):
        return RemoteEmbedder(name.removeprefix(ON_THE_SERVER), server)
    return LocalEmbedder(name)


__all__ = ["ON_THE_SERVER", "Embedder", "default_for", "open_embedder"]
