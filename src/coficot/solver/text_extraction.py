"""One question as several askings of `method.extraction`, which end in one trace."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from coficot.answers.declared import Schema
from coficot.answers.declared.field_votes import is_under
from coficot.answers.declared.json_values import Shape
from coficot.method.checking import Checker
from coficot.method.extraction import Asking, Extraction
from coficot.method.extraction.passages import Document, size
from coficot.method.extraction.schema_parts import field_names
from coficot.method.prompts import extended
from coficot.method.state import position
from coficot.records import Answer, Round, Task, Trace, Vote
from coficot.solver.settings import Settings

LONG_DOCUMENT = 6000
"""Characters. A shorter text is read whole."""
MOST_READ = 0.15
"""On contracts, reading on cost over four times as much, and was less accurate."""
MOST_SAMPLES_OF_A_PART = 3
"""While some of the text is unread, a dispute is better met with that than with another wave.
So they are drawn in one, which pays for the excerpt once."""

_FORMATS = {
    "response_format",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "guided_json",
    "json_schema",
    "structured_outputs",
}


@dataclass
class TextExtraction:
    task: Task
    settings: Settings
    schema: Schema
    checker: Checker
    solve: Callable[[Task, Settings], Awaitable[Trace]]
    traces: list[Trace] = field(default_factory=list)
    started: float = field(default_factory=time.monotonic)

    async def answer(self, is_too_long: bool = False) -> Trace:
        document, own = Document(self.task.question, self.task.text_spans), self.settings.answer
        is_long = is_too_long or size(document.parts) > LONG_DOCUMENT
        extraction = Extraction(
            self.schema,
            document,
            self._ask,
            in_passages=bool(document.passages)
            and (is_long if own.passages is None else own.passages),
            least_confidence=self.settings.method.settled_confidence,
            vote_on=own.vote_on,
            most_read=own.most_read or (MOST_READ if own.evidence else 1.0),
            gives_feedback=self.settings.checks.on_rejection != "resample",
        )
        await extraction.run()
        return await self._trace(extraction)

    async def _ask(self, asking: Asking) -> Trace | None:
        settings, task, method = self.settings, self.task, self.settings.method
        names = field_names(asking.schema)
        changes: dict[str, Any] = {
            "schema": asking.schema,
            "vote_on": [p for p in settings.answer.vote_on if names == [""] or is_under(p, names)],
            "seed": method.seed + asking.attempt,
            "direct": settings.answer.direct or task.fixed_format,
        }
        if not asking.is_whole:
            changes |= {"check": None, "compare": None}
        if asking.has_more_to_read:
            changes["k"] = min(method.k, MOST_SAMPLES_OF_A_PART)
            changes |= {"strategy": "vote"} if method.strategy == "adaptive" else {}
        if self.traces and (seconds := settings.budget.budget_seconds):
            changes["budget_seconds"] = seconds - (time.monotonic() - self.started)
        if changes.get("budget_seconds", 1) <= 0 or any(t.stop == "budget" for t in self.traces):
            return None
        # The request's own format would hold the reply to the whole object.
        extra = {name: own for name, own in task.sampling.extra.items() if name not in _FORMATS}
        part = replace(
            task,
            messages=extended(task.messages, asking.question + asking.schema.closing, instead=True),
            sampling=replace(task.sampling, extra=extra),
            fixed_format=False,
            examples=task.examples if asking.is_whole else (),
        )
        trace = await self.solve(part, settings.override(changes))
        if "strategy" in changes:
            notes = tuple(own for own in trace.notes if not own.startswith("The strategy vote"))
            trace = replace(trace, strategy=method.strategy, notes=notes)
        self.traces.append(trace)
        return self.traces[-1]

    async def _trace(self, extraction: Extraction) -> Trace:
        first, last = self.traces[0], self.traces[-1]
        parts = _in_sequence(self.traces)
        notes = [
            n for own in parts for n in own.notes if not n.startswith(("In doubt", "Only the"))
        ]
        trace = replace(
            last,
            question=self.task.question,
            escalated=any(own.escalated for own in parts),
            rounds=tuple(own for part in parts for own in part.rounds),
            chains=tuple(chain for part in parts for chain in part.chains),
            failed_chains=sum(own.failed_chains for own in parts),
            notes=tuple(
                dict.fromkeys([*(last.notes if len(parts) == 1 else notes), *extraction.notes()])
            ),
            seconds=(seconds := sum(own.seconds for own in parts)),
            charged_seconds=seconds + last.charged_seconds - last.seconds,
            settings=self._shown(first),
        )
        if not extraction.findings:
            return trace
        answer, with_unsupported = self._valid(extraction)
        check = answer and (await self.checker.result(answer))[0]
        if answer is None or (check and check.status == "rejected"):
            why = check.feedback if check else "It does not fit the schema."
            note = f"The fields that were found make no valid object, so there is none. {why}"
            return replace(
                _with_votes(trace, ()),
                answer=None,
                value=None,
                fields=tuple(extraction.fields()),
                confidence=None,
                unsettled=True,
                notes=(*trace.notes, note.strip()),
            )
        confidence = None if check and check.status == "unchecked" else extraction.confidence()
        if confidence is not None and len(parts) == 1 and answer.text == first.answer:
            confidence = first.confidence
        best = next(own.votes[0] for own in parts if own.votes)
        others = first.votes[1:] if len(parts) == 1 and answer.text == first.answer else ()
        return replace(
            _with_votes(trace, (replace(best, answer=answer.text, key=answer.key), *others)),
            answer=answer.text,
            value=self.schema.value(answer.text),
            fields=tuple(extraction.fields(with_unsupported)),
            confidence=confidence,
            unsettled=(confidence or 0) < self.settings.method.settled_confidence,
        )

    def _valid(self, extraction: Extraction) -> tuple[Answer | None, bool]:
        """And whether it has unsupported values, as it does where the schema allows no null."""
        for with_unsupported in (False, True):
            value = extraction.result(with_unsupported)
            for own in (value, _without_nulls(value, self.schema.shape)):
                if answer := self.schema.of(own):
                    return answer, with_unsupported
        return None, False

    def _shown(self, first: Trace) -> dict[str, Any]:
        own = {n: v for n, v in first.settings.items() if n not in ("direct", "vote_on")}
        return (
            own
            | {"k": self.settings.method.k}
            | self.settings.answer.shown
            | self.settings.checks.shown
        )


def _without_nulls(value: Any, shape: Shape) -> Any:
    """A field that may not be null may be optional, or an empty list."""
    if not isinstance(value, dict):
        return [] if value is None and shape.types == {"array"} else value
    kept = {
        name: _without_nulls(own, shape.fields.get(name, shape.inner))
        for name, own in value.items()
    }
    return {
        name: own
        for name, own in kept.items()
        if own is not None or name not in shape.fields or "null" in shape.fields[name].types
    }


def _with_votes(trace: Trace, votes: tuple[Vote, ...]) -> Trace:
    """The last round stands for the result, and so holds the chain that is closest to it."""
    *earlier, last = trace.rounds
    pool = tuple(dict.fromkeys([*last.pool, *(i for vote in votes for i in vote.chains)]))
    if pool == last.pool:
        return replace(trace, rounds=(*earlier, replace(last, votes=votes)))
    return replace(trace, rounds=(*trace.rounds, Round(len(trace.rounds), pool, votes)))


def _in_sequence(traces: list[Trace]) -> list[Trace]:
    """Each one's rounds are numbered on from those of the one before."""
    renumbered, offset = traces[:1], 0
    for before, trace in pairwise(traces):
        offset += 1 + max([len(before.rounds) - 1, *(position(c.id)[0] for c in before.chains)])
        renumbered.append(_moved(trace, offset, sum(len(own.rounds) for own in renumbered)))
    return renumbered


def _moved(trace: Trace, offset: int, rounds: int) -> Trace:
    def moved(chain_id: str) -> str:
        number, index = position(chain_id)
        # A direct reply has no round of its own, and takes an index after the samples'.
        return f"{max(number, 0) + offset}.{index + len(trace.chains) * (number < 0)}"

    def vote(own: Vote) -> Vote:
        return replace(own, chains=tuple(map(moved, own.chains)))

    chains = tuple(
        replace(
            c, id=moved(c.id), origin=c.origin and replace(c.origin, parent=moved(c.origin.parent))
        )
        for c in trace.chains
    )
    own_rounds = tuple(
        Round(r.number + rounds, tuple(map(moved, r.pool)), tuple(map(vote, r.votes)), r.triage)
        for r in trace.rounds
    )
    return replace(trace, chains=chains, rounds=own_rounds)
