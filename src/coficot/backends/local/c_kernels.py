"""Builds avx2.c with the machine's C compiler, and calls it.

The build takes about a second at each start. So the package installs without a compiler, and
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

import torch
from torch import Tensor

_SOURCE = Path(__file__).with_name("avx2.c")
# Without -ffp-contract=off, the compiler would fuse products and sums that torch rounds apart.
_FLAGS = "-O2 -mavx2 -mfma -mf16c -ffp-contract=off -fopenmp -shared -fPIC"


@cache
def library() -> ctypes.CDLL | None:
    """None if this CPU cannot run the kernels, or this machine cannot build them."""
    if not torch.cpu._is_avx2_supported():
        return None
    compiler = shlex.split(os.environ.get("CC") or "cc")
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            built = str(Path(folder, "avx2.so"))
            command = [*compiler, *_FLAGS.split(), str(_SOURCE), "-o", built]
            subprocess.run(command, check=True, capture_output=True)
            return ctypes.CDLL(built)
    except (OSError, subprocess.CalledProcessError) as error:
        logging.getLogger(__name__).info("Using torch's kernels, as the build failed: %s", error)
        return None


def call(name: str, *arguments: Tensor | int) -> None:
    """Tensors are passed as pointers, so each must be contiguous and of the type that C expects."""
    words = (ctypes.c_int64(a if isinstance(a, int) else a.data_ptr()) for a in arguments)
    getattr(library(), name)(*words)
