"""Loading a causal model in the fastest number format that it and the machine allow."""

from typing import Any, NamedTuple

import torch
from transformers import AutoModelForCausalLM

from coficot.backends.local.attention import Shape
from coficot.backends.local.calibration import calibration_tokens
from coficot.backends.local.kernels import KERNELS, can_pack, int_kernels
from coficot.backends.local.linears import is_mostly_linear, pack_linears, round_linears
from coficot.backends.local.loading import Loaded, choose_device, choose_dtype, free_memory, load
from coficot.backends.local.runners import attention_shape
from coficot.backends.local.settings import LocalSettings, Precision
from coficot.errors import InputError


class Prepared(NamedTuple):
    loaded: Loaded
    shape: Shape | None
    """None if the model cannot use the paged cache."""
    precision: str
    """`int8`, `int7` (int8 without VNNI), `bfloat16` or `exact`."""


def prepare(name: str, settings: LocalSettings) -> Prepared:
    device = choose_device(settings.device)
    dtype = choose_dtype(device, settings.precision)
    float_format = "exact" if dtype == torch.float32 else "bfloat16"
    int_format = _int_format(device, settings.precision)
    if device.type != "cpu":
        loaded = load(AutoModelForCausalLM, name, settings)
        return Prepared(loaded, attention_shape(loaded.model), float_format)
    free = free_memory(device)
    # In the type that they are stored in, the weights are mapped from their files at no cost.
    loaded = load(AutoModelForCausalLM, name, settings, dtype="auto")
    shape = attention_shape(loaded.model)
    if int_format and shape and is_mostly_linear(loaded.model):
        _check_room(name, _int8_bytes(loaded.model), free)
        round_linears(loaded.model, calibration_tokens(loaded.tokenizer), int_kernels()[int_format])
        return Prepared(loaded, shape, int_format)
    if settings.precision in KERNELS:
        raise InputError(
            f"The layers of {name} cannot run in {settings.precision}; set `precision` to auto."
        )
    _check_room(name, loaded.model.num_parameters() * dtype.itemsize, free)
    if loaded.model.dtype != dtype:
        del loaded
        loaded = load(AutoModelForCausalLM, name, settings)
    if shape and can_pack(dtype):
        pack_linears(loaded.model)
    return Prepared(loaded, shape, float_format)


def _int_format(device: torch.device, precision: Precision) -> str | None:
    if precision not in ("auto", *KERNELS):
        return None
    available = int_kernels() if device.type == "cpu" else {}
    chosen = next((name for name in available if precision in (name, "auto", "int8")), None)
    if chosen is None and precision != "auto":
        raise InputError(
            f"{precision} needs an x86 CPU with AVX2 as the device; set `precision` to auto."
        )
    return chosen


def _int8_bytes(model: Any) -> int:
    """The embeddings stay in float32."""
    return int(model.num_parameters() + 4 * model.get_input_embeddings().weight.numel())


def _check_room(name: str, needed: int, free: int) -> None:
    """A GPU that runs out raises an error, but on a CPU the system kills the process."""
    if needed > free:
        raise InputError(
            f"The model {name} needs {needed / 2**30:.1f} GiB of memory and {free / 2**30:.1f} GiB "
            f"is free; free some, or choose a smaller model or a lower `precision`."
        )
