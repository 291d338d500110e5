"""The embedded model with a probe attached, or recording what a probe is fitted on.

Each adds to the model's identity, because its stored samples hold more than a plain one's. So a
store never hands a probe the projections of another, or a sample that has none.
"""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

from coficot.backends.base import BeforeCall, Identity, unrecorded
from coficot.backends.local import LocalGenerator, LocalSettings, Projection
from coficot.backends.probe.file import Probe
from coficot.backends.probe.states import StateFolder
from coficot.errors import needs_extra
from coficot.records import Completion, Failure, Request

DEPTHS = (1 / 2, 2 / 3, 5 / 6)
"""Where the states are read, as shares of the model's layers: 12, 16 and 20 of 24."""


class ProbedGenerator(LocalGenerator):
    def __init__(self, model: str, settings: LocalSettings, probe: Probe) -> None:
        super().__init__(model, settings, probe.projection)
        self._digest = probe.digest

    async def open(self) -> Identity:
        return _with_settings(await super().open(), probe=self._digest)


class StateRecorder(LocalGenerator):
    """Saves a sample's hidden states before it yields it, so that none is stored without them."""

    def __init__(
        self, model: str, settings: LocalSettings, layers: tuple[int, ...], directory: Path
    ) -> None:
        super().__init__(model, settings, Projection(layers))
        self._layers = layers
        self._directory = directory

    @classmethod
    async def of(cls, model: str, settings: LocalSettings, directory: Path) -> "StateRecorder":
        try:
            depth = _depth(model, settings)
        except Exception:
            await LocalGenerator(model, settings).open()  # It fails too, and says why in words.
            raise
        layers = tuple(sorted({max(round(depth * share), 1) for share in DEPTHS}))
        return cls(model, settings, layers, directory)

    async def open(self) -> Identity:
        return _with_settings(await super().open(), states=list(self._layers))

    async def generate(
        self, requests: Sequence[Request], before_call: BeforeCall = unrecorded
    ) -> AsyncGenerator[Completion | Failure, None]:
        folder = StateFolder(self._directory, await self.open())
        async with aclosing(super().generate(requests, before_call)) as replies:
            async for reply in replies:
                if isinstance(reply, Completion) and not reply.probabilities:
                    states = self.take_states(reply.request)
                    if reply.request.role == "sampling":
                        await asyncio.to_thread(folder.save, reply, states)
                yield reply


def _depth(model: str, settings: LocalSettings) -> int:
    with needs_extra("local", "Running a model in process"):
        from transformers import AutoConfig

    config = AutoConfig.from_pretrained(
        Path(model).expanduser() if model.startswith("~") else model,
        revision=settings.for_model(model).revision,
        trust_remote_code=settings.trust_remote_code,
    )
    return int(config.get_text_config().num_hidden_layers)


def _with_settings(identity: Identity, **more: object) -> Identity:
    return replace(identity, settings={**identity.settings, **more})
