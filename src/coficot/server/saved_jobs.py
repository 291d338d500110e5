"""A profile that answers with a saved job. A row that its learner takes costs no call."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
from pydantic_core import to_jsonable_python

from coficot.audit.likeness import is_plainly_more
from coficot.audit.sample import Floats
from coficot.backends.embedding import open_embedder
from coficot.jobs.asking import Asking
from coficot.jobs.draw import text_of_row
from coficot.jobs.embeddings import text_to_embed
from coficot.jobs.job_file import check_settings
from coficot.jobs.new_rows import PLAINLY, changed, judged, promise_of
from coficot.jobs.predictions import Prediction
from coficot.jobs.prompt import RowPrompt
from coficot.jobs.rows import JobRow
from coficot.jobs.saved_job import SavedJob
from coficot.jobs.stream import as_trace
from coficot.records import Trace
from coficot.server.errors import for_clients, unsupported
from coficot.server.responder import Responder, choice_of
from coficot.server.vote import Vote
from coficot.solver.question_runner import QuestionRunner
from coficot.solver.settings import Settings
from coficot.solver.task_validation import as_task
from coficot.tables import Row

RECENT_ROWS = 50
"""Of each caller's, which are its batch."""


class ServedJob:
    def __init__(self, folder: Path, prompt: RowPrompt, settings: Settings) -> None:
        self.saved, self.prompt, self.settings = SavedJob.load(folder), prompt, settings
        check_settings(self.saved.record, prompt.template, settings)
        name = self.saved.record.stages.embedder
        self._embedder = open_embedder(name, settings.server) if name else None
        self._recent = defaultdict[object, deque[bool]](lambda: deque(maxlen=RECENT_ROWS))

    async def vectors(self, row: JobRow) -> Floats | None:
        """Rounded as a store rounds them, so that a file gets the same answers."""
        if self._embedder is None:
            return None
        vectors = await self._embedder.embed([text_to_embed(row.texts.values())])
        return np.asarray(vectors / max(float(np.linalg.norm(vectors)), 1e-12), np.float16)

    def likeness(self, row: JobRow, caller: object) -> tuple[bool, str | None]:
        """Whether the row is unlike the job's own, and how the caller's rows have drifted."""
        words, recent = self.saved.words, self._recent[caller]
        recent.append(bool(words.is_unlike(np.array(words.novelty(text_of_row(row))))))
        drifted = is_plainly_more(np.array(recent), words.is_unlike(words.novelties), PLAINLY)
        why = "many of your latest rows are unlike those that were audited"
        return recent[-1], why if drifted else None

    async def aclose(self) -> None:
        if self._embedder:
            await self._embedder.aclose()


@dataclass(frozen=True)
class JobVote(Vote):
    """Only the user's last message counts, since anything else would make it another job."""

    job: ServedJob
    _details: dict[str, object] = field(default_factory=dict)

    async def run(self) -> Trace:
        job, context, traces = self.job, self.context, list[Trace]()
        if self.route.format or "tools" in self.request.sampling.extra:
            raise unsupported("response_format", "this model's saved job decides its reply")
        assert self.route.task
        texts = job.prompt.texts(Row("The user's message", self.route.task.row))
        row = JobRow(0, as_task(job.prompt.task(texts, self.route.task.row)), texts=texts)
        context.ledger.budget = self.settings.budget

        async def one(own: JobRow, how: Asking) -> Prediction:
            assert own.task
            task, settings = how.task_of(own) if how.task_of else own.task, job.settings
            question = QuestionRunner(task, settings.override(how.changes), self.models)
            traces.append(await replace(question, escalates=how.escalates).answer(context.ledger))
            return Prediction.of(traces[-1], "")

        async def ask(rows: Sequence[JobRow], how: Asking) -> list[Prediction]:
            return [await one(own, how) for own in rows]

        vectors = await job.vectors(row)
        (own,) = await self.aside(lambda: job.saved.answer([row], vectors, job.settings, ask))
        is_unlike, drift = job.likeness(row, context.caller.name)
        promise = promise_of(job.saved, changed(job.saved, self.model, job.settings) or drift)
        own = judged(own, promise, is_unlike)
        trace = as_trace(row, own, traces[-1] if traces else None, job.settings)
        notes = dict.fromkeys(map(for_clients, (*trace.notes, *own.notes)))
        context.trace = replace(trace, result=None, notes=tuple(notes))
        context.outcome |= {
            "samples": sum(len(each.chains) for each in traces),
            "unsettled": own.review,
            "overruled": False,
            "full_vote_tokens_estimate": context.usage.total_tokens,
        }
        self._details.update(
            status=own.status,
            review=own.review,
            runner_up=own.runner_up,
            promise=promise and asdict(promise),
        )
        return context.trace

    async def send(self, trace: Trace, responder: Responder, **more: object) -> None:
        details = {
            "answer": trace.answer,
            "value": to_jsonable_python(trace.value, by_alias=True),
            "fields": [asdict(own) for own in trace.fields],
            "confidence": trace.confidence,
            "notes": [*self.context.notes, *trace.notes],
        }
        choice = choice_of(trace.answer, truncated=False)
        await responder.send_choices(self.model, [choice], details | self._details | more)
