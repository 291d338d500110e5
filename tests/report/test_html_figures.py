"""The report's figures are true of an uneven run, and each count leads to its questions."""

import pytest
from playwright.sync_api import expect

from coficot.evaluation.store import open_run
from tests.report.html_pages import cell, cells, listed
from tests.support.browser import back


def results_of(report, strategy):
    with open_run(report.directory) as run:
        return {result.problem.id: result for result in run.results(strategy)}


def test_the_token_ratio_covers_only_what_both_finished(page, uneven):
    assert uneven.figures["frail"]["tokens"] < uneven.figures["whole"]["tokens"] / 5
    page.goto(f"{uneven.url}#summary?against=whole")
    expect(cell(page, "differences", "frail", "Completion tokens")).to_have_text("1.00×")
    expect(cell(page, "differences", "frail", "Both finished")).to_have_text("6")
    expect(cell(page, "differences", "frail", "Both graded")).to_have_text("4")


def test_each_strategy_has_its_own_counts_even_one_that_always_failed(page, uneven):
    page.goto(uneven.url)
    expect(cell(page, "accuracy", "frail", "Finished")).to_have_text("6")
    expect(page.locator(".chart:visible a text")).to_have_text(["whole", "frail (6 of 10)", "cot"])
    expect(cell(page, "accuracy", "whole", "Graded")).to_have_text("7")
    expect(cells(page, "accuracy", "broken")).to_have_text(["0", "10 failed"])
    expect(cells(page, "differences", "broken")).to_have_text("no question that both finished")
    expect(cell(page, "outcomes", "whole", "Not graded")).to_have_text("3")
    for name in uneven.figures:
        assert sum(map(int, cells(page, "outcomes", name).all_inner_texts()[:6])) == 10


def test_a_capped_run_says_how_far_it_came_and_borrows_no_result(page, capped):
    cot, vote = results_of(capped, "cot"), results_of(capped, "vote")
    assert 0 < len(vote) < len(cot) < 60
    page.goto(capped.url)
    expect(page.locator("#accuracy")).to_contain_text("60 questions planned")
    expect(cell(page, "accuracy", "vote", "Finished")).to_have_text(f"{len(vote)}")
    expect(cell(page, "outcomes", "cot", "Not tried")).to_have_text(f"{60 - len(cot)}")
    for link, message in {
        f"strategy=vote&question={min(cot.keys() - vote.keys())}": "vote has not tried this",
        "question=59": "Question 59 has not been tried.",
        "question=0&strategy=gone": "no strategy gone",
        "question=0&trace=lost": "no strategy lost",
        "question=0&seed=7": "no result for question 0, seed 7",
    }.items():
        page.goto(f"{capped.url}#questions?{link}")
        expect(page.locator("#question")).to_contain_text(message)
        expect(page.locator(".trace")).to_have_count(0)


def test_escalation_is_counted_as_such_and_never_as_repair(page, escalating):
    escalated = [name for name, r in results_of(escalating, "vote").items() if r.trace.escalated]
    page.goto(escalating.url)
    expect(cells(page, "flips", "vote")).to_have_count(0)
    expect(cell(page, "escalation", "vote", "Wrong → right")).to_have_text("1")
    cell(page, "escalation", "vote", "Questions escalated").get_by_role("link").click()
    expect(listed(page)).to_have_text(escalated)
    expect(page.locator("#list li", has_text="escalated")).to_have_count(len(escalated))
    expect(page.locator("#list")).not_to_contain_text("repaired")


@pytest.mark.parametrize("name", ["report", "uneven", "escalating", "capped"])
def test_every_count_of_questions_is_a_link_to_that_many(page, request, name):
    url = request.getfixturevalue(name).url
    page.goto(url)
    unlinked = page.locator(":is(#outcomes, #flips, #escalation, #chains) td:not(:has(a))")
    assert set(unlinked.all_inner_texts()) == {"0"}
    links = page.locator("section:not(#chains) td a").evaluate_all(
        "(links) => links.map((link) => [link.hash, parseInt(link.textContent)])"
    )
    assert len(links) > 10
    for address, number in links:
        page.goto(url + address)
        expect(listed(page), address).to_have_count(number)


def test_the_questions_that_one_strategy_missed_and_another_got(page, report):
    cot, vote = results_of(report, "cot"), results_of(report, "vote")
    missed = [name for name in cot if vote[name].correct and not cot[name].correct]
    page.goto(report.url)
    cell(page, "differences", "cot", "Lost").get_by_role("link").click()
    expect(listed(page)).to_have_text(missed)
    listed(page).first.click()
    answers = page.locator(".tabs .given")
    expect(answers.nth(1)).to_have_text(f"✗ {cot[missed[0]].trace.answer}")
    expect(answers.nth(3)).to_have_text(f"✓ {vote[missed[0]].trace.answer}")


def test_with_no_gold_it_shows_where_the_answers_differ(page, unlabelled):
    cot, vote = results_of(unlabelled, "cot"), results_of(unlabelled, "vote")
    differing = [name for name in cot if cot[name].trace.answer != vote[name].trace.answer]
    assert differing
    page.goto(unlabelled.url)
    expect(page.get_by_role("columnheader", name="Won")).to_have_count(0)
    cell(page, "differences", "cot", "Answers differ").get_by_role("link").click()
    expect(listed(page)).to_have_text(differing)


def test_confidence_filters_the_list(page, report):
    traces = {name: result.trace for name, result in results_of(report, "vote").items()}
    doubted = [name for name, trace in traces.items() if trace.confidence < 0.895]
    assert 0 < len(doubted) < len(traces)
    page.goto(f"{report.url}#questions?strategy=vote")
    page.get_by_text("More filters").click()
    page.get_by_label("Confidence up to").fill("89")
    expect(listed(page)).to_have_text(doubted)
    back(page)
    page.get_by_label("Confidence from").fill("90")
    expect(listed(page)).to_have_text([name for name in traces if name not in doubted])
    shown = page.locator("#list .confidence").first.inner_text()
    listed(page).first.click()
    expect(page.locator(".result")).to_contain_text(shown)
