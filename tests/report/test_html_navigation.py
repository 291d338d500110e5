"""The report's links, history and keys, and its layout on a phone and on paper."""

import pytest
from playwright.sync_api import expect

from tests.report.html_pages import cell, listed
from tests.support.browser import back, overflows

A4 = {"width": 718, "height": 1047}
"""In CSS pixels, within margins of one centimetre."""


def heading(page):
    return page.locator("#question h2")


def test_back_undoes_one_key_filter_or_search_at_a_time(page, report):
    page.goto(f"{report.url}#questions")
    page.keyboard.type("jj")
    expect(heading(page)).to_have_text("Question q11")
    page.locator("[name=outcome]").select_option("wrong")
    page.get_by_role("searchbox").press_sequentially("nothing")
    back(page)
    expect(page.get_by_role("searchbox")).to_have_value("")
    expect(page.locator("[name=outcome]")).to_have_value("wrong")
    back(page)
    expect(listed(page)).to_have_count(10)
    back(page)
    expect(heading(page)).to_have_text("Question q10")


def test_back_returns_to_the_lists_page_and_the_place_in_the_summary(page, unlabelled):
    page.set_viewport_size({"width": 1280, "height": 400})
    page.goto(unlabelled.url)
    (written := cell(page, "chains", "cot", "Written").get_by_role("link")).click()
    page.get_by_label("Next page").click()
    expect(page.get_by_label("Next page")).to_be_focused()
    listed(page).nth(5).click()
    expect(heading(page)).to_have_text("Question 105")
    back(page)
    expect(page.locator("#matches")).to_have_text("101–130 of 130 questions")
    back(page)
    back(page)
    expect(written).to_be_in_viewport()


def test_a_link_holds_the_charts_choices_and_the_open_chain(page, report):
    page.goto(report.url)
    page.get_by_label("Spending").select_option("Cost")
    page.locator("#differences select").select_option("cot")
    page.get_by_role("link", name="Questions").click()
    page.keyboard.press("j")
    page.get_by_label("0.3").first.check()
    chain = page.url
    page.get_by_role("link", name="Summary").click()

    other = page.context.new_page()
    other.goto(page.url)
    expect(other.locator(".chart:visible")).to_have_attribute("aria-label", "Accuracy against cost")
    expect(other.locator("#differences [data-choice=cot]")).to_be_visible()
    other.goto(chain)
    expect(other.locator(".chain strong")).to_have_text("Chain 0.3")
    other.keyboard.press("j")
    expect(heading(other)).to_have_text("Question q11")
    assert "chain" not in other.url


def test_a_tab_keeps_a_filter_that_was_set_after_it_was_drawn(page, report):
    page.goto(f"{report.url}#questions?question=q10")
    expect(heading(page)).to_be_visible()
    page.locator("[name=outcome]").select_option("right")
    page.locator(".tabs a", has_text="cot").click()
    expect(page.locator(".tabs [aria-current]")).to_contain_text("cot")
    expect(page.locator(".tabs [aria-current]")).to_be_focused()
    expect(page.locator("[name=outcome]")).to_have_value("right")


@pytest.mark.parametrize("filters", ["", "?outcome=failed"])
def test_searching_for_an_id_opens_that_question(page, unlabelled, filters):
    """Every question mentions 12 pens."""
    page.goto(f"{unlabelled.url}#questions{filters}")
    page.keyboard.type("/12\n")
    expect(heading(page)).to_have_text("Question 12")


def test_page_down_scrolls_the_trace_after_j_and_arrows_stay_in_the_list(page, report):
    page.set_viewport_size({"width": 1280, "height": 500})
    page.goto(f"{report.url}#questions?question=q17")
    page.get_by_label("0.1").first.check()
    page.keyboard.press("j")
    expect(heading(page)).to_have_text("Question q18")
    expect(page.locator("#question")).to_be_focused()
    page.keyboard.press("PageDown")
    expect(heading(page)).not_to_be_in_viewport()

    page.locator("#list [aria-current]").focus()
    page.keyboard.press("ArrowUp")
    expect(heading(page)).to_have_text("Question q17")
    expect(page.locator("#list [aria-current]")).to_be_focused()


def test_arabic_runs_from_the_right(page, unlabelled):
    page.goto(f"{unlabelled.url}#questions?question=1")
    expect(page.locator(".excerpt").nth(0)).to_have_css("direction", "ltr")
    expect(page.locator(".excerpt").nth(1)).to_have_css("direction", "rtl")
    expect(page.locator(".question .rich")).to_have_css("direction", "rtl")


def test_a_phone_shows_the_whole_chart_and_keeps_a_tables_names_in_sight(page, report):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(report.url)
    assert not overflows(page)
    chart = page.locator(".chart:visible")
    expect(chart.locator("a text")).to_have_count(4)
    for mark in chart.locator("circle, text").all():
        expect(mark).to_be_in_viewport(ratio=0.99)
        assert mark.bounding_box()["height"] >= 8
    row = page.locator("#accuracy tbody tr").first
    row.locator("td").last.scroll_into_view_if_needed()
    expect(row.locator("th")).to_be_in_viewport(ratio=0.99)


def test_on_a_phone_the_list_and_the_question_take_turns(page, report):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{report.url}#questions")
    listed(page).nth(7).click()
    page.get_by_role("button", name="Next", exact=True).click()
    expect(heading(page)).to_have_text("Question q18")
    expect(heading(page)).to_be_in_viewport()
    assert not overflows(page)
    page.get_by_role("link", name="List").click()
    expect(listed(page).nth(8)).to_be_in_viewport()


@pytest.mark.chromium_only
@pytest.mark.parametrize("view", ["summary", "questions?question=q18"])
def test_print_has_whole_tables_in_dark_ink_even_from_the_dark_theme(page, escalating, view):
    page.set_viewport_size(A4)
    page.goto(f"{escalating.url}#{view}")
    page.get_by_label("Theme").select_option("dark")
    page.emulate_media(media="print", color_scheme="dark")
    tables = page.locator("table:visible")
    expect(tables.first).to_have_css("color", "rgb(29, 32, 37)")
    for table in tables.all():
        box = table.bounding_box()
        assert box["x"] + box["width"] <= A4["width"]
    assert not overflows(page)
    # In the dark theme's colours, this outline printed as a blot around each name.
    expect(page.locator(".chart text").first).to_have_css("stroke", "rgb(255, 255, 255)")
