"""Builds the kernels in c/ with the machine's C compiler, and calls them.

The build takes a second or two at each start. So the package installs without a compiler, and
where there is none the engine uses torch's kernels, which give the same numbers more slowly.
"""

import ctypes
import logging
import os
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

Target = Literal["vnni", "avx2"]

_SOURCES = Path(__file__).with_name("c")
# Without -ffp-contract=off, the compiler would fuse products and sums that torch rounds apart.
_FLAGS = "-O2 -mavx2 -mfma -mf16c -ffp-contract=off -fopenmp -shared -fPIC"
_MORE_FLAGS = {"vnni": "-mavx512f -mavx512bw -mavx512vl -mavx512vnni", "avx2": ""}


class Library:
    def __init__(self, path: Path) -> None:
        self._functions = ctypes.CDLL(str(path))

    def call(self, name: str, *arguments: Tensor | int) -> None:
        """Tensors go as pointers, so each must be contiguous and of the type that C expects."""
        words = (ctypes.c_int64(a if isinstance(a, int) else a.data_ptr()) for a in arguments)
        getattr(self._functions, name)(*words)


@cache
def library(target: Target) -> Library | None:
    """None if this CPU cannot run the kernels, or this machine cannot build them."""
    if not (torch.cpu._is_vnni_supported() if target == "vnni" else torch.cpu._is_avx2_supported()):
        return None
    command = shlex.split(f"{os.environ.get('CC') or 'cc'} {_FLAGS} {_MORE_FLAGS[target]}")
    sources = [_SOURCES / "attention.c", _SOURCES / f"matmul_{target}.c"]
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            built = Path(folder, f"{target}.so")
            subprocess.run([*command, *sources, "-o", built], check=True, capture_output=True)
            return Library(built)
    except (OSError, subprocess.CalledProcessError) as error:
        logging.getLogger(__name__).info("Using torch's kernels, as the build failed: %s", error)
        return None


def fastest_library() -> Library | None:
    return library("vnni") or library("avx2")
