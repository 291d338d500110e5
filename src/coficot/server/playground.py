"""The page at `/`, and the stream that lets it watch a vote. Neither is a public interface."""

import asyncio
from functools import cache
from importlib.resources import files

from starlette.requests import Request
from starlette.responses import HTMLResponse

from coficot.records import ChainWritten, Event, RoundFinished, WaveStarted
from coficot.report.display_names import ROLES
from coficot.report.html import viewer
from coficot.report.sanitize import sanitize
from coficot.server.protocols.adapter import Json
from coficot.server.responder import Responder
from coficot.server.vote import Vote
from coficot.solver.presets import STRATEGIES

LONGEST_ANSWER = 40


def page(request: Request) -> HTMLResponse:
    html, policy = _page()
    return HTMLResponse(html, headers={"content-security-policy": policy})


async def vote_with_progress(vote: Vote, responder: Responder) -> None:
    events: asyncio.Queue[Event | None] = asyncio.Queue()
    voting = asyncio.create_task(vote.run(events.put_nowait))
    voting.add_done_callback(lambda _: events.put_nowait(None))
    try:
        while event := await events.get():
            if vote.request.stream and (progress := _progress(event)):
                await responder.writer.send_events(*responder.adapter.events(progress))
    except BaseException:
        voting.cancel()
        await asyncio.wait([voting])
        raise
    trace = await voting
    view = await asyncio.to_thread(viewer.payload, trace)
    await vote.send(trace, responder, view=view)


def _progress(event: Event) -> Json | None:
    match event:
        case WaveStarted(role, size):
            return {"wave": {"role": ROLES[role], "size": size}}
        case ChainWritten(chain):
            answer = chain.answer and sanitize(chain.answer.text[:LONGEST_ANSWER])
            parent = chain.origin and chain.origin.parent
            return {"chain": {"id": chain.id, "answer": answer, "parent": parent}}
        case RoundFinished(finished) if finished.triage:
            return {"round": {"number": finished.number, "label": finished.triage.label}}
    return None


@cache
def _page() -> tuple[str, str]:
    html, style, script = (
        files(__package__).joinpath("assets", f"playground.{kind}").read_text(encoding="utf-8")
        for kind in ("html", "css", "js")
    )
    style, script = viewer.style() + style, viewer.script() + script
    policy = f"{viewer.policy([script], [style])}; connect-src 'self'; frame-ancestors 'none'"
    html = html.replace("<!--strategies-->", "".join(f"<option>{s}</option>" for s in STRATEGIES))
    html = html.replace("<style></style>", f"<style>{style}</style>")
    return html.replace("<script></script>", f"<script>{script}</script>"), policy
