"""The labelling page, in a browser."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.jobs.harness import read_csv
from tests.labelling.harness import LABELS, messages, truth
from tests.support.browser import overflows

MARKUP = '</script><img src=x onerror="alert(1)">'


def shown(page):
    return page.get_by_role("article").get_attribute("aria-label")


def press(page, *keys):
    """And wait for another row."""
    before = shown(page)
    for key in keys:
        page.keyboard.press(key)
    expect(page.get_by_role("article", name=before, exact=True)).to_have_count(0)
    return int(before.removeprefix("Row ")) - 1


def label(page):
    return press(page, *truth(page.locator("dd").inner_text())[:3], "Enter")


def written(page, own):
    page.get_by_role("button", name="Write the table").first.click()
    expect(page.get_by_text("Written to")).to_be_visible()
    return read_csv(own.folder / "out.csv")


def decided(rows):
    return {n: r["coficot_answer"] for n, r in enumerate(rows) if r["coficot_status"] == "reviewed"}


def test_from_no_labels_to_a_promise_and_a_table_with_a_restart_midway(page, labelling):
    own = labelling(600)
    page.goto(own.url)
    taught = [label(page) for _ in range(40)]
    expect(page.get_by_role("img", name=re.compile("Estimated accuracy.* at 40"))).to_be_visible()

    page.get_by_role("link", name="Go on to the audit").click()
    expect(page.get_by_text("a guess at the cost")).to_be_visible()
    assert own.server.ledger.calls == 0
    page.get_by_role("button", name="Answer with the model").click()
    page.get_by_label("Promise at most").select_option("0.2")
    page.get_by_role("button", name="Start the audit").click()
    audited = [label(page) for _ in range(8)]
    expect(page.locator(".choice.active, .support, .reason")).to_have_count(0)

    waiting, paid = shown(page), own.server.ledger.calls
    page.goto("about:blank")
    own.kill()
    page.goto(own.start())
    assert shown(page) == waiting
    while not own.settled()["audit"]["promise"]["made"]:
        audited.append(label(page))
    promise = own.settled()["audit"]["promise"]
    page.get_by_role("link", name="Review the doubtful rows").click()
    expect(page.get_by_text("doubtful rows left")).to_be_visible()
    rows = written(page, own)
    assert own.server.ledger.calls == paid and not {*taught} & {*audited}
    assert decided(rows) == {n: truth(f"#{n}") for n in taught + audited}
    accepted = [row for row in rows if row["coficot_review"] == "false"]
    assert sum(row["coficot_answer"] != truth(row["text"]) for row in accepted) < 0.2 * len(
        accepted
    )
    assert all(url.startswith(("http://127.0.0.1", "about:", "data:")) for url in page.requested)

    page.goto("about:blank")
    later = own.run()["promise"]
    assert later["made"] and later["graded"] == len(audited) and later["version"] == 1
    assert later["accepted"] == promise["accepted"] and own.server.ledger.calls == paid
    assert read_csv(own.folder / "out.csv") == rows


def test_keys_accept_skip_confirm_a_group_and_undo(page, labelling):
    own = labelling(90)
    own.settled()
    page.goto(own.url)
    suggested = page.locator(".choice.active strong").inner_text()
    first = press(page, "Enter")
    skipped = press(page, "ArrowRight")
    press(page, "2")
    press(page, "Control+z")
    alike = page.get_by_role("region", name="Alike rows").get_by_role("checkbox")
    size = alike.count()
    alike.first.uncheck()
    press(page, "Shift+Enter")
    answers = decided(written(page, own))
    assert answers[first] == suggested and skipped not in answers and len(answers) == 1 + size
    page.reload()
    press(page, "Control+z")
    assert decided(written(page, own)) == {first: suggested}


def test_a_few_letters_find_one_of_hundreds_and_a_label_can_be_added_or_reworded(page, labelling):
    many = {f"topic_{n}": "" for n in range(300)} | {"lost_card": "Stolen or mislaid"}
    own = labelling(6, "--set", f"labels={json.dumps(many)}", labels=None)
    page.goto(own.url)
    first = press(page, *"mislaid", "Enter")
    page.keyboard.type("fraud")
    page.get_by_role("button", name="Add “fraud” as a label").click()
    page.get_by_label("Description").fill("Someone else paid")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    second = press(page, *"else", "Enter")
    page.get_by_text("302 labels").click()
    page.get_by_role("button", name="Reword lost_card").click()
    for name in ("Fraud", "missing card"):
        page.get_by_label("Name").fill(name)
        page.keyboard.press("Enter")
        if name == "Fraud":
            expect(page.get_by_role("alert")).to_contain_text("differ only in case")
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.goto("about:blank")
    own.server.reply = lambda *_: "Answer: topic_1"
    own.run()
    assert decided(read_csv(own.folder / "out.csv")) == {first: "missing card", second: "fraud"}
    assert "fraud: Someone else paid" in json.dumps(own.server.calls[-1].body)


@pytest.mark.parametrize(
    ("options", "keys", "answer"),
    [
        (["--scale", "1:5"], ["4"], "4.0"),
        (["--scale", "1:10"], ["1", "0"], "10.0"),
        (["--labels", "a,b,c", "--multi-label"], [*"312", "2", "Enter"], '["a", "c"]'),
        ([], [*"Paris", "Enter"], "Paris"),
    ],
)
def test_each_type_by_keyboard_with_no_model_and_no_embedder(
    page, labelling, options, keys, answer
):
    own = labelling(4, *options, "--embedder", "none", labels=None)
    page.goto(f"{own.url}#teach")
    row = press(page, *keys)
    assert decided(written(page, own)) == {row: answer}
    assert not own.server.calls and not own.server.lookups


@pytest.mark.firefox_smoke
def test_an_object_is_a_form_that_is_checked_by_field(page, labelling):
    own = labelling(4, "--schema", "examples/booking.py:Booking", labels=None)
    page.goto(own.url)
    expect(page.get_by_label("name")).to_be_focused()
    page.keyboard.type("Okafor")
    page.keyboard.press("Tab")
    page.keyboard.type("two\n")
    expect(page.get_by_role("alert")).to_have_text("people: Give a whole number.")
    page.get_by_label("people").fill("2")
    row = press(page, "Enter")
    answer = json.loads(decided(written(page, own))[row])
    assert answer == {"name": "Okafor", "people": 2, "time": None}


def test_any_row_is_found_and_changed_in_two_tabs_and_its_text_stays_text(page, labelling):
    rows = messages(120)
    rows[77]["text"] += f" {MARKUP} {'x' * 300}"
    own = labelling(rows)
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{own.url}#find")
    page.keyboard.type("t-00077")
    expect(page.get_by_role("status")).to_have_text("1 row")
    assert not overflows(page)
    page.get_by_role("link", name="Row 78").click()
    expect(page.locator("dd")).to_contain_text(MARKUP)
    assert not overflows(page)
    (other := page.context.new_page()).goto(page.url)
    for tab, name in ((page, "billing"), (other, "shipping")):
        tab.get_by_role("group", name="Labels").get_by_role("button", name=name).click()
        expect(tab.locator(".history li").first).to_contain_text(name)
    expect(other.locator(".history li")).to_have_count(2)
    other.keyboard.press("Control+z")
    expect(other.locator(".history li")).to_have_text([re.compile("billing")])
    page.goto(f"{own.url}#find")
    page.get_by_label("Stage").select_option("person")
    expect(page.locator(".found a")).to_have_text([re.compile("Row 78.*billing")])


def test_the_confusions_link_to_their_rows(page, labelling):
    own = labelling(30, reply=lambda *_: "Answer: billing")
    own.ask("answer", by="model")
    own.settled()
    own.ask("audit", tab="audit", limit=0.2)
    audited = own.label("audit", 15)
    page.goto(f"{own.url}#find")
    page.get_by_role("link", name="shipping taken for billing").click()
    wrong = sorted(row for row in audited if LABELS[(row - 1) % 3] == "shipping")
    expect(page.locator(".found a")).to_have_text([re.compile(f"^Row {row}T") for row in wrong])


def test_a_decision_that_cannot_be_saved_stays_on_the_desk(page, labelling):
    own = labelling(5)
    page.goto(own.url)
    before = shown(page)
    own.kill()
    page.keyboard.press("1")
    expect(page.get_by_role("alert").first).to_contain_text("not answering")
    assert shown(page) == before
    page.goto("about:blank")
    page.problems.clear()


def test_print_has_the_whole_row_and_no_controls(page, labelling):
    own = labelling(60)
    own.settled()
    page.goto(own.url)
    expect(page.get_by_role("region", name="Alike rows")).to_be_visible()
    page.emulate_media(media="print")
    expect(page.locator("button:visible, input:visible")).to_have_count(0)
    expect(page.locator("dd")).to_be_visible()
    expect(page.locator("dd")).to_have_css("max-height", "none")
