"""Labels, ratings and pairs, from the settings to the trace."""

import json
import math
from enum import Enum
from statistics import fmean
from typing import Literal

import pytest

from coficot import InputError, Solver, Task, Trace
from coficot.backends.remote.chat_response import Logprob
from coficot.backends.remote.constraints import candidate_probabilities
from tests.support.mock_server import Http, MockServer, by_seed, error
from tests.support.scripted import Scripted, prompt_of

TICKET = "I was charged twice for order 1234."


class Team(Enum):
    BILLING = "billing"
    SHIPPING = "shipping"


def solve(*replies, question=TICKET, **settings):
    return Solver(generator=Scripted(replies), **settings).solve(question)


def said(*values):
    return [f"It is plain.\nAnswer: {value}" for value in values]


@pytest.mark.parametrize(
    ("labels", "value"),
    [
        ("billing, shipping", "billing"),
        (["billing", "shipping"], "billing"),
        (Literal["billing", "shipping"], "billing"),
        (Team, Team.BILLING),
    ],
)
def test_labels_in_each_spelling(labels, value):
    trace = solve(*said("Billing"), labels=labels)
    assert (trace.answer, trace.value, trace.kind) == ("billing", value, "label")
    assert not trace.kind_guessed and trace.settings["labels"] == ["billing", "shipping"]
    assert Trace.from_json(trace.to_json()).value == "billing"


def test_a_guessed_kind_says_so():
    trace = solve("The answer is 40.8.", question="What is 17% of 240?")
    assert (trace.kind, trace.kind_guessed, trace.value) == ("number", True, 40.8)


def test_the_labels_come_before_the_question_and_no_number_is_asked_for():
    model = Scripted(said("billing"))
    Solver(generator=model, labels=Team).solve(TICKET)
    prompt = prompt_of(model.waves[0][0])
    assert prompt.startswith(f"The labels are: billing, shipping\n\n{TICKET}")
    assert "number" not in prompt


def test_a_label_outside_the_set_casts_no_vote():
    trace = solve(*said("1234", "1234", "payments", "billing"), labels=Team, strategy="vote", k=4)
    assert trace.answer == "billing" and trace.unsettled
    assert solve(*said("payments"), labels=Team).value is None


def test_a_few_valid_replies_among_many_that_are_not_leave_it_unsettled():
    trace = solve(*said(*["payments"] * 7, "billing", "billing"), labels=Team, strategy="vote", k=9)
    assert trace.answer == "billing" and trace.confidence < 0.5


def test_a_questions_own_type_replaces_the_solvers():
    solver = Solver(generator=Scripted(said(4)), labels=Team)
    assert solver.solve(TICKET, scale=(1, 5)).value == 4


def test_each_of_several_labels_is_voted_on():
    replies = said('["a", "b"]', "c, a", "b, c, a, d")
    trace = solve(*replies, labels="a,b,c,d", multi_label=True, strategy="vote", k=3)
    assert (trace.value, trace.answer) == (["a", "b", "c"], '["a", "b", "c"]')


def test_a_rating_is_the_mean_and_sampling_stops_when_that_is_precise():
    trace = solve(*said("7", "7/10", "8"), scale="1:10")
    assert (trace.answer, len(trace.chains), trace.unsettled) == ("7.25", 4, False)
    scattered = solve(*said(1, 10), scale=(1, 10))
    assert len(scattered.chains) > 25 and scattered.value == pytest.approx(5.5, abs=0.2)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"labels": "only"}, "from 2 to"),
        ({"labels": "a,b", "scale": "1:5"}, "one type"),
        ({"labels": [None, "a"]}, "text or a number"),
        ({"scale": "5:1"}, "lower end to its higher"),
        ({"scale": "five"}, "`scale`"),
        ({"multi_label": True}, "needs `labels`"),
        ({"schema": "absent.json"}, "Cannot read the schema"),
        ({"schema": {"type": "thing"}}, "cannot be used"),
        ({"schema": {"people": "integer"}}, "accept anything"),
        ({"schema": {"properties": {"people": {}}}, "vote_on": "peple"}, "no field"),
        ({"schema": "bills.py"}, "bills.py:Name"),
        ({"schema": object()}, "JSON Schema or a Pydantic model"),
    ],
)
def test_a_bad_type_is_refused_at_once(settings, complaint):
    with pytest.raises(InputError, match=complaint):
        Solver(**settings)


def test_the_flags(printed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bill.json").write_text('{"required": ["total"]}', encoding="utf-8-sig")
    (tmp_path / "bills.py").write_text(
        "from pydantic import BaseModel\nclass Bill(BaseModel):\n    total: int\n"
    )
    for flags, reply, value in [
        (["--labels", "a,b", "--direct"], "b", "b"),
        (["--scale", "1:5"], "4", 4),
        (["--schema", "bill.json"], '{"total": 3}', {"total": 3}),
        (["--schema", "bills.py:Bill"], '{"total": "3"}', {"total": 3}),
    ]:
        with MockServer(by_seed(reply)) as server:
            command = "solve", TICKET, "--base-url", server.url, *flags
            assert printed(*command, "--json")["value"] == value
            assert "Answer: " in printed(*command)


def test_eval_grades_by_the_declared_type(printed, tmp_path):
    (file := tmp_path / "tickets.csv").write_text(
        "question,answer\nLate 1,Card arrival\nHi,other\n"
    )
    with MockServer(by_seed(*said("card_arrival"))) as server:
        flags = "--labels", "card_arrival,other", "--base-url", server.url, "--json"
        summary = printed("eval", file, "--out", tmp_path / "run", *flags)
    assert summary["strategies"]["adaptive"]["accuracy"] == 0.5


# Constrained output


def test_a_server_is_asked_to_enforce_the_type_after_the_reasoning():
    reply = json.dumps({"reasoning": "Charged twice.", "answer": "billing"})
    with MockServer(by_seed(reply)) as server:
        trace = Solver(base_url=server.url, labels=Team).solve(TICKET)
    fields = server.calls[0].body["response_format"]["json_schema"]["schema"]["properties"]
    assert [*fields] == ["reasoning", "answer"] and "shipping" in fields["answer"]["enum"]
    assert trace.best.text == "Charged twice.\nAnswer: billing"


def test_plain_text_where_the_server_refuses():
    def faults(body):
        refusal = error(400, "This response_format type is unavailable now")
        return refusal if "response_format" in body else None

    with MockServer(by_seed(*said("billing")), faults=faults) as server:
        solver = Solver(base_url=server.url, labels=Team)
        assert [solver.solve(f"{TICKET} {i}").answer for i in range(2)] == ["billing"] * 2
    assert [call.status for call in server.calls] == [400, 200, 200]


# One call in place of many


def tokens(*places):
    """Each place maps tokens to probabilities, and its first token is the one written."""
    entries = [[{"token": t, "logprob": math.log(p)} for t, p in own.items()] for own in places]
    return [{**entry[0], "top_logprobs": entry} for entry in entries]


def with_logprobs(places_for):
    def faults(body):
        if not body.get("top_logprobs"):
            return None
        content = tokens(*places_for(body))
        message = {"content": "".join(entry["token"] for entry in content)}
        choice = {"message": message, "logprobs": {"content": content}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 20, "completion_tokens": len(content)}
        return Http(200, {"choices": [choice], "usage": usage})

    return faults


CARDS = ("card_arrival", "card_linking", "card", "refund")


@pytest.mark.parametrize(
    ("places", "expected"),
    [
        ([{"ref": 0.7, " Ref": 0.1, "The": 0.2}, {"und": 1}], (0, 0, 0, 0.8)),
        (
            [{"card": 0.8, "ref": 0.2}, {"_arrival": 0.5, "_link": 0.25, "": 0.25}],
            (0.4, 0.2, 0.2, 0.2),
        ),
        ([{"card": 1}], (0, 0, 1, 0)),
        ([{"card": 1}, {".": 0.9, "_link": 0.1}], (0, 0.1, 0.9, 0)),
        ([{"**": 0.9, "ref": 0.1}, {"refund": 1}], (0, 0, 0, 1)),
        ([{"refund": 0.7, "card": 0.3}], (0.1, 0.1, 0.1, 0.7)),
        ([{"refund": 0.4, "card": 0.3, "Card": 0.3}], ()),
        ([{"Sorry": 1}], ()),
        ([{"R": 1}, {"eally": 1}], ()),
        ([{"refund": 1}, {" or": 1}, {" card": 1}], ()),
    ],
)
def test_probabilities_of_labels_that_share_their_first_tokens(places, expected):
    written = [Logprob(**entry) for entry in tokens(*places)]
    assert candidate_probabilities(CARDS, written) == pytest.approx(expected)


def test_a_rating_of_1_is_not_the_start_of_10():
    written = [Logprob(**entry) for entry in tokens({"1": 0.9, "9": 0.1}, {"0": 0.8, "": 0.2})]
    assert candidate_probabilities(("1", "9", "10"), written) == pytest.approx((0.18, 0.1, 0.72))


@pytest.mark.parametrize(
    ("chances", "mean"),
    [
        ({"2": 0.55, "1": 0.40, "3": 0.05}, 1.65),
        ({"9": 0.55, "1": 0.40, "8": 0.05}, 9.35),
        ({"9": 0.55, "1": 0.40, "10": 0.05}, 5.85),
        ({"5": 0.6, "1": 0.4}, None),
    ],
)
def test_the_token_1_is_given_to_the_rating_that_it_means_or_else_samples_decide(chances, mean):
    ratings = range(1, 11)
    found = candidate_probabilities([*map(str, ratings)], [Logprob(**tokens(chances)[0])])
    assert (fmean(ratings, found) if found else None) == pytest.approx(mean)


def test_one_call_is_the_whole_vote():
    with MockServer(
        faults=with_logprobs(lambda _: [{"bill": 0.6, "ship": 0.2}, {"ing": 1}])
    ) as server:
        trace = Solver(base_url=server.url, labels=Team, direct=True).solve(TICKET)
    assert (trace.answer, trace.runner_up, trace.usage.calls) == ("billing", "shipping", 1)
    assert (trace.confidence, trace.confidence_of) == (pytest.approx(0.6), "model_probability")
    assert (trace.stop, trace.unsettled, trace.best.text) == ("probabilities", True, "billing")


def test_one_sample_is_not_paid_for_twice_where_a_reply_has_no_probabilities():
    with MockServer(by_seed("billing")) as server:
        trace = Solver(base_url=server.url, labels=Team, direct=True, k=1).solve(TICKET)
    assert (trace.answer, len(server.calls), trace.unsettled) == ("billing", 1, True)


def test_a_direct_rating_is_the_expected_one():
    with MockServer(faults=with_logprobs(lambda _: [{"4": 0.6, "5": 0.3, "1": 0.1}])) as server:
        trace = Solver(base_url=server.url, scale="1:5", direct=True).solve(TICKET)
    assert (trace.value, trace.confidence) == pytest.approx((4.0, 0.9))


@pytest.mark.parametrize("dialect", ["plain", "openai-reasoning"])
def test_direct_replies_are_sampled_where_there_are_no_probabilities(dialect):
    with MockServer(by_seed("billing"), dialect=dialect) as server:
        solver = Solver(base_url=server.url, labels=Team, direct=True)
        first, second = solver.solve(TICKET), solver.solve("Another ticket.")
    assert (first.answer, first.confidence_of) == ("billing", "matching_full_vote")
    assert first.confidence == second.confidence and len(second.chains) == 3


@pytest.mark.parametrize(("sure", "answer", "chains"), [(0.95, "billing", 1), (0.6, "shipping", 4)])
def test_direct_first_reasons_only_where_it_is_in_doubt(sure, answer, chains):
    faults = with_logprobs(lambda _: [{"billing": sure, "shipping": 1 - sure}])
    with MockServer(by_seed(*said("shipping")), faults=faults) as server:
        trace = Solver(base_url=server.url, labels=Team, direct_first=True).solve(TICKET)
    assert (trace.answer, len(trace.chains), trace.unsettled) == (answer, chains, False)


def test_a_doubtful_direct_answer_stands_if_the_budget_allows_no_reasoning():
    faults = with_logprobs(lambda _: [{"billing": 0.6, "shipping": 0.4}])
    with MockServer(faults=faults) as server:
        solver = Solver(base_url=server.url, labels=Team, direct_first=True, budget_calls=1)
        trace = solver.solve(TICKET)
    assert (trace.answer, trace.stop, trace.unsettled) == ("billing", "budget", True)


def test_direct_first_without_probabilities_trusts_three_that_agree():
    assert len(solve("billing", labels=Team, direct_first=True).chains) == 3


# Judging two replies

PAIR = Task.pair("Name a prime.", "Four.", "Five.")


def prefers_five(request):
    return "A" if "A:\nFive" in prompt_of(request) else "B"


@pytest.mark.parametrize(
    "settings", [{}, {"strategy": "cot"}, {"strategy": "paper", "orm": "none", "k": 4}]
)
def test_a_verdict_that_holds_in_both_orders(settings):
    model = Scripted([prefers_five])
    trace = Solver(generator=model, **settings).solve(PAIR)
    assert trace.answer == "B" and {prefers_five(r) for r in model.asked("sampling")} == {"A", "B"}


@pytest.mark.parametrize(("labels", "tie"), [(None, "tie"), ("A,B,equal", "equal")])
def test_a_verdict_that_flips_is_a_tie(labels, tie):
    trace = solve("A", question=PAIR, labels=labels)
    assert (trace.answer, trace.confidence, trace.unsettled) == (tie, None, True)
    assert trace.usage.waves == 2 and trace.best


def test_a_pair_takes_two_calls_with_probabilities():
    def places(body):
        five_first = "A:\nFive" in body["messages"][0]["content"]
        return [{"A": 0.99, "B": 0.01} if five_first else {"B": 0.7, "A": 0.3}]

    with MockServer(faults=with_logprobs(places)) as server:
        trace = Solver(base_url=server.url, direct=True).solve(PAIR)
    assert (trace.answer, trace.confidence, trace.usage.calls) == ("B", pytest.approx(0.7), 2)
    with MockServer(faults=with_logprobs(lambda _: [{"A": 0.9, "B": 0.1}])) as server:
        assert Solver(base_url=server.url, direct=True).solve(PAIR).answer == "tie"
