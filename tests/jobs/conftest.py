import pytest

from tests.jobs.harness import LABELS, PROMPT, Ran, model, write_csv
from tests.support.browser import browser, page  # noqa: F401
from tests.support.mock_server import MockServer


@pytest.fixture
def server():
    with MockServer(model) as running:
        yield running


@pytest.fixture
def run(tmp_path, server, coficot):
    """`coficot run` on rows or a file. Later arguments win over these, and `status` is checked."""

    def run(table, *arguments, out="out.csv", status=0, as_json=True, labels=LABELS) -> Ran:
        if isinstance(table, list):
            table = write_csv(tmp_path / "tickets.csv", table)
        usual = ["--out", tmp_path / out, "--base-url", server.url, "--prompt", PROMPT, "--k", 6]
        usual += ["--labels", ",".join(labels)] if labels else []
        usual += ["--set", "retries=0", *["--json"] * as_json]
        code, printed, said = coficot("run", table, *usual, *arguments)
        assert (code or 0) == status, said
        return Ran(printed, said, tmp_path / out)

    return run
