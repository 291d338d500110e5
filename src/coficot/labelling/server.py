"""Serving the page to one person. Whoever has its address, with the token, is that person."""

import asyncio
import secrets
import socket
import sys
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from coficot.api.table_work import TableWork
from coficot.errors import CoficotError, InputError
from coficot.jobs.audit import check_recall
from coficot.labelling.actions import ACTIONS
from coficot.labelling.session import Session
from coficot.report.html.label import label_page

LARGEST_REQUEST = 4 * 2**20

_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
}


async def serve(work: TableWork, host: str, port: int, on_ready: Callable[[str], None]) -> None:
    """Until it is cancelled. `on_ready` gets the page's address."""
    job, token = work.job, secrets.token_urlsafe(24)
    if job.draw or job.suggest or job.estimate:
        raise InputError("The page does what --suggest, --draw and --estimate do; leave them out.")
    # A request hands the interpreter over many times, and a refit would keep it 5 ms each time.
    sys.setswitchinterval(0.0005)
    with _listening(host, port) as listener:
        async with work.open(for_page=True) as run:
            check_recall(run.job, run.settings)
            session = await Session.open(work, run)
            runner = web.AppRunner(_app(session, token), access_log=None, shutdown_timeout=1)
            try:
                await runner.setup()
                await web.SockSite(runner, listener).start()
                name = f"[{host}]" if ":" in host else host
                on_ready(f"http://{name}:{listener.getsockname()[1]}/?token={token}")
                await asyncio.Event().wait()
            finally:
                await runner.cleanup()
                await session.close()


def _listening(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError, UnicodeError) as error:
        raise InputError(
            f"The page cannot be served on {host}, port {port} ({error}); "
            "choose another --port or --host."
        ) from None


def _app(session: Session, token: str) -> web.Application:
    run, one_at_a_time = session.run, asyncio.Lock()
    html = label_page(
        session.work.source.name, len(run.table.rows), run.job.prompt or "", run.notes
    )

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        """No cookie holds the token, as a browser would send that for any site's page."""
        given = (
            request.query.get("token", "")
            if request.path == "/"
            else request.headers.get("X-Token", "")
        )
        origin = request.headers.get("Origin", "").partition("://")[2]
        if not secrets.compare_digest(given.encode(errors="replace"), token.encode()) or (
            "Origin" in request.headers and origin != request.host
        ):
            raise web.HTTPForbidden(
                text="Open the address that `coficot label` printed, with its token."
            )
        response = await handler(request)
        response.headers.update(_HEADERS)
        return response

    async def page(_: web.Request) -> web.Response:
        return web.Response(text=html, content_type="text/html")

    async def act(request: web.Request) -> web.Response:
        if (kind := ACTIONS.get(request.match_info["name"])) is None:
            raise web.HTTPNotFound
        try:
            action = kind.model_validate_json(await request.read())
        except ValidationError as error:
            problem = error.errors()[0]
            text = f"{'.'.join(map(str, problem['loc'])) or 'The request'}: {problem['msg']}."
            raise web.HTTPBadRequest(text=text) from None
        try:
            async with one_at_a_time:
                return web.json_response(await action.do(session))
        except CoficotError as error:
            return web.json_response({"problem": str(error)})

    app = web.Application(middlewares=[guard], client_max_size=LARGEST_REQUEST)
    app.add_routes([web.get("/", page), web.post("/api/{name}", act)])
    return app
