"""A run's models, settings and data: enough to cite it. It never holds an API key."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from coficot.backends.base import Identity
from coficot.batch.worker import WorkerInfo
from coficot.evaluation.data import Dataset


@dataclass(frozen=True, slots=True, kw_only=True)
class Manifest:
    """It describes the latest command. Earlier commands' calls and results stay in the store."""

    format: Literal[1] = 1
    version: str
    """Of coficot."""
    started: str
    """ISO 8601, in UTC."""
    dataset: str
    dataset_sha256: str
    dataset_size: int
    """All its questions, chosen or not."""
    questions: int
    model: Identity
    other_models: Mapping[str, Identity] = field(default_factory=dict)
    """Those in use, of `judge`, `escalate`, `orm`, `prm` and each `members.NAME`."""
    servers: tuple[str, ...] = ()
    """Every address at which `model` has been reached for this store."""
    seeds: tuple[int, ...]
    strategies: Mapping[str, Mapping[str, Any]]
    """By label: every setting of the method, the budget, the prices and the scorers' names. The
    setting `strategy` names the strategy behind the label."""
    prompts: Mapping[str, str] = field(default_factory=dict)
    """A strategy with prompts of its own has them among its settings."""
    stopped_by_cap: str | None = None
    """The cap as it was given, if the command ended by reaching it."""

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        workers: Sequence[WorkerInfo],
        prompts: Mapping[str, str],
        previous: "Manifest | None",
    ) -> "Manifest":
        first = workers[0]
        assert first.model
        known = previous.servers if previous and previous.model.model == first.model.model else ()
        servers = [*known, *(w.model.server for w in workers if w.model and w.model.server)]
        return cls(
            version=first.version,
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            dataset=dataset.name,
            dataset_sha256=dataset.sha256,
            dataset_size=dataset.total,
            questions=len(dataset.problems),
            model=first.model,
            other_models={
                name: model
                for info in first.variants.values()
                for name, model in info.other_models.items()
            },
            servers=tuple(dict.fromkeys(servers)),
            seeds=tuple(dict.fromkeys(seed for _, seed in first.keys)),
            strategies={
                label: {k: v for k, v in info.settings.items() if (k, v) != ("prompts", prompts)}
                for label, info in first.variants.items()
            },
            prompts=prompts,
        )
