"""Asking a generator for a wave, as the pipeline does."""

from contextlib import aclosing, asynccontextmanager
from dataclasses import replace

from coficot.backends.remote import RemoteGenerator, ServerSettings
from coficot.backends.retry import retried
from coficot.records import FREE, Failure, Prefill, Request, Sampling

QUESTION = ({"role": "user", "content": "What is 2 + 2?"},)
QUOTED = ({"role": "user", "content": "What is 2 + 2? Continue this: Step 1: Add."},)


def wave(count=1, seed=100, messages=QUESTION, **sampling):
    how = Sampling(**{"temperature": 0.8, "max_tokens": 64, **sampling})
    return [Request("sampling", messages, how, seed + index) for index in range(count)]


def repair(start="Step 1: Add.\n"):
    return [Request("repair", QUOTED, Sampling(), 7, Prefill(QUESTION, start))]


@asynccontextmanager
async def connect(url, model=None, **settings):
    generator = RemoteGenerator(model, ServerSettings(base_url=url, **settings))
    try:
        yield generator
    finally:
        await generator.aclose()


async def ask(generator, requests):
    """One final reply for each request, in order, carrying the cost of all its attempts."""
    attempts = {id(request): [] for request in requests}

    async def generate(some):
        async with aclosing(generator.generate(some)) as replies:
            async for reply in replies:
                attempts[id(reply.request)].append(reply)
                yield reply

    replies = retried(generate, requests, generator.settings.retries)
    final = {id(reply.request): reply async for reply in replies}
    return [
        replace(final[key], **{"paid" if isinstance(final[key], Failure) else "share": paid(tries)})
        for key, tries in attempts.items()
    ]


async def ask_once(server, requests, model=None, **settings):
    async with connect(server.url, model, **settings) as generator:
        return await ask(generator, requests)


def paid(replies):
    return sum((reply.paid for reply in replies), FREE)


def say_seed(body, seed):
    return f"Seed {seed}."


def own_texts(requests):
    return [say_seed({}, request.seed) for request in requests]


def texts(replies):
    return [reply.text for reply in replies]
