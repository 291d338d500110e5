"""One `coficot eval`: check everything, answer what the stores lack, and write the results."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from coficot.errors import CoficotError
from coficot.evaluation.cap import Cap
from coficot.evaluation.crew import Crew, describe
from coficot.evaluation.data import Dataset
from coficot.evaluation.exports import export
from coficot.evaluation.layout import directories_for
from coficot.evaluation.manifest import Manifest
from coficot.evaluation.plan import Arm, items_of
from coficot.evaluation.scheduler import Scheduler
from coficot.evaluation.standing import Watcher
from coficot.evaluation.summary import Summary
from coficot.evaluation.worker import Description
from coficot.evaluation.writer import Writer, open_writer


@dataclass(frozen=True)
class Ending:
    directories: Sequence[Path]
    summaries: Sequence[Summary]
    trouble: CoficotError | None
    """Why the run is not finished."""


async def run(
    datasets: Sequence[Dataset],
    out: Path,
    crew: Crew,
    arms: Sequence[Arm],
    cap: Cap,
    watcher: Watcher,
    *,
    pool: bool = False,
) -> Ending:
    settings = crew.settings[0]
    cap.check(settings)
    directories = directories_for([dataset.name for dataset in datasets], out)
    items = [await items_of(dataset, settings.method.kind) for dataset in datasets]
    with ExitStack() as stack:
        writers = [stack.enter_context(open_writer(directory)) for directory in directories]
        async with crew.seats() as seats:
            workers = await describe(seats, arms, items[0][0].task)
            for dataset, writer, own in zip(datasets, writers, items, strict=True):
                manifest = _manifest(dataset, workers, settings.method.prompts.model_dump(), writer)
                for text in (*workers[0].warnings, *_changes(writer, manifest)):
                    watcher.note(text)
                writer.plan(manifest, own, workers[0].keys)
            scheduler = Scheduler(seats, arms, cap, writers, watcher)
            for dataset, writer, own in zip(datasets, writers, items, strict=True):
                await scheduler.run(dataset.name, writer, own)
        summaries = [export(directory, pool=pool) for directory in directories]
    return Ending(directories, summaries, scheduler.stopped or _failures(summaries))


def _manifest(
    dataset: Dataset, workers: Sequence[Description], prompts: Mapping[str, str], writer: Writer
) -> Manifest:
    first, previous = workers[0], writer.previous
    known = previous.servers if previous and previous.model.model == first.model.model else ()
    servers = [*known, *(worker.model.server for worker in workers if worker.model.server)]
    return Manifest(
        version=first.version,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        dataset=dataset.name,
        dataset_sha256=dataset.sha256,
        dataset_size=dataset.total,
        questions=len(dataset.problems),
        model=first.model,
        other_models=first.other_models,
        servers=tuple(dict.fromkeys(servers)),
        seeds=tuple(dict.fromkeys(seed for _, seed in first.keys)),
        strategies={
            label: {name: v for name, v in own.items() if (name, v) != ("prompts", prompts)}
            for label, own in first.settings.items()
        },
        prompts=prompts,
    )


def _changes(writer: Writer, now: Manifest) -> Iterator[str]:
    """What someone who thinks that they are merely resuming should know."""
    if writer.dropped:
        yield f"Damaged records in the store were dropped, to be made again: {writer.dropped}."
    if (before := writer.previous) is None:
        return
    old, new = before.model, now.model
    if (old.model, old.revision, old.settings) != (new.model, new.revision, new.settings):
        yield f"The model or its settings changed, so the samples of {old.model} are not used."
    elif moved := [server for server in now.servers if server not in before.servers]:
        yield (
            f"The server changed: the stored samples came from {', '.join(before.servers)}, and "
            f"new ones will come from {', '.join(moved)}. If that is another model under the same "
            "name, choose another --out."
        )
    if before.dataset_sha256 != now.dataset_sha256:
        yield "The data changed. Questions with the same text keep their samples, and are regraded."
    changed = {"prompts"} if before.prompts != now.prompts else set()
    for label in before.strategies.keys() & now.strategies.keys():
        was, own = before.strategies[label], now.strategies[label]
        changed |= {name for name in was.keys() | own.keys() if was.get(name) != own.get(name)}
    if changed:
        yield (
            f"Settings changed ({', '.join(sorted(changed))}), so results are made anew, "
            "from stored calls where those still fit."
        )


def _failures(summaries: Sequence[Summary]) -> CoficotError | None:
    figures = [own for summary in summaries for own in summary.strategies.values()]
    if missing := sum(own.errors + own.pending for own in figures):
        return CoficotError(
            f"{missing:,} of the results failed, and are left out of the figures; "
            "the same command tries them again."
        )
    return None
