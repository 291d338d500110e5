"""Quantized weights on disk, so that only a model's first start has to round them.

Each matrix has a file, whose header holds a checksum of its numbers and of all that decided them.
A file that is missing, damaged or out of date is a miss, and is written again.
"""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
import xxhash
from huggingface_hub import constants
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from coficot.backends.local.loading import LoadedModel
from coficot.backends.local.matmul import QuantizedWeights
from coficot.errors import CoficotError
from coficot.files import atomic_write

FORMAT = 1
"""Raise this whenever the files' layout or the result of `quantize` changes."""
_SMALLEST_MODEL = 10**7
"""A model with fewer parameters is rounded too quickly to be worth a folder."""


@dataclass(frozen=True)
class WeightCache:
    folder: Path
    key: str

    @classmethod
    def of(
        cls, name: str, loaded: LoadedModel, format_name: str, calibration: list[int]
    ) -> "WeightCache | None":
        """One folder for each model and format, so a new revision replaces the old one's files."""
        if loaded.revision is None or loaded.model.num_parameters() < _SMALLEST_MODEL:
            return None
        # The last three decide how the floats of calibration are rounded.
        vectors = torch.backends.cpu.get_cpu_capability()
        key: list[Any] = [FORMAT, loaded.revision, loaded.model.config.to_diff_dict(), calibration]
        key += [torch.__version__, transformers.__version__, vectors]
        source = Path(name).expanduser()
        place = xxhash.xxh32_hexdigest(str(source.resolve() if source.exists() else name).encode())
        folder = Path(constants.HF_ASSETS_CACHE, "coficot", f"{source.name}-{place}", format_name)
        return cls(folder, json.dumps([format_name, key], sort_keys=True, default=str))

    def load(self, layer: str) -> QuantizedWeights | None:
        with suppress(OSError, SafetensorError), safe_open(self._path(layer), "pt") as file:
            values, scales, smoothing = map(file.get_tensor, QuantizedWeights._fields)
            # Copies, since a view would keep the whole file mapped.
            weights = QuantizedWeights(values, scales.clone(), smoothing.clone())
            if file.metadata() == self._header(layer, weights):
                return weights
        return None

    def save(self, layer: str, weights: QuantizedWeights) -> None:
        """A full or read-only disk only makes the next start slower."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with atomic_write(self._path(layer)) as partial:
                save_file(weights._asdict(), partial, self._header(layer, weights))
        except (OSError, CoficotError, SafetensorError) as error:
            logging.getLogger(__name__).info("Quantized weights were not saved: %s", error)

    def _path(self, layer: str) -> Path:
        return self.folder / f"{layer}.safetensors"

    def _header(self, layer: str, weights: QuantizedWeights) -> dict[str, str]:
        checksum = xxhash.xxh3_128(f"{self.key}{layer}".encode())
        for tensor in weights:
            checksum.update(f"{tensor.dtype}{tensor.shape}".encode())
            checksum.update(tensor.flatten().view(torch.uint8).numpy().data)
        return {"coficot_weights": str(FORMAT), "checksum": checksum.hexdigest()}
