"""The two ways in which a large table asks the model: one call, and then perhaps its strategy."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from coficot.audit.likeness import is_plainly_more
from coficot.jobs.asking import Asking
from coficot.jobs.predictions import Prediction
from coficot.jobs.rows import JobRow
from coficot.jobs.run import JobRun
from coficot.jobs.teaching import Teaching
from coficot.records import NONE_OF_THESE, Task

ONE_CALL = {"direct": True, "k": 1, "temperature": 0}
LEAST_TRIAL, MOST_TRIAL = 20, 60
ROWS_PER_TRIAL_ROW = 50
LEAST_ROWS_FOR_TRIAL = 500
"""With fewer, a trial would cost much of what it could save."""
TRIAL_Z = 1.5
LEAST_SPLIT = 0.03

_STRATEGY_SETTINGS = {"strategy", "direct_first", "panel", "members", "stopping", "swap"}
# Format 1. A wave is recorded before it is asked, so that an interrupted run takes the same course.
_TABLE = """
CREATE TABLE IF NOT EXISTS planned (arm TEXT, row TEXT, PRIMARY KEY (arm, row)) WITHOUT ROWID
"""


def starts_with_one_call(run: JobRun) -> bool:
    """Not where the user chose how to ask, nor where a check is there to be passed."""
    settings = run.settings
    is_chosen = settings.given.keys() & _STRATEGY_SETTINGS or settings.given.get("direct") is False
    return bool(settings.answer.declared) and not (is_chosen or settings.reads_rows)


@dataclass(frozen=True)
class Trial:
    """What the strategy made of rows that had had one call."""

    agreement: float | None = None
    """About how often one call gives the strategy's answer."""
    helps: bool = False


@dataclass
class ModelStages:
    run: JobRun
    teaching: Teaching
    has_one_call: bool
    task_of: Callable[[int, bool], Task] | None = None
    """Of a position, and whether it may have a shortlist."""
    first: dict[int, Prediction] = field(default_factory=dict)
    """By position, for each row that has been asked about."""

    async def resume(self) -> None:
        """Takes up every row that an earlier run asked about, or was about to."""
        asker = self.run.asker
        with asker.store.transaction() as connection:
            connection.execute(_TABLE)
            found = connection.execute("SELECT row FROM planned WHERE arm = ?", [self._arm])
            planned = {key for (key,) in found}
        earlier, asked_whole = [], []
        for position in range(len(self.teaching.indices)):
            if (row := self.teaching.row(position)).key in planned:
                earlier.append(position)
            elif asker.prediction(row, self.run.first_asking).trace_key:
                asked_whole.append(position)  # While the table was small.
        self.first |= await self.by_strategy("asking", self._if_fair(asked_whole), insists=True)
        await self.ask("asking", self._if_fair(earlier))

    def _if_fair(self, positions: Sequence[int]) -> Sequence[int]:
        """None, if they favour the audit's rows, as after a run on those alone. The audit would
        then grade the model's answers, while the other rows got the learner's."""
        teaching, table = self.teaching, self.run.table
        if not (positions and table.held_out):
            return positions
        is_asked = np.isin(unknown := teaching.unknown, positions)
        audits = np.array([teaching.row(at).content_id in table.held_out for at in unknown], bool)
        return () if is_plainly_more(is_asked[audits], is_asked[~audits], 0) else positions

    async def ask(self, name: str, positions: Iterable[int]) -> None:
        wanted = [int(position) for position in positions if position not in self.first]
        with self.run.asker.store.transaction() as connection:
            rows = ((self._arm, self.teaching.row(at).key) for at in wanted)
            connection.executemany("INSERT OR IGNORE INTO planned VALUES (?, ?)", rows)
        if self.has_one_call:
            how = Asking(ONE_CALL, escalates=False, insists=False)
            said = await self._asked(name, wanted, how, shortlist=True)
            if NONE_OF_THESE not in (self.run.settings.answer.labels or ()):
                unlisted = [at for at, own in said.items() if own.answer == NONE_OF_THESE]
                again = await self._asked("all labels", unlisted, replace(how, name="all labels"))
                said |= {at: after(said[at], own) for at, own in again.items()}
            self.first |= {at: replace(own, stage="one_call") for at, own in said.items()}
        else:
            self.first |= await self.by_strategy(name, wanted, insists=True)

    async def by_strategy(
        self, name: str, positions: Sequence[int], insists: bool = False
    ) -> dict[int, Prediction]:
        return await self._asked(name, positions, replace(self.run.first_asking, insists=insists))

    async def trial(self, known: Sequence[int]) -> Trial:
        """On `known` rows, which can be graded, or else on random ones."""
        open_rows = len(self.teaching.unknown)
        if not self.has_one_call or open_rows < LEAST_ROWS_FOR_TRIAL:
            return Trial()
        size = min(max(open_rows // ROWS_PER_TRIAL_ROW, LEAST_TRIAL), MOST_TRIAL)
        pool = [at for at in known or sorted(self.first) if self.has_had_one_call(at)]
        trial = await self.compare(pool[:size], bool(known))
        # Known answers may need more rows to show whether the changes are for the better.
        if known and not trial.helps and (trial.agreement or 1) < self._settled:
            return await self.compare(pool[: 3 * size], True)
        return trial

    async def compare(self, positions: Sequence[int], are_known: bool) -> Trial:
        changed, split, wrong, gain = [], [], [], []
        for position, second in (await self.by_strategy("trial", positions)).items():
            if second.answer is None:
                continue
            row, first = self.teaching.row(position), self.first[position]
            agree, truth = self.run.grader(row).agree, self.teaching.known.get(position)
            changed.append(not await agree(first.answer, second.answer))
            split.append(second.review or changed[-1])
            wrong.append(not await agree(first.answer, truth))
            gain.append(await agree(second.answer, truth) - (not wrong[-1]))
        if not changed:
            return Trial()
        agreement = 1 - (sum(changed) + 0.5) / (len(changed) + 1)
        if are_known:
            fixes = sum(gain) > TRIAL_Z * math.sqrt(sum(map(abs, gain)))
            return Trial(agreement, fixes or _go_together(split, wrong))
        # A promise lives on the ranking of errors, so it needs less to pay for one.
        ranks = self.run.job.wants_promise and sum(split) > LEAST_SPLIT * len(split)
        return Trial(agreement, ranks or agreement < self._settled)

    def has_had_one_call(self, position: int) -> bool:
        """And nothing more."""
        own = self.first.get(position)
        return own is not None and own.stage == "one_call" and own.answer is not None

    def with_trial(self, position: int) -> Prediction:
        """Its first prediction, with all that was paid for the row."""
        own = self.first[position]
        if own.stage != "one_call":
            return own
        tried = self.run.asker.prediction(self.teaching.row(position), self.run.first_asking)
        return after(tried, own)

    @property
    def _arm(self) -> str:
        return self.run.asker.variant_key + self.run.asker.apart

    @property
    def _settled(self) -> float:
        return self.run.settings.method.settled_confidence

    async def _asked(
        self, name: str, positions: Sequence[int], how: Asking, shortlist: bool = False
    ) -> dict[int, Prediction]:
        def task(row: JobRow) -> Task:
            assert self.task_of
            return self.task_of(int(self.teaching.positions[row.index]), shortlist)

        asker, how = self.run.asker, replace(how, task_of=task if self.task_of else None)
        await asker.ask(name, map(self.teaching.row, positions), how)
        return {at: asker.prediction(self.teaching.row(at), how) for at in positions}


def after(earlier: Prediction | None, later: Prediction) -> Prediction:
    """The later, with the cost of both."""
    if earlier is None or earlier.tokens is None:
        return later
    cost = None if earlier.cost is None else earlier.cost + (later.cost or 0)
    return replace(later, tokens=earlier.tokens + (later.tokens or 0), cost=cost)


def _go_together(split: Sequence[bool], wrong: Sequence[bool]) -> bool:
    """Whether split votes mark the errors, by the test of a correlation at z = 3."""
    n, splits, errors = len(split), sum(split), sum(wrong)
    both = sum(a and b for a, b in zip(split, wrong, strict=True))
    spread = splits * (n - splits) * errors * (n - errors)
    return n * both - splits * errors > 3 * math.sqrt(spread / n)
