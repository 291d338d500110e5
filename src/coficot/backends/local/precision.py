"""Loading a causal model in the fastest number format that it and the machine allow."""

from typing import Any, NamedTuple

import torch
from transformers import AutoModelForCausalLM

from coficot.backends.local.attention import AttentionShape
from coficot.backends.local.linear_layers import (
    CALIBRATION_CHAT,
    is_mostly_linear,
    pack_linears,
    quantize_linears,
)
from coficot.backends.local.loading import (
    LoadedModel,
    choose_device,
    choose_dtype,
    free_memory,
    load,
)
from coficot.backends.local.matmul import KERNELS, can_pack, int_kernels
from coficot.backends.local.model_runners import attention_shape
from coficot.backends.local.prompt_encoder import fix_template_date
from coficot.backends.local.settings import FIRST_DEFAULT_MODEL, LocalSettings, Precision
from coficot.backends.local.weight_cache import WeightCache
from coficot.errors import InputError

_SMALLER_MODELS = (
    (FIRST_DEFAULT_MODEL, 1.72e9),
    ("HuggingFaceTB/SmolLM2-360M-Instruct", 0.37e9),
    ("HuggingFaceTB/SmolLM2-135M-Instruct", 0.14e9),
)
"""With their numbers of weights, largest first."""


class PreparedModel(NamedTuple):
    loaded: LoadedModel
    shape: AttentionShape | None
    """None if the model cannot use the paged cache."""
    precision: str
    """`int8`, `int7` (int8 without VNNI), `bfloat16` or `exact`."""


def prepare(name: str, settings: LocalSettings) -> PreparedModel:
    device = choose_device(settings.device)
    dtype = choose_dtype(device, settings.precision)
    float_format = "exact" if dtype == torch.float32 else "bfloat16"
    int_format = _int_format(device, settings.precision)
    if device.type != "cpu":
        loaded = _load(name, settings)
        return PreparedModel(loaded, attention_shape(loaded.model), float_format)
    free = free_memory(device)
    # In the type that they are stored in, the weights are mapped from their files at no cost.
    loaded = _load(name, settings, dtype="auto")
    shape = attention_shape(loaded.model)
    if int_format and shape and is_mostly_linear(loaded.model):
        _check_room(name, _int8_bytes(loaded.model), 1, free)
        calibration = _calibration_tokens(loaded.tokenizer)
        cache = WeightCache.of(name, loaded, int_format, calibration)
        quantize_linears(loaded.model, calibration, int_format, int_kernels()[int_format], cache)
        return PreparedModel(loaded, shape, int_format)
    if settings.precision in KERNELS:
        raise InputError(
            f"The layers of {name} cannot run in {settings.precision}; set `precision` to auto."
        )
    _check_room(name, loaded.model.num_parameters() * dtype.itemsize, dtype.itemsize, free)
    if loaded.model.dtype != dtype:
        del loaded
        loaded = _load(name, settings)
    if shape and can_pack(dtype):
        pack_linears(loaded.model)
    return PreparedModel(loaded, shape, float_format)


def _load(name: str, settings: LocalSettings, **options: Any) -> LoadedModel:
    loaded = load(AutoModelForCausalLM, name, settings, **options)
    fix_template_date(loaded.tokenizer)
    return loaded


def _calibration_tokens(tokenizer: Any) -> list[int]:
    if not tokenizer.chat_template:
        return list(tokenizer.encode("\n".join(turn["content"] for turn in CALIBRATION_CHAT)))
    turns = list(CALIBRATION_CHAT)
    return list(tokenizer.apply_chat_template(turns, return_dict=False))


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
    """A byte for each weight, and room for the embeddings in float32."""
    return int(model.num_parameters() + 4 * model.get_input_embeddings().weight.numel())


def _check_room(name: str, needed: int, bytes_a_weight: int, free: int) -> None:
    """A GPU that runs out raises an error, but on a CPU the system kills the process."""
    if needed <= free:
        return
    # A quarter more than the weights leaves room for the attention cache.
    fitting = (m for m, weights in _SMALLER_MODELS if 1.25 * weights * bytes_a_weight < free)
    smaller = next((f"set `model` to {m}, which fits" for m in fitting), "choose a smaller model")
    if bytes_a_weight == 4 and 1.1 * needed / 2 < free:
        smaller = f"set `precision` to bfloat16, or {smaller}"
    raise InputError(
        f"The model {name} needs {needed / 2**30:.1f} GiB of memory and {free / 2**30:.1f} GiB "
        f"is free; free some, or {smaller}."
    )
