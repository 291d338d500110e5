"""What a user, or a probe, can ask of the embedded model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from coficot.config import SettingsGroup

if TYPE_CHECKING:
    from numpy.typing import NDArray

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

Precision = Literal["auto", "int8", "int7", "bfloat16", "exact"]


class LocalSettings(SettingsGroup):
    """How models run in process."""

    device: str = "auto"
    """`cpu`, `cuda`, `cuda:1` or `mps`; `auto` takes a GPU if there is one."""
    precision: Precision = "auto"
    """`auto` is the fastest that the hardware supports; `exact` is float32 throughout."""
    cache_gb: float = Field(default=4.0, gt=0)
    """The most memory for the attention cache, in GiB. Less is used when less is free."""
    revision: str | None = None
    """The model's branch, tag or commit on the Hugging Face Hub."""
    trust_remote_code: bool = False
    """Run Python code that comes with the model."""


@dataclass(frozen=True, slots=True, eq=False)
class Projection:
    """Which hidden states a linear probe reads, and what it multiplies them by."""

    layers: tuple[int, ...]
    """Indices into transformers' `hidden_states`, where 1 is the first layer's output."""
    directions: "NDArray[Any] | None" = None
    """`[n, len(layers) * hidden]`. Without them, the states are kept for `take_states`."""
