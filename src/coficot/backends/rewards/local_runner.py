"""Running a reward model in this process, off the event loop."""

import asyncio
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from coficot.backends.concurrency import Once
from coficot.backends.local import LocalSettings
from coficot.backends.local.threads import in_background
from coficot.backends.rewards.checkpoint import Checkpoint
from coficot.backends.rewards.encoding import EncodedChain
from coficot.backends.rewards.scorers import ChainLogits, RunnerInfo
from coficot.records import Usage

if TYPE_CHECKING:
    from coficot.backends.rewards.network import RewardNetwork


class LocalRunner:
    extra = "local"

    def __init__(self, settings: LocalSettings) -> None:
        self._settings = settings
        self._network: Once[RewardNetwork] = Once()

    async def open(self, checkpoint: Checkpoint) -> RunnerInfo:
        await self._loaded(checkpoint)
        return RunnerInfo(checkpoint.context)

    async def read(
        self, checkpoint: Checkpoint, inputs: Sequence[EncodedChain]
    ) -> list[ChainLogits]:
        network = await self._loaded(checkpoint)
        abandoned = threading.Event()
        try:
            rows = await asyncio.wrap_future(in_background(lambda: network.read(inputs, abandoned)))
        finally:
            abandoned.set()
        return [
            ChainLogits(logits, Usage(prompt_tokens=len(encoded.ids), calls=1))
            for encoded, logits in zip(inputs, rows, strict=True)
        ]

    async def aclose(self) -> None:
        self._network = Once()

    async def _loaded(self, checkpoint: Checkpoint) -> "RewardNetwork":
        def load() -> "RewardNetwork":
            from coficot.backends.rewards.network import RewardNetwork

            return RewardNetwork(checkpoint, self._settings)

        return await self._network.get_from_thread(lambda: in_background(load))
