"""The session as the page's JSON. Nothing here says what the job thinks of a row under audit."""

import asyncio
import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from typing import Any

from coficot.jobs.predictions import Prediction
from coficot.jobs.review_queue import ReviewRow
from coficot.labelling.finding import PAGE, Filters
from coficot.labelling.session import Session, Tab
from coficot.report.html.review import answer_type

Json = dict[str, Any]

LONGEST_LINE = 240
_NOTHING = Prediction(status="answered")


def status(session: Session) -> Json:
    decisions, last = session.decisions, session.answering.last
    taught = (own for own in decisions.answers.values() if own.step == "teach")
    return {
        "teach": session.teacher.view(),
        "answers": session.answering.view(len(session.rows.equal))
        | {"taught_since": sum(own.at > last.at for own in taught) if last else 0},
        "audit": session.auditing.view(),
        "review": {
            "left": int(session.is_doubtful.sum()),
            "done": sum(own.step == "review" for own in decisions.answers.values()),
        },
    }


def screen(session: Session, tab: Tab, index: int | None) -> Json:
    return {
        "type": answer_type(session.run.job, session.run.settings),
        "card": None if index is None else _card(session, tab, index),
        "status": status(session),
    }


def _card(session: Session, tab: Tab, index: int) -> Json:
    run, rows, content = session.run, session.rows, session.rows.contents[index]
    row, id = run.table[index], f"{content}-{run.corrections.question}"
    own: Json = {"name": rows.name(index), "alike": [], "history": [], "decided": None}
    if tab == "audit" or content in session.auditing.waiting():
        shown = ReviewRow.of(id, replace(row, gold=None), _NOTHING, None, run.settings)
        return asdict(shown) | own | {"step": "audit"}

    learned = session.teacher.prediction(index)
    if learned and (tab == "teach" or not session.answering.last):
        shown = ReviewRow.of(id, row, replace(learned, status="answered"), None, run.settings)
        shown = replace(shown, candidates=session.teacher.candidates(index))
    else:
        said = run.predictions[index] if session.answering.last else _NOTHING
        shown = ReviewRow.of(id, row, said, run.asker.trace(said.trace_key), run.settings)
    alike = session.teacher.alike(index) if tab == "teach" else []
    return (
        asdict(shown)
        | own
        | {
            "step": tab,
            "equal": [other + 1 for other in rows.equal[content][:10_000] if other != index],
            "decided": session.decisions.answer(index),
            "history": [*map(asdict, run.corrections.history(content))],
            "alike": [{"row": other + 1, "text": _line(session, other)} for other in alike],
        }
    )


async def found(session: Session, filters: Filters) -> Json:
    indices: Iterable[int] = session.run.table.askable
    if filters.text.strip():
        indices = await asyncio.to_thread(session.rows.search, filters.text)
    if filters.gold:
        golds, said = session.auditing.golds, session.standings.answers
        pair = filters.gold, filters.said
        indices = [index for index in indices if (golds.get(index), said[index]) == pair]
    is_several = session.run.settings.answer.multi_label
    matching = [
        (index, answer, confidence, stages)
        for index, answer, confidence, stages in _standings(session, indices)
        if filters.allows_answer(answer, is_several)
        and filters.allows_confidence(confidence)
        and filters.stage in ("", *stages)
    ]
    return {
        "total": len(matching),
        "confusions": session.auditing.confusions(),
        "rows": [
            {
                "row": index + 1,
                "name": session.rows.name(index),
                "text": _line(session, index),
                "answer": answer,
                "confidence": None if math.isnan(confidence) else confidence,
                "stage": stages[0],
            }
            for index, answer, confidence, stages in matching[filters.start :][:PAGE]
        ],
    }


def _standings(
    session: Session, indices: Iterable[int]
) -> Iterator[tuple[int, str | None, float, list[str]]]:
    """Each row's answer, confidence and stages, of which the page shows the first."""
    decisions, contents, waiting = (
        session.decisions,
        session.rows.contents,
        session.auditing.waiting(),
    )
    job = (
        session.standings
        if session.answering.last
        else session.teacher.standings() or session.standings
    )
    confidence, is_doubtful = job.confidence.tolist(), session.is_doubtful.tolist()
    is_skipped = (decisions.is_skipped["teach"] | decisions.is_skipped["skip"]).tolist()
    for index in indices:
        content = contents[index]
        if content in waiting:
            yield index, None, math.nan, ["waiting"]
        elif (answer := decisions.answer(index)) is not None:
            decided = decisions.answers.get(content)
            yield index, answer, math.nan, [decided.step if decided else "gold", "person"]
        else:
            was_skipped = is_skipped[index] or content in decisions.audited
            others = ["doubtful"] * is_doubtful[index] + ["skipped"] * was_skipped
            yield index, job.answers[index], confidence[index], [job.statuses[index], *others]


def _line(session: Session, index: int) -> str:
    texts = session.run.table[index].texts.values()
    text = " · ".join(" ".join(own[: 2 * LONGEST_LINE].split()) for own in texts if own)
    return text if len(text) <= LONGEST_LINE else f"{text[:LONGEST_LINE]}…"
