"""A probe's file: safetensors, whose header says what the weights fit and how well."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from coficot.backends.base import Identity
from coficot.backends.local import Projection
from coficot.errors import InputError, needs_extra
from coficot.method.prompts import PromptBuilder
from coficot.records import Kind

if TYPE_CHECKING:
    from numpy.typing import NDArray

FORMAT = "1"
LARGEST_FILE = 1 << 24
SHIPPED = Path(__file__).with_name("default.safetensors")
"""The probe of SmolLM2-1.7B-Instruct, the default model of release 0.1."""


class _Header(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Scope(_Header):
    """What a probe reads, and the model and prompt whose chains it was fitted on."""

    model: str
    revision: str | None
    layers: tuple[int, ...] = Field(min_length=1)
    system_prompt: str | None
    prompt: str
    kinds: tuple[Kind, ...]
    """The prompt ends differently for each kind of answer."""

    def mismatch(self, identity: Identity, prompts: PromptBuilder) -> str | None:
        """Why the probe cannot read this model's chains for this question."""
        task = prompts.task
        if identity.model != self.model:
            return f"it fits the model {self.model}"
        if identity.revision != self.revision:
            return f"it fits revision {self.revision} of the model"
        if task.fixed_format or len(task.messages) > 1:
            return "it fits a lone question, not a conversation or a reply in a fixed format"
        if (prompts.system_prompt or None) != self.system_prompt:
            return "it fits another system prompt"
        if prompts.templates.solve != self.prompt:
            return "it fits another `solve` prompt"
        if prompts.kind not in self.kinds:
            return f"it fits the prompt for {' or '.join(self.kinds)} answers, not {prompts.kind}"
        return None


class Evidence(_Header):
    """Measured on questions that the measured weights had not seen."""

    dataset: str
    dataset_sha256: str
    questions: int
    chains: int
    auc: tuple[float, float, float]
    """Within a question: the estimate, then its 95% interval."""
    vote_gain: tuple[float, float, float]
    """The accuracy of a probe-weighted vote less a plain vote's, paired by question."""


@dataclass(frozen=True, eq=False)
class Probe:
    scope: Scope
    evidence: Evidence
    directions: "NDArray[Any]"
    """Two rows: for the mean state of the chain, and of its last step."""
    bias: float

    @property
    def is_proven(self) -> bool:
        return self.evidence.vote_gain[1] > 0

    @property
    def projection(self) -> Projection:
        return Projection(self.scope.layers, self.directions)

    @cached_property
    def digest(self) -> str:
        """Of all that shapes `Token.probe`."""
        layers = json.dumps(self.scope.layers).encode()
        return hashlib.sha256(layers + self.directions.tobytes()).hexdigest()[:16]

    def to_bytes(self) -> bytes:
        import numpy as np
        from safetensors.numpy import save

        tensors = {"directions": self.directions, "bias": [self.bias]}
        header = {
            "coficot_probe": FORMAT,
            "scope": self.scope.model_dump_json(),
            "evidence": self.evidence.model_dump_json(),
        }
        return save({k: np.ascontiguousarray(v, np.float32) for k, v in tensors.items()}, header)

    @classmethod
    def read(cls, path: Path) -> "Probe":
        with needs_extra("local", "Running a model in process"):
            import numpy as np
            from safetensors import SafetensorError, safe_open

        not_one = f"{path} is not a coficot probe; fit one with `coficot calibrate`."
        try:
            if not path.is_file() or path.stat().st_size > LARGEST_FILE:
                missing = f"The probe {path} does not exist; check the setting `probe`."
                raise InputError(not_one if path.exists() else missing)
            with safe_open(path, "numpy") as file:
                header = file.metadata() or {}
                if (version := header["coficot_probe"]) != FORMAT:
                    raise InputError(
                        f"The probe {path} has format {version!r:.20}, and this coficot reads "
                        f"format {FORMAT}; upgrade coficot."
                    )
                directions, bias = file.get_tensor("directions"), file.get_tensor("bias")
            scope = Scope.model_validate_json(header["scope"])
            evidence = Evidence.model_validate_json(header["evidence"])
        except OSError as error:
            raise InputError(f"Cannot read the probe {path}; check its permissions.") from error
        except (SafetensorError, KeyError, TypeError, ValidationError) as error:
            raise InputError(not_one) from error
        well_shaped = directions.ndim == 2 and len(directions) == 2 and bias.shape == (1,)
        if not (well_shaped and np.isfinite(directions).all() and np.isfinite(bias).all()):
            raise InputError(not_one)
        return cls(scope, evidence, directions, float(bias[0]))
