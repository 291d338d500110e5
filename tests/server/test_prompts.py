"""A job's config, served and evaluated."""

import json

import pytest

from coficot.errors import InputError
from tests.server.support import command, user
from tests.support.mock_server import MockServer, by_seed

JOB = {"prompt": "Is this late? {text}", "labels": ["yes", "no"], "gold": "truth"}
PAIR = {"prompt": "Which is better?\nA: {a}\nB: {b}", "swap": ["a", "b"]}


def prefers_good(body, seed):
    return "Answer: A" if "A: good" in str(body["messages"]) else "Answer: B"


def config(tmp_path, job):
    (file := tmp_path / "job.toml").write_text(
        "".join(f"{name} = {json.dumps(value)}\n" for name, value in job.items())
    )
    return f"--config={file}"


@pytest.mark.parametrize("model", ["late", "late@route=pass"])
def test_the_users_message_fills_a_profiles_prompt(proxy, model):
    server = proxy(by_seed("Answer: yes"), rules={"profiles": {"late": JOB}})
    server.ask("No parcel {yet}.", model=model)
    server.http.post("/v1/responses", json={"model": model, "input": "No parcel {yet}."})
    assert any("Is this late? No parcel {yet}." in str(b) for b in server.upstream.bodies)
    assert all(str(b).count("Is this late?") == 1 for b in server.upstream.bodies)
    server.ask("No parcel.")
    assert server.upstream.bodies[-1]["messages"] == user("No parcel.")
    refused = server.http.post("/v1/completions", json={"model": model, "prompt": "No parcel."})
    assert refused.status_code == 400


def test_several_placeholders_take_a_json_object(proxy):
    server = proxy(prefers_good, rules={"profiles": {"pair": PAIR}})
    assert server.ask('{"a": "bad", "b": "good"}', model="pair").coficot["answer"] == "B"
    assert {"A: good" in str(body) for body in server.upstream.bodies} == {True, False}
    assert 'has \\"a\\", \\"b\\"' in server.post("bad or good?", model="pair").text


def test_a_promise_that_would_not_hold_is_refused(proxy):
    with pytest.raises(InputError, match=r"\[late\]: `max_error` holds for a table"):
        proxy(rules={"profiles": {"late": {**JOB, "max_error": 0.1}}})


def test_the_command_serves_a_jobs_config(tmp_path):
    with MockServer() as upstream, command(upstream, config(tmp_path, JOB)) as (server, _):
        server.ask("No parcel.")
    assert "Is this late? No parcel." in str(upstream.bodies[0])


def test_eval_fills_the_prompt_from_the_columns_and_swaps_a_pair(coficot, tmp_path):
    (data := tmp_path / "pairs.csv").write_text("a,b,truth\ngood,bad,A\nbad,good,A\n")
    with MockServer(prefers_good) as upstream:

        def run(**job):
            job = config(tmp_path, {**PAIR, "gold": "truth", "base_url": upstream.url, **job})
            return coficot("eval", data, "--out", tmp_path / "run", "--json", job)

        status, out, err = run(max_error=0.1)
        assert not status and "`max_error` is for `coficot run`" in err
        assert json.loads(out)["strategies"]["adaptive"]["accuracy"] == 0.5
        status, _, err = run(prompt="{a} {b} {c}")
        assert status == 2 and "no column named 'c'" in err
