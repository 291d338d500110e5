"""Grading the predictions on random rows, and accepting those that the promise covers."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from coficot.audit.acceptance import Acceptance, Cut, risk_of
from coficot.audit.error_rate import fewest_labels, usual_labels
from coficot.audit.recall import RecallGoal
from coficot.audit.sample import REMOVED, Flags, Floats, Integers, Sample
from coficot.batch.work import digest
from coficot.errors import InputError
from coficot.evaluation.statistics import Estimate, accuracy
from coficot.jobs import label_figures
from coficot.jobs.asking import Asking
from coficot.jobs.comparison import Comparison
from coficot.jobs.draw import AuditedRows, TableDraw, shuffled
from coficot.jobs.job_file import NewRowsPromise, check_settings, read_record
from coficot.jobs.label_figures import Confusion, LabelQuality, TrueFigures, labels_in, labels_of
from coficot.jobs.predictions import Prediction
from coficot.jobs.promise import Promise, Reference, decided
from coficot.jobs.rows import SUGGEST, JobRow, JobTable
from coficot.jobs.run import JobRun
from coficot.jobs.settings import JobSettings
from coficot.jobs.spool import Spool
from coficot.jobs.versions import Versions
from coficot.solver import Settings
from coficot.tables import quote

_STRONGER = Asking(escalates=True)


@dataclass(frozen=True, slots=True)
class Audit:
    accuracy: Estimate | None = None
    promise: Promise | None = None
    cuts: Sequence[Cut] = ()
    labels: Mapping[str, LabelQuality] | None = None
    confusions: Sequence[Confusion] = ()
    true: TrueFigures = field(default_factory=TrueFigures)
    right: Mapping[int, bool] = field(default_factory=dict)
    """By index, the grades that `accuracy` is the mean of."""
    comparison: Comparison | None = None
    reference: Sequence[int] = ()
    """With no gold, the random rows that the stronger model answered."""
    covered: Integers | None = None
    """The rows that a promise was tested for."""
    for_new_rows: NewRowsPromise | None = None
    is_of_earlier_version: bool = False


def check_audit(table: JobTable, job: JobSettings, settings: Settings) -> None:
    """Before any call."""
    if job.job:
        check_settings(record := read_record(job.job), job.prompt, settings)
        if job.max_error and not (table.gold or job.min_recall):
            if (saved := record.audited.promise) and saved.max_error <= job.max_error:
                return
            raise InputError(
                f"The saved job does not promise an error of at most {job.max_error:g}; leave "
                "--max-error out, or audit these rows with --gold and --draw."
            )
    if job.max_error and not (job.gold or settings.models.escalate):
        raise InputError(
            "--max-error needs something to check answers against; give --gold COLUMN, or a "
            "stronger model with --escalate."
        )
    check_recall(job, settings)
    if job.wants_promise and job.gold and not table.gold:
        raise InputError(
            f"No row has a gold answer in {quote(job.gold)} yet; fill in at least "
            f"{fewest_labels(job.max_error or 0.05):,} random rows, which --draw picks."
        )


def check_recall(job: JobSettings, settings: Settings) -> None:
    if unknown := [label for label in job.min_recall if label not in labels_of(settings)]:
        raise InputError(f"--min-recall names {quote(unknown[0])}; give one of the `labels`.")


async def audit(run: JobRun) -> Audit:
    if not (run.table.gold if run.job.job else run.job.gold or run.job.max_error):
        return Audit()
    auditor = await Auditor.of(run)
    promise, version, test = await auditor.decide()
    findings = auditor.findings(promise, test, is_current=version is auditor.current)
    run.notes += auditor.notes(promise, version)
    if promise:
        is_accepted = test.is_accepted & promise.made
        auditor.keep(promise, version, test)
        for index in run.table.askable:
            own = (version if is_accepted[index] else auditor.current).predictions[index]
            run.predictions[index] = replace(own, review=not is_accepted[index])
    return replace(findings, reference=auditor.reference)


@dataclass
class Version:
    """What one version of the job says of each row, by index."""

    predictions: Spool[Prediction]
    answers: list[str | None]
    confidence: Floats
    chances: Mapping[str, Floats]
    """Of the labels whose recall is to be promised."""
    is_wrong: Flags

    @classmethod
    def of(cls, predictions: Spool[Prediction], labels: Iterable[str]) -> Self:
        parts = ((own.answer, own.confidence, own.chances) for own in predictions)
        answers, confidence, chances = zip(*parts, strict=True)
        by_label = {label: np.array([own.get(label) for own in chances], float) for label in labels}
        is_wrong = np.zeros(len(answers), bool)
        return cls(predictions, [*answers], np.array(confidence, float), by_label, is_wrong)


@dataclass
class Auditor:
    """It reads the table once. After that, a further label and a new decision take milliseconds."""

    run: JobRun
    draw: TableDraw
    current: Version
    reference: Sequence[int] = ()
    """With no gold, the random rows that the stronger model answers."""
    golds: dict[int, str] = field(default_factory=dict)
    _graded: list[JobRow] = field(default_factory=list)
    _missing: int = 0
    _kept: Version | None = None
    _last: tuple[object, AuditedRows] | None = None

    @classmethod
    async def of(cls, run: JobRun) -> Self:
        """Once the stages have run."""
        job, table = run.job, run.table
        self = cls(run, TableDraw(table), Version.of(run.predictions, job.min_recall))
        if job.max_error and not job.gold:
            size = job.reference_rows or usual_labels(job.max_error)
            self.reference = shuffled(table.askable, run.settings.method.seed)[:size]
            await run.ask("reference", sorted(self.reference), _STRONGER)
        for index in self.reference or np.flatnonzero(self.draw.is_labelled | self.draw.is_taught):
            await self.add(table[int(index)])
        return self

    async def add(self, row: JobRow) -> None:
        """A row that has got its gold answer, or a new one."""
        if row.gold:
            self.golds[row.index] = row.gold.text
        else:
            self.golds.pop(row.index, None)
        if self.draw.numbers[row.index]:
            is_labelled = row.gold is not None or row.is_skipped
            self.draw.is_labelled[row.index] = is_labelled
            self.draw.is_open[row.index] = not is_labelled
        self._graded.append(row)
        for version in filter(None, (self.current, self._kept)):
            await self._grade(version, row)

    async def decide(self) -> tuple[Promise | None, Version, Acceptance]:
        """The promise, if one is wanted, and the version of the job that it is for."""
        job, audited = self.run.job, self._audited()
        against: Reference = "escalate" if self.reference else "gold"
        wanted = Promise(max_error=job.max_error, min_recall=job.min_recall, against=against)
        wanted = replace(wanted, graded=len(audited.sample.seen))
        reason = "the run is not finished" if self.run.asker.runner.stopped else audited.flaw
        if not (reason or wanted.graded):
            reason = "no row of a draw has a gold answer, and the others only teach; use --draw"
            reason = "no drawn row has a gold answer yet" if len(self.draw.waiting) else reason
        test = self._test(audited.sample, self.current, 1)
        if reason:
            return wanted.refused(reason) if job.wants_promise else None, self.current, test
        versions = Versions(self.run.asker.store, audited.scope)
        number = versions.number(self._recipe, self._fingerprint(audited.sample))
        if not job.wants_promise:
            return None, self.current, test

        choices = [(number, self.current)]
        if (kept := versions.kept(self._question_and_goals)) not in (None, number):
            choices.append((kept or 0, await self._kept_version(versions)))
        tests = [self._test(audited.sample, version, number) for number, version in choices]
        best = max(range(len(tests)), key=lambda place: tests[place].is_accepted.sum())
        (number, version), test = choices[best], tests[best]
        how = self._how_to_add if self.reference or self.draw.numbers.any() else None
        if test.step < 0 and len(self.golds) == len(self.run.table.askable):
            done = "Every row has a person's answer, so none is wrong."
            return replace(wanted, made=True, statement=done), self.current, test
        return decided(replace(wanted, version=number), test, how), version, test

    def keep(self, promise: Promise, version: Version, test: Acceptance) -> None:
        versions, question = Versions(self.run.asker.store, self._scope), self._question_and_goals
        if not promise.accepted or self.reference or versions.kept(question) == promise.version:
            return
        rows = np.flatnonzero(test.sample.is_covered).tolist()
        kept = ((self.draw.contents[index], version.predictions[index]) for index in rows)
        versions.keep(promise.version, question, kept)

    def findings(self, promise: Promise | None, test: Acceptance, is_current: bool) -> Audit:
        findings = Audit(cuts=test.cuts()) if self.reference else self._figures(test)
        findings = replace(findings, promise=promise, is_of_earlier_version=not is_current)
        if not (promise and promise.accepted):
            return findings
        findings = replace(findings, covered=np.flatnonzero(test.sample.is_covered))
        # A threshold alone must pick the rows, so recall has no part in it.
        if not promise.max_error or (test := replace(test, goals=())).step < 0:
            return findings
        cut = test.cut(test.step)
        for_new_rows = NewRowsPromise(
            max_error=promise.max_error,
            against=promise.against,
            threshold=cut.threshold,
            graded=promise.graded,
            graded_accepted=cut.graded,
            graded_errors=cut.errors,
        )
        return replace(findings, for_new_rows=for_new_rows)

    def _figures(self, test: Acceptance) -> Audit:
        audited, settings, current = self._audited(), self.run.settings, self.current
        sample = self._with_answers(audited.sample)
        if is_random := len(sample.seen) > 0 and not audited.flaw:
            rows, simple = sample.seen, self._with_answers(audited.sample.simple).seen
        else:
            rows = simple = np.array(self._gold_rows(), int)
            sample = Sample.unordered(self.draw.is_open | self.draw.is_labelled, rows)
            test = replace(test, sample=sample)
        right = {int(index): not current.is_wrong[index] for index in simple}
        findings = Audit(accuracy(right.values()), cuts=test.cuts(), right=right)
        if labels_of(settings) and len(rows):
            answers, golds = [current.answers[i] for i in rows], [self.golds[i] for i in rows]
            stands_for = sample.stands_for if is_random else np.ones(len(rows))
            labels = label_figures.quality(settings, answers, golds, stands_for)
            confusions = label_figures.confusions(answers, golds)
            findings = replace(findings, labels=labels, confusions=confusions)
        if not is_random:
            return findings
        askable, sample = self.run.table.askable, audited.sample
        true = label_figures.true_figures(settings, sample, current.answers, self.golds, askable)
        return replace(findings, true=true)

    def notes(self, promise: Promise | None, version: Version) -> Iterable[str]:
        audited = self._audited()
        yield from audited.notes
        if audited.flaw and not promise:
            yield f"True shares are not estimated: {audited.flaw}."
        if self._missing and not self.run.asker.runner.stopped:
            yield (
                f"The `escalate` model gave no answer on {self._missing:,} of its "
                f"{len(self.reference):,} random rows, and each counts as a disagreement."
            )
        if version is not self.current:
            yield (
                "The accepted rows keep the answers that an earlier run's promise was made for, "
                "as it covers more rows than these labels could now show for the new answers."
            )
        elif promise and promise.version > 1:
            yield (
                f"This is version {promise.version} of the job to be graded on these labels, so "
                f"its test allows a risk of only {risk_of(promise.version):.2%}, which takes more "
                "of them. Try prompts and models on other rows."
            )

    def _how_to_add(self, more: int) -> str:
        if self.reference:
            return f"--reference-rows {len(self.reference) + more}"
        if more <= len(waiting := self.draw.waiting):
            return f"the drawn rows up to number {self.draw.numbers[waiting[more - 1]]:.0f}"
        return f"--draw {self.draw.is_labelled.sum() + more}"

    def _audited(self) -> AuditedRows:
        """It is worked out again only when the labels or the draw have changed."""
        state = self.draw.is_labelled.tobytes(), self.draw.numbers.tobytes()
        if self._last is None or self._last[0] != state:
            if self.reference:
                sample = Sample(1.0 * self.draw.is_open, np.array(self.reference))
                self._last = state, AuditedRows(sample, digest(sorted(self.draw.contents), "model"))
            else:
                self._last = state, self.draw.audited(self.current.confidence)
        return self._last[1]

    @property
    def _scope(self) -> str:
        return self._audited().scope

    async def _grade(self, version: Version, row: JobRow) -> None:
        """A row that a person could not tell, or the stronger model failed on, counts as wrong."""
        own, grader = version.predictions[row.index], self.run.grader(row)
        if self.reference:
            second = self.run.asker.prediction(row, _STRONGER)
            expected = second.answer if second.status == "escalated" else None
            self._missing += expected is None
            right = await grader.agree(own.answer, expected)
        else:
            right = bool(row.gold and await grader.is_right(own.answer, row.gold, own.vote_key))
        version.is_wrong[row.index] = not right

    def _test(self, sample: Sample, version: Version, number: int) -> Acceptance:
        declared, goals = self.run.settings.answer.declared, []
        for label, recall in self.run.job.min_recall.items():
            having = {own for own in {*version.answers} if label in labels_in(own, declared)}
            is_given = np.array([own in having for own in version.answers])
            has_label, is_unsure = np.zeros(len(is_given), bool), self.draw.is_labelled.copy()
            has_label[[*self.golds]] = [
                label in labels_in(g, declared) for g in self.golds.values()
            ]
            is_unsure[[*self.golds]] = False
            known = int((has_label & ~sample.is_covered).sum())
            chances = version.chances[label]
            goals.append(RecallGoal(recall, is_given, chances, has_label, known, is_unsure))
        limit = self.run.job.max_error
        return Acceptance(
            sample, version.confidence, version.is_wrong, limit, goals, risk_of(number)
        )

    async def _kept_version(self, versions: Versions) -> Version:
        if self._kept is None:
            self._kept = Version.of(Spool(versions.rows(self.draw.contents)), self._goals)
            for row in self._graded:
                await self._grade(self._kept, row)
        return self._kept

    def _with_answers(self, sample: Sample) -> Sample:
        """Without the rows that a person could not tell, or on which no model was heard."""
        rows = [index if self._is_graded(index) else REMOVED for index in sample.rows.tolist()]
        return replace(sample, rows=np.array(rows, int))

    def _gold_rows(self) -> list[int]:
        """Where none is known to be random. Suggested rows were picked for being unusual."""
        rows = (row for row in self._graded if SUGGEST not in row.marks)
        found = [row.index for row in rows if self._is_graded(row.index)]
        return [index for index in found if self.draw.is_labelled[index]] or found

    def _is_graded(self, index: int) -> bool:
        return index in self.golds and (
            self.current.answers[index] is not None
            or self.current.predictions[index].status == "unanswered"
        )

    def _fingerprint(self, sample: Sample) -> str:
        own, rows = self.current, np.flatnonzero(sample.is_covered).tolist()
        said = sorted(f"{self.draw.contents[i]}{own.confidence[i]}{own.answers[i]}" for i in rows)
        return hashlib.sha256("\0".join(said).encode(errors="replace")).hexdigest()

    @property
    def _goals(self) -> list[str]:
        return [*self.run.job.min_recall]

    @property
    def _question(self) -> str:
        return digest(self.run.job.prompt, self.run.asker.variant_key)

    @property
    def _question_and_goals(self) -> str:
        return digest(self._question, sorted(self._goals))

    @cached_property
    def _recipe(self) -> str:
        """All that the user chose."""
        table = self.run.table
        taught = [*table.examples, *filter(table.teaches, self._graded)]
        answers = sorted((row.content_id, row.gold.text) for row in taught if row.gold)
        corrections = sorted(self.run.corrections.answers().items())
        return digest(self._question, self.run.job.embedder, answers, corrections)


async def escalate(run: JobRun, promise: Promise, reference: Sequence[int] = ()) -> None:
    """The stronger model gets the rows that are not accepted, and that no person has answered."""
    if not run.settings.models.escalate:
        return
    corrected = run.corrections.answers()
    rejected = [
        row.index
        for row in run.table.askable_rows()
        if (own := run.predictions[row.index]).review
        and own.status not in ("failed", "not_tried")
        and not (row.gold or row.content_id in corrected)
    ]
    too_few = min(2 * fewest_labels(promise.max_error or 0.05), len(run.table.askable))
    if not promise.made and promise.graded < too_few:
        run.notes.append("Nothing is escalated, since with so few labels that would be every row.")
        rejected = []
    await run.ask("escalating", rejected, _STRONGER)
    for index in {*rejected, *reference}:
        row, first = run.table[index], run.predictions[index]
        second = run.asker.prediction(row, _STRONGER)
        agreed = await run.grader(row).agree(first.answer, second.answer)
        if second.trace_key is None:
            final = replace(first, error=first.error or second.error)
        elif second.status != "escalated" or (agreed and not first.review):
            final = replace(first, tokens=second.tokens, cost=second.cost)
        else:
            # A promise of agreeing with that model covers its answers. One of being right cannot.
            runner_up = first.answer if first.answer and not agreed else second.runner_up
            final = replace(second, review=not reference, runner_up=runner_up)
        run.predictions[index] = final
