"""A generator, with what is needed to wrap it for one question."""

from collections.abc import Sequence
from dataclasses import dataclass

from coficot.backends.base import Identity
from coficot.backends.budget import Budgeted, Purse
from coficot.backends.cache import Cached, CallStore
from coficot.backends.local import DEFAULT_MODEL, LocalGenerator, LocalSettings
from coficot.backends.meter import Checked, Meter, Metered
from coficot.backends.prices import Prices
from coficot.backends.probe import Probe, ProbedGenerator
from coficot.backends.remote import RemoteGenerator, ServerSettings
from coficot.backends.retry import Retrying
from coficot.method.protocols import Generator


@dataclass(frozen=True)
class LanguageModel:
    generator: Generator
    server: ServerSettings
    prices: Prices

    @classmethod
    def named(
        cls,
        name: str | None,
        server: ServerSettings,
        local: LocalSettings,
        prices: Prices,
        probe: Probe | None = None,
    ) -> "LanguageModel":
        if server.base_url:
            return cls(RemoteGenerator(name, server), server, prices)
        name = name or DEFAULT_MODEL
        if probe and probe.scope.model == name:
            return cls(ProbedGenerator(name, local, probe), server, prices)
        return cls(LocalGenerator(name, local), server, prices)

    @property
    def is_embedded(self) -> bool:
        return isinstance(self.generator, LocalGenerator)

    @property
    def notes(self) -> Sequence[str]:
        return self.generator.notes if isinstance(self.generator, RemoteGenerator) else ()

    async def open(self) -> Identity:
        if isinstance(self.generator, LocalGenerator | RemoteGenerator):
            return await self.generator.open()
        return Identity(type(self.generator).__name__)

    async def aclose(self) -> None:
        if isinstance(self.generator, LocalGenerator | RemoteGenerator):
            await self.generator.aclose()

    async def wrapped(self, meter: Meter, purse: Purse, store: CallStore | None) -> Generator:
        """From the outside in: accounting, retries, budget, store. Each retry is reserved anew."""
        generator = self.generator
        if not isinstance(generator, LocalGenerator | RemoteGenerator):
            generator = Checked(generator)
        if store is not None:
            generator = Cached(generator, store, await self.open())
        if not purse.is_bottomless:
            generator = Budgeted(generator, purse, self.prices, self.server.extra_body)
        return Metered(Retrying(generator, self.server.retries), meter, self.prices)
