"""A request that a strategy answers, with the winning chain."""

import asyncio
import json
import math
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, get_args

from pydantic_core import to_jsonable_python

from coficot.answers import json_key
from coficot.answers.declared.field_votes import whole_key
from coficot.records import FREE, TOOL_CALLS, Chain, DeclaredKind, Trace
from coficot.server.errors import ApiError, for_clients, no_budget, unsupported
from coficot.server.protocols.adapter import ApiRequest, Json
from coficot.server.protocols.translated import tool_call
from coficot.server.responder import Responder, choice_of
from coficot.server.routing import Route
from coficot.server.routing.tool_calls import commonest_of_several_calls, tool_message
from coficot.server.telemetry.context import RequestContext
from coficot.solver.model_set import ModelSet
from coficot.solver.question_runner import QuestionRunner
from coficot.solver.settings import Settings
from coficot.solver.task_validation import as_task

SHORT_PROMPT = 4000
"""Tokens."""

_DECLARED = get_args(DeclaredKind)


@dataclass(frozen=True)
class Vote:
    request: ApiRequest
    route: Route
    settings: Settings
    models: ModelSet
    model: str
    context: RequestContext
    aside: Callable[[Callable[[], Awaitable[Any]]], Awaitable[Any]]
    """Runs work on the caller's own thread."""

    @cached_property
    def question(self) -> QuestionRunner:
        assert self.route.task
        return QuestionRunner(
            as_task(self.route.task), self.settings, self.models, self.route.extract
        )

    async def run(self) -> Trace:
        trace: Trace = await (self._run() if self._is_light else self.aside(self._run))
        return trace

    @property
    def _is_light(self) -> bool:
        """Merging objects, or the operator's code, can take seconds. A short plain question takes
        little more than the change of thread would."""
        settings, route = self.settings, self.route
        is_plain = not (settings.answer.declared or settings.code or route.format or route.extract)
        return is_plain and self.question.prompts.prompt_tokens < SHORT_PROMPT

    async def _run(self) -> Trace:
        context = self.context
        context.ledger.budget = self.settings.budget
        await self._check_no_field_is_dropped()
        # A caller gets the query, and none of the operator's rows.
        trace = replace(await self.question.answer(context.ledger), result=None)
        # Again, since this may be the first request to have had a field refused.
        await self._check_no_field_is_dropped()
        if self.route.format and self.route.format.tool:
            trace = _with_several_calls(trace)
        context.trace = replace(trace, notes=tuple(map(for_clients, trace.notes)))
        context.outcome |= {
            "strategy": trace.strategy,
            "label": trace.label,
            "stop": trace.stop,
            "samples": len(trace.chains),
            "unsettled": trace.unsettled,
            "overruled": _overruled_first_sample(trace),
            "full_vote_tokens_estimate": self._full_vote_tokens(trace),
        }
        return context.trace

    async def send(self, trace: Trace, responder: Responder, **more: object) -> None:
        chain = trace.best or min(trace.chains, key=lambda chain: chain.truncated, default=None)
        if chain is None:
            if self.settings.budget.budget_seconds and self.context.usage.unconfirmed_calls:
                raise ApiError("No reply came within `budget_seconds`.", 504, code="budget_spent")
            raise no_budget(" ".join(trace.notes))
        if self.request.options.trace:
            more["trace"] = await asyncio.to_thread(lambda: json.loads(trace.to_json()))
        details: Json = {
            "answer": self._answer(trace),
            "value": to_jsonable_python(trace.value, by_alias=True),
            "fields": [asdict(field) for field in trace.fields],
            "runner_up": trace.runner_up,
            "confidence": trace.confidence,
            "confidence_of": trace.confidence_of,
            "escalated": trace.escalated,
            "notes": [*self.context.notes, *trace.notes],
            **({"member": chain.source} if chain.source else {}),
        }
        choice = choice_of(self._text(trace, chain), chain.truncated and not _is_typed(trace))
        if chain.thinking:
            choice["message"]["reasoning_content"] = chain.thinking
        await responder.send_choices(self.model, [choice], details | more)

    def _text(self, trace: Trace, chain: Chain) -> str | None:
        """A declared type's reply is the vote's result, which no one sample need have given."""
        wanted = self.route.format
        if not _is_typed(trace):
            was_rejected = chain.check and chain.check.status == "rejected"
            if was_rejected and "check" in self.settings.code:
                return None
            if not wanted:
                return None if trace.kind in _DECLARED else chain.text
            # Some servers leave a code fence around JSON that they were asked to enforce.
            bare = json_key(chain.text)
            return bare.text if bare else chain.text
        assert trace.answer is not None
        if wanted and wanted.tool:
            message = tool_message(chain.text) or {"content": None, "tool_calls": [{}]}
            (written,) = message["tool_calls"]
            call = tool_call(
                written.get("id") or f"call_{uuid.uuid4().hex}", wanted.tool, trace.answer
            )
            return TOOL_CALLS + json.dumps({**message, "tool_calls": [written | call]})
        return str(trace.value) if wanted and trace.kind == "label" else trace.answer

    def _answer(self, trace: Trace) -> str | None:
        """Where the request names one field to vote on, that field's."""
        path = self.request.options.vote_on
        field = json_key(trace.answer or "", path) if path and _is_typed(trace) else None
        return field.text if field else trace.answer

    def _full_vote_tokens(self, trace: Trace) -> int:
        """What `k` samples of the length seen would have used, in as few calls as possible."""
        samples = [chain for chain in trace.chains if chain.id.startswith(("0.", "d."))]
        sampling = trace.usage.roles.get("sampling", FREE)
        if not (samples and (calls := sampling.calls - sampling.unconfirmed_calls)):
            return trace.usage.total_tokens
        k = 1 if self.request.sampling.temperature == 0 else self.settings.method.k
        prompts = math.ceil(k / self.models.writer.backend.capabilities.n)
        written = sum(chain.tokens for chain in samples) / len(samples)
        return round(prompts * sampling.prompt_tokens / calls + k * written)

    async def _check_no_field_is_dropped(self) -> None:
        """`stop` needs no check: if the server refuses it, samples are cut here."""
        sampling = self.request.sampling
        # 1 is what a server uses where these two are left out.
        is_given = {
            "seed": self.request.seed is not None,
            "temperature": sampling.temperature not in (None, 1),
            "top_p": sampling.top_p not in (None, 1),
        }
        if not any(is_given.values()):
            return
        panel = await self.models.open_panel(self.settings)
        writers = (
            [panel.models[name] for name in panel.identities] if panel else [self.models.writer]
        )
        known = [await model.remote.quirks() for model in writers if model.remote]
        for name in sorted(name for quirks in known for name in quirks.refused(sampling.extra)):
            if is_given.get(name):
                raise unsupported(name, "the upstream server refuses it")


def _with_several_calls(trace: Trace) -> Trace:
    """A forced tool's vote counts only samples with one call, which must not overrule the rest."""
    if not (chain := commonest_of_several_calls(trace.chains)):
        return trace
    note = "Most samples called the tool more than once, so the reply is their commonest calls."
    return replace(
        trace,
        answer=None,
        value=None,
        fields=(),
        confidence=None,
        unsettled=True,
        rounds=(*trace.rounds[:-1], replace(trace.rounds[-1], votes=())),
        chains=(chain, *(other for other in trace.chains if other is not chain)),
        notes=(*trace.notes, note),
    )


def _is_typed(trace: Trace) -> bool:
    return trace.kind in _DECLARED and trace.answer is not None


def _overruled_first_sample(trace: Trace) -> bool:
    """Whether a single call would have given another answer, or none."""
    if not trace.votes:
        return False
    first = trace.chains[0].answer
    if first is None or not trace.fields:
        return first is None or first.key != trace.votes[0].key
    own = _by_path(json.loads(first.text))
    voted = (field for field in trace.fields if field.voted)
    return any(whole_key(own.get(field.path)) != whole_key(field.value) for field in voted)


def _by_path(value: Any, path: str = "") -> dict[str, Any]:
    found = {path: value}
    for name, inner in value.items() if isinstance(value, dict) else ():
        found |= _by_path(inner, f"{path}.{name}" if path else name)
    return found
