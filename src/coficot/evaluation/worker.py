"""Answering questions. A worker holds no store: it is given what is known, and reports the rest."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any, Protocol

from coficot.backends.base import Identity
from coficot.backends.prices import Prices
from coficot.backends.rewards import OutcomeModel, StepModel
from coficot.errors import BackendError, CoficotError
from coficot.evaluation.database import StoreError, pack
from coficot.evaluation.facts import Facts
from coficot.evaluation.plan import Arm, digest
from coficot.records import Event, Paid, Task
from coficot.solver.solver import Solver, lineup_of, prepare, settings_of

_ABOUT_THE_REQUEST = (400, 413, 422)


@dataclass(frozen=True, slots=True)
class Job:
    task: Task
    arms: Sequence[Arm]
    calls: dict[str, str]
    """Every reply that the store has for this question."""


@dataclass(frozen=True, slots=True)
class Replied:
    key: str
    reply: str


@dataclass(frozen=True, slots=True)
class Finished:
    arm: Arm
    facts: bytes | None = None
    trace: bytes | None = None
    complete: bool = False
    error: str | None = None
    backend_failed: bool = False
    """The trouble is the backend's, and the next question may well meet it too."""


Report = Callable[[Replied | Paid | Finished], None]


@dataclass(frozen=True, slots=True)
class Description:
    """All that shapes a worker's results."""

    version: str
    model: Identity
    other_models: Mapping[str, Identity]
    settings: Mapping[str, Mapping[str, Any]]
    """By label."""
    keys: Mapping[tuple[str, int], str]
    """By label and seed. A result is reused only under the same key."""
    warnings: Sequence[str]
    """What the user should hear before paying."""


class Worker(Protocol):
    async def describe(self, arms: Sequence[Arm], task: Task) -> Description: ...

    async def work(self, job: Job, report: Report) -> None: ...

    def halt(self) -> None:
        """Start no further paid call. Those in flight are still reported."""

    async def aclose(self) -> None: ...


class WorkerLost(CoficotError):
    """Its process died. It has been replaced, and what it had reported stands."""


class _Halted(Exception):
    """Not a `CoficotError`, which the method would take for a failed call and carry on."""


@dataclass
class _Calls:
    """One arm's view of a question's calls, as a `CallStore`."""

    known: dict[str, str]
    report: Report
    may_pay: Callable[[], bool]
    missing: set[str] = field(default_factory=set)
    halted: bool = False

    async def get(self, keys: Sequence[str]) -> Sequence[str | None]:
        new = {key for key in keys if key not in self.known}
        if new and not self.may_pay():
            self.halted = True
            raise _Halted
        self.missing |= new
        return [self.known.get(key) for key in keys]

    async def put(self, key: str, value: str) -> None:
        self.known[key] = value
        self.missing.discard(key)
        self.report(Replied(key, value))

    def listen(self, event: Event) -> None:
        # The meter takes a halted wave for one that was sent and lost.
        if isinstance(event, Paid) and not self.halted:
            self.report(event)


class LocalWorker:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._solver = Solver(**settings)
        self._halted = False

    async def describe(self, arms: Sequence[Arm], task: Task) -> Description:
        """Rehearses each strategy up to its first call, so that any fault shows before paying."""
        lineup = lineup_of(self._solver)
        others: dict[str, Identity] = {}
        shown, keys, warnings = {}, {}, []
        model, release = await lineup.writer.open(), version("coficot")
        for arm in arms:
            question = prepare(self._solver, task, dict(arm.changes), _Calls({}, print, _never))
            with suppress(_Halted):
                await question.answer()
            if warning := question.probe_warning(model):
                warnings.append(warning)
            method, scorers = lineup.cast(question.settings.method)
            used, prices = await self._other_models(scorers)
            others |= used
            shown[arm.label] = {
                **method.model_dump(mode="json", exclude={"seed"}),
                **question.settings.budget.model_dump(exclude_none=True),
                **{str(slot): name for slot, name in scorers.items()},
                **prices,
            }
            models = {n: (m.model, m.revision, m.settings) for n, m in {"": model, **used}.items()}
            keys[arm.label, arm.seed] = digest(release, models, shown[arm.label], arm.seed)
        return Description(release, model, others, shown, keys, warnings)

    async def work(self, job: Job, report: Report) -> None:
        """The arms take turns, so that no two of them pay for the same missing call."""
        with suppress(_Halted):
            for arm in job.arms:
                calls = _Calls(job.calls, report, lambda: not self._halted)
                report(await self._answer(job.task, arm, calls))

    def halt(self) -> None:
        self._halted = True

    async def aclose(self) -> None:
        await self._solver.aclose()

    async def _answer(self, task: Task, arm: Arm, calls: _Calls) -> Finished:
        try:
            trace = await prepare(self._solver, task, dict(arm.changes), calls).answer(calls.listen)
            facts, packed = pack(Facts.of(trace)), pack(trace)
        except (StoreError, _Halted):
            raise
        except CoficotError as error:
            general = isinstance(error, BackendError) and error.status not in _ABOUT_THE_REQUEST
            return Finished(arm, error=str(error), backend_failed=general)
        except Exception as error:
            # One odd question must not stop all those after it. The message might quote a key.
            bug = f"coficot itself failed ({type(error).__name__}); `coficot solve` shows where."
            return Finished(arm, error=bug)
        # A scorer or the triage may have abstained for a failed call, which a trace only notes.
        complete = not trace.failed_chains and (trace.stop == "budget" or not calls.missing)
        return Finished(arm, facts, packed, complete)

    async def _other_models(
        self, scorers: Mapping[Any, str]
    ) -> tuple[dict[str, Identity], dict[str, float]]:
        lineup, used = lineup_of(self._solver), {}
        prices = _prices("", settings_of(self._solver).prices)
        judges = "self" in scorers.values() and lineup.judge is not lineup.writer
        for name, other in {"judge": judges and lineup.judge, "escalate": lineup.stronger}.items():
            if other:
                used[name] = await other.open()
                prices |= _prices(f"{name}.", other.prices)
        for slot, name in scorers.items():
            scorer = lineup.scorers.get(slot)
            if name != "self" and isinstance(scorer, OutcomeModel | StepModel):
                used[slot] = await scorer.open()
        return used, prices


def _prices(prefix: str, prices: Prices) -> dict[str, float]:
    given = prices.model_dump(include=set(Prices.model_fields), exclude_none=True)
    return {prefix + name: price for name, price in given.items()}


def _never() -> bool:
    return False
