"""This engine's rows of engine.py. It reaches inside, to time the parts and to read the logits."""

import asyncio
import re
import statistics
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from engine_meter import measured, serve

from coficot.backends.local import LocalGenerator, LocalSettings
from coficot.records import Failure, Request, Sampling, Task

_WHOLE_CHAIN = 256


def wave(question, chains, job):
    sampling = Sampling(job["temperature"], max_tokens=job["max_tokens"])
    return [Request("sampling", Task.ask(question).messages, sampling, i) for i in range(chains)]


async def written(generator, requests):
    replies = [reply async for reply in generator.generate(requests)]
    if errors := [reply.error for reply in replies if isinstance(reply, Failure)]:
        raise errors[0]
    return sum(reply.completion_tokens for reply in replies)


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


async def throughput(generator, engine, waves):
    from coficot.backends.local.matmul import FloatKernel, int_kernels
    from coficot.backends.local.prefix_cache import PageTree

    # Nothing that an earlier run read may be found in the cache.
    store = engine.runner._kv_cache
    await idle(engine)
    engine.runner._tree = PageTree(store.keys.shape[1], store.fill)
    kernel = int_kernels().get(engine.identity.settings["precision"], FloatKernel)
    with timed(kernel, "__call__") as products, measured() as row:
        row["tokens"] = sum(await asyncio.gather(*(written(generator, each) for each in waves)))
    return row | {"matmul": sum(products)}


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

    from coficot.backends.local.job import Job

    seen, advance = {}, Job.advance

    def recording(job, logprobs, state):
        seen.setdefault(job, []).append((list(job.row.tokens), logprobs.clone()))
        return advance(job, logprobs, state)

    with patch.object(Job, "advance", recording):
        await written(generator, requests)
    torch.save([(s[-1][0], torch.stack([row for _, row in s])) for s in seen.values()], path)


def machine():
    import torch

    name = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1] or "a CPU"
    threads, vectors = torch.get_num_threads(), torch.backends.cpu.get_cpu_capability()
    return f"{name} ({vectors}, {threads} threads), torch {torch.__version__}"


async def work(job):
    questions = job["questions"]
    settings = LocalSettings(device="cpu", precision=job["precision"])
    generator = LocalGenerator(job["model"], settings)
    with measured() as load:
        engine = await generator._engine()
    result = {
        "machine": machine(),
        "precision": engine.identity.settings["precision"],
        "prompts": [engine._prompt(wave(q, 1, job)[0]).tokens for q in questions],
        "load": load,
        "rows": [
            await throughput(generator, engine, [wave(q, chains, job) for q in questions[:count]])
            for count, chains in job["works"]
        ],
        "probe": await probe_overhead(generator, engine, wave(questions[0], job["chains"], job)),
    }
    whole = [wave(q, 1, job | {"max_tokens": _WHOLE_CHAIN})[0] for q in questions]
    await save_logprobs(generator, whole[: job["kl_chains"]], job["logprobs_file"])
    return result


if __name__ == "__main__":
    serve(lambda job: asyncio.run(work(job)))
