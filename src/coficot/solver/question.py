"""One question: a run on the live models, its strategy, and its trace."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from coficot.answers import timeout_excluding_loading
from coficot.answers.declared import Schema
from coficot.answers.reader import Extractor
from coficot.backends.base import Identity
from coficot.backends.ledger import Ledger
from coficot.backends.metering import LanguageModel, MeteredScorer
from coficot.errors import InputError
from coficot.method.check_repair import RepairOrResample
from coficot.method.checking import Checker
from coficot.method.consensus import Consensus, Result, conclude, discounted
from coficot.method.direct import DirectStage
from coficot.method.execution import escalate, execute, vote_at_deadline
from coficot.method.field_consensus import FieldConsensus
from coficot.method.prompts import PromptBuilder
from coficot.method.run import Run
from coficot.method.sampling import ChainWriter, ModelSampler
from coficot.method.scoring import STEP_AGGREGATES, Scorers
from coficot.method.state import RunState
from coficot.method.stopping import ExpectedGain
from coficot.method.strategies import Strategy
from coficot.method.token_scorers import ProbeScorer, TokenConfidence
from coficot.method.verifier import CritiqueVerifier, LogitVerifier
from coficot.records import Answer, Label, StopReason, Task, Trace
from coficot.solver.answer_format import AnswerFormat
from coficot.solver.method_settings import MethodSettings
from coficot.solver.model_set import ModelSet, ScorerChoice, ScorerRole
from coficot.solver.notes import all_rejected, closing_notes
from coficot.solver.presets import AGGREGATORS, build_consensus, build_prompts, build_strategy
from coficot.solver.settings import PER_QUESTION, Settings
from coficot.solver.user_code import errors_explained

GREEDY = 1e-5
"""Servers take a temperature under this for zero. A `top_p` under it leaves one token."""


@dataclass(frozen=True)
class Question:
    task: Task
    settings: Settings
    models: ModelSet
    extract: Extractor | None = None
    """For this question alone, in place of the settings' extractor."""
    escalates: bool | None = None
    """Whether the stronger model is asked. By default it is, if the answer is unsettled."""

    async def answer(self, ledger: Ledger) -> Trace:
        """`ledger` holds the budget, the listener and the store, and is whole however this ends."""
        _ = self.checker  # Bad tests or a bad database are refused before a model is loaded.
        identity = await self.models.writer.backend.open()
        probe_off = self.probe_warning(identity)
        choice = self.models.choose_scorers(self._method, probe_fits=not probe_off)
        k = max(1 if self._is_greedy else choice.method.k, 2 if self.task.swapped else 1)
        state = RunState(k, greedy=self._is_greedy)
        if probe_off:
            state.note(probe_off)
        scorers = await self._scorers(choice, ledger)

        started = time.monotonic()
        with errors_explained(self.settings.code.values()):
            stop = await self._run(state, choice.method, scorers, ledger)
        seconds = time.monotonic() - started
        result = await self._checked(self._result(state), state)
        notes = [*result.notes, *closing_notes(state, choice, self._format.reader)]
        notes += [note for model in self.models.language_models for note in model.backend.notes]
        if state.passed:
            stop = "passed"
        elif ledger.refused:
            stop, notes = "budget", [str(ledger.refused), *notes]
        elif all_rejected(state) and stop not in ("budget", "backend_failed"):
            stop = "all_rejected"

        method, first, declared = choice.method, state.rounds[0], self._format.declared
        # Triage is not reached where the samples settle the question, which makes it Easy.
        label: Label | None = "easy" if method.triage and stop == "settled" else None
        return Trace(
            question=self.task.question,
            kind=declared.kind if declared else self._format.kind,
            kind_guessed=self._format.guessed,
            strategy=method.strategy,
            answer=result.answer,
            value=await self._value(result.answer) if result.answer is not None else None,
            fields=result.fields,
            confidence=result.confidence,
            confidence_of=result.confidence_of,
            unsettled=not result.is_settled(method.settled_confidence),
            escalated=state.escalated,
            label=first.triage.label if first.triage else label,
            stop=stop,
            rounds=(*state.rounds[:-1], replace(state.rounds[-1], votes=result.votes)),
            chains=tuple(state.in_order()),
            failed_chains=state.failed_calls,
            notes=tuple(dict.fromkeys([*state.notes, *notes])),
            usage=ledger.paid.bill,
            charged=ledger.attributed.bill,
            cost=ledger.paid.cost,
            charged_cost=ledger.attributed.cost,
            seconds=seconds,
            charged_seconds=seconds + ledger.saved_seconds,
            settings={"model": identity.model, **self._shown_settings(choice)},
        )

    @cached_property
    def prompts(self) -> PromptBuilder:
        own, answer = self._format, self.settings.answer
        direct = answer.direct and not answer.direct_first
        return build_prompts(self._method, own.task, own.kind, own.declared, direct)

    @cached_property
    def checker(self) -> Checker | None:
        checks = self.settings.checks.checks_for(self.task.row, self.settings.code)
        declared = self._format.declared
        return Checker(checks, self._format.value, declared) if checks or declared else None

    def writer(self, model: LanguageModel, ledger: Ledger) -> ChainWriter:
        skips_thinking = model.backend.capabilities.logits
        chosen = self.task.sampling.max_tokens or self.settings.method.max_tokens
        generator = model.metered(ledger, None if chosen else self._method.max_tokens)
        return ChainWriter(generator, self.prompts, self._format.reader, skips_thinking)

    async def scorer(self, role: ScorerRole, name: str, ledger: Ledger) -> Any:
        models = self.models
        if name == "self":
            await models.judge.backend.open()
            verifier = (
                LogitVerifier if models.judge.backend.capabilities.logits else CritiqueVerifier
            )
            return verifier(models.judge.metered(ledger), self.prompts, self._method.verdict_tokens)
        if scorer := models.scorers.get(role):
            return MeteredScorer(scorer, await scorer.open(), ledger)
        if name == "confidence":
            return TokenConfidence()
        if models.probe is None:
            raise InputError(
                "There is no probe for this model; for an embedded one, fit one with "
                f"`coficot calibrate` and set `probe` to its file, or choose another `{role}`."
            )
        return ProbeScorer(models.probe.bias)

    def probe_warning(self, identity: Identity) -> str | None:
        """Why the probe cannot score this question, if the strategy would have it do so."""
        probe, mismatch = self.models.probe, None
        if not (probe or self.settings.models.probe):
            return None
        if "probe" in self.models.choose_scorers(self._method).names.values():
            only_embedded = "it reads only the embedded model"
            mismatch = probe.scope.mismatch(identity, self.prompts) if probe else only_embedded
        return mismatch and f"The probe is switched off: {mismatch}."

    async def _run(
        self, state: RunState, method: MethodSettings, scorers: Scorers, ledger: Ledger
    ) -> StopReason:
        limit = self.settings.budget.budget_seconds
        writer = self.writer(self.models.writer, ledger)
        sampler = ModelSampler(writer)
        run = Run(
            state,
            self.prompts,
            sampler,
            scorers,
            aggregate=AGGREGATORS[method.selection],
            consensus=self._consensus,
            checker=self.checker,
            writer=writer,
            listener=ledger.emit,
            prompt_cost=self.settings.prices.prompt_price * self.prompts.prompt_tokens,
            deadline=limit and time.monotonic() + limit,
        )
        try:
            async with timeout_excluding_loading(limit) as timer:
                stop = await execute(self._strategy(state, method, writer, ledger), run, state)
                if self.models.stronger and stop != "budget" and self._escalates(state):
                    chains = max(method.escalate_k, 2 if self.task.swapped else 1)
                    await escalate(run, state, self.writer(self.models.stronger, ledger), chains)
                return stop
        except TimeoutError:
            if not timer.expired():
                raise
        finally:
            await sampler.cancel()
        run.note(f"Stopped by budget_seconds = {limit:g}.")
        vote_at_deadline(run, state)
        return "budget"

    def _strategy(
        self, state: RunState, method: MethodSettings, writer: ChainWriter, ledger: Ledger
    ) -> Strategy:
        """The user's or the named one, inside the stages that the answer's settings ask for."""
        own, answer = self.settings.code.get("strategy"), self.settings.answer
        declared, checks, checker = self._format.declared, self.settings.checks, self.checker
        strategy: Strategy = own.value if own else build_strategy(method)
        if (
            checker
            and (checker.checks or isinstance(declared, Schema))
            and method.stopping == "settled"
        ):
            strategy = RepairOrResample(
                state,
                ExpectedGain(method.effort_in_samples, method.settled_confidence),
                otherwise=strategy,
                record=self.models.remedies,
                remedy="resample" if self.task.swapped else checks.on_rejection,
                can_pass=checker.can_pass,
                hides_rejected=checks.hide_rejected,
            )
        if (checker and checker.checks) or not (answer.direct_first or (answer.direct and not own)):
            return strategy
        capabilities = self.models.writer.backend.capabilities
        return DirectStage(
            state,
            replace(writer, prompts=replace(self.prompts, direct=True)),
            ledger.emit,
            self._consensus,
            otherwise=strategy,
            has_probabilities=bool(declared and declared.candidates and capabilities.candidates),
            least_confidence=method.settled_confidence if answer.direct_first else None,
        )

    def _result(self, state: RunState) -> Result:
        result = conclude(self._consensus, state, self._method.confidence_map)
        return discounted(result, state) if self._format.declared else result

    def _escalates(self, state: RunState) -> bool:
        if self.escalates is not None:
            return self.escalates and not state.passed
        return not self._result(state).is_settled(self._method.settled_confidence)

    async def _checked(self, result: Result, state: RunState) -> Result:
        """An object that was merged from several samples has not been checked yet."""
        if self.checker and result.answer and isinstance(self._consensus, FieldConsensus):
            check, _ = await self.checker.result(Answer(result.answer, result.votes[0].key))
            if check.status in ("rejected", "unchecked"):
                whole = replace(self._consensus, merges=False)
                return conclude(whole, state, self._method.confidence_map)
        return result

    async def _value(self, answer: str) -> Any:
        """By its own key, since a `compare` replaces the vote's."""
        own = self._format
        key = "" if own.declared else await own.reader.key(answer)
        return own.value(Answer(answer, key or ""))

    async def _scorers(self, choice: ScorerChoice, ledger: Ledger) -> Scorers:
        made = {role: await self.scorer(role, name, ledger) for role, name in choice.names.items()}
        method = choice.method
        from_steps = (
            STEP_AGGREGATES[method.step_aggregate] if method.outcome_from == "steps" else None
        )
        return Scorers(self.task, made.get("orm"), made.get("prm"), from_steps, method.score_map)

    @cached_property
    def _method(self) -> MethodSettings:
        """With the token limit that a budget implies."""
        method = self.settings.method
        limit = method.max_tokens or self.settings.budget.chain_limit(self.settings.prices)
        if limit == method.max_tokens:
            return method
        return method.model_copy(update={"max_tokens": limit})

    @cached_property
    def _format(self) -> AnswerFormat:
        return AnswerFormat.of(self.task, self.settings, self.extract)

    @cached_property
    def _consensus(self) -> Consensus:
        if self.settings.checks.compare:
            return Consensus()
        vote_on = self.settings.answer.vote_on
        return build_consensus(self._method, self.task, self._format.declared, vote_on)

    @cached_property
    def _is_greedy(self) -> bool:
        sampling = self.prompts.sampling
        fields = {**self.settings.server.extra_body, **sampling.extra}
        lowest = min(sampling.temperature or 0, sampling.top_p or 0)
        return lowest < GREEDY or 1 in (fields.get("top_k"), fields.get("min_p"))

    def _shown_settings(self, choice: ScorerChoice) -> dict[str, Any]:
        """The scorers, what the user set, and the token limit that a budget implied."""
        given = {*self.settings.given.keys() & PER_QUESTION, "k", "seed", "max_tokens"}
        extract = self.settings.code.get("extract")
        return {
            **{str(role): name for role, name in choice.names.items()},
            **({"extract": extract.name} if extract else {}),
            **choice.method.model_dump(
                mode="json", include=given - {"strategy"}, exclude_none=True
            ),
            **self.settings.answer.shown,
            **self.settings.checks.shown,
            **self.settings.budget.model_dump(exclude_none=True),
        }
