"""One request, in any protocol: admit it, choose its route, then vote on it or pass it through."""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace

from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.types import Send

from coficot.backends.local.settings import REQUEST_FIELDS
from coficot.backends.remote.connection import CALL_HEADERS
from coficot.errors import CoficotError
from coficot.records import Paid
from coficot.server.admission import AdmissionControl
from coficot.server.catalog import Catalog, seeded
from coficot.server.errors import ApiError, unsupported
from coficot.server.options import ServeOptions
from coficot.server.passing import pass_through
from coficot.server.protocols.adapter import Adapter, ApiRequest, json_object
from coficot.server.protocols.fields import BOOKKEEPING
from coficot.server.responder import Responder
from coficot.server.routing import Route, choose_route
from coficot.server.telemetry.context import RequestContext
from coficot.server.telemetry.log import LOG
from coficot.server.telemetry.recorder import Recorder
from coficot.server.transport.response_writer import ResponseWriter
from coficot.server.vote import Vote
from coficot.solver.solver import Solver

CLIENT_LEFT = 499
"""nginx's status for a client that closed the connection."""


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
        self.recorder = Recorder(options, lambda: self.admission.in_flight)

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
                body = json_object(await self.admission.read_body(http))
                request = responder.adapter.parse(body, self.options.allow_fields)
                context.request, responder.stream = request, request.stream
                async with (
                    writer.while_connected(keep_alive=request.stream),
                    handler.around(context, responder),
                ):
                    await self._answer(request, context, responder, handler)
        except ClientDisconnect:
            self.recorder.end(context, CLIENT_LEFT, "client_left")
        except (Exception, asyncio.CancelledError) as cause:
            error = _api_error(cause, context)
            self.recorder.end(context, error.status, error.code or "invalid_request")
            await responder.send_error(error)
        else:
            self.recorder.end(context, 200, None)
        finally:
            CALL_HEADERS.reset(handed_on)

    async def aclose(self) -> None:
        for models in self.catalog.model_sets:
            await models.aclose()
        self.recorder.close()

    async def _answer(
        self,
        request: ApiRequest,
        context: RequestContext,
        responder: Responder,
        handler: Handler,
    ) -> None:
        profile = self.catalog.find(request.model)
        request, upstream = request.with_options(profile.options), profile.models.writer.remote
        context.upstream = upstream.connection if upstream else None
        if profile.models.writer.backend.capabilities.logits:
            request = _for_embedded(request)
        settings, chats = profile.settings_for(request), context.operation == "chat"
        route = choose_route(request, settings) if chats else Route(context.operation, settings)
        if route.task or not upstream:
            settings = seeded(route.settings, request)
        context.outcome |= {"route": "vote" if route.task else "pass", "reason": route.reason}
        model = await profile.upstream_model(settings if route.task else None)
        context.model = profile.name or model
        if route.task:
            vote = Vote(request, route, settings, profile.models, model, context)
            await handler.vote(vote, responder)
            return
        # A chat model's vectors would pass for the right ones, and ruin an index in silence.
        if context.operation == "embeddings" and profile is self.catalog.default:
            model, context.model = request.model or model, "embeddings"
        await pass_through(request, settings, profile.models.writer, model, context, responder)

    def _paid(self, context: RequestContext, paid: Paid) -> None:
        self.admission.spend(context.caller, paid.usage.total_tokens)
        self.recorder.metrics.count_call(context, paid)


def _for_embedded(request: ApiRequest) -> ApiRequest:
    given = request.sampling.extra
    extra = {name: value for name, value in given.items() if name not in BOOKKEEPING}
    if name := min(extra.keys() - REQUEST_FIELDS - {"logprobs"}, default=None):
        raise unsupported(name, "the embedded model does not support it")
    return replace(request, sampling=replace(request.sampling, extra=extra))


def _api_error(cause: BaseException, context: RequestContext) -> ApiError:
    if isinstance(cause, ApiError):
        return cause
    if isinstance(cause, CoficotError):
        return ApiError.of(cause)
    if isinstance(cause, asyncio.CancelledError):
        return ApiError("The server is stopping; try again.", 503, code="stopping")
    LOG.error("Request %s met a fault in coficot; please report it.", context.id, exc_info=cause)
    return ApiError("coficot failed; its log says why.", 500, code="internal")
