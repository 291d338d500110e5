"""One question: its run on the live models, with its strategy, scorers and checks."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, get_args

from coficot.answers import timeout_excluding_loading
from coficot.answers.declared import Schema
from coficot.answers.reader import Extractor
from coficot.backends.base import Identity
from coficot.backends.budget import BudgetUse
from coficot.backends.ledger import Ledger
from coficot.backends.metering import LanguageModel, MeteredScorer
from coficot.backends.retry import retries_reported
from coficot.errors import BudgetTooSmall, ContextFull, InputError
from coficot.method.check_repair import RepairOrResample
from coficot.method.checking import Checker
from coficot.method.consensus import Consensus, Result, conclude, discounted
from coficot.method.consensus.fields import FieldConsensus
from coficot.method.direct import DirectStage
from coficot.method.lifecycle import escalate, execute, vote_at_deadline
from coficot.method.prompts import PromptBuilder
from coficot.method.rollouts import RolloutVerifier
from coficot.method.run import Run
from coficot.method.sampling import ChainWriter, ModelSampler
from coficot.method.scoring import STEP_AGGREGATES, Scorers
from coficot.method.state import RunState
from coficot.method.strategies import Strategy
from coficot.method.token_scorers import ProbeScorer, TokenConfidence
from coficot.method.verifier import CritiqueVerifier, LogitVerifier
from coficot.method.voting import AGGREGATORS
from coficot.records import Answer, StopReason, Task, Trace
from coficot.solver.answer_format import AnswerFormat
from coficot.solver.builders import build_consensus, build_prompts
from coficot.solver.method_settings import MethodSettings
from coficot.solver.model_set import ModelSet, ScorerChoice, ScorerRole
from coficot.solver.model_settings import VERIFIERS
from coficot.solver.panel import LivePanel
from coficot.solver.settings import Settings
from coficot.solver.text_extraction import TextExtraction
from coficot.solver.trace_builder import TraceBuilder
from coficot.solver.user_code import errors_explained


@dataclass(frozen=True)
class QuestionRunner:
    task: Task
    settings: Settings
    models: ModelSet
    extract: Extractor | None = None
    """For this question alone, in place of the settings' extractor."""
    escalates: bool | None = None
    """Whether the stronger model is asked. By default it is, if the answer is unsettled."""

    async def answer(self, ledger: Ledger) -> Trace:
        """`ledger` holds the budget, the listener and the store, and is whole however this ends."""
        with retries_reported(ledger.emit):
            if isinstance(schema := self._format.declared, Schema):
                return await self._extract(schema, ledger)
            trace = await self._answer(ledger)
        ignored = ("`evidence` is ignored: it needs a `schema`.",) * self.settings.answer.evidence
        return replace(trace, notes=trace.notes + ignored) if ignored else trace

    async def _extract(self, schema: Schema, ledger: Ledger) -> Trace:
        async def solve(task: Task, settings: Settings) -> Trace:
            had_failed = ledger.failed
            try:
                return await replace(self, task=task, settings=settings)._answer(ledger)
            except ContextFull:
                ledger.failed = had_failed  # It is asked again, in shorter parts.
                raise

        assert self.checker
        own = self.settings.answer
        extraction = TextExtraction(self.task, self.settings, schema, self.checker, solve)
        try:
            if own.evidence or own.passages:
                return await extraction.answer()
            return await solve(self.task, self.settings)
        except ContextFull:
            # A client that sent its own format expects the server's own refusal.
            is_clients = self._format.task.fixed_format and not own.evidence
            if own.passages is not None or is_clients:
                raise
            return await extraction.answer(is_too_long=True)

    async def _answer(self, ledger: Ledger) -> Trace:
        if self.checker:  # Bad tests or a bad database are refused before a model is loaded.
            await self.checker.prepare()
        panel = await self.models.open_panel(self.settings)
        model = panel.models[panel.first] if panel else self.models.writer
        identity = await model.backend.open()
        probe_off = self.probe_warning(identity)
        choice = self.models.choose_scorers(self._settings, probe_fits=not probe_off)
        sampler = self._sampler(panel, ledger)
        state = self._state(sampler)
        state.is_steered = choice.names.get("prm") == "rollouts"
        for warning in filter(None, (probe_off, self.ignored_warning(choice))):
            state.note(warning)
        scorers = await self._scorers(choice, ledger, model)

        started = time.monotonic()
        with errors_explained(self.settings.code.values()):
            stop = await self._run(state, choice, sampler, scorers, ledger)
        seconds = time.monotonic() - started
        if ledger.refused and ledger.spent == BudgetUse():
            raise BudgetTooSmall(
                f"The budget is too small for any call; raise it, or lower max_tokens. "
                f"{ledger.refused}"
            )
        result = await self._checked(self._result(state), state)
        if panel:
            ledger.failed |= bool(panel.left_out)
        notes = [note for model in self.models.language_models for note in model.backend.notes]
        builder = TraceBuilder(self.settings, self._format, choice, identity, panel, notes)
        trace = await builder.build(state, result, stop, ledger, seconds)
        rows = self.checker.query_results.get(trace.answer or "") if self.checker else None
        return replace(trace, result=rows) if rows else trace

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

    def writer(
        self, model: LanguageModel, ledger: Ledger, prompts: PromptBuilder | None = None
    ) -> ChainWriter:
        can, prompts = model.backend.capabilities, prompts or self.prompts
        chosen = self.task.sampling.max_tokens or self.settings.method.max_tokens
        generator = model.metered(ledger, None if chosen else self._method.max_tokens)
        return ChainWriter(
            generator,
            prompts,
            self._format.reader,
            skips_thinking=can.logits,
            weighs_candidates=can.candidates,
            is_greedy=prompts.is_greedy(model.extra_body),
        )

    async def scorer(
        self, role: ScorerRole, name: str, ledger: Ledger, writer: LanguageModel | None = None
    ) -> Any:
        """`writer` verifies where no judge is named, if it is not the main model."""
        models = self.models
        if name in VERIFIERS:
            judge = writer if writer and models.judge is models.writer else models.judge
            await judge.backend.open()
            if name == "rollouts":
                return RolloutVerifier(self.writer(judge, ledger), self._method.verdict_tokens)
            verifier = LogitVerifier if judge.backend.capabilities.logits else CritiqueVerifier
            return verifier(judge.metered(ledger), self.prompts, self._method.verdict_tokens)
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
        if "probe" in self.models.choose_scorers(self.settings).names.values():
            only_embedded = "it reads only the embedded model"
            mismatch = probe.scope.mismatch(identity, self.prompts) if probe else only_embedded
            mismatch = "it cannot score a panel's chains" if self.settings.panel else mismatch
        return mismatch and f"The probe is switched off: {mismatch}."

    def ignored_warning(self, choice: ScorerChoice) -> str | None:
        """Which of the user's settings have no effect on this strategy."""
        settings, used = self.settings, choice.names
        named = [role for role in get_args(ScorerRole) if self.models.is_chosen(role)]
        ignored = [*settings.strategy.ignored, *(role for role in named if role not in used)]
        if settings.models.judge and not set(VERIFIERS) & set(used.values()):
            ignored.append("judge")
        if settings.strategy.parameters.get("stopping") != "settled":
            ignored += sorted(settings.given.keys() & {"on_rejection", "hide_rejected"})
        names = ", ".join(f"`{name}`" for name in ignored)
        return f"The strategy {settings.method.strategy} ignores {names}." if ignored else None

    def _sampler(self, panel: LivePanel | None, ledger: Ledger) -> ModelSampler:
        if panel:
            return panel.sampler(self.prompts, lambda model, own: self.writer(model, ledger, own))
        return ModelSampler(self.writer(self.models.writer, ledger))

    def _state(self, sampler: ModelSampler) -> RunState:
        """Under greedy sampling each member has one chain to give, in each order of a pair."""
        orders, members = 2 if self.task.swapped else 1, len(sampler.writers)
        greedy = all(writer.is_greedy for writer in sampler.writers)
        k = min(self._method.k, members * orders) if greedy else self._method.k
        return RunState(max(k, orders), greedy=greedy and members == 1, members=members)

    async def _run(
        self,
        state: RunState,
        choice: ScorerChoice,
        sampler: ModelSampler,
        scorers: Scorers,
        ledger: Ledger,
    ) -> StopReason:
        method, limit = choice.method, self.settings.budget.budget_seconds
        run = Run(
            state,
            self.prompts,
            sampler,
            scorers,
            aggregate=AGGREGATORS[method.selection],
            consensus=self._consensus,
            checker=self.checker,
            writer=sampler.writers[0],
            listener=ledger.emit,
            prompt_cost=self.settings.prices.prompt_price * self.prompts.prompt_tokens,
            deadline=limit and time.monotonic() + limit,
        )
        try:
            async with timeout_excluding_loading(limit) as timer:
                stop = await execute(self._strategy(state, choice, sampler, ledger), run, state)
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
        self, state: RunState, choice: ScorerChoice, sampler: ModelSampler, ledger: Ledger
    ) -> Strategy:
        """The user's or the named one, inside the stages that the answer's settings ask for."""
        own, answer = self.settings.code.get("strategy"), self.settings.answer
        declared, checks, checker = self._format.declared, self.settings.checks, self.checker
        strategy, arguments = choice.strategy.bound, choice.strategy.arguments
        if (
            checker
            and (checker.checks or isinstance(declared, Schema))
            and choice.strategy.parameters.get("stopping") == "settled"
        ):
            strategy = RepairOrResample(
                state,
                arguments["rule"],
                otherwise=strategy,
                remedy="resample" if self.task.swapped else checks.on_rejection,
                can_pass=checker.can_pass,
                hides_rejected=checks.hide_rejected,
                spare=arguments.get("spare", 0),
            )
        if (checker and checker.checks) or not (answer.direct_first or (answer.direct and not own)):
            return strategy
        can_weigh = all(writer.weighs_candidates for writer in sampler.writers)
        return DirectStage(
            state,
            [replace(own, prompts=replace(own.prompts, direct=True)) for own in sampler.writers],
            ledger.emit,
            self._consensus,
            otherwise=strategy,
            has_probabilities=bool(declared and declared.candidates and can_weigh),
            least_confidence=choice.method.settled_confidence if answer.direct_first else None,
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
        return self.checker.with_doubted(result, state) if self.checker else result

    async def _scorers(
        self, choice: ScorerChoice, ledger: Ledger, writer: LanguageModel
    ) -> Scorers:
        made = {
            role: await self.scorer(role, name, ledger, writer)
            for role, name in choice.names.items()
        }
        method = choice.method
        from_steps = (
            STEP_AGGREGATES[method.step_aggregate] if method.outcome_from == "steps" else None
        )
        return Scorers(
            self.task,
            made.get("orm"),
            made.get("prm"),
            from_steps,
            method.score_map,
            choice.defaults,
            steps_rank_only=choice.of_steps.ranks_only,
            scores_agreement=choice.of_chains.scores_agreement,
        )

    @property
    def _settings(self) -> Settings:
        return replace(self.settings, method=self._method)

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
