"""How long torch's threads spin, which thread may use a device, and loading beside other work."""

import asyncio
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import torch
from transformers import PreTrainedModel
from transformers.modeling_utils import local_torch_dtype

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


async def test_models_that_load_at_once_leave_transformers_as_it_was(generator, monkeypatch):
    """It turns weight tying off while it builds a model, and then puts back what it found."""
    models = [generator("smollm3"), generator("smollm3")]
    tie_weights, post_init = PreTrainedModel.tie_weights, PreTrainedModel.post_init
    monkeypatch.setattr(PreTrainedModel, "tie_weights", tie_weights)
    delays = {}

    def slower_for_the_second(model):
        time.sleep(delays.setdefault(threading.get_ident(), 0.2 * (len(delays) + 1)))
        post_init(model)

    monkeypatch.setattr(PreTrainedModel, "post_init", slower_for_the_second)
    await asyncio.gather(*(model.open() for model in models))
    assert PreTrainedModel.tie_weights is tie_weights


@pytest.mark.parametrize("precision", ["exact", "int8"])
async def test_a_reply_is_the_same_while_another_model_loads(generator, precision):
    """A load changes torch's default type for every thread."""
    model = generator(precision=precision)
    before = await answers(model, [ask("Why?")])
    with local_torch_dtype(torch.bfloat16):
        during = await answers(model, [ask("Why?")])
    assert [reply.text for reply in during] == [reply.text for reply in before]
