"""The page at `/`, and the stream that lets it watch a request. Neither is a public interface."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from html import escape
from importlib.resources import files

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from coficot.backends.retry import retries_reported
from coficot.errors import InputError
from coficot.records import ChainWritten, Event, Paid, Retrying, RoundFinished, Waiting, WaveStarted
from coficot.report.display_names import ROLES
from coficot.report.explanations import answer_of, retry_text
from coficot.report.html import viewer
from coficot.report.sanitize import sanitize
from coficot.server.endpoint import CLIENT_LEFT, Endpoint, Handler
from coficot.server.errors import ApiError, for_clients
from coficot.server.protocols.adapter import Json
from coficot.server.responder import Responder
from coficot.server.telemetry.context import RequestContext
from coficot.server.vote import Vote
from coficot.solver.named_strategies import STRATEGIES

LONGEST_ANSWER = 40

ABOUT = {
    "adaptive": "Draws a few chains, and more only while the answer is in doubt.",
    "paper": "Draws all k chains, rates the question's difficulty, and repairs flawed steps.",
    "resample": "As paper, but a flawed chain is written anew instead of repaired.",
    "cot": "One chain of thought, with no vote.",
    "vote": "Draws all k chains, and takes the commonest answer.",
    "weighted-vote": "Draws all k chains, and weighs each vote by the chain's score.",
    "best-of-k": "Draws all k chains, and takes the one with the best score.",
    "self-refine": "One chain, which the model criticises and rewrites.",
    "self-refine-vote": "The model criticises and rewrites each of k chains, which then vote.",
    "beta": "Draws chains until the leader is very probably ahead of the runner-up.",
    "esc": "Draws a few chains at a time, until those all agree.",
    "doubling": "Doubles the number of chains until most of them agree.",
}


class Playground(Handler):
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._watched: dict[str, _Progress] = {}
        self._ended: deque[str] = deque(maxlen=1000)

    def page(self, request: Request) -> HTMLResponse:
        html, policy = self._page
        return HTMLResponse(html, headers={"content-security-policy": policy})

    async def stop(self, request: Request) -> Response:
        """Hanging up stops a request too, but then the page cannot be told what it cost."""
        caller = self._endpoint.admission.authenticate(request.headers)
        progress = self._watched.get(request.path_params["id"])
        if request.path_params["id"] in self._ended:  # Its result is on its way to the page.
            return Response(status_code=204)
        if progress is None or progress.context.caller != caller:
            raise ApiError("None of your running requests has this id.", 404)
        if not progress.deadline.expired():
            progress.deadline.reschedule(0)
        return Response(status_code=204)

    @asynccontextmanager
    async def around(self, context: RequestContext, responder: Responder) -> AsyncIterator[None]:
        progress = self._watched[context.id] = _Progress(context, responder)
        progress.send({"started": context.id, "isKept": bool(self._endpoint.recorder.store)})
        try:
            async with progress.streaming():
                try:
                    yield
                finally:
                    del self._watched[context.id]
                    self._ended.append(context.id)
        except TimeoutError:
            if not progress.deadline.expired():
                raise
            raise ApiError("Stopped.", CLIENT_LEFT, code="client_left") from None

    async def vote(self, vote: Vote, responder: Responder) -> None:
        progress, method = self._watched[vote.context.id], vote.settings.method
        lacks_steps = vote.settings.strategy.refines and not vote.question.prompts.asks_for_steps
        progress.send({"vote": {"strategy": method.strategy, "lacksSteps": lacks_steps}})
        trace = await vote.run()
        view = await asyncio.to_thread(viewer.payload, trace, paid=True)
        await progress.sent()
        await vote.send(trace, responder, view=view)

    @cached_property
    def _page(self) -> tuple[str, str]:
        html, style, script = (
            files(__package__).joinpath("assets", f"playground.{kind}").read_text(encoding="utf-8")
            for kind in ("html", "css", "js")
        )
        style, script = viewer.style() + style, viewer.script() + script
        more = "connect-src 'self'; img-src data:; frame-ancestors 'none'"
        policy = f"{viewer.policy([script], [style])}; {more}"
        html = html.replace("<!--strategies-->", "".join(map(self._option, ["", *STRATEGIES])))
        html = html.replace("<style></style>", f"<style>{style}</style>")
        return html.replace("<script></script>", f"<script>{script}</script>"), policy

    def _option(self, name: str) -> str:
        """The empty name is the server's own strategy."""
        settings = self._endpoint.catalog.default.settings
        try:
            settings = settings.override({"strategy": name} if name else {})
        except InputError:  # It does not go with the operator's settings.
            return ""
        method = settings.method
        about = escape(ABOUT.get(method.strategy, "The operator's own strategy."))
        # The page needs no key, so it does not name the operator's file.
        label = name or f"the server's ({method.strategy if method.strategy in ABOUT else 'own'})"
        effort = " data-has-effort" * ("effort" in settings.strategy.parameters)
        return f'<option value="{name}" data-about="{about}"{effort}>{label}</option>'


class _Progress:
    """One request's events, which go to the page in order, ahead of its result or its error."""

    def __init__(self, context: RequestContext, responder: Responder) -> None:
        self.context, self._responder = context, responder
        self.deadline = asyncio.timeout(None)
        self._waiting: asyncio.Queue[Json] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()

    @asynccontextmanager
    async def streaming(self) -> AsyncIterator[None]:
        self.context.listener = self._hear
        sender = asyncio.create_task(self._send_waiting())
        try:
            with retries_reported(self._hear):
                async with self.deadline:
                    yield
        except Exception:
            await self.sent()  # The last of them says what was paid.
            raise
        finally:
            sender.cancel()

    def send(self, message: Json) -> None:
        """From any thread."""
        if self._responder.stream:
            self._loop.call_soon_threadsafe(self._waiting.put_nowait, message)

    async def sent(self) -> None:
        await asyncio.sleep(0)  # For those that are on their way to the queue.
        await self._waiting.join()

    async def _send_waiting(self) -> None:
        while True:
            events = self._responder.adapter.events(await self._waiting.get())
            await self._responder.writer.send_events(*events)
            self._waiting.task_done()

    def _hear(self, event: Event) -> None:
        match event:
            case WaveStarted(role, size):
                self.send({"wave": {"role": ROLES[role], "size": size}})
            case ChainWritten(chain):
                answer = sanitize(answer_of(chain)[:LONGEST_ANSWER])
                parent = chain.origin and chain.origin.parent
                self.send({"chain": {"id": chain.id, "answer": answer, "parent": parent}})
            case RoundFinished(finished) if finished.triage:
                self.send({"round": {"number": finished.number, "label": finished.triage.label}})
            case Retrying():
                self.send({"retry": sanitize(for_clients(retry_text(event)))})
            case Waiting(reason):
                self.send({"retry": sanitize(for_clients(reason))})
            case Paid():
                self.send({"paid": self.context.summary()})
