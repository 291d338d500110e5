from functools import cache

import pytest
import torch

from coficot.backends.local import LocalGenerator, LocalSettings
from coficot.backends.local.model_runners import PagedRunner
from tests.local.models import save_model


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of an architecture's tiny model, built when first asked for."""

    @cache
    def build(kind="llama"):
        folder = tmp_path_factory.mktemp(kind)
        save_model(kind, folder)
        return str(folder)

    return build


@pytest.fixture
def generator(tiny):
    def make(kind="llama", probe=None, **settings):
        settings = {"device": "cpu", "precision": "exact", "cache_gb": 0.01, **settings}
        return LocalGenerator(tiny(kind), LocalSettings(**settings), probe)

    return make


@pytest.fixture
def passes(monkeypatch):
    """For each pass of the model, how many tokens each of its rows read."""
    seen = []
    forward = PagedRunner.forward

    def watched(self, reads):
        seen.append([count for _, count in reads])
        return forward(self, reads)

    monkeypatch.setattr(PagedRunner, "forward", watched)
    return seen


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    """Matrices this small only wait for each other's threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
