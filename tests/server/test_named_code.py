"""The operator can name code. A request cannot."""

import pytest

from coficot.server.protocols.adapter import Options
from coficot.server.protocols.fields import FORWARDED
from coficot.solver.settings import NAMES
from tests.server.support import command
from tests.support.mock_server import MockServer

CODE = """
from pathlib import Path

Path(__file__).with_suffix(".ran").touch()


async def seven(run):
    await run.sample(7)
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.py").write_text(CODE)
    return tmp_path / "mine.py"


def test_no_field_or_option_of_a_request_loads_code(proxy, mine):
    server = proxy()
    for code in ("mine.py:seven", "mine:seven", f"{mine}:seven"):
        for name in sorted({*NAMES, *Options.model_fields} - {"vote_on", "json_schema"}):
            for fields in ({"coficot": {name: code}}, {"model": f"mock@{name}={code}"}):
                assert server.post(**fields).status_code in (400, 404), fields
        for name in sorted({*NAMES, *FORWARDED, "model", "coficot"}):
            assert server.post(**{name: code}).status_code in (200, 400)
        assert server.post(coficot={"vote_on": code, "k": 1}).status_code == 200
    assert not mine.with_suffix(".ran").exists()


def test_the_operators_own_strategy_serves_and_no_request_swaps_it_for_other_code(mine):
    mine.with_name("other.py").write_text(CODE)
    with MockServer() as upstream, command(upstream, "--strategy=mine.py:seven") as (server, _):
        facts = server.ask().coficot
        assert (facts["strategy"], facts["samples"], facts["answer"]) == ("mine.py:seven", 7, "4")
        assert server.ask(model="mock@strategy=cot").coficot["samples"] == 1
        assert server.post(coficot={"strategy": "other.py:seven"}).status_code == 400
    assert [path.name for path in mine.parent.glob("*.ran")] == ["mine.ran"]
