"""Choosing a device and a number format, and loading a Hugging Face model onto them."""

import hashlib
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch
from huggingface_hub import try_to_load_from_cache
from transformers import AutoTokenizer
from transformers.utils import logging as transformers_logging

from coficot.backends.local.settings import LocalSettings, Precision
from coficot.errors import InputError

_CONTEXT_IF_UNSTATED = 2048
_LOADING = threading.Lock()


@dataclass(frozen=True, slots=True)
class LoadedModel:
    model: Any
    tokenizer: Any
    revision: str | None
    """The commit on the Hub, or a fingerprint of a folder's files."""
    context: int
    """The most tokens that one sequence may have."""


def choose_device(name: str) -> torch.device:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        return accelerator or torch.device("cpu")
    devices = ["cpu"]
    if accelerator is not None:
        numbered = (f"{accelerator.type}:{i}" for i in range(torch.accelerator.device_count()))
        devices += [accelerator.type, *numbered]
    if name not in devices:
        raise InputError(
            f"The device {name!r} is not available here; set `device` to one of: "
            f"auto, {', '.join(devices)}."
        )
    return torch.device(name)


def choose_dtype(device: torch.device, precision: Precision) -> torch.dtype:
    """bfloat16 where it is asked for or the hardware has it, and float32 elsewhere."""
    if precision == "exact":
        return torch.float32
    if precision == "bfloat16":
        return torch.bfloat16
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    elif device.type == "mps":
        native = torch.backends.mps.is_macos_or_newer(14, 0)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def free_memory(device: torch.device) -> int:
    """Bytes that can still be allocated on the device, within a container's limit."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    free = psutil.virtual_memory().available
    # psutil reports the host's memory, but a container is killed at its own limit.
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        path = Path("/sys/fs/cgroup", limit)
        if path.exists() and (text := path.read_text().strip()).isdigit():
            free = min(free, int(text) - psutil.Process().memory_info().rss)
    return max(free, 0)


def load(auto_class: Any, name: str, settings: LocalSettings, **options: Any) -> LoadedModel:
    """Load a Hub model or a folder with one of transformers' `AutoModel...` classes.

    `options` go to `from_pretrained`. This blocks: call it through `threads.in_background`.
    """
    device = choose_device(settings.device)
    folder = Path(name).expanduser()
    is_path = name.startswith((".", "/", "~")) or folder.exists()
    if is_path and not (folder / "config.json").is_file():
        raise InputError(
            f"{name} is not a folder with a config.json; give a folder written by "
            f"`save_pretrained`, or a model's name on the Hugging Face Hub."
        )
    source = str(folder) if is_path else name
    access = {"revision": settings.revision, "trust_remote_code": settings.trust_remote_code}
    options = {"dtype": choose_dtype(device, settings.precision), **access, **options}
    try:
        with one_at_a_time():
            model, report = auto_class.from_pretrained(source, output_loading_info=True, **options)
            tokenizer = AutoTokenizer.from_pretrained(source, **access)
        model.to(device).eval().requires_grad_(False)
    except ModuleNotFoundError:
        raise
    except Exception as error:  # Bad files surface as a dozen unrelated types.
        raise InputError(_why_not(name, error)) from error
    if missing := sorted(report["missing_keys"]):
        # transformers fills these with random numbers, and only warns.
        raise InputError(
            f"The model {name} has no weights for {missing[0]}, so it is not a "
            f"{type(model).__name__}; choose a model of that kind."
        )
    config = model.config.get_text_config()
    return LoadedModel(
        model,
        tokenizer,
        _fingerprint(folder) if is_path else _commit(name, settings.revision),
        getattr(config, "max_position_embeddings", None) or _CONTEXT_IF_UNSTATED,
    )


def _why_not(name: str, error: Exception) -> str:
    if "trust_remote_code" in str(error):
        return f"The model {name} runs code of its own; if you trust it, set `trust_remote_code`."
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return f"The model {name} does not fit in memory; choose a smaller one or another `device`."
    cause = next(iter(str(error).strip().splitlines()), type(error).__name__).split(". ")[0]
    return (
        f"The model {name} could not be loaded ({cause.rstrip('.')}); check its name, "
        f"its files and your access to the Hugging Face Hub."
    )


def _commit(name: str, revision: str | None) -> str | None:
    config = try_to_load_from_cache(name, "config.json", revision=revision)
    return Path(config).parent.name if isinstance(config, str) else revision


def _fingerprint(folder: Path) -> str:
    """Changes when a checkpoint is saved over, without reading gigabytes."""
    weights = sorted(file for file in folder.iterdir() if file.suffix in (".safetensors", ".bin"))
    facts = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in weights]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


@contextmanager
def one_at_a_time() -> Iterator[None]:
    """Held around `from_pretrained`, which patches transformers' classes and torch's default type.

    Two loads at once would each put back the other's patches, and break every later load. A model
    that runs meanwhile must name the type of each tensor that it makes.
    """
    with _LOADING, _quiet():
        yield


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence transformers' warnings and its own bars. The Hub's download bars stay."""

    def hidden(make_bar: Any, args: Any, kwargs: Any) -> Any:
        return make_bar(*args, **{**kwargs, "disable": True})

    loggers = [logging.getLogger(name) for name in ("transformers", "huggingface_hub")]
    levels = {logger: logger.level for logger in loggers}
    hook = transformers_logging.set_tqdm_hook(hidden)
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        transformers_logging.set_tqdm_hook(hook)
        for logger, level in levels.items():
            logger.setLevel(level)
