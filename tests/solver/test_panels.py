"""Panels on live servers, in the library and in each command."""

import csv
import json
import socket
from collections import Counter
from contextlib import ExitStack

import pytest

from coficot import Solver, Task, Trace
from coficot.answers.choice import with_options_rotated
from coficot.errors import BackendError, InputError
from coficot.records import text_of
from tests.evaluation.harness import write_quiz
from tests.server.support import POEM, serving
from tests.support.mock_server import Http, MockServer, Say, error

SUM = "What is 2 + 2?"
CHOICE = "Which is even?\nA. 1\nB. 2\nC. 3\nD. 5\nChoose one."


def saying(**by_model):
    return lambda body, seed: f"The answer is {by_model.get(body['model'], 4)}."


def asked(server):
    return Counter(call.body["model"] for call in server.calls for _ in call.seeds)


def prompts(server):
    return [text_of(body["messages"][-1]) for body in server.bodies]


@pytest.fixture
def start():
    with ExitStack() as stack:
        yield lambda *a, **k: stack.enter_context(MockServer(*a, models=("a", "b", "c"), **k))


@pytest.fixture
def closed_url():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"


def solve(server, question=SUM, **settings):
    settings = {"panel": "a,b,c", "retries": 0, **settings}
    return Solver(base_url=server.url, **settings).solve(question)


def test_two_members_that_agree_settle_it_and_each_is_accounted_for(start):
    trace = solve(server := start(saying()))
    assert (trace.answer, trace.stop, asked(server)) == ("4", "settled", {"a": 1, "b": 1})
    assert [chain.source for chain in trace.chains] == ["a", "b"]
    assert (
        sum(own.total_tokens for own in trace.usage.members.values()) == server.ledger.total_tokens
    )
    assert [member.name for member in trace.members] == ["a", "b", "c"]
    assert Trace.from_json(trace.to_json()) == trace


def test_a_member_that_is_sure_and_wrong_is_outvoted(start):
    assert solve(start(saying(a=5))).answer == "4"
    assert solve(start(saying(a=5)), panel="a").answer == "5"


def test_a_member_gives_the_samples_that_it_would_alone(start):
    alone, together = start(), start()
    solve(alone, panel=None, model="b", strategy="vote", k=3)
    solve(together, strategy="vote", k=9)
    assert [c.seeds for c in together.calls if c.body["model"] == "b"] == [alone.calls[0].seeds]


def test_members_on_one_server_share_its_limit_on_calls_in_flight(start):
    solve(server := start(latency=0.02, dialect="ollama"), strategy="vote", k=9, concurrency=2)
    assert server.most_in_flight == 2


def test_each_member_has_its_own_server_key_prompt_sampling_and_prices(start, tmp_path):
    main, other = start(api_key="main-key"), start(api_key="other-key")
    (config := tmp_path / "panel.toml").write_text(f"""
        base_url = "{main.url}"
        api_key = "main-key"
        [members.dear]
        model = "a"
        price_input = 9
        price_output = 9
        [members.b]
        system-prompt = "Be brief."
        temperature = 0.3
        price_input = 2
        price_output = 2
        [members.c]
        base_url = "{other.url}"
        api_key = "other-key"
        prompts.solve = "Just work it out."
        max_tokens = 77
        price_input = 1
        price_output = 1
    """)
    trace = Solver(config=config).solve(SUM)
    (b,), (c,) = main.bodies, other.bodies
    assert [chain.source for chain in trace.chains] == ["c", "b"]
    assert (b["model"], b["temperature"], b["messages"][0]["content"]) == ("b", 0.3, "Be brief.")
    assert (c["max_tokens"], prompts(other)) == (77, [f"{SUM}\n\nJust work it out."])
    costs = [None, 2 * main.ledger.total_tokens / 1e6, other.ledger.total_tokens / 1e6]
    assert [member.cost for member in trace.members] == costs
    assert trace.cost == pytest.approx(sum(costs[1:])) and "-key" not in trace.to_json()


def test_the_main_key_never_goes_to_a_members_own_server(start):
    other = start()
    solve(start(), api_key="main-key", members={"a": {"base_url": other.url}})
    assert other.calls and not any("authorization" in call.headers for call in other.calls)


def test_weights_decide_between_members(start):
    server, weights = start(saying(a=5)), {"a": {"weight": 10}}
    assert solve(server, members=weights).answer == "5"


@pytest.mark.parametrize("spare", [0, 1])
@pytest.mark.parametrize("status", [400, 401, 404, 500])
def test_a_member_that_fails_is_left_out_and_another_takes_its_turns(start, status, spare):
    server = start(faults=lambda body: body["model"] == "a" and error(status), latency=0.05)
    trace = solve(server, spare=spare)
    assert (trace.answer, trace.stop) == ("4", "settled")
    assert [member.left_out for member in trace.members] == [True, False, False]
    assert trace.notes[0].startswith("The member a is left out.")
    assert len(solve(server, strategy="vote", k=7).chains) == 7


def test_a_member_that_is_down_is_not_asked_again_for_a_while(start, monkeypatch):
    server = start(faults=lambda body: body["model"] == "a" and error(500))

    def calls_to_a():
        server.calls.clear()
        solver = Solver(base_url=server.url, panel="a,b,c", retries=0)
        assert all("left out" in solver.solve(SUM).notes[0] for _ in range(3))
        return sum(body["model"] == "a" for body in server.bodies)

    assert calls_to_a() == 1
    monkeypatch.setattr("coficot.solver.panel.OUTAGE_SECONDS", 0)
    assert calls_to_a() == 3


def test_the_next_member_verifies_if_the_first_cannot_be_reached(start, closed_url):
    server = start(lambda body, seed: "The answer is 4.\nVerdict: correct")
    trace = solve(server, members={"a": {"base_url": closed_url}}, strategy="weighted-vote", k=4)
    assert [chain.score for chain in trace.chains] == [1] * 4


def test_it_is_an_error_if_every_member_is_down(start, closed_url):
    with pytest.raises(BackendError, match="500"):
        solve(start(faults=lambda body: error(500)))
    with pytest.raises(BackendError, match="cannot be reached"):
        Solver(base_url=closed_url, panel="a,b").solve(SUM)


def test_greedy_members_answer_once_each_and_their_agreement_counts(start):
    trace = solve(server := start(saying(a=5)), temperature=0)
    assert (trace.answer, asked(server)) == ("4", {"a": 1, "b": 1, "c": 1})
    assert trace.unsettled and not solve(start(), temperature=0).unsettled


def test_budgets_hold_over_all_members(start):
    server = start(lambda body, seed: f"The answer is {seed}{ord(body['model'])}.", "ollama")
    assert solve(server, budget_calls=5).stop == "budget" and len(server.calls) == 5
    with pytest.raises(InputError, match=r"members\.b\.price_input"):
        solve(server, budget_money=1, members={"a": {"price_input": 1, "price_output": 1}})


def test_members_vote_on_each_field_of_an_object(start):
    wrong = {"a": "x", "b": "y", "c": "z"}
    schema = {"type": "object", "properties": {name: {"type": "integer"} for name in "xyz"}}

    def reply(body, seed):
        return json.dumps({name: int(name != wrong[body["model"]]) for name in "xyz"})

    assert solve(start(reply), schema=schema).value == {"x": 1, "y": 1, "z": 1}


def test_a_check_ends_the_work_at_the_first_member_that_passes(start):
    server = start(saying(a=5))
    trace = solve(server, check=lambda value, row: value == 4)
    assert (trace.stop, trace.best.source) == ("passed", "b")


def test_each_member_judges_a_pair_in_both_orders(start):
    def prefers_four(body, seed):
        return "Answer: A" if "A:\nFour" in text_of(body["messages"][-1]) else "Answer: B"

    server = start(prefers_four)
    trace = solve(server, Task.pair(SUM, "Five", "Four"), strategy="vote", k=6)
    assert trace.answer == "B"
    assert (
        len(
            {(b["model"], prompt) for b, prompt in zip(server.bodies, prompts(server), strict=True)}
        )
        == 6
    )


def test_direct_answers_average_the_members_probabilities(start):
    def weighed(body):
        yes = {"a": -2.302585, "b": -0.105361, "c": -0.105361}[body["model"]]
        top = [{"token": "yes", "logprob": yes}, {"token": "no", "logprob": -2.407946 - yes}]
        first = max(top, key=lambda token: token["logprob"])
        logprobs = {"content": [{**first, "top_logprobs": top}]}
        return Http(
            200, {"choices": [{"message": {"content": first["token"]}, "logprobs": logprobs}]}
        )

    trace = solve(start(faults=weighed), "Is it?", labels=["yes", "no"], direct=True)
    assert (trace.answer, trace.confidence) == ("yes", pytest.approx((0.1 + 0.9 + 0.9) / 3, 1e-4))


def test_the_panel_of_prompts_asks_one_model_in_three_ways_with_other_seeds(start):
    solve(server := start(), model="a", panel="prompts", strategy="vote", k=3)
    assert asked(server) == {"a": 3} and len(set(prompts(server))) == 3
    assert len({call.seeds for call in server.calls}) == 3


def test_the_panel_of_orders_puts_each_option_first_under_its_own_label(start):
    server = start(saying(a="B"))
    assert solve(server, CHOICE, model="a", panel="orders", strategy="vote", k=4).answer == "B"
    assert sorted(p.split("\n")[1] for p in prompts(server)) == ["A. 1", "B. 2", "C. 3", "D. 5"]
    assert all(sorted(p.split("\n")[:6]) == sorted(CHOICE.split("\n")) for p in prompts(server))


def test_copies_of_a_member_are_not_asked_and_add_no_confidence(start):
    alone, copies = (solve(start(), model="a", panel=panel) for panel in (None, "orders"))
    assert (len(copies.chains), copies.confidence) == (3, alone.confidence)
    assert copies.notes[0].endswith("order-2, order-3, order-4.")


@pytest.mark.parametrize("question", [SUM, "Even? (A) 1 (B) 2 (C) 3", "A. 1\nor so\nB. 2\nC. 3"])
def test_options_that_are_not_a_line_each_stay_as_they_are(question):
    assert with_options_rotated(question, 1) == question


@pytest.mark.parametrize(
    ("panel", "message"),
    [("a,a", "twice"), ("a,,b", "empty"), ([], "empty"), ([{"model": "a"}], "members.NAME")],
)
def test_a_bad_panel_is_refused(panel, message):
    with pytest.raises(InputError, match=message):
        Solver(panel=panel)


def test_a_members_name_may_hold_a_dot(start, printed, tmp_path):
    flags = ("--base-url", (server := start()).url, "--set", "members.gpt-4.1.prompts.solve=Go.")
    printed("solve", SUM, *flags)
    assert ({*asked(server)}, prompts(server)[0][-3:]) == ({"gpt-4.1"}, "Go.")
    (config := tmp_path / "panel.toml").write_text("[members.gpt-4.1]\nweight = 2")
    assert '[members."gpt-4.1"]' in printed("solve", SUM, "--config", config, status=2)


def test_solve_and_doctor_show_each_member(start, printed):
    flags = ("--base-url", start().url, "--panel", "a,b,c")
    assert "Best chain: 0.0, by a" in printed("solve", SUM, *flags)
    found = printed("doctor", *flags, "--json")["backends"]
    assert [(own["role"], own["name"]) for own in found] == [("member", name) for name in "abc"]


def test_eval_shares_samples_between_panels_and_its_pool_replays_alike(start, printed, tmp_path):
    server, quiz = start(saying(a=5)), write_quiz(tmp_path / "quiz.jsonl", 3, lambda n: 4)
    compared = ("--panel", "a,b,c", "--k", 9, "--strategy", "vote,vote:panel=a:k=3", "--json")
    command = ("eval", quiz, "--base-url", server.url, "--out", tmp_path / "run", "--pool")
    for _ in range(2):
        panel, alone = printed(*command, *compared)["strategies"].values()
        assert asked(server) == dict.fromkeys("abc", 9)
    assert (panel["accuracy"], alone["accuracy"], [*panel["members"]]) == (1, 0, [*"abc"])
    replayed = printed("replay", tmp_path / "run/pool.jsonl.gz", *compared)["strategies"]
    assert [own["accuracy"] for own in replayed.values()] == [1, 0]
    printed("report", tmp_path / "run")
    assert "Tokens by member" in (tmp_path / "run/report.html").read_text()


def test_eval_goes_on_without_a_member_and_asks_it_when_it_is_back(start, coficot, tmp_path):
    down = {"a"}
    server = start(faults=lambda body: body["model"] in down and error(500))
    quiz = write_quiz(tmp_path / "quiz.jsonl", 3, lambda n: 4)
    command = ("eval", quiz, "--base-url", server.url, "--out", tmp_path / "run", "--json")

    def evaluated():
        _, out, _ = coficot(*command, "--panel", "a,b,c", "--set", "retries=0")
        return json.loads(out)["strategies"]["adaptive"]

    assert evaluated()["accuracy"] == 1 and asked(server) == {"b": 3, "c": 3}
    down.clear()
    assert [*evaluated()["members"]] == ["a", "b"] and asked(server) == dict.fromkeys("abc", 3)


def test_run_answers_a_table_with_a_panel(start, printed, tmp_path):
    (table := tmp_path / "in.csv").write_text("n\n1\n2\n")
    flags = ("--base-url", start(saying(a=5)).url, "--panel", "a,b,c", "--kind", "number")
    printed("run", table, "--out", tmp_path / "out.csv", "--prompt", "What is {n}?", *flags)
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as out:
        assert [row["coficot_answer"] for row in csv.DictReader(out)] == ["4", "4"]


def test_the_endpoint_votes_with_its_panel_and_a_request_may_choose_among_its_members(start):
    server = start(saying(a=5))
    with serving(server, panel="a,b,c") as proxy:
        whole, part = proxy.ask().coficot, proxy.ask(coficot={"panel": "a", "spare": 1}).coficot
        assert (whole["answer"], sorted(whole["usage_by_member"])) == ("4", [*"abc"])
        assert (part["answer"], part["member"]) == ("5", "a")
        server.calls.clear()
        assert proxy.post(coficot={"panel": ["a", "costly"]}).status_code == 404
        assert proxy.ask(POEM).model == "a" and asked(server) == {"a": 1}


def test_the_endpoint_votes_while_its_first_member_is_down(start, closed_url):
    with serving(start(), panel="a,b,c", members={"a": {"base_url": closed_url}}) as proxy:
        details = proxy.ask().coficot
    assert details["answer"] == "4" and "127.0.0.1" not in json.dumps(details)


def test_a_voted_reply_has_its_chains_thinking(start):
    with serving(start(lambda *_: Say("The answer is 4.", "Two twos.")), model="a") as proxy:
        message = proxy.ask().choices[0].message
        deltas = [chunk.choices[0].delta for chunk in proxy.ask(stream=True)]
    assert (message.reasoning_content, message.content) == ("Two twos.", "The answer is 4.")
    assert deltas[0].reasoning_content == "Two twos."
