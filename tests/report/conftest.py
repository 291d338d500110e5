import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.report.html_runs import coficot, evaluate, gold, pupil, question
from tests.support.browser import browser, page  # noqa: F401
from tests.support.mock_server import MockServer, error


@dataclass(frozen=True)
class Report:
    directory: Path
    figures: dict
    """Each strategy's, as `coficot eval --json` printed them."""

    @property
    def url(self):
        return (self.directory / "report.html").as_uri()


@pytest.fixture(scope="session")
def reported(tmp_path_factory):
    """Evaluate these rows, and report on the run."""

    def make(rows, *options, directory=None, **mock):
        directory = directory or tmp_path_factory.mktemp("run")
        summary = evaluate(directory, rows, *options, **mock)
        done = coficot("report", directory)
        assert (done.returncode, done.stdout) == (0, f"{directory / 'report.html'}\n"), done.stderr
        return Report(directory, summary["strategies"])

    return make


@pytest.fixture(scope="session")
def report(reported):
    rows = [{"id": f"q{n}", "question": question(n), "answer": gold(n)} for n in range(10, 20)]
    prices = ("--set", "price_input=1", "--set", "price_output=4")
    return reported(rows, "--strategy", "paper,cot,vote:k=3,vote", "--k", 8, *prices)


@pytest.fixture(scope="session")
def uneven(reported):
    """`frail` is `whole`, but fails on the long questions, and `broken` fails on all. The last
    three questions have no gold answer."""

    def is_long(body):
        return re.search(r"holds 1[0369]", str(body))

    def reply(body, seed):
        return "Let me think. " * (200 if is_long(body) else 0) + pupil(body, seed)

    def fault(body):
        limit = body.get("max_completion_tokens") or body.get("max_tokens")
        return (limit == 902 or (limit == 901 and is_long(body))) and error(400, "Not today.")

    rows = [{"id": f"q{n}", "question": question(n), "answer": gold(n)} for n in range(10, 20)]
    rows[7:] = [row | {"answer": None} for row in rows[7:]]
    named = "cot:max_tokens=902:label=broken,vote:label=whole,vote:max_tokens=901:label=frail,cot"
    return reported(rows, "--strategy", named, "--k", 5, reply=reply, faults=fault)


@pytest.fixture(scope="session")
def escalating(reported):
    """With every role that a wide table can have."""
    rows = [{"id": f"q{n}", "question": question(n), "answer": gold(n)} for n in range(10, 20)]
    rows[0]["answer"] = None
    strategies = "vote,paper:label=paper_with_a_very_long_name_of_its_own"
    prices = ("--set", "price_input=1", "--set", "price_output=4")
    with MockServer(lambda body, seed: f"The answer is {gold(19)}.") as strong:
        stronger = ("--set", f"escalate.base_url={strong.url}")
        return reported(rows, "--strategy", strategies, "--k", 5, *stronger, *prices)


@pytest.fixture(scope="session")
def capped(reported, tmp_path_factory):
    """`cot` had done half of the sixty questions, and a cap stopped `vote` after a few."""
    rows = [{"question": question(10 + n), "answer": gold(10 + n)} for n in range(60)]
    run, options = tmp_path_factory.mktemp("run"), ("--k", 5, "--max-tokens", 100)
    evaluate(run, rows, *options, "--strategy", "cot", "--limit", 30)
    return reported(rows, *options, "--strategy", "cot,vote", "--cap-tokens", 6000, directory=run)


@pytest.fixture(scope="session")
def unlabelled(reported):
    """No gold answers, and enough questions for a second page. Its ids count from 0."""
    rows = [{"question": question(10 + n % 10)} for n in range(130)]
    rows[1]["question"] = f"كم قلمًا في الصندوق؟ {question(11)}"
    return reported(rows, "--strategy", "cot,vote", "--k", 5)
