"""All that release 0.1.1 offered is still there. Additions are fine."""

import pytest

from coficot import Solver
from tests.release import standins, surface
from tests.release.compare import differences, recorded

RELEASED = recorded("surface.json")


def test_python_names_keep_their_fields_methods_and_signatures():
    assert differences(RELEASED["names"], surface.python_names()) == []


def test_events_and_the_parts_of_a_trace_keep_their_names_and_fields():
    assert (
        differences(RELEASED["records"], surface.python_names() | surface.reachable_records()) == []
    )


def test_commands_keep_their_flags_and_defaults(printed):
    assert differences(RELEASED["commands"], surface.commands(printed)) == []


def test_settings_keep_their_defaults_and_choices():
    assert differences(RELEASED["settings"], surface.settings()) == []
    assert differences(RELEASED["prompts"], surface.prompts()) == []


def test_a_solver_takes_every_setting_and_choice():
    for name, setting in RELEASED["settings"].items():
        for value in (setting.get("default"), *setting["choices"]):
            Solver(generator=standins.Generator(), **{name: value})
    Solver(generator=standins.Generator(), prompts=RELEASED["prompts"])


@pytest.mark.parametrize("strategy", RELEASED["strategies"])
def test_a_strategy_is_the_defaults_with_its_changes(strategy):
    scorers = {"orm": standins.chain_score, "prm": standins.step_scores}
    with Solver(generator=standins.Generator(), k=10, **scorers) as solver:
        named = solver.solve(standins.question(7), strategy=strategy)
        changes = RELEASED["strategies"][strategy]
        spelled_out = solver.solve(standins.question(7), strategy="paper", **changes)
    assert named.strategy == strategy
    assert (named.rounds, named.chains) == (spelled_out.rounds, spelled_out.chains)


def test_doctor_keeps_its_json_keys(coficot):
    today = surface.doctor_keys(lambda *arguments: coficot(*arguments)[1])
    assert differences(RELEASED["doctor"], today) == []


def test_the_endpoint_keeps_its_routes_json_keys_and_metrics(model):
    assert differences(RELEASED["endpoint"], surface.endpoint(model)) == []
