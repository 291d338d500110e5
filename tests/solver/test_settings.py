"""Settings, config files, and which server gets which key."""

from pathlib import Path

import pytest

from coficot import InputError, Solver
from coficot.cli.options import parse_assignment
from coficot.solver.model_set import ModelSet
from coficot.solver.settings import GROUPS, NAMES, Settings
from coficot.solver.solver import settings_of
from tests.support.mock_server import MockServer

KEY = "sk-made-up-0123456789"
CONFIG = """\
format = 1
strategy = "paper"
k = 7
max-tokens = 300
system_prompt = "Réponds."

[judge]
model = "big"
base-url = "http://127.0.0.1:9/v1"
headers = { X-Title = "mine" }
"""


@pytest.fixture
def config(tmp_path):
    def write(content):
        path = tmp_path / "coficot.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.mark.parametrize(
    "content", [CONFIG, "\ufeff" + CONFIG.replace("\n", "\r\n"), CONFIG.replace("k =", "K =")]
)
def test_a_config_gives_settings_and_arguments_win(config, content):
    settings = settings_of(Solver(config=config(content), k=9, judge="bigger"))
    method, judge = settings.method, settings.models.judge
    assert (method.strategy, method.k, method.max_tokens) == ("paper", 9, 300)
    assert method.system_prompt == "Réponds."
    assert (judge.model, judge.base_url) == ("bigger", "http://127.0.0.1:9/v1")
    assert list(judge.headers) == ["X-Title"]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("format = 2", "has format 2.*upgrade"),
        ('format = "1"', "without quotes; write format = 1"),
        ("format = true", "must be a whole number"),
        (f"k = {'9' * 5000}", "a number that is too long"),
        (f"seed = 0x{'f' * 5000}", "a number that is too long"),
        ("k = 4\nstrategy = paper", "not valid TOML.*line 2"),
        ("a = " + "[" * 5000, "not valid TOML"),
        (CONFIG.encode("utf-16"), "save it as UTF-8"),
        ("#" * (2**20 + 1), "over 1 MiB"),
        ("max_tokens = 1\nmax-tokens = 2", "two ways"),
        ("temprature = 0.5", "did you mean `temperature`"),
        ("[judge]\nmodle = 'x'", "no setting `judge.modle`"),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_a_bad_config_says_what_to_fix(config, content, complaint):
    with pytest.raises(InputError, match=complaint):
        Solver(config=config(content))


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"k": 0, "strategy": "cot"}, "`k` is not valid: it should be greater than or equal to 1"),
        ({"temperature": float("nan")}, "`temperature` is not valid"),
        ({"effort": "max"}, "'low', 'medium' or 'high', or it should be a valid number"),
        ({"step_cuts": (5, 2)}, "lower cut must come first"),
        ({"metric_weights": (0, 0, 0)}, "set triage to false"),
        ({"answer_pattern": "("}, "not a regular expression"),
        ({"prompts": {"solve": "{feedback}"}}, "`prompts.solve` .* {form}, {question}"),
        ({"price_input": 1}, "both price_input and price_output"),
        ({"orm": 5}, "a name, a function .*, or an object"),
        ({"extract": r"\d+"}, "`answer_pattern`"),
        ({"api_key": f"{KEY}\n{KEY}"}, "`api_key` is not valid"),
    ],
)
def test_a_bad_setting_is_named_without_its_value(given, complaint):
    with pytest.raises(InputError, match=complaint) as caught:
        Solver(**given)
    assert KEY not in str(caught.value)


def test_no_two_groups_share_a_name():
    assert sum(len(group.model_fields) for group in GROUPS) == len(NAMES)


def test_none_unsets_a_setting_or_leaves_it_alone():
    method = Settings.of({"strategy": "Best_of_K", "k": None, "selection": None}).method
    assert (method.k, method.selection) == (40, "best")
    method = Settings.of({"k": 5, "max_tokens": 9}).override({"k": None, "max_tokens": None}).method
    assert (method.k, method.max_tokens) == (5, None)


def test_a_folder_may_be_a_path():
    assert Settings.of({"model": Path("models/mine")}).models.model == str(Path("models/mine"))


@pytest.mark.parametrize(
    ("given", "cuts"), [({}, [3, 5]), ({"step_cuts": (2, 6)}, [2, 6]), ({"model": "other"}, None)]
)
def test_the_default_model_alone_has_fitted_step_cuts(given, cuts):
    settings = Settings.of({"strategy": "paper", **given})
    assert ModelSet(settings).choose_scorers(settings).strategy.parameters["step_cuts"] == cuts


def test_a_question_changes_the_method_but_not_the_backend():
    settings = Settings.of({"strategy": "vote", "prompts": {"solve": "Go."}})
    method = settings.override({"strategy": "paper", "prompts": {"feedback": "No."}}).method
    assert (method.selection, method.prompts.solve, method.prompts.feedback) == (
        "weighted",
        "Go.",
        "No.",
    )
    with pytest.raises(InputError, match="`model` cannot change"):
        settings.override({"model": "other"})


@pytest.mark.parametrize(
    ("assignment", "parsed"),
    [
        ("top-p=0.5", {"top_p": "0.5"}),
        ("step_cuts=[2, 5]", {"step_cuts": [2, 5]}),
        ("answer_pattern=[A-D]=(.)", {"answer_pattern": "[A-D]=(.)"}),
        ("judge.base-url=http://host/v1", {"judge": {"base_url": "http://host/v1"}}),
        ("extra_body.top_k=20", {"extra_body": {"top_k": 20}}),
        ("headers.X-Title=7", {"headers": {"X-Title": "7"}}),
        ("max_tokens=", {"max_tokens": None}),
    ],
)
def test_set_on_the_command_line(assignment, parsed):
    assert parse_assignment(assignment) == parsed


@pytest.mark.parametrize("from_environment", [False, True])
@pytest.mark.parametrize("own_key", [None, "sk-the-judges-own"])
def test_a_judge_on_another_server_never_gets_the_first_ones_key(
    monkeypatch, from_environment, own_key
):
    secrets = {"headers": {"X-Secret": KEY}, "api_key": KEY}
    if from_environment:
        monkeypatch.setenv("OPENAI_API_KEY", secrets.pop("api_key"))
    with MockServer(api_key=KEY) as first, MockServer(api_key=own_key) as second:
        judge = {"base_url": second.url, **({"api_key": own_key} if own_key else {})}
        with Solver(base_url=f"{first.url}?token={KEY}", judge=judge, **secrets) as solver:
            trace = solver.solve("What is 2 + 2?", strategy="weighted-vote", k=2)
    assert first.calls and second.calls
    assert KEY not in str(second.calls)
    assert KEY not in trace.to_json()


def test_a_judge_named_alone_runs_on_the_first_server_with_its_key():
    with (
        MockServer(models=("small", "big"), api_key=KEY) as server,
        Solver(base_url=server.url, api_key=KEY, model="small", judge="big") as solver,
    ):
        solver.solve("What is 2 + 2?", strategy="weighted-vote", k=2)
    assert [(call.body["model"], call.status) for call in server.calls] == [
        ("small", 200),
        ("big", 200),
    ]
