"""One request, in any protocol: admit it, choose its route, then vote on it or pass it through."""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial

from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.types import Send

from coficot.backends.remote.connection import CALL_HEADERS
from coficot.errors import CoficotError
from coficot.records import Paid
from coficot.server.admission import AdmissionControl
from coficot.server.catalog import Catalog
from coficot.server.errors import ApiError
from coficot.server.fairness import CallerThreads
from coficot.server.options import ServeOptions
from coficot.server.passing import pass_through
from coficot.server.plan import Plan
from coficot.server.protocols.adapter import Adapter, json_object
from coficot.server.protocols.messages import Messages
from coficot.server.quotas import Quotas
from coficot.server.responder import Responder
from coficot.server.saved_jobs import JobVote
from coficot.server.telemetry.context import RequestContext
from coficot.server.telemetry.log import LOG
from coficot.server.telemetry.recorder import Recorder
from coficot.server.transport.response_writer import ResponseWriter
from coficot.server.vote import Vote
from coficot.solver.solver import Solver

CLIENT_LEFT = 499
"""nginx's status for a client that closed the connection."""
LARGE_BODY = 2**14
"""A smaller one is read sooner than another thread could take it."""


class Handler:
    """The parts of serving a request that the playground does in its own way."""

    def around(
        self, context: RequestContext, responder: Responder
    ) -> AbstractAsyncContextManager[None]:
        """Entered for as long as the request is being answered."""
        return nullcontext()

    async def vote(self, vote: Vote, responder: Responder) -> None:
        await vote.send(await vote.run(), responder)


class Endpoint:
    def __init__(self, solver: Solver, options: ServeOptions) -> None:
        self.options = options
        self.catalog = Catalog(solver, options)
        self.admission = AdmissionControl(options)
        self.quotas = Quotas(options)
        self.recorder = Recorder(options, lambda: self.admission.in_flight)
        self._threads = CallerThreads()

    async def serve(
        self, http: HttpRequest, send: Send, protocol: type[Adapter], handler: Handler
    ) -> None:
        context = RequestContext(protocol.ID_PREFIX, protocol.OPERATION, http.headers, self._paid)
        writer = ResponseWriter(http.receive, send, context.response_headers)
        responder = Responder(protocol(context.id), writer, context)
        self.recorder.begin(context)
        handed_on = CALL_HEADERS.set(context.call_headers)
        try:
            context.caller = self.admission.authenticate(http.headers)
            with self.admission.admit(context.caller):
                self.quotas.check(context.caller)
                content = await self.admission.read_body(http)
                planning = partial(self._plan, content, responder.adapter, context)
                if len(content) > LARGE_BODY:
                    planning = partial(self._threads.run, context.caller.name, "plan", planning)
                plan = await planning()
                responder.stream = plan.request.stream
                async with (
                    writer.while_connected(keep_alive=responder.stream),
                    handler.around(context, responder),
                ):
                    await self._answer(plan, context, responder, handler)
        except ClientDisconnect:
            self.recorder.end(context, CLIENT_LEFT, "client_left")
        except (Exception, asyncio.CancelledError) as cause:
            error = _api_error(cause, context)
            context.error = error.message
            self.recorder.end(context, error.status, error.code or "invalid_request")
            await responder.send_error(error)
        else:
            self.recorder.end(context, 200, None)
        finally:
            CALL_HEADERS.reset(handed_on)

    async def count_tokens(self, http: HttpRequest) -> int:
        async def count() -> int:
            return Messages("").count_tokens(json_object(content), self.options.allow_fields)

        caller = self.admission.authenticate(http.headers)
        with self.admission.admit(caller):
            content = await self.admission.read_body(http)
            return await self._threads.run(caller.name, "plan", count)

    async def aclose(self) -> None:
        await self._threads.aclose(self.catalog.aclose)
        await self.catalog.aclose()
        self.quotas.close()
        self.recorder.close()

    async def _plan(self, content: bytes, adapter: Adapter, context: RequestContext) -> Plan:
        """It only computes, and is async so that a caller's thread can run it."""
        request = context.request = adapter.parse(json_object(content), self.options.allow_fields)
        return Plan.of(request, context.operation, self.catalog.find(request.model))

    async def _answer(
        self, plan: Plan, context: RequestContext, responder: Responder, handler: Handler
    ) -> None:
        request, profile, route, settings = plan.request, plan.profile, plan.route, plan.settings
        caller, writer = context.caller, profile.models.writer
        context.outcome |= {"route": "vote" if route.task else "pass", "reason": route.reason}
        context.upstream = writer.remote.connection if writer.remote else None
        context.lacks_prices = bool(profile.unpriced)
        model = await profile.upstream_model(settings if route.task else None)
        context.model = profile.name or model
        if context.operation != "embeddings":
            context.notes += self.catalog.check_name(request.model, answering=model)
        elif profile is self.catalog.default:
            # A chat model's vectors would pass for the right ones, and ruin an index in silence.
            model, context.model = request.model or model, "embeddings"
        turn = context.call_headers.turn = partial(self.admission.turn, caller)
        async with (
            self.quotas.reserve(caller, plan.tokens_to_reserve),
            # A server's places are taken call by call.
            nullcontext()
            if writer.remote
            else turn(id(writer.backend), settings.server.concurrency),
        ):
            if route.task:
                aside = partial(self._threads.run, caller.name, repr(settings.answer.schema))
                parts = request, route, settings, profile.models, model, context, aside
                vote = JobVote(*parts, profile.job) if profile.job else Vote(*parts)
                await handler.vote(vote, responder)
            else:
                await pass_through(plan, model, context, responder)

    def _paid(self, context: RequestContext, paid: Paid) -> None:
        """A lost call counts at its worst, or hanging up would make tokens free."""
        self.quotas.spend(context.caller, paid.usage.total_tokens + paid.usage.unconfirmed_tokens)
        self.recorder.metrics.count_call(context, paid)


def _api_error(cause: BaseException, context: RequestContext) -> ApiError:
    if isinstance(cause, ApiError):
        return cause
    if isinstance(cause, CoficotError):
        return ApiError.of(cause)
    if isinstance(cause, asyncio.CancelledError):
        return ApiError("The server is stopping; try again.", 503, code="stopping")
    LOG.error("Request %s met a fault in coficot; please report it.", context.id, exc_info=cause)
    return ApiError("coficot failed; its log says why.", 500, code="internal")
