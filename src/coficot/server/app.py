"""The HTTP routes."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from coficot.errors import CoficotError
from coficot.server import playground
from coficot.server.admission import ServeOptions
from coficot.server.chat_completions import ChatCompletions, error_body
from coficot.server.endpoint import Endpoint
from coficot.server.errors import ApiError
from coficot.solver import Solver

VARIANTS = ("", "@effort=low", "@effort=high", "@route=vote", "@route=pass")
"""Listed for clients that choose a model from a menu."""


def create_app(solver: Solver, options: ServeOptions) -> FastAPI:
    endpoint = Endpoint(solver, options)
    app = FastAPI(openapi_url=None)
    for kind in (ApiError, CoficotError, HTTPException):
        app.add_exception_handler(kind, _as_openai_error)

    @app.post("/v1/chat/completions")
    async def chat(request: Request) -> Response:
        return endpoint.respond(request, ChatCompletions)

    @app.get("/v1/models")
    async def models(request: Request) -> dict[str, Any]:
        endpoint.admission.authenticate(request.headers)
        name = await endpoint.model_name()
        return {"object": "list", "data": [_model_card(name + variant) for variant in VARIANTS]}

    @app.get("/v1/models/{name:path}")
    async def model(request: Request, name: str) -> dict[str, Any]:
        endpoint.admission.authenticate(request.headers)
        return _model_card(name)

    @app.api_route("/health", methods=["GET", "HEAD"])
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics")
    async def metrics(request: Request) -> Response:
        endpoint.admission.authenticate(request.headers)
        return Response(generate_latest(endpoint.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/")
    async def page() -> Response:
        return playground.page()

    @app.post("/playground")
    async def playground_chat(request: Request) -> Response:
        return endpoint.respond(request, ChatCompletions, playground.vote_with_progress)

    return app


def _model_card(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "coficot"}


async def _as_openai_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = (
            f"{error.detail}; this server offers POST /v1/chat/completions and GET /v1/models."
        )
        error = ApiError(message, error.status_code)
    elif isinstance(error, CoficotError):
        error = ApiError.of(error)
    assert isinstance(error, ApiError)
    return JSONResponse(error_body(error), error.status, error.headers)
