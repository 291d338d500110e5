"""The playground in Chromium."""

import threading

from playwright.sync_api import expect

from tests.server.support import POEM, SUM, eventually
from tests.support.mock_server import by_seed

MARKUP = "<img src=x onerror=alert(1)>"


def ask(page, question):
    page.get_by_label("Question").fill(question)
    page.get_by_role("button", name="Ask").click()


def test_waves_and_repairs_arrive_before_the_trace(proxy, page):
    may_finish = threading.Event()

    def reply(body, seed):
        if "rejected" in str(body["messages"]):
            may_finish.wait(20)
            return "Step 1: Fixed.\nThe answer is 4."
        return f"Step 1: Slip {MARKUP}\nThe answer is {seed % 3}."

    def steps(question, steps):
        return [0.1 if "Slip" in step else 0.9 for step in steps]

    server = proxy(reply, settings={"k": 3, "prm": steps, "outcome_from": "steps"})
    page.goto(server.url)
    page.get_by_label("Strategy").select_option("paper")
    ask(page, SUM)
    expect(page.locator("#waves li").first.locator(".arrival")).to_have_count(3)
    expect(page.locator("#waves")).to_contain_text("repair × 3")
    expect(page.locator("#trace")).to_be_empty()
    may_finish.set()
    expect(page.get_by_role("status")).to_contain_text("Voted on")
    expect(page.locator("#waves")).to_contain_text("0.0 → 4")
    expect(page.locator("#trace")).to_contain_text("Fixed.")
    assert page.locator("img").count() == 0
    assert set(page.requested) == {f"{server.url}/", f"{server.url}/playground"}


def test_it_asks_for_the_key_shows_a_passed_reply_as_text_and_stops(proxy, page):
    server = proxy(by_seed(MARKUP), faults=[None, "hang"], rules={"key": "open-sesame"})
    page.goto(server.url)
    ask(page, POEM)
    page.get_by_label("API key").fill("open-sesame")
    assert "401" in page.problems.pop()
    ask(page, POEM)
    expect(page.get_by_role("status")).to_contain_text("Passed through")
    expect(page.locator("#reply")).to_have_text(MARKUP)
    ask(page, SUM)
    eventually(lambda: server.upstream.in_flight)
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_role("status")).to_have_text("Stopped.")
    eventually(lambda: not server.upstream.in_flight)


def test_a_link_opens_a_stored_request_in_the_viewer(proxy, page, tmp_path):
    rules = {"key": "open-sesame", "trace_store": tmp_path / "traces.db"}
    server = proxy(by_seed(f"Step 1: Add {MARKUP}\nThe answer is 4."), rules=rules)
    server.client.api_key = "open-sesame"
    voted, passed = server.ask(), server.ask(f"{POEM} {MARKUP}")
    page.goto(f"{server.url}/?trace={voted.id}")
    page.get_by_label("API key").fill("open-sesame")
    assert "401" in page.problems.pop()
    page.get_by_role("button", name="Open").click()
    expect(page.locator("#trace")).to_contain_text("The answer is 4.")
    page.get_by_label("stored request").fill(passed.coficot["id"])
    page.get_by_role("button", name="Open").click()
    expect(page.get_by_role("status")).to_contain_text("Passed through")
    expect(page.locator("#waves")).to_contain_text(f"{POEM} {MARKUP}")
    expect(page.locator("#reply")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0
