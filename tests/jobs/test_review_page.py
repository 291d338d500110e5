"""The review page, in a browser."""

import json
import re
import shutil
import time

import pytest
from playwright.sync_api import expect

from tests.jobs.harness import (
    LABELS,
    PROMPT,
    model,
    read_csv,
    start,
    tickets,
    truth,
    write_csv,
)
from tests.support.browser import back, overflows
from tests.support.mock_server import MockServer

MARKUP = '</script><img src=x onerror="alert(1)"> =SUM($A$1) user_name'


def label(folder, *arguments, reply=model):
    """In a process of its own, since the browser holds this one's event loop."""
    paths = folder / "tickets.csv", folder / "out.csv"
    with MockServer(reply) as server, start(*paths, "--base-url", server.url, *arguments) as run:
        said = run.communicate(timeout=180)[1]
    assert run.returncode == 0, said
    return (folder / "out.csv.review.html").as_uri()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    given = tickets(300, gold=100)
    given[4]["text"] += f" {MARKUP} {'x' * 300}"
    given[9]["text"] = f"مرحبا {given[9]['text']}"
    made = tmp_path_factory.mktemp("review")
    write_csv(made / "tickets.csv", [*given, given[14] | {"truth": ""}])
    label(made, "--gold", "truth", "--max-error", 0.1)
    return made


@pytest.fixture
def url(folder):
    return (folder / "out.csv.review.html").as_uri()


def current_row(page):
    return int(page.locator(".row.current header a").inner_text().removeprefix("Row ")) - 1


def test_it_is_offline_and_shows_the_promise_the_plot_and_the_reasons(page, url):
    page.goto(url)
    expect(page.locator("#overview")).to_contain_text("257 accepted, 44 to review")
    expect(page.locator("#lists")).to_contain_text("To review (43 and 1 equal row)")
    expect(page.locator("#overview")).to_contain_text("at most 10% of the 240 rows")
    titles = page.locator(".plot circle title").all_text_contents()
    assert "79.7% of the rows, 0.0% error" in titles[0] and "100.0% of the rows" in titles[-1]
    expect(page.locator(".plot circle").first).to_have_class("chosen")
    first = page.locator(".row").first
    assert sorted(first.locator(".choice strong").all_inner_texts()) == sorted(LABELS)
    expect(first.locator(".reason").first).to_contain_text("It reads like")
    assert set(page.requested) <= {url}


@pytest.mark.chromium_only
def test_keys_decide_rows_and_the_next_run_takes_the_file_in(page, url, folder, tmp_path):
    page.goto(url)
    expected = {}
    for keys in (["a"], ["2"], ["e", "B", "I", "L", "L", "I", "N", "G", "Enter"]):
        offered = page.locator(".row.current .choice strong").all_inner_texts()
        expected[current_row(page)] = {"a": offered[0], "2": offered[1], "e": "billing"}[keys[0]]
        for key in keys:
            page.keyboard.press(key)
    for key in "au":
        page.keyboard.press(key)
    expect(page.locator(".row.current")).to_be_focused()
    page.reload()
    expect(page.locator("#progress")).to_have_text("3 of 43 done")
    with page.expect_download() as download:
        page.keyboard.press("s")

    shutil.copytree(folder, again := tmp_path / "again")
    download.value.save_as(again / download.value.suggested_filename)
    page.goto(label(again, "--gold", "truth", "--max-error", 0.1))
    assert {n: own for n, own in reviewed(again).items() if n < 300} == expected
    page.keyboard.press("a")
    with page.expect_download() as download:
        page.get_by_role("button", name="Save").click()
    assert len(json.loads(download.value.path().read_text())["corrections"]) == 4


def test_an_answer_outside_the_labels_is_refused_on_the_page(page, url):
    page.goto(url)
    page.keyboard.press("e")
    page.keyboard.type("a joke\n")
    expect(page.get_by_role("alert")).to_contain_text("not one of the labels")
    page.keyboard.press("Escape")
    expect(page.locator("#progress")).to_have_text("0 of 43 done")
    expect(page.locator(".row.current")).to_be_focused()


def test_a_double_click_or_a_held_key_decides_one_row(page, url):
    page.goto(url)
    for _ in range(3):
        page.keyboard.down("a")
    page.locator(".row.current .choice").first.dblclick()
    expect(page.locator("#progress")).to_have_text("2 of 43 done")


def test_links_back_and_the_theme_keep_their_place(page, url):
    page.goto(url)
    for _ in range(35):
        page.keyboard.press("j")
    row = current_row(page)
    page.get_by_role("link", name="Accepted").click()
    expect(page.locator(".row.current")).to_contain_text(truth(1))
    page.select_option("#theme", "dark")
    back(page)
    page.reload()
    expect(page.locator(".row.current")).to_be_in_viewport()
    assert current_row(page) == row
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


@pytest.mark.firefox_smoke
def test_back_returns_along_the_rows_that_were_visited(page, url):
    page.goto(url)
    rows = []
    for key in "ja":
        rows.append(current_row(page))
        page.keyboard.press(key)
    for row in reversed(rows):
        back(page)
        assert current_row(page) == row
    expect(page.locator("#progress")).to_have_text("1 of 43 done")


def test_text_stays_text_and_fits_a_phone(page, url):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{url}#row-5")
    expect(page.locator(".row.current dd")).to_contain_text(MARKUP)
    assert not overflows(page)
    page.goto(f"{url}#row-10")
    expect(page.locator(".row.current dd")).to_have_css("direction", "rtl")
    page.goto(f"{url}#row-15")
    expect(page.locator(".row.current header")).to_contain_text("and 1 equal row")


@pytest.mark.chromium_only
def test_print_has_every_row_in_dark_ink_even_from_the_dark_theme(page, url):
    page.goto(url)
    page.select_option("#theme", "dark")
    page.pdf()
    expect(page.locator(".row")).to_have_count(43)
    page.emulate_media(media="print")
    expect(page.locator(".row dd").first).to_have_css("color", "rgb(29, 32, 37)")
    expect(page.locator(".actions:visible")).to_have_count(0)


def test_an_object_shows_its_contested_fields_and_is_corrected_as_json(page, tmp_path):
    write_csv(tmp_path / "tickets.csv", tickets(1))
    (schema := tmp_path / "schema.json").write_text('{"type": "object"}')
    arguments = "--schema", schema, "--set", "labels=", "--prompt", PROMPT
    page.goto(label(tmp_path, *arguments, reply=lambda _, seed: f'{{"a": 1, "b": {seed % 2}}}'))
    expect(page.locator(".row tbody th")).to_have_text(["b"])
    page.keyboard.press("e")
    page.locator("textarea").fill('{"a": 1, "b": 7')
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("not JSON")
    page.keyboard.type("}")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".choice[aria-pressed=true]")).to_contain_text('"b": 7')


def saved(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save").click()
    return download.value


def saved_answers(page):
    file = json.loads(saved(page).path().read_text())
    return {own["row"]: own["answer"] for own in file["corrections"]}


def reviewed(folder):
    rows = enumerate(read_csv(folder / "out.csv"))
    return {
        n: row["coficot_answer"]
        for n, row in rows
        if row["coficot_status"] == "reviewed" and not row["truth"]
    }


def give(page, row, answer):
    page.goto(f"{page.url.partition('#')[0]}#row-{row + 1}")
    expect(page.locator(".row.current header a")).to_have_text(f"Row {row + 1}")
    page.keyboard.type(f"e{answer}\n")


def typed(folder, *arguments, reply, rows=3):
    write_csv(folder / "tickets.csv", tickets(rows) if isinstance(rows, int) else rows)
    return label(folder, "--set", "labels=", *arguments, reply=reply)


@pytest.mark.chromium_only
def test_every_saved_file_counts_and_the_newer_decision_wins(page, browser, tmp_path):
    write_csv(tmp_path / "tickets.csv", tickets(6))
    page.goto(url := label(tmp_path))
    give(page, 0, "ship")
    give(page, 1, "bill")
    saved(page).save_as(tmp_path / "out.csv.corrections.json")
    with browser.new_context() as elsewhere:
        (colleague := elsewhere.new_page()).goto(url)
        give(colleague, 0, "acc")
        give(colleague, 3, "acc")
        saved(colleague).save_as(theirs := tmp_path / "theirs.json")
    give(page, 1, "acc")
    page.keyboard.press("u")
    give(page, 2, "bill")
    give(page, 3, "bill")
    page.keyboard.press("u")
    time.sleep(0.01)
    saved(page).save_as(tmp_path / "out.csv.corrections (1).json")
    label(tmp_path, "--corrections", theirs)
    assert reviewed(tmp_path) == {0: "account", 1: "billing", 2: "billing", 3: "account"}


@pytest.mark.chromium_only
def test_undo_gives_a_row_its_earlier_answer_even_after_a_save(page, url):
    page.goto(url)
    for row, answer in ((4, "bill"), (9, "ship"), (4, "acc")):
        give(page, row, answer)
    page.keyboard.press("u")
    assert current_row(page) == 4
    assert saved_answers(page) == {5: "billing", 10: "shipping"}
    page.keyboard.press("Control+z")
    assert saved_answers(page) == {5: "billing", 10: None}


def test_a_key_decides_the_card_in_view(page, url):
    page.goto(url)
    page.keyboard.press("j")
    page.mouse.move(600, 500)
    page.mouse.wheel(0, 4000)
    expect(page.locator(".row").nth(1)).not_to_be_in_viewport()
    page.keyboard.press("a")
    expect(page.locator(".row.decided")).to_be_in_viewport()


@pytest.mark.chromium_only
def test_two_tabs_keep_each_others_decisions(page, url):
    page.goto(url)
    (other := page.context.new_page()).goto(url)
    give(page, 4, "bill")
    give(other, 24, "ship")
    expect(other.locator("#progress")).to_have_text("2 of 43 done")
    give(other, 4, "acc")
    expect(page.get_by_label("Row 5", exact=True).locator("[aria-pressed=true]")).to_contain_text(
        "account"
    )
    give(page, 19, "bill")
    assert saved_answers(page) == {5: "account", 25: "shipping", 20: "billing"}


BOOKING = """
from pydantic import BaseModel, Field, field_validator

class Guest(BaseModel):
    name: str = Field(min_length=2)
    vegan: bool = False

class Booking(BaseModel):
    note: str
    code: int
    people: int | None = Field(ge=1)
    guests: list[Guest] = []

    @field_validator("people")
    def lucky(cls, people):
        assert people != 13, "not thirteen"
        return people
"""
ODD = {"note": "\u2068Dana\u0007\r\n\u202e", "code": 12345678901234567890123, "people": 2}


@pytest.mark.chromium_only
def test_an_object_is_checked_by_field_and_keeps_what_was_not_touched(page, tmp_path):
    (tmp_path / "booking.py").write_text(BOOKING)
    arguments = "--set", "labels=", "--schema", f"{tmp_path}/booking.py:Booking"
    page.goto(typed(tmp_path, *arguments, reply=(reply := lambda *_: json.dumps(ODD))))
    page.keyboard.type("ae")
    page.get_by_role("button", name="Add to guests").click()
    page.keyboard.type("J")
    for people, problem in (("two", "whole"), ("2.5", "whole"), ("0", "1 or more"), ("3", "name")):
        page.get_by_label("people").fill(people)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(problem)
    page.keyboard.type("o\ne")
    page.get_by_label("people").fill("13")
    page.keyboard.press("Enter")
    saved(page).save_as(tmp_path / "out.csv.corrections.json")

    page.goto(label(tmp_path, *arguments, reply=reply))
    expect(page.locator("#overview")).to_contain_text(re.compile("row 3.*people.*not thirteen"))
    assert {n: json.loads(text) for n, text in reviewed(tmp_path).items()} == {
        0: ODD | {"guests": []},
        1: ODD | {"people": 3, "guests": [{"name": "Jo", "vegan": False}]},
    }


@pytest.mark.chromium_only
@pytest.mark.parametrize(
    ("arguments", "keys", "expected"),
    [
        (["--scale", "1:5"], "41", ["4", "1"]),
        (["--scale", "0:10"], "101\n0", ["10", "1", "0"]),
        (["--scale", "0:1"], "0.25\n", ["0.25"]),
        (["--set", "labels=4,3,2,1"], "14", ["1", "4"]),
    ],
)
def test_a_digit_is_that_number(page, tmp_path, arguments, keys, expected):
    page.goto(typed(tmp_path, *arguments, reply=lambda *_: "Answer: 1"))
    page.keyboard.type(keys)
    assert [*saved_answers(page).values()] == expected


def test_a_pair_names_its_texts_and_each_reason_argues_for_its_own(page, tmp_path):
    rows = [{"old": "Fifteen.", "new": "Thirteen."}]
    arguments = "--prompt", "A: {new} B: {old}", "--swap", "old,new"
    said = "A short look shows that A is better than B. The first reply wins.\nAnswer: A"
    page.goto(typed(tmp_path, *arguments, rows=rows, reply=lambda *_: said))
    expect(page.locator("dt")).to_have_text(["A new", "B old"])
    reasons = {
        own.locator("strong").inner_text(): own.locator(".reason").all_inner_texts()
        for own in page.locator(".candidate").all()
    }
    assert reasons["tie"] == [] and reasons["A"] == [said]
    assert reasons["B"][0].startswith("A short look shows that B is better than A. The second")


def test_any_of_thousands_of_rows_can_be_reached(page, tmp_path):
    write_csv(tmp_path / "tickets.csv", tickets(2300))
    page.goto(url := label(tmp_path, "--strategy", "cot", "--embedder", "none"))
    page.keyboard.type("/ticket #2298.\n")
    expect(page.locator(".row.current dd")).to_have_text("Ticket #2298.")
    for row in (1, 1200, 2300):
        page.goto(f"{url}#row-{row}")
        expect(page.locator(".row.current dd")).to_have_text(f"Ticket #{row - 1}.")
        assert page.locator(".row").count() <= 100


def test_keys_work_after_a_theme_is_picked_with_caps_lock_and_in_any_layout(page, url):
    page.goto(url)
    page.focus("#theme")
    page.select_option("#theme", "dark")
    page.keyboard.press("A")
    page.dispatch_event("body", "keydown", {"key": "ф", "code": "KeyA"})
    expect(page.locator("#progress")).to_have_text("2 of 43 done")


def test_a_fields_evidence_is_marked_in_the_text(page, tmp_path):
    rows = [{"text": "🎉 A table for Okafor, please."}]
    schema = '{"properties": {"name": {"type": "string"}}}'
    arguments = "--schema", schema, "--evidence"
    page.goto(typed(tmp_path, *arguments, rows=rows, reply=lambda *_: '{"name": "Okafor"}'))
    expect(page.locator("mark[title=name]")).to_have_text("Okafor")
