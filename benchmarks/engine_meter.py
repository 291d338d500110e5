"""What the processes of engine.py share. It needs only the standard library."""

import json
import re
import sys
import time
from contextlib import contextmanager
from pathlib import Path


def peak_gib():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 2**20


@contextmanager
def measured():
    """Yields a row, and adds the block's seconds and the peak resident GiB during it."""
    Path("/proc/self/clear_refs").write_text("5")  # Starts the peak again from the present.
    row, start = {}, time.perf_counter()
    yield row
    row |= {"seconds": time.perf_counter() - start, "peak": peak_gib()}


def median(rows):
    return sorted(rows, key=lambda row: row["count"] / row["seconds"])[len(rows) // 2]


def ready():
    """The result of a process that only starts."""
    return {"ready": time.time(), "peak": peak_gib()}


def serve(work):
    print(json.dumps(work(json.load(sys.stdin))))
