"""Starting a batch runner: its workers, and the checks that come before anything is paid."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from coficot.batch.provenance import OlderResults
from coficot.batch.runner import BatchRunner, ProgressDisplay, WorkerState
from coficot.batch.spending_cap import SpendingCap
from coficot.batch.store import Store
from coficot.batch.work import Input, Operation, Variant
from coficot.batch.worker import WorkerInfo
from coficot.batch.worker_pool import WorkerPool
from coficot.errors import InputError
from coficot.solver.settings import Settings, load_code


@asynccontextmanager
async def start_runner(
    pool: WorkerPool,
    operation: Operation,
    variants: Sequence[Variant],
    example: Input,
    stores: Sequence[Store],
    cap: SpendingCap,
    progress: ProgressDisplay,
    redo: bool = False,
    defers: bool = False,
) -> AsyncIterator[BatchRunner]:
    """Start the workers and check them on `example`, paying nothing. The stores share the cap."""
    if operation.uses_main_model(pool.settings[0]):
        pool = _on_stored_model(pool, stores, progress)
    async with pool.start(operation) as workers:
        infos = await asyncio.gather(*(worker.describe(variants, example) for worker in workers))
        _check_alike(infos)
        if defers and (len(workers) > 1 or not workers[0].servers):
            raise InputError(
                "--batch goes with one server that has a batch API; give one --base-url, and "
                "leave out --ray."
            )
        for info in infos[0].variants.values():
            if info.warning:
                progress.note(info.warning)
        for store in stores:
            if store.dropped:
                progress.note(
                    f"Damaged records in the store were dropped, to be made again: {store.dropped}."
                )
            for note in _prepare_results(store, infos[0], variants, pool.settings[0], redo):
                progress.note(note)
            store.save_model(infos[0].model or store.model)
        shares = (own.server.concurrency for own in pool.settings)
        states = list(map(WorkerState, workers, shares))
        yield BatchRunner(states, infos, variants, stores, cap, progress, pool.settings[0], defers)


def _prepare_results(
    store: Store, info: WorkerInfo, variants: Sequence[Variant], settings: Settings, redo: bool
) -> Iterator[str]:
    """Yields each reason for which finished results will not be used."""
    for variant in variants:
        now = info.provenance[variant.label, variant.seed]
        earlier = store.provenance(variant.label)
        if now.key not in (own.key for own in earlier):
            own = settings.override(load_code(variant.changes))
            fit = partial(
                OlderResults.fit, now=now, info=info.variants[variant.label], settings=own
            )
            if not (store.migrate_results(now.key, fit) or earlier):
                yield (
                    "The stored results come from other settings, code or data, so they are made "
                    "anew, from stored calls where those still fit."
                )
            alike = [own for own in earlier if own.seed == now.seed or len(variants) == 1]
            yield from now.changes_since(alike[0]) if alike else ()
        elif redo or now.unknown_code:
            why = "--redo" if redo else f"`{now.unknown_code[0]}` may have changed"
            yield f"Finished results are worked out again from their stored calls ({why})."
        if redo or now.unknown_code:
            store.reopen(now.key)
        store.save_provenance(variant.label, now)
    before, model = store.model, info.model
    if before and model and before.server != model.server and before.model == model.model:
        yield (
            f"The server changed: the stored samples came from {before.server or 'this machine'}, "
            f"and new ones will come from {model.server or 'this machine'}. If that is another "
            "model under the same name, choose another --out."
        )


def _on_stored_model(
    pool: WorkerPool, stores: Sequence[Store], progress: ProgressDisplay
) -> WorkerPool:
    """With no model named, resume on the stores' own, since the default may have changed."""
    settings = pool.settings[0]
    used = {(m.model, m.revision) for store in stores if (m := store.model) and not m.server}
    if settings.models.model or settings.server.base_url or not used:
        return pool
    if len(used) > 1:
        names = " and ".join(sorted(_with_revision(*model) for model in used))
        raise InputError(f"These runs were made on {names}; name one with --model.")
    ((model, revision),) = used
    # A folder's revision is a hash of its files, which cannot be asked for.
    revision = settings.local.revision or (None if Path(model).expanduser().is_dir() else revision)
    progress.note(
        f"Resuming on {_with_revision(model, revision)}, the model that this directory was made "
        "on; --model chooses another."
    )
    return pool.with_settings({"model": model, "revision": revision})


def _with_revision(model: str, revision: str | None) -> str:
    return f"{model} at revision {revision}" if revision else model


def _check_alike(infos: Sequence[WorkerInfo]) -> None:
    def named(info: WorkerInfo) -> str:
        model = info.model
        place = f" at {model.server}" if model and model.server else ""
        return f"{model.model if model else 'its scorer'}{place} (coficot {info.version})"

    for other in infos[1:]:
        if other.keys != infos[0].keys:
            raise InputError(
                f"One worker has {named(infos[0])} and another {named(other)}, so their results "
                "would differ; give them the same models and the same coficot."
            )
