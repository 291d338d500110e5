"""This engine's part of engine.py. It reaches inside, to empty the cache and to read logits."""

import asyncio
import json
import re
import statistics
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from engine_meter import measured, median, ready, serve

from coficot.backends.local import LocalGenerator, LocalSettings
from coficot.backends.local.prefix_cache import PageTree, common_prefix
from coficot.records import Constraint, Failure, Request, Sampling, Task

WHOLE_CHAIN = 256
SHARED_TOKENS = 500
STEP = {
    "type": "object",
    "properties": {"calculation": {"type": "string"}, "result": {"type": "number"}},
    "required": ["calculation", "result"],
    "additionalProperties": False,
}
SCHEMA = {
    "type": "object",
    "properties": {
        "steps": {"type": "array", "items": STEP, "minItems": 3},
        "answer": {"type": "number"},
    },
    "required": ["steps", "answer"],
    "additionalProperties": False,
}


def wave(job, question, chains, max_tokens, constraint=None):
    messages, sampling = Task.ask(question).messages, Sampling(job["temperature"], None, max_tokens)
    return [
        Request("sampling", messages, sampling, i, constraint=constraint) for i in range(chains)
    ]


def prompt_tokens(engine, request):
    [job] = engine.jobs([request], print)
    return job.row.tokens


def table_rows(engine, job):
    """A request for each text, after the labels and as much padding as makes `SHARED_TOKENS`."""
    constraint, greedy = Constraint(labels=tuple(job["labels"])), Sampling(0, None, 32)
    start = f"Reply with the intent of a bank's customer, one of: {', '.join(job['labels'])}."

    def request(text):
        messages = Task.ask(f"{start}\n\nMessage: {text}").messages
        return Request("sampling", messages, greedy, 0, constraint=constraint)

    while (
        shared := common_prefix(*(prompt_tokens(engine, request(c)) for c in "AB"))
    ) < SHARED_TOKENS:
        start += " Be exact."
    return list(map(request, job["texts"])), shared


async def written(generator, requests):
    """In the order of the requests."""
    replies = {id(reply.request): reply async for reply in generator.generate(requests)}
    if errors := [reply.error for reply in replies.values() if isinstance(reply, Failure)]:
        raise errors[0]
    return [replies[id(request)] for request in requests]


@contextmanager
def timed(owner, name):
    seconds, method = [], getattr(owner, name)

    def timing(*arguments):
        start = time.perf_counter()
        result = method(*arguments)
        seconds.append(time.perf_counter() - start)
        return result

    with patch.object(owner, name, timing):
        yield seconds


async def throughput(generator, engine, requests):
    # Nothing that an earlier run read may be found in the cache.
    cache = engine.runner._kv_cache
    await idle(engine)
    engine.runner._tree = PageTree(cache.keys.shape[1], cache.fill)
    with measured() as row:
        replies = await written(generator, requests)
    return row | {"count": sum(reply.completion_tokens for reply in replies)}, replies


async def schema_ratio(generator, engine, job):
    """Runs with and without it take turns, on one prompt. The first compiles the vocabulary."""
    question = f"{job['questions'][0]}\n\nReply with JSON of this schema: {json.dumps(SCHEMA)}"
    ratios, max_tokens = [], job["waves"]["40 chains"]["max_tokens"]
    for _ in range(job["repeats"]):
        rates = []
        for constraint in (Constraint(SCHEMA), None):
            requests = wave(job, question, 40, max_tokens, constraint)
            row, _ = await throughput(generator, engine, requests)
            rates.append(row["count"] / row["seconds"])
        ratios.append(rates[0] / rates[1])
    return statistics.median(ratios)


async def idle(engine):
    while engine.scheduler._busy:  # noqa: ASYNC110
        await asyncio.sleep(0.01)


async def probe_overhead(generator, engine, requests):
    """Passes with and without the probe take turns, because whole runs differ by more than 3%."""
    import torch

    from coficot.backends.local.scheduler import Scheduler

    config = engine.runner._model.config
    layers = tuple(config.num_hidden_layers * sixths // 6 for sixths in (3, 4, 5))
    directions = torch.randn(4, len(layers) * config.hidden_size)
    step = Scheduler._step

    def alternating(scheduler):
        engine.runner._layers = layers if len(seconds) % 2 else ()
        step(scheduler)

    await idle(engine)
    with (
        patch.object(engine, "_defaults", replace(engine._defaults, directions=directions)),
        patch.object(Scheduler, "_step", alternating),
        timed(Scheduler, "_step") as seconds,
    ):
        await written(generator, requests)
        await idle(engine)
    engine.runner._layers = ()
    around = zip(seconds[2::2], seconds[3::2], seconds[4::2], strict=False)
    return statistics.median(2 * probed / (before + after) for before, probed, after in around) - 1


async def save_logprobs(generator, requests, path):
    """Each chain's tokens, with the very distributions that they were drawn from."""
    import torch

    from coficot.backends.local.writing import WritingJob

    seen, advance = {}, WritingJob.advance

    def recording(job, drawn, logits, state):
        seen.setdefault(job, []).append((list(job.row.tokens), logits.log_softmax(0)))
        return advance(job, drawn, logits, state)

    with patch.object(WritingJob, "advance", recording):
        await written(generator, requests)
    torch.save([(s[-1][0], torch.stack([row for _, row in s])) for s in seen.values()], path)


def machine():
    import torch

    name = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1] or "a CPU"
    threads, vectors = torch.get_num_threads(), torch.backends.cpu.get_cpu_capability()
    return f"{name} ({vectors}, {threads} threads), torch {torch.__version__}"


async def work(job):
    question = job["questions"][0]
    generator = LocalGenerator(
        job["model"], LocalSettings(device="cpu", precision=job["precision"])
    )
    await written(generator, wave(job, "Hi", 1, 1))
    if job.get("only") == "start":
        return ready()
    engine = await generator._engine()
    works = {}
    for name, own in job["waves"].items():
        requests = wave(job, question, own["chains"], own["max_tokens"])
        runs = [await throughput(generator, engine, requests) for _ in range(own["repeats"])]
        works[name] = median([row for row, _ in runs])
    schema = await schema_ratio(generator, engine, job)
    rows, shared = table_rows(engine, job)
    timing, labels = await throughput(generator, engine, rows)
    works[f"{len(rows)} rows"] = timing | {"count": len(rows)}
    whole = [wave(job, q, 1, WHOLE_CHAIN)[0] for q in job["questions"][: job["kl_chains"]]]
    await save_logprobs(generator, whole, job["logprobs_file"])
    forty = wave(job, question, 40, job["waves"]["40 chains"]["max_tokens"])
    return {
        "machine": machine(),
        "precision": engine.identity.settings["precision"],
        "prompt": prompt_tokens(engine, forty[0]),
        "shared": shared,
        "labelled": [
            (prompt_tokens(engine, reply.request), engine._defaults.grammars.tokens(reply.text))
            for reply in labels
        ],
        "works": works,
        "schema": schema,
        "probe": await probe_overhead(generator, engine, forty),
    }


if __name__ == "__main__":
    serve(lambda job: asyncio.run(work(job)))
