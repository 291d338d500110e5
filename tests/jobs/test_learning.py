"""Large tables, before a mock that embeds by counting words and answers from a script."""

import json
import random
import re
import shlex
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from coficot import InputError, Job
from coficot.backends.embedding.local import ENGLISH_MODEL
from tests.evaluation.ray_head import ray_cluster
from tests.jobs.harness import read_csv, write_csv
from tests.support.mock_server import Http, MockServer

TOPICS = ("billing", "shipping", "account")


def rows(count=600, gold=0, topics=TOPICS, start=0):
    """Three words of the row's topic, and its number, which only the model can read."""

    def text(n):
        words = random.Random(n).sample(range(8), 3)
        return " ".join(f"{topics[n % len(topics)]}{word}" for word in words) + f" #{n}"

    return [
        {"text": text(n), "truth": topics[n % len(topics)] if n < start + gold else ""}
        for n in range(start, start + count)
    ]


def embeddings(body):
    def vector(text):
        seeds = (zlib.crc32(word.encode()) for word in text.split())
        return sum(np.random.default_rng(seed).normal(size=48) for seed in seeds).tolist()

    return Http(200, {"data": [{"embedding": vector(text)} for text in body["input"]]})


def noise(body):
    return embeddings({"input": [text.split()[-1] for text in body["input"]]})


def number(body):
    return int(re.search(r"#(\d+)", body["messages"][-1]["content"])[1])


def fallible(body, seed):
    """Always wrong on one row in five."""
    return TOPICS[(number(body) + (number(body) % 5 == 0)) % 3]


@pytest.fixture
def start(tmp_path):
    servers = []

    def start(reply=fallible, embed=embeddings, **settings):
        servers.append(server := MockServer(reply, routes={"/v1/embeddings": embed}).__enter__())
        usual = {"prompt": "Topic? {text}", "embedder": "server:e", "gold": "truth", "k": 5}
        usual |= {} if settings.keys() & {"scale", "schema"} else {"labels": TOPICS}
        folder = tmp_path / f"store{len(servers)}"
        return Job(folder, base_url=server.url, progress=False, **usual | settings), server

    yield start
    for server in servers:
        server.__exit__()


def right(result, topics=TOPICS):
    open_rows = [row for row in result.table if row["coficot_status"] != "reviewed"]
    open_rows = [row for row in open_rows if not row["truth"]]
    truths = (topics[int(row["text"].partition("#")[2]) % len(topics)] for row in open_rows)
    return np.mean(
        [row["coficot_answer"] == own for row, own in zip(open_rows, truths, strict=True)]
    )


def answers(table):
    return [(row["coficot_answer"], row["coficot_confidence"]) for row in table]


def test_labels_teach_the_rest_and_neither_a_rerun_nor_more_labels_pay_again(start):
    job, server = start()
    result = job.run(rows(gold=90))
    paid, embedded = len(server.calls), len(server.lookups)
    assert right(result) > 0.97 and paid < 300
    summary, stages = result.summary, {own["name"]: own for own in result.summary["stages"]}
    assert stages["learner"]["rows"] == summary["statuses"]["learned"] > 300
    assert stages["learner"]["tokens"] == 0 and stages["learner"]["accuracy"] > 0.9
    assert sum(own["tokens"] for own in stages.values()) == server.ledger.total_tokens
    assert summary["one_call_a_row"]["tokens"] > 2 * server.ledger.total_tokens

    assert job.run(rows(gold=90)).table == result.table and len(server.calls) == paid
    assert "/v1/embeddings" not in server.lookups[embedded:]
    job.run(rows(gold=130))
    assert len(server.calls) - paid < 130


@pytest.mark.parametrize("gold", [0, 90])
def test_a_row_whose_one_call_cannot_be_read_is_answered_and_not_paid_for_again(start, gold):
    def mumbling(body, seed):
        is_direct = "nothing else" in body["messages"][-1]["content"]
        return "Hmm." if is_direct and number(body) % 9 == 0 else TOPICS[number(body) % 3]

    job, server = start(mumbling)
    assert right(job.run(rows(gold=gold))) == 1
    paid = len(server.calls)
    assert right(job.run(rows(gold=gold))) == 1 and len(server.calls) == paid


def test_a_run_that_a_cap_stopped_ends_as_if_it_had_not(start):
    (job, server), (other, plain) = start(), start()
    stopped = job.run(rows(gold=90), cap_tokens=3000)
    assert stopped.error and not stopped.summary["statuses"]["learned"]
    assert answers(job.run(rows(gold=90)).table) == answers(other.run(rows(gold=90)).table)
    assert len(server.calls) == len(plain.calls)


def test_with_no_labels_and_blind_embeddings_each_row_gets_one_call(start):
    job, server = start(embed=noise)
    result = job.run(rows())
    assert right(result) == 0.8 and not result.summary["statuses"]["learned"]
    assert len(server.calls) < 1.1 * 600
    assert len({row["coficot_confidence"] for row in result.table}) > 100


def test_with_no_embedder_the_run_goes_on_and_says_so(start):
    job, server = start(embed=lambda body: Http(404))
    result = job.run(rows(gold=90))
    assert right(result) == 0.8 and len(server.calls) < 1.2 * 600
    assert any("cannot be embedded" in note for note in result.summary["notes"])


def test_a_trial_that_shows_reasoning_to_help_buys_it(start):
    def hasty(body, seed):
        is_direct = "nothing else" in body["messages"][-1]["content"]
        return TOPICS[(number(body) + (is_direct and number(body) % 2)) % 3]

    job, _ = start(hasty, embedder="none")
    assert right(job.run(rows())) == 1


def test_an_audits_gold_neither_teaches_nor_is_shown_to_the_model(start):
    def run(audited):
        job, server = start()
        table = job.draw(rows(gold=90), 60).table
        for row in table:
            row["truth"] = audited if row["coficot_draw"] else row["truth"]
        others = [row for row in job.run(table).table if not row["coficot_draw"]]
        return answers(others), sorted(json.dumps(body["messages"]) for body in server.bodies)

    assert run("billing") == run("account")


def test_a_promise_that_leaves_out_taught_rows_says_which_it_covers(start):
    job, _ = start()
    table = job.draw(rows(gold=90), 100).table
    for n, row in enumerate(table):
        row["truth"] = TOPICS[n % 3] if row["coficot_draw"] else row["truth"]
    statement = job.run(table, max_error=0.2).summary["promise"]["statement"]
    assert "510 covered rows" in statement and "A row is covered if" in statement


def test_corrections_that_are_all_fixes_mend_other_rows(start):
    def confused(body, seed):
        return "billing" if number(body) % 3 < 2 else "account"

    job, server = start(confused, embed=embeddings)
    before = job.run(rows(), effort=10_000)
    paid, fixed = len(server.calls), [row for row in before.review.rows if row.row % 3 == 2][:60]
    fixes = [{"id": row.id, "row": row.row, "answer": "shipping"} for row in fixed]
    (file := job._store / "fixes.json").write_text(json.dumps({"format": 1, "corrections": fixes}))
    after = job.run(rows(), effort=10_000, corrections=file)
    assert right(after) > right(before) + 0.1 and len(server.calls) - paid < 70


def test_answers_to_the_rows_that_the_model_doubted_do_not_overrule_it_elsewhere(start):
    def guessing(body, seed):
        return TOPICS[(number(body) + (seed if number(body) % 5 == 0 else 0)) % 3]

    job, _ = start(guessing, embed=noise, strategy="adaptive")
    table = [{**row, "truth": "" if n % 5 else TOPICS[n % 3]} for n, row in enumerate(rows(300))]
    assert right(job.run(table)) == 1


def test_the_nearest_examples_are_earlier_turns_for_objects_too(start):
    schema = {"type": "object", "properties": {"topic": {"type": "string"}}}
    examples = [{**r, "truth": json.dumps({"topic": r["truth"]})} for r in rows(40, 40, start=900)]
    job, server = start(lambda body, seed: body["messages"][-2]["content"], schema=schema)
    result = job.run([{"text": row["text"]} for row in rows(9)], examples=examples)
    assert [row["coficot_answer.topic"] for row in result.table] == [*TOPICS] * 3
    assert [len(body["messages"]) for body in server.bodies] == [9] * 9


def test_many_labels_get_a_shortlist_and_its_way_out_leads_to_them_all(start):
    topics = [f"topic{letter}" for letter in "abcdefghijklmnopqrstuvwx"]

    def reply(body, seed):
        has_way_out = "none of these" in body["messages"][0]["content"]
        return (
            "none of these" if has_way_out and number(body) % 7 == 0 else topics[number(body) % 24]
        )

    job, server = start(reply, labels=topics)
    result = job.run(rows(400, 200, topics))
    offered = {
        body["messages"][0]["content"].partition("\n")[0].count(",") for body in server.bodies
    }
    assert offered == {10, 23} and right(result, topics) > 0.97


def test_ratings_are_weighed_too(start):
    job, _ = start(lambda body, seed: str(number(body) % 3 + 2), scale="1:5")
    table = [{**row, "truth": n % 3 + 1 if n < 90 else None} for n, row in enumerate(rows())]
    rated = [row["coficot_answer"] for row in job.run(table).table]
    assert np.mean(abs(np.array(rated) - (np.arange(600) % 3 + 1))) < 0.05


def test_several_labels_are_weighed_too(start):
    job, server = start(lambda body, seed: json.dumps([fallible(body, seed)]), multi_label=True)
    table = job.run(rows(gold=90)).table
    found = [json.loads(row["coficot_answer"]) == [TOPICS[n % 3]] for n, row in enumerate(table)]
    assert np.mean(found) > 0.97 and len(server.calls) < 450


@pytest.mark.parametrize("gold", [0, 90])
def test_log_probabilities_rank_the_errors_where_a_server_gives_them(start, gold):
    def with_logprobs(body):
        entry = {"token": fallible(body, 0), "logprob": -0.001 if number(body) % 5 else -0.5}
        logprobs = {"content": [{**entry, "top_logprobs": [entry]}]}
        choice = {"message": {"content": entry["token"]}, "logprobs": logprobs}
        return Http(200, {"choices": [choice]}) if body.get("top_logprobs") else None

    job, server = start(embed=noise)
    server.faults = with_logprobs
    table = job.run(rows(gold=gold)).table[gold:]
    agreed = [row["coficot_review"] == (n % 5 == 0) for n, row in enumerate(table)]
    assert np.mean(agreed) > 0.95 and len(server.calls) < 1.1 * 600


def test_a_mistaken_gold_answer_is_pointed_out(start):
    table = rows(gold=90)
    table[7]["truth"] = "account"
    doubted = start()[0].run(table).summary["doubtful_gold"]
    assert doubted == [{"row": 8, "given": "account", "likely": "shipping"}]


def test_an_estimate_asks_few_rows_and_its_range_holds_the_rest(start):
    job, server = start()
    estimate, before = job.estimate(rows(gold=90)), server.ledger.total_tokens
    assert len({number(body) for body in server.bodies}) == 30
    job.run(rows(gold=90))
    assert (
        estimate["tokens"]["low"] < server.ledger.total_tokens - before < estimate["tokens"]["high"]
    )
    assert job.estimate(rows(gold=90))["left"] == 0


def test_an_estimate_names_no_likely_saving_where_it_sees_none(start):
    (note,) = (own for own in start()[0].estimate(rows())["notes"] if "will be asked" in own)
    assert "to 570 rows;" in note


def test_a_rerun_says_once_that_it_resumes_and_whose_tokens_it_counts(coficot, tmp_path):
    given = write_csv(tmp_path / "rows.csv", rows(gold=90))
    job = "--prompt", "Topic? {text}", "--labels", ",".join(TOPICS), "--gold", "truth", "--k", 5
    with MockServer(fallible, routes={"/v1/embeddings": embeddings}) as server:
        job += "--base-url", server.url, "--embedder", "server:e", "--out", tmp_path / "out.csv"
        for _ in range(2):
            _, printed, said = coficot("run", given, *job)
    assert said.lower().count("resuming") == 1
    assert f"with any earlier runs: {server.ledger.total_tokens:,} tokens" in printed
    assert "People's rows took tokens" in printed


def test_suggest_numbers_rows_with_no_call_and_then_more(coficot, tmp_path):
    table = write_csv(tmp_path / "in.csv", [{"text": row["text"]} for row in rows(90)])
    with MockServer(routes={"/v1/embeddings": embeddings}) as server:

        def suggest(source, out):
            usual = ["--prompt", "{text}", "--labels", ",".join(TOPICS), "--gold", "truth"]
            usual += ["--base-url", server.url, "--embedder", "server:e", "--suggest", 6]
            status, printed, said = coficot("run", source, "--out", out, *usual)
            assert not status and "6 rows newly" in " ".join(printed.split()), said
            return read_csv(out)

        first = suggest(table, tmp_path / "first.csv")
        for n, row in enumerate(first):
            row["truth"] = TOPICS[n % 3] if row["coficot_suggest"] else ""
        second = suggest(write_csv(table, first), tmp_path / "second.csv")
    assert {row["truth"] for row in first} == {"", *TOPICS} and not server.calls
    assert sorted(int(row["coficot_suggest"] or 0) for row in second)[-13:] == [*range(13)]
    assert [row["truth"] for row in second] == [row["truth"] for row in first]


def test_rows_are_embedded_on_ray_as_they_are_here(tmp_path):
    name, revision = ENGLISH_MODEL.split("@")
    here = Job(prompt="{text}", gold="truth", progress=False).suggest(rows(40), 5).table
    folder = Path(hf_hub_download(name, "tokenizer.json", revision=revision)).parent
    command = ["run", write_csv(tmp_path / "in.csv", rows(40)), "--out", tmp_path / "out.csv"]
    command += ["--prompt", "{text}", "--gold", "truth", "--suggest", "5", "--embedder", folder]
    with ray_cluster() as (address, environment):
        command = [sys.executable, "-m", "coficot", *command, "--ray", address]
        subprocess.run(command, env=environment, check=True)
    there = [row["coficot_suggest"] for row in read_csv(tmp_path / "out.csv")]
    assert there == [str(row["coficot_suggest"] or "") for row in here]


def test_the_demo_and_the_page_on_learning_run_as_written(tmp_path, monkeypatch, printed):
    root = Path(__file__).parents[2]
    (tmp_path / "examples").symlink_to(root / "examples")
    monkeypatch.chdir(tmp_path)
    text = "".join((root / name).read_text() for name in ("Makefile", "docs/learning.md"))
    lines = re.findall(r"(?:^|/)coficot (run .*)", text.replace("\\\n", ""), re.MULTILINE)
    with MockServer(lambda body, seed: body["messages"][-2]["content"]) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        demo, suggested, again = (printed(*shlex.split(line), "--json") for line in lines)
    assert demo["statuses"]["learned"] > 50 and again["stages"] == demo["stages"]
    assert suggested["suggested"] == 50


def test_examples_need_their_answers(start):
    with pytest.raises(InputError, match="`examples` needs `gold`"):
        start(gold=None, examples=rows(5))
    with pytest.raises(InputError, match="No row of `examples`"):
        start()[0].run(rows(5), examples=rows(5))
