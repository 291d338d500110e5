"""What the page may ask for. Each is a POST to `/api/NAME`, and its body is one of these."""

from functools import partial
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from coficot.errors import InputError
from coficot.jobs.corrections import Step
from coficot.jobs.summary import TableSummary
from coficot.labelling import views
from coficot.labelling.finding import Filters
from coficot.labelling.session import Session, Tab
from coficot.labelling.views import Json
from coficot.report.terminal.table_run import outcome_lines

RowNumber = Annotated[int, Field(ge=1)]


class Action(BaseModel):
    async def do(self, session: Session) -> Json:
        return {"status": views.status(session)}


class Show(Action):
    """A row, or else the tab's next."""

    tab: Tab
    row: RowNumber | None = None

    async def do(self, session: Session) -> Json:
        if self.row is None:
            return views.screen(session, self.tab, await session.next_row(self.tab))
        if not any(session.rows.contents[self.row - 1 : self.row]):
            raise InputError(f"The table has no row {self.row:,} with anything to ask about.")
        return views.screen(session, self.tab, self.row - 1)


class Decide(Show):
    rows: list[RowNumber] = Field(min_length=1, max_length=100)
    answer: str | None
    step: Step
    id: str = Field(min_length=1, max_length=64)
    """By which the tab can undo it."""

    async def do(self, session: Session) -> Json:
        await session.decide([row - 1 for row in self.rows], self.answer, self.step, self.id)
        return await super().do(session)


class Undo(Action):
    id: str | None = None

    async def do(self, session: Session) -> Json:
        if (undone := await session.undo(self.id)) is None:
            raise InputError("There is nothing to undo.")
        index, step = undone
        tab: Tab = "review" if step == "skip" else step
        return views.screen(session, tab, index) | {"tab": tab}


class Relabel(Show):
    was: str | None
    name: str
    meaning: str

    async def do(self, session: Session) -> Json:
        await session.relabel(self.was, self.name, self.meaning)
        return await super().do(session)


class Answer(Action):
    """The only way to a model."""

    by: Literal["model", "trial", "learner"]

    async def do(self, session: Session) -> Json:
        own = session.answering
        if self.by == "learner":
            own.start(partial(own.by_learner, session.teacher))
        else:
            own.start(own.by_model if self.by == "model" else own.measure)
        return await super().do(session)


class Stop(Action):
    async def do(self, session: Session) -> Json:
        await session.answering.activity.stop()
        return await super().do(session)


class Audit(Show):
    limit: float | None = Field(gt=0, lt=1)

    async def do(self, session: Session) -> Json:
        await session.auditing.start(self.limit)
        return await super().do(session)


class Find(Action, Filters):
    async def do(self, session: Session) -> Json:
        screen = views.screen(session, "review", None)
        return screen | {"found": await views.found(session, self)}


class Write(Action):
    async def do(self, session: Session) -> Json:
        summary = (await session.write()).figures
        assert isinstance(summary, TableSummary)
        lines = [*outcome_lines(summary)]
        if not summary.promise:  # The command line's advice names flags.
            lines = [lines[0], "No error rate is promised until an audit passes."]
        return {"written": summary.out, "lines": lines, "notes": summary.notes}


ACTIONS: dict[str, type[Action]] = {
    "status": Action,
    **{
        own.__name__.lower(): own
        for own in (Show, Decide, Undo, Relabel, Answer, Stop, Audit, Find, Write)
    },
}
