"""Each name that the released manual shows still works, or the changelog says what to do."""

import re
from pathlib import Path

import pytest

from coficot import InputError, Solver
from tests.release import names, standins
from tests.release.compare import differences, recorded

RELEASED = recorded("names.json")
CHANGELOG = (Path(__file__).parents[2] / "CHANGELOG.md").read_text(encoding="utf-8")
UPGRADING = " ".join(re.findall(r"### Upgrading(.*?)(?=^#|\Z)", CHANGELOG, re.S | re.M))


def unexplained(lost):
    """The names that no upgrade step mentions."""
    return sorted(
        name for name in lost if not re.search(rf"[`.]{name.split('.')[-1]}[`(= ]", UPGRADING)
    )


def refusal(**settings):
    try:
        Solver(generator=standins.Generator(), **settings)
    except InputError as error:
        return str(error)
    return ""


def test_python_names():
    assert unexplained({*RELEASED["python"]} - names.python_names()) == []


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_flags(command, printed):
    assert unexplained({*RELEASED["commands"][command]} - names.flags(command, printed)) == []


def test_settings_and_their_choices():
    lost = [
        name
        for name, choices in RELEASED["settings"].items()
        if "There is no setting" in refusal(**{name: None})
        or any(f"`{name}` is not valid" in refusal(**{name: choice}) for choice in choices)
    ]
    assert unexplained(lost) == []


def test_prompts_and_strategies():
    prompts = [name for name in RELEASED["prompts"] if "no setting" in refusal(prompts={name: "?"})]
    strategies = [name for name in RELEASED["strategies"] if refusal(strategy=name)]
    assert unexplained([*prompts, *strategies]) == []


def test_doctors_json_keys(coficot):
    today = names.doctor_keys(lambda *arguments: coficot(*arguments)[1])
    assert differences(RELEASED["doctor"], today) == []


def test_the_endpoints_routes_json_keys_and_metrics(model):
    assert differences(RELEASED["endpoint"], names.endpoint(model)) == []
