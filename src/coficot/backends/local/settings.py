"""What a user, or a probe, can ask of the embedded model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from coficot.config import SettingsGroup

if TYPE_CHECKING:
    from numpy.typing import NDArray

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"
DEFAULT_REVISION = "fcdab600285a1a9288ed2b08a38e2499bb9cca79"
FIRST_DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
"""The default of release 0.1, which that release's stores mean when they name none."""

REQUEST_FIELDS = frozenset(
    ("chat_template_kwargs", "response_format", "tools", "tool_choice", "parallel_tool_calls")
)
"""The fields of `Sampling.extra` that the embedded model takes."""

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
    thinking: bool | None = None
    """Whether an embedded model that can think before it replies does so. Unset, SmolLM3 does
    not, and any other model follows its chat template."""
    max_thinking_tokens: int | None = Field(default=None, ge=1)
    """An embedded model's thought is closed after this many tokens. They count toward
    `max_tokens`, of which a thought that was asked for gets at most three quarters."""

    def for_model(self, name: str) -> "LocalSettings":
        """With the defaults that belong to this model."""
        if name != DEFAULT_MODEL:
            return self
        own = {"revision": self.revision or DEFAULT_REVISION, "thinking": bool(self.thinking)}
        return self.model_copy(update=own)


@dataclass(frozen=True, slots=True, eq=False)
class Projection:
    """Which hidden states a linear probe reads, and what it multiplies them by."""

    layers: tuple[int, ...]
    """Indices into transformers' `hidden_states`, where 1 is the first layer's output."""
    directions: "NDArray[Any] | None" = None
    """`[n, len(layers) * hidden]`. Without them, the states are kept for `take_states`."""
