"""The HTTP routes. No other reaches the upstream, whose files and account are the operator's."""

import asyncio
import json
from dataclasses import dataclass, field

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from coficot.errors import CoficotError
from coficot.records import FREE, Trace
from coficot.report.html import viewer
from coficot.server.endpoint import CLIENT_LEFT, Endpoint, Handler
from coficot.server.errors import ApiError
from coficot.server.playground import Playground
from coficot.server.protocols.adapter import Adapter, Json, split_model
from coficot.server.protocols.chat_completions import ChatCompletions
from coficot.server.protocols.messages import Messages
from coficot.server.protocols.relayed import Completions, Embeddings
from coficot.server.protocols.responses import Responses
from coficot.server.transport.connections import draining

PROTOCOLS: dict[str, type[Adapter]] = {
    "/v1/chat/completions": ChatCompletions,
    "/v1/responses": Responses,
    "/v1/messages": Messages,
    "/v1/completions": Completions,
    "/v1/embeddings": Embeddings,
}
_EXPOSED_HEADERS = (
    *("x-request-id", "request-id", "x-upstream-request-id", "retry-after"),
    *(
        f"x-ratelimit-{part}-{unit}"
        for part in ("limit", "remaining", "reset")
        for unit in ("requests", "tokens")
    ),
)


@dataclass(frozen=True)
class _ModelRoute:
    """A plain ASGI app, since it writes its own response while it watches for a disconnect."""

    endpoint: Endpoint
    protocol: type[Adapter]
    handler: Handler = field(default_factory=Handler)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.endpoint.serve(Request(scope, receive), send, self.protocol, self.handler)


def create_app(endpoint: Endpoint) -> ASGIApp:
    authenticate = endpoint.admission.authenticate

    async def models(request: Request) -> Response:
        authenticate(request.headers)
        cards = [_model_card(name) for name in await endpoint.catalog.names()]
        return JSONResponse({"object": "list", "data": cards, "has_more": False})

    async def model(request: Request) -> Response:
        authenticate(request.headers)
        name = request.path_params["name"]
        endpoint.catalog.find(split_model(name)[0])
        return JSONResponse(_model_card(name))

    async def count_tokens(request: Request) -> Response:
        return JSONResponse({"input_tokens": await endpoint.count_tokens(request)})

    async def health(request: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def metrics(request: Request) -> Response:
        if not authenticate(request.headers).metrics:
            raise ApiError("The metrics show every caller; this key needs `metrics = true`.", 403)
        registry = endpoint.recorder.metrics.registry
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    async def stored(request: Request) -> Response:
        caller, store = authenticate(request.headers), endpoint.recorder.store
        if store is None:
            raise ApiError("No traces are kept; the operator can set --trace-store.", 404)
        record = await store.get(request.path_params["id"], caller.name)
        if record is None:
            raise ApiError("None of your requests that are still kept has this id.", 404)
        content = await asyncio.to_thread(_with_view, record, "view" in request.query_params)
        return Response(content, 200, {"cache-control": "no-store"}, "application/json")

    playground = Playground(endpoint)
    routes = [
        *(Route(p, _ModelRoute(endpoint, kind), methods=["POST"]) for p, kind in PROTOCOLS.items()),
        Route("/v1/messages/count_tokens", count_tokens, methods=["POST"]),
        Route("/v1/models", models),
        Route("/v1/models/{name:path}", model),
        Route("/health", health),
        Route("/metrics", metrics),
        Route("/traces/{id:path}", stored),
        Route("/", playground.page),
        Route("/playground", _ModelRoute(endpoint, ChatCompletions, playground), methods=["POST"]),
        Route("/playground/{id}/stop", playground.stop, methods=["POST"]),
    ]
    app = Starlette(routes=routes)
    app.add_exception_handler(ClientDisconnect, lambda *_: Response(status_code=CLIENT_LEFT))
    for kind in (ApiError, CoficotError, HTTPException):
        app.add_exception_handler(kind, _error_response)
    if origins := endpoint.options.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=("GET", "POST"),
            allow_headers=("*",),
            allow_private_network=True,
            expose_headers=_EXPOSED_HEADERS,
        )
    return draining(app)


def _model_card(name: str) -> Json:
    """With the fields of both OpenAI's and Anthropic's."""
    anthropic = {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
    return {"id": name, "object": "model", "created": 0, "owned_by": "coficot", **anthropic}


def _with_view(record: Json, wanted: bool) -> str:
    """`view` is for the playground alone."""
    if wanted and record.get("trace"):
        trace = Trace.from_json(json.dumps(record.pop("trace")))
        record["view"] = viewer.payload(trace, paid=True)
    return json.dumps(record)


async def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        offered = f"POST {', '.join(PROTOCOLS)} and GET /v1/models"
        error = ApiError(f"{error.detail}; this server offers {offered}.", error.status_code)
    elif isinstance(error, CoficotError):
        error = ApiError.of(error)
    assert isinstance(error, ApiError)
    protocol = Messages if "anthropic-version" in request.headers else ChatCompletions
    return JSONResponse(protocol("").error_body(error, FREE), error.status, error.headers)
