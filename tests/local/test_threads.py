"""How long torch's threads spin, and which thread may use a device."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from coficot.backends.local.threads import device_lock
from tests.local.models import answers, ask

OPENMP = next(Path(torch.__file__).parent.glob("lib/libgomp*"), None)


@pytest.mark.skipif(OPENMP is None, reason="this torch does not ship GNU OpenMP")
@pytest.mark.parametrize(
    ("chosen", "spins"),
    [({}, 2000), ({"GOMP_SPINCOUNT": "7"}, 7), ({"OMP_WAIT_POLICY": "passive"}, 0)],
)
def test_threads_spin_briefly_unless_the_user_chose(chosen, spins):
    script = f"import ctypes, coficot.backends.local; ctypes.CDLL({str(OPENMP)!r})"
    inherited = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    environment = inherited | chosen | {"OMP_DISPLAY_ENV": "verbose"}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True
    )
    assert f"GOMP_SPINCOUNT = '{spins}'" in done.stderr


async def test_no_pass_runs_while_another_thread_holds_the_device(generator, passes, monkeypatch):
    lock = device_lock("mps")
    monkeypatch.setattr("coficot.backends.local.scheduler.device_lock", lambda _: lock)
    model = generator()
    await model.open()
    with device_lock("mps"):
        reply = asyncio.create_task(answers(model, [ask("Why?")]))
        await asyncio.wait([reply], timeout=0.3)
        assert not passes
    await reply
    assert passes
