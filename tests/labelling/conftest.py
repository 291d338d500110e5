from contextlib import ExitStack

import pytest

from tests.jobs.harness import write_csv
from tests.labelling.harness import LABELS, Labelling, embeddings, messages, model
from tests.support.browser import browser, page  # noqa: F401
from tests.support.mock_server import MockServer


@pytest.fixture
def labelling(tmp_path):
    """Starts the page. Its mock is `.server`."""
    with ExitStack() as stack:

        def start(rows, *options, reply=model, labels=LABELS):
            server = stack.enter_context(MockServer(reply, routes={"/v1/embeddings": embeddings}))
            write_csv(tmp_path / "in.csv", messages(rows) if isinstance(rows, int) else rows)
            usual = ["--prompt", "Topic? {text}", "--base-url", server.url, "--k", 4]
            usual += ["--embedder", "server:e", "--set", "retries=0"]
            usual += ["--labels", ",".join(labels)] if labels else []
            own = Labelling(tmp_path, [*usual, *options])
            stack.callback(own.kill)
            own.server = server
            own.start()
            return own

        yield start
