"""One question: wiring an attempt to the live models, running it, and adding up its bill."""

import asyncio
import time
from dataclasses import dataclass, replace
from typing import Any

from coficot.answers import AnswerReader, infer_kind
from coficot.answers.reader import Extractor
from coficot.backends.base import Identity
from coficot.backends.budget import Purse
from coficot.backends.cache import CallStore
from coficot.backends.meter import Meter
from coficot.backends.rewards import OutcomeModel, StepModel
from coficot.backends.scoring import Guarded
from coficot.errors import InputError
from coficot.method import pipeline
from coficot.method.attempt import Attempt
from coficot.method.confidence import TokenConfidence
from coficot.method.outcome import conclude
from coficot.method.probe import ProbeScorer
from coficot.method.requests import Asker
from coficot.method.settings import Method
from coficot.method.verifier import CritiqueVerifier, LogitVerifier
from coficot.records import Bill, Listener, StopReason, Task, Trace
from coficot.solver.lineup import Lineup, Slot
from coficot.solver.models import BUILT_IN_SCORERS
from coficot.solver.settings import PER_QUESTION, Settings


@dataclass(frozen=True)
class Question:
    task: Task
    settings: Settings
    lineup: Lineup
    extract: Extractor | None = None
    store: CallStore | None = None

    async def answer(self, listener: Listener | None = None) -> Trace:
        meter, purse = Meter(listener or (lambda event: None)), Purse(self.settings.budget)
        identity = await self.lineup.writer.open()
        probe_off = self.probe_warning(identity)
        method, scorer_names = self.lineup.cast(self.settings.method, probe_fits=not probe_off)
        attempt = await self._attempt(self._limited(method), scorer_names, meter, purse)
        if probe_off:
            attempt.note(probe_off)

        started = time.monotonic()
        stop = await self._run(attempt)
        seconds = time.monotonic() - started
        if _repaired_unproven(attempt, scorer_names.get("prm")):
            attempt.note(
                f"Repair with `{scorer_names['prm']}` is not shown to beat a fresh chain; "
                "`coficot eval --preset control` measures it on your model."
            )
        if purse.refused:
            stop = "budget"
            attempt.note(str(purse.refused))
        for model in filter(None, (self.lineup.writer, self.lineup.judge, self.lineup.stronger)):
            for note in model.notes:
                attempt.note(note)

        shown: dict[str, Any] = {"model": identity.model}
        shown.update([*scorer_names.items(), *self._changes(attempt.method).items()])
        usage, charged = Bill.of(meter.paid.roles), Bill.of(meter.charged.roles)
        return replace(
            conclude(attempt, stop, usage, charged, shown),
            cost=meter.paid.cost,
            charged_cost=meter.charged.cost,
            seconds=seconds,
            charged_seconds=seconds + meter.saved_seconds,
        )

    def probe_warning(self, identity: Identity) -> str | None:
        mismatch = self._probe_mismatch(identity)
        return mismatch and f"The probe is switched off: {mismatch}."

    def _probe_mismatch(self, identity: Identity) -> str | None:
        """Why the probe cannot score this question, if the strategy would have it do so."""
        method, probe = self.settings.method, self.lineup.probe
        if "probe" not in self.lineup.cast(method)[1].values():
            return None
        if probe:
            return probe.scope.mismatch(identity, self.asker(method))
        return "it reads only the embedded model" if self.settings.models.probe else None

    def asker(self, method: Method) -> Asker:
        task = self.task
        return Asker(task, method, task.kind or method.kind or infer_kind(task.question))

    async def _run(self, attempt: Attempt) -> StopReason:
        limit = self.settings.budget.budget_seconds
        if limit is None:
            return await pipeline.run(attempt)
        attempt.deadline = time.monotonic() + limit
        try:
            async with asyncio.timeout(limit) as timer:
                return await pipeline.run(attempt)
        except TimeoutError:
            if not timer.expired():
                raise
        attempt.note(f"Stopped by budget_seconds = {limit:g}.")
        return "budget"

    async def _attempt(
        self, method: Method, scorer_names: dict[Slot, str], meter: Meter, purse: Purse
    ) -> Attempt:
        lineup, store, asker = self.lineup, self.store, self.asker(method)
        scorers = {
            slot: await self.scorer(slot, name, asker, meter, purse)
            for slot, name in scorer_names.items()
        }
        return Attempt(
            asker,
            AnswerReader(asker.kind, self.task.question, self.extract or method.answer_pattern),
            await lineup.writer.wrapped(meter, purse, store),
            scorers.get("orm"),
            scorers.get("prm"),
            await lineup.stronger.wrapped(meter, purse, store) if lineup.stronger else None,
            meter.emit,
            prompt_price=self.settings.prices.prompt_price,
        )

    async def scorer(self, slot: Slot, name: str, asker: Asker, meter: Meter, purse: Purse) -> Any:
        lineup = self.lineup
        if name == "confidence":
            return TokenConfidence()
        if name == "self":
            await lineup.judge.open()
            verifier = LogitVerifier if lineup.judge.is_embedded else CritiqueVerifier
            return verifier(await lineup.judge.wrapped(meter, purse, self.store), asker)
        if name == "probe":
            if lineup.probe is None:
                raise InputError(
                    "There is no probe for this model; for an embedded one, fit one with "
                    f"`coficot calibrate` and set `probe` to its file, or choose another `{slot}`."
                )
            return ProbeScorer(lineup.probe.bias)
        scorer = lineup.scorers[slot]
        identity = await scorer.open() if isinstance(scorer, OutcomeModel | StepModel) else None
        return Guarded(scorer, name, meter, purse, identity, self.store)

    def _limited(self, method: Method) -> Method:
        limit = method.max_tokens or self.settings.budget.chain_limit(self.settings.prices)
        return (
            method
            if limit == method.max_tokens
            else method.model_copy(update={"max_tokens": limit})
        )

    def _changes(self, method: Method) -> dict[str, Any]:
        """What the user set, and the token limit that a budget implied."""
        given = {*self.settings.given.keys() & PER_QUESTION, "k", "seed", "max_tokens"} - {
            "strategy"
        }
        return {
            **method.model_dump(mode="json", include=given, exclude_none=True),
            **self.settings.budget.model_dump(exclude_none=True),
        }


def _repaired_unproven(attempt: Attempt, prm: str | None) -> bool:
    """Whether a strategy that follows the evidence was made to repair without any."""
    method = attempt.method
    repaired = method.refine == "repair" and any(c.origin for c in attempt.chains.values())
    return repaired and not method.repair_by_default and prm in BUILT_IN_SCORERS
