"""Starting the server: the port, the models, and a graceful stop on a signal."""

import asyncio
import gc
import json
import logging
import signal
import socket
import sys
from contextlib import aclosing

import uvicorn

from coficot.answers import keep_spare_worker
from coficot.errors import BackendError, InputError
from coficot.report.sanitize import sanitize
from coficot.server.admission import is_loopback
from coficot.server.app import create_app
from coficot.server.endpoint import Endpoint
from coficot.server.fairness import SWITCH_SECONDS
from coficot.server.options import KEY_VARIABLE, ServeOptions
from coficot.server.telemetry.log import LOG, BackgroundHandler
from coficot.server.transport.connections import GRACE_SECONDS, STALL_SECONDS, hanging_up_after
from coficot.solver.model_set import ModelSet
from coficot.solver.solver import Solver

IDLE_SECONDS = 75
"""Over a load balancer's usual 60 s, so that it is always the one that hangs up."""


def check_exposure(host: str, options: ServeOptions) -> None:
    if not (is_loopback(host) or options.has_keys or options.no_key):
        raise InputError(
            f"Anyone who can reach {host!r} could spend your tokens; set {KEY_VARIABLE} to a key "
            "that callers must send, or pass --no-key."
        )


def listen(host: str, port: int) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(
            host, port, type=socket.SOCK_STREAM
        )[0]
        bound = socket.create_server(address[:2], family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (")[0]
        raise InputError(
            f"Cannot listen on {host}:{port} ({cause}); choose another --host or --port."
        ) from None
    # asyncio turns off Nagle's 40 ms delay only on sockets that name their protocol.
    return socket.socket(family, kind, protocol, bound.detach())


def make_server(endpoint: Endpoint) -> uvicorn.Server:
    timeout = endpoint.catalog.default.settings.server.timeout
    config = uvicorn.Config(
        create_app(endpoint),
        http=hanging_up_after(min(timeout, STALL_SECONDS)),
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        proxy_headers=False,
        access_log=False,
        server_header=False,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    return uvicorn.Server(config)


def run(solver: Solver, host: str, port: int, options: ServeOptions, as_json: bool) -> None:
    check_exposure(host, options)
    keep_spare_worker()
    sys.setswitchinterval(SWITCH_SECONDS)
    with listen(host, port) as listener:
        logging.getLogger().addHandler(BackgroundHandler(sys.stderr))
        LOG.addHandler(BackgroundHandler(sys.stdout))
        LOG.setLevel(logging.INFO)
        LOG.propagate = False
        endpoint = Endpoint(solver, options)
        _keep_quotas(endpoint, f"{host}:{port}")
        for warning in endpoint.catalog.warnings():
            _print_status(f"warning: {warning}")
        asyncio.run(_serve(endpoint, listener, as_json))


def _keep_quotas(endpoint: Endpoint, address: str) -> None:
    """A server is the same as before if its file of keys is, or else its address and model."""
    keys, settings = endpoint.options.keys_file, endpoint.catalog.default.settings
    model = settings.server.base_url or settings.models.model
    try:
        endpoint.quotas.keep(str(keys.absolute()) if keys else f"{address} {model}")
    except OSError as error:
        _print_status(
            f"warning: Quotas will start again at a restart ({error}); set XDG_STATE_HOME to a "
            "folder that can be written."
        )


async def _serve(endpoint: Endpoint, listener: socket.socket, as_json: bool) -> None:
    async with aclosing(endpoint):
        for models in endpoint.catalog.model_sets:
            await _open(models)
        server = make_server(endpoint)
        gc.freeze()  # Or each full collection would stop every request to look at the imports.
        # Once stopped, uvicorn raises the signal again, for the handler that it found.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: setattr(server, "should_exit", True))
        host, port, *_ = listener.getsockname()
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        _print_status(f"Serving at {url}/v1, with a playground at {url}/")
        if as_json:
            print(json.dumps({"base_url": f"{url}/v1"}), flush=True)
        await server.serve([listener])


async def _open(models: ModelSet) -> None:
    """Load now, so that no request waits for it. An upstream that is not up yet is no error."""
    for model in models.language_models:
        try:
            await model.backend.open()
        except BackendError as error:
            if not model.remote:
                raise
            _print_status(f"warning: {error} Each request will try again.")
    for scorer in models.scorers.values():
        await scorer.open()


def _print_status(line: str) -> None:
    print(sanitize(line), file=sys.stderr, flush=True)
