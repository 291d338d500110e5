"""The review page, in a browser."""

import json
import shutil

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
    expect(page.locator("#overview")).to_contain_text("240 accepted, 61 to review")
    expect(page.locator("#lists")).to_contain_text("To review (60 and 1 equal row)")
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
    expect(page.locator("#progress")).to_have_text("3 of 60 done")
    with page.expect_download() as download:
        page.keyboard.press("s")

    shutil.copytree(folder, again := tmp_path / "again")
    download.value.save_as(again / download.value.suggested_filename)
    page.goto(label(again, "--gold", "truth", "--max-error", 0.1))
    rows = read_csv(again / "out.csv")[:300]
    reviewed = {
        n: r["coficot_answer"] for n, r in enumerate(rows) if r["coficot_status"] == "reviewed"
    }
    assert reviewed == expected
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
    expect(page.locator("#progress")).to_have_text("0 of 60 done")
    expect(page.locator(".row.current")).to_be_focused()


def test_a_double_click_or_a_held_key_decides_one_row(page, url):
    page.goto(url)
    for _ in range(3):
        page.keyboard.down("a")
    page.locator(".row.current .choice").first.dblclick()
    expect(page.locator("#progress")).to_have_text("2 of 60 done")


def test_links_back_and_the_theme_keep_their_place(page, url):
    page.goto(url)
    for _ in range(55):
        page.keyboard.press("j")
    row = current_row(page)
    page.get_by_role("link", name="Accepted").click()
    expect(page.locator(".row.current")).to_contain_text(truth(0))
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
    expect(page.locator("#progress")).to_have_text("1 of 60 done")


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
    expect(page.locator(".row")).to_have_count(60)
    page.emulate_media(media="print")
    expect(page.locator(".row dd").first).to_have_css("color", "rgb(29, 32, 37)")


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
