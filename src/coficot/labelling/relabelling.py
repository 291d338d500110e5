"""Adding or rewording a label midway. Whatever was answered with it follows its new name."""

import json
from dataclasses import replace

from coficot.api.table_work import TableWork
from coficot.errors import InputError
from coficot.jobs.corrections import Corrections
from coficot.jobs.last_answers import LastAnswers
from coficot.jobs.page_state import PageState, described_labels
from coficot.jobs.run import JobRun
from coficot.tables import quote


def relabelled(
    work: TableWork, run: JobRun, last: LastAnswers | None, was: str | None, name: str, meaning: str
) -> JobRun:
    """The same run with the new labels. `was` is the label's name until now, unless it is new."""
    labels, name = described_labels(run.settings), " ".join(name.split())
    if not labels or run.settings.answer.swap or (was is not None and was not in labels):
        raise InputError("There is no such label; reload the page.")
    if name != was and name in labels:
        raise InputError(f"There is a label {quote(name)} already; give another name.")
    if was not in (None, name):
        _check_unused(run, was or "")
    labels = {name if own == was else own: text for own, text in labels.items()} | {name: meaning}
    work.workers = work.workers.with_settings({"labels": labels})

    def renamed(answer: str) -> str:
        if not run.settings.answer.multi_label:
            return name if answer == was else answer
        valid = run.corrections.valid(answer)
        listed = [name if own == was else own for own in json.loads(valid or "[]")]
        return json.dumps(listed, ensure_ascii=False) if valid else answer

    store = run.asker.store
    PageState(store).save_labels(work.given_labels, labels)
    if was not in (None, name):
        run.corrections.reword(renamed)
        for index in run.table.askable if last else ():
            own = run.predictions[index]
            answer, other = (text and renamed(text) for text in (own.answer, own.runner_up))
            run.predictions[index] = replace(own, answer=answer, runner_up=other)
        if last:
            LastAnswers.save(run, last.at)
    corrections = Corrections(store, run.job, work.settings, run.table)
    return replace(run, settings=work.settings, corrections=corrections, learned=None)


def _check_unused(run: JobRun, label: str) -> None:
    """The page cannot rename it in the user's own files and flags."""
    rows = (*run.table.examples, *(run.table.askable_rows() if run.table.gold else ()))
    golds = {row.gold.text for row in rows if row.gold and not row.is_from_page}
    if run.settings.answer.multi_label:
        golds = {own for text in golds for own in json.loads(text)}
    if label in golds or label in run.job.min_recall:
        raise InputError(
            f"Your own gold answers or --min-recall name {quote(label)}; rename it there, or "
            "change only its description."
        )
