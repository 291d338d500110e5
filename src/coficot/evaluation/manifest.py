"""What a run was made of: enough to cite it, and never a key."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from coficot.backends.base import Identity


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
    """Those in use, of `judge`, `escalate`, `orm` and `prm`."""
    servers: tuple[str, ...] = ()
    """Every address at which `model` has been reached for this store."""
    seeds: tuple[int, ...]
    strategies: Mapping[str, Mapping[str, Any]]
    """By label: every setting of the method, the budget, the prices and the scorers' names. The
    setting `strategy` names the preset that the label stands on."""
    prompts: Mapping[str, str] = field(default_factory=dict)
    """A strategy with prompts of its own has them among its settings."""
