"""One question: a run on the live models, its strategy, and its trace."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from coficot.answers import AnswerReader, timeout_excluding_loading
from coficot.answers.reader import Extractor
from coficot.backends.base import Identity
from coficot.backends.ledger import Ledger
from coficot.backends.metering import LanguageModel, MeteredScorer
from coficot.errors import InputError
from coficot.method.consensus import Consensus, Result, conclude
from coficot.method.direct import DirectStage
from coficot.method.execution import escalate, execute, vote_at_deadline
from coficot.method.prompts import PromptBuilder
from coficot.method.run import Run
from coficot.method.sampling import ChainWriter, ModelSampler
from coficot.method.scoring import STEP_AGGREGATES, Scorers
from coficot.method.state import RunState
from coficot.method.strategies import Strategy
from coficot.method.token_scorers import ProbeScorer, TokenConfidence
from coficot.method.verifier import CritiqueVerifier, LogitVerifier
from coficot.records import Label, StopReason, Task, Trace
from coficot.solver.answer_format import AnswerFormat
from coficot.solver.method_settings import MethodSettings
from coficot.solver.model_set import ModelSet, ScorerChoice, ScorerRole
from coficot.solver.model_settings import BUILT_IN_SCORERS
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
        if ledger.refused:
            stop = "budget"
        result = self._result(state, choice.method)
        for note in (*result.notes, *self._closing_notes(state, choice, ledger)):
            state.note(note)

        method, first, declared = choice.method, state.rounds[0], self._format.declared
        # Triage is not reached where the samples settle the question, which makes it Easy.
        label: Label | None = "easy" if method.triage and stop == "settled" else None
        return Trace(
            question=self.task.question,
            kind=declared.kind if declared else self._format.kind,
            kind_guessed=self._format.guessed,
            strategy=method.strategy,
            answer=result.answer,
            value=self._format.value(result),
            fields=result.fields,
            confidence=result.confidence,
            confidence_of="model_probability"
            if state.probabilities
            else "being_right"
            if method.confidence_map
            else "matching_full_vote",
            unsettled=not result.is_settled(method.settled_confidence),
            escalated=state.escalated,
            label=first.triage.label if first.triage else label,
            stop=stop,
            rounds=(*state.rounds[:-1], replace(state.rounds[-1], votes=result.votes)),
            chains=tuple(state.in_order()),
            failed_chains=state.failed_calls,
            notes=tuple(state.notes),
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
            writer=writer,
            listener=ledger.emit,
            prompt_cost=self.settings.prices.prompt_price * self.prompts.prompt_tokens,
            deadline=limit and time.monotonic() + limit,
        )
        try:
            async with timeout_excluding_loading(limit) as timer:
                stop = await execute(self._strategy(state, method, writer, ledger), run, state)
                if self.models.stronger and stop != "budget" and self._escalates(state, method):
                    stronger = self.writer(self.models.stronger, ledger)
                    await escalate(
                        run, state, stronger, max(method.escalate_k, 2 * bool(self.task.swapped))
                    )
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
        own, answer, declared = (
            self.settings.code.get("strategy"),
            self.settings.answer,
            self._format.declared,
        )
        strategy: Strategy = own.value if own else build_strategy(method)
        if not (answer.direct_first or (answer.direct and not own)):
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

    def _escalates(self, state: RunState, method: MethodSettings) -> bool:
        if self.escalates is not None:
            return self.escalates
        return not self._result(state, method).is_settled(method.settled_confidence)

    def _result(self, state: RunState, method: MethodSettings) -> Result:
        return conclude(self._consensus, state, method.confidence_map)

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
        vote_on = self.settings.answer.vote_on
        return build_consensus(self._method, self.task, self._format.declared, vote_on)

    @cached_property
    def _is_greedy(self) -> bool:
        sampling = self.prompts.sampling
        fields = {**self.settings.server.extra_body, **sampling.extra}
        lowest = min(sampling.temperature or 0, sampling.top_p or 0)
        return lowest < GREEDY or 1 in (fields.get("top_k"), fields.get("min_p"))

    def _closing_notes(self, state: RunState, choice: ScorerChoice, ledger: Ledger) -> list[str]:
        notes, method, chains = [], choice.method, state.chains.values()
        if state.greedy and not state.probabilities:
            notes.append(
                "Sampling is greedy, so every chain would be the same: one was drawn, and it has "
                "no confidence. Raise the temperature for a vote."
            )
        repaired = method.refine == "repair" and any(chain.origin for chain in chains)
        prm = choice.names.get("prm")
        if repaired and not method.repair_by_default and prm in BUILT_IN_SCORERS:
            notes.append(
                f"Repair with `{prm}` is not shown to beat a fresh chain; "
                "`coficot eval --preset control` measures it on your model."
            )
        if ledger.refused:
            notes.append(str(ledger.refused))
        notes += [note for model in self.models.language_models for note in model.backend.notes]
        if state.rounds[0].triage and len(state.rounds[0].pool) < 5:
            notes.append("The triage says little about fewer than 5 chains.")
        if hidden := sum(chain.is_only_thought for chain in chains):
            notes.append(
                f"In {hidden} chains the whole reply came as thinking (`reasoning_content`), "
                "where no answer is read; check that the server's reasoning parser fits the model."
            )
        if cut := sum(chain.truncated and not chain.answer for chain in chains):
            notes.append(
                f"The token limit cut off {cut} of the chains before their answer; "
                "raise max_tokens."
            )
        reader, unread = self._format.reader, sum(not (c.answer or c.truncated) for c in chains)
        if not isinstance(reader, AnswerReader):
            if unread:
                notes.append(f"{unread} of the replies had no valid value, and cast no vote.")
        elif advice := reader.advice(many_unread=2 * (unread - hidden) >= max(len(chains), 1)):
            notes.append(advice)
        return notes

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
            **self.settings.budget.model_dump(exclude_none=True),
        }
