"""A request that passes through, in one call and within its budgets."""

import asyncio
from dataclasses import replace

from coficot.backends.budget import BudgetUse
from coficot.backends.prices import UNPRICED, Prices
from coficot.method.sampling import collect
from coficot.records import Completion, Failure, Request, Role, Usage
from coficot.server.errors import ApiError, no_budget
from coficot.server.plan import Plan
from coficot.server.protocols.adapter import Json
from coficot.server.relay import Relay
from coficot.server.responder import Responder, choice_of
from coficot.server.telemetry.context import RequestContext
from coficot.solver.settings import Settings


async def pass_through(
    plan: Plan, model: str, context: RequestContext, responder: Responder
) -> None:
    try:
        async with asyncio.timeout(plan.settings.budget.budget_seconds):
            answer = _relay if plan.profile.models.writer.remote else _generate
            await answer(plan, model, context, responder)
    except TimeoutError:
        message = "The reply did not end within `budget_seconds`."
        raise ApiError(message, 504, code="budget_spent") from None


async def _relay(plan: Plan, model: str, context: RequestContext, responder: Responder) -> None:
    settings, writer, choices = plan.settings, plan.profile.models.writer, plan.samples
    assert writer.remote
    embeds = context.operation == "embeddings"
    role: Role = "embedding" if embeds else "sampling"
    prices = UNPRICED if embeds else writer.prices  # The prices are a chat model's.

    chosen = limit = plan.token_limit
    # There is no second try, so the one call may use the whole budget.
    room = None if chosen else settings.budget.longest_reply(BudgetUse(), plan.prompt, prices)
    if room is not None:
        limit = max(room // choices, 1)
    worst = replace(plan.prompt, completion_tokens=choices * (limit or plan.longest_reply))
    _check_budget(worst, settings, prices)

    relay = Relay(writer.remote, plan.request, model, responder, limit, may_lower_limit=not chosen)
    with context.ledger.wave(role, prices) as wave:
        call = await wave.start(worst)
        try:
            reply = await relay.run()
        finally:
            wave.report(call, usage := relay.usage)
            wave.settle(call, usage)
    writer.longest_reply = max(writer.longest_reply, usage.completion_tokens // choices)
    if isinstance(reply, bytes):
        await responder.writer.send_json(reply)
    else:
        context.notes += relay.notes
        await responder.finish(reply)


async def _generate(plan: Plan, model: str, context: RequestContext, responder: Responder) -> None:
    request, settings, writer = plan.request, plan.settings, plan.profile.models.writer
    if context.operation != "chat":
        raise ApiError(
            "The embedded model only chats; this route needs a server's --base-url.", 404
        )
    extra = dict(request.sampling.extra)
    with_logprobs = bool(extra.pop("logprobs", False))
    chosen = plan.token_limit
    implied = None if chosen else settings.budget.reply_limit(writer.prices)
    sampling = replace(request.sampling, max_tokens=chosen or implied, extra=extra)
    requests = [
        Request("sampling", request.messages, sampling, settings.method.seed + index)
        for index in range(request.n)
    ]
    _check_budget(writer.worst_case(requests[0], request.n), settings, writer.prices)
    context.ledger.budget = settings.budget
    choices = []
    for reply in await collect(writer.metered(context.ledger, implied), requests):
        if isinstance(reply, Failure):
            raise reply.error
        logprobs = _logprobs(reply) if with_logprobs else None
        choices.append(choice_of(reply.text, reply.truncated, logprobs))
    await responder.send_choices(model, choices)


def _check_budget(worst: Usage, settings: Settings, prices: Prices) -> None:
    budget = settings.budget
    if budget.limits_calls and (
        refusal := budget.refusal(BudgetUse(), BudgetUse.of(worst, prices))
    ):
        raise no_budget(str(refusal))


def _logprobs(reply: Completion) -> Json:
    content, start = [], 0
    for token in reply.tokens:
        text, start = reply.text[start : token.end], token.end
        entry = {"token": text, "logprob": token.logprob, "bytes": list(text.encode())}
        content.append({**entry, "top_logprobs": []})
    return {"content": content}
