"""One request, in any protocol: admit it, choose its route, then vote on it or pass it through."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from fastapi import Request as HttpRequest
from fastapi import Response
from starlette.requests import ClientDisconnect

from coficot.answers import json_key
from coficot.backends.budget import Spend
from coficot.backends.local.settings import REQUEST_FIELDS
from coficot.backends.metering import LanguageModel
from coficot.errors import CoficotError
from coficot.method.sampling import collect
from coficot.records import Chain, Completion, Failure, Listener, Paid, Request, Task, Trace
from coficot.server.adapter import BOOKKEEPING, Adapter, ApiRequest, Choice, Reply
from coficot.server.admission import AdmissionControl, ServeOptions, settings_for
from coficot.server.errors import ApiError, unsupported, without_address
from coficot.server.extractors import tool_message
from coficot.server.response_writer import ResponseWriter
from coficot.server.routing import Route, choose_route
from coficot.server.telemetry import LOG, Metrics, RequestContext
from coficot.solver.model_set import ModelSet
from coficot.solver.question import Question
from coficot.solver.settings import Settings
from coficot.solver.solver import Solver, models_of, settings_of
from coficot.solver.tasks import as_task

CLIENT_LEFT = 499
"""nginx's status for a client that closed the connection."""

VoteHandler = Callable[["Vote", Adapter], Awaitable[None]]


async def _send_vote(vote: "Vote", adapter: Adapter) -> None:
    await adapter.send_reply(await vote.reply(await vote.run()))


class Endpoint:
    def __init__(self, solver: Solver, options: ServeOptions) -> None:
        self.admission = AdmissionControl(options)
        self.metrics = Metrics(lambda: self.admission.in_flight)
        self._log_prompts = options.log_prompts
        self._settings, self._models = settings_of(solver), models_of(solver)

    async def model_name(self) -> str:
        return (await self._models.writer.backend.open()).model

    def respond(
        self, http: HttpRequest, protocol: type[Adapter], on_vote: VoteHandler = _send_vote
    ) -> Response:
        context = RequestContext(protocol.ID_PREFIX, self._paid)

        async def handle(writer: ResponseWriter) -> None:
            adapter = protocol(context, writer)
            try:
                self.admission.authenticate(http.headers)
                with self.admission.admit():
                    request = adapter.parse(await self.admission.read_body(http))
                    work = self._answer(request, context, adapter, on_vote)
                    await writer.while_connected(work, keep_alive=request.stream)
            except ClientDisconnect:
                self._record(context, CLIENT_LEFT, "client_left")
            except (Exception, asyncio.CancelledError) as cause:
                error = _api_error(cause, context)
                self._record(context, error.status, error.code or "invalid_request")
                await adapter.send_error(error)
            else:
                self._record(context, 200, None)

        return ResponseWriter(handle, context.id)

    async def _answer(
        self, request: ApiRequest, context: RequestContext, adapter: Adapter, on_vote: VoteHandler
    ) -> None:
        if self._log_prompts:
            context.question = Task(request.messages).question
        if self._models.writer.backend.capabilities.logits:
            request = _for_embedded(request)
        settings, route = settings_for(request, self._settings), choose_route(request)
        context.outcome |= {"route": "vote" if route.task else "pass", "reason": route.reason}
        model = await self.model_name()
        if route.task:
            await on_vote(Vote(request, route, settings, self._models, model, context), adapter)
            return
        try:
            async with asyncio.timeout(settings.budget.budget_seconds):
                await self._pass_through(request, settings, model, context, adapter)
        except TimeoutError:
            message = "The reply did not end within `budget_seconds`."
            raise ApiError(message, 504, code="budget_spent") from None

    async def _pass_through(
        self,
        request: ApiRequest,
        settings: Settings,
        model: str,
        context: RequestContext,
        adapter: Adapter,
    ) -> None:
        writer = self._models.writer
        requests = _within_budget(request, settings, writer)
        if writer.remote:
            await adapter.relay(writer, settings, requests[0])
            return
        extra = dict(request.sampling.extra)
        with_logprobs = bool(extra.pop("logprobs", False))
        requests = [replace(r, sampling=replace(r.sampling, extra=extra)) for r in requests]
        choices = []
        for reply in await collect(writer.metered(context.ledger), requests):
            if isinstance(reply, Failure):
                raise reply.error
            choices.append(_embedded_choice(reply, with_logprobs))
        await adapter.send_reply(Reply(model, choices))

    def _paid(self, paid: Paid) -> None:
        self.admission.quota.spend(paid.usage.total_tokens)
        self.metrics.count_call(paid)

    def _record(self, context: RequestContext, status: int, error_code: str | None) -> None:
        self.metrics.count_request(context, status)
        context.log(status, error_code)


@dataclass(frozen=True)
class Vote:
    """A request that is answered by a strategy, with the winning chain."""

    request: ApiRequest
    route: Route
    settings: Settings
    models: ModelSet
    model: str
    context: RequestContext

    async def run(self, listener: Listener | None = None) -> Trace:
        assert self.route.task
        ledger = self.context.ledger
        ledger.budget, self.context.listener = self.settings.budget, listener
        await self._check_no_field_is_dropped()
        task = as_task(self.route.task)
        trace = await Question(task, self.settings, self.models, self.route.extract).answer(ledger)
        # Again, since this may be the first request to have had a field refused.
        await self._check_no_field_is_dropped()
        outcome = {"strategy": trace.strategy, "label": trace.label, "stop": trace.stop}
        self.context.outcome |= outcome
        return replace(trace, notes=tuple(map(without_address, trace.notes)))

    async def reply(self, trace: Trace, **more: object) -> Reply:
        chain = trace.best or min(trace.chains, key=lambda chain: chain.truncated, default=None)
        if chain is None:
            if self.settings.budget.budget_seconds and self.context.usage.unconfirmed_calls:
                raise ApiError("No reply came within `budget_seconds`.", 504, code="budget_spent")
            raise _budget_allows_no_call(" ".join(trace.notes))
        if self.request.options.trace:
            more["trace"] = await asyncio.to_thread(lambda: json.loads(trace.to_json()))
        details = {
            "answer": trace.answer,
            "confidence": trace.confidence,
            "confidence_of": trace.confidence_of,
            "unsettled": trace.unsettled,
            "escalated": trace.escalated,
            "samples": len(trace.chains),
            "notes": trace.notes,
        }
        return Reply(self.model, [self._choice(chain)], details | more)

    def _choice(self, chain: Chain) -> Choice:
        if message := tool_message(chain.text):
            return Choice(message["content"], chain.truncated, message["tool_calls"])
        # Some servers leave a code fence around JSON that they were asked to enforce.
        bare = json_key(chain.text) if self.request.json_mode else None
        return Choice(bare.text if bare else chain.text, chain.truncated)

    async def _check_no_field_is_dropped(self) -> None:
        """`stop` needs no check: if the server refuses it, samples are cut here."""
        upstream, sampling = self.models.writer.remote, self.request.sampling
        given = {
            "seed": self.request.seed,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
        }
        if upstream:
            for name, value in given.items():
                if value is not None and name in (await upstream.quirks()).refused(sampling.extra):
                    raise unsupported(name, "the upstream server refuses it")


def _within_budget(request: ApiRequest, settings: Settings, model: LanguageModel) -> list[Request]:
    """A request for each choice, with a token limit if the settings imply one."""
    budget, prices = settings.budget, settings.prices
    limit = request.sampling.max_tokens or settings.method.max_tokens or budget.reply_limit(prices)
    sampling = replace(request.sampling, max_tokens=limit)
    requests = [
        Request("sampling", request.messages, sampling, settings.method.seed + index)
        for index in range(request.n)
    ]
    if budget.limits_calls:
        worst = Spend.of(model.worst_case(requests[0], request.n), prices)
        if refusal := budget.refusal(Spend(), worst):
            raise _budget_allows_no_call(str(refusal))
    return requests


def _for_embedded(request: ApiRequest) -> ApiRequest:
    given = request.sampling.extra
    extra = {name: value for name, value in given.items() if name not in BOOKKEEPING}
    if name := min(extra.keys() - REQUEST_FIELDS - {"logprobs"}, default=None):
        raise unsupported(name, "the embedded model does not support it")
    return replace(request, sampling=replace(request.sampling, extra=extra))


def _embedded_choice(reply: Completion, with_logprobs: bool) -> Choice:
    if message := tool_message(reply.text):
        return Choice(message["content"], reply.truncated, message["tool_calls"])
    starts = (0, *(token.end for token in reply.tokens))
    logprobs = [
        (reply.text[s : t.end], t.logprob) for s, t in zip(starts, reply.tokens, strict=False)
    ]
    return Choice(reply.text, reply.truncated, logprobs=logprobs if with_logprobs else None)


def _budget_allows_no_call(why: str) -> ApiError:
    return ApiError(f"The budget allows no call; raise it. {why}", code="budget_spent")


def _api_error(cause: BaseException, context: RequestContext) -> ApiError:
    if isinstance(cause, ApiError):
        return cause
    if isinstance(cause, CoficotError):
        return ApiError.of(cause)
    if isinstance(cause, asyncio.CancelledError):
        return ApiError("The server is stopping; try again.", 503, code="stopping")
    LOG.error("Request %s met a fault in coficot; please report it.", context.id, exc_info=cause)
    return ApiError("coficot failed; its log says why.", 500, code="internal")
