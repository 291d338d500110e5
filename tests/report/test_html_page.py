"""The report, clicked through in a browser."""

import json
import re

import pytest
from playwright.sync_api import expect

from coficot.evaluation.store import open_run
from tests.report.html_pages import cell, cells, listed
from tests.report.html_runs import coficot, gold, pupil, question
from tests.support.mock_server import MockServer, by_seed, error


@pytest.fixture(scope="module")
def papers(report):
    with open_run(report.directory) as run:
        return list(run.results("paper"))


@pytest.mark.firefox_smoke
def test_the_chart_and_the_tables_show_the_runs_figures(page, report):
    page.goto(report.url)
    heights, lefts = {}, {}
    for name, own in report.figures.items():
        row = cells(page, "accuracy", name).all_inner_texts()
        low, high = own["interval"]
        assert row[1:3] == [f"{own['accuracy']:.1%}", f"{100 * low:.1f} to {high:.1%}"]
        assert row[5] == f"{own['tokens']:,.0f}"
        titled = re.compile(rf"^\s*{re.escape(name)}: ")
        dot = page.locator(".chart:visible a", has_text=titled).locator("circle")
        heights[name], lefts[name] = (float(dot.get_attribute(at)) for at in ("cy", "cx"))
    by = lambda field: sorted(report.figures, key=lambda name: report.figures[name][field])  # noqa: E731
    assert sorted(lefts, key=lefts.get) == by("tokens")
    assert sorted(heights, key=lambda name: -heights[name]) == by("accuracy")
    expect(page.locator(".chart:visible polyline")).to_have_count(1)  # The two votes.

    page.get_by_label("Spending").select_option("Cost")
    expect(page.locator(".chart:visible")).to_have_attribute("aria-label", "Accuracy against cost")
    expect(page.locator("#differences select")).to_have_value("vote")
    page.locator("#differences select").select_option("cot")
    gain = report.figures["paper"]["differences"]["cot"]["value"]
    expect(cells(page, "differences", "paper").first).to_have_text(f"+{100 * gain:.1f}")


def test_filters_combine_and_a_reload_keeps_them_and_the_open_question(page, report, papers):
    repaired = [r for r in papers if any(chain.origin for chain in r.trace.chains)]
    wrong = [r.problem.id for r in repaired if not r.correct]
    assert 0 < len(wrong) < len(repaired) < len(papers)
    page.goto(report.url)
    page.get_by_role("link", name="Questions").click()
    page.get_by_text("More filters").click()
    page.locator("[name=event]").select_option("repaired")
    expect(listed(page)).to_have_text([r.problem.id for r in repaired])
    page.locator("[name=outcome]").select_option("wrong")
    expect(listed(page)).to_have_text(wrong)
    page.get_by_role("searchbox").fill("HOLDS 19")
    listed(page).click()
    page.locator(".tabs a", has_text="cot").click()

    page.reload()
    expect(page.locator("#question h2")).to_have_text("Question q19")
    expect(page.locator(".tabs [aria-current]")).to_contain_text("cot")
    expect(page.locator(".chip")).to_have_count(1)
    expect(page.locator("[name=outcome]")).to_have_value("wrong")
    expect(listed(page)).to_have_text(["q19"])

    page.goto(f"{report.url}#questions?question=gone")
    expect(page.locator("#question")).to_have_text("This report has no result for question gone.")


@pytest.mark.firefox_smoke
def test_a_repair_stands_beside_its_parent_with_its_mathematics_drawn(page, report, papers):
    result = next(r for r in papers if r.problem.id == "q18")
    page.goto(f"{report.url}#questions?question=q18")
    repair = page.locator(".repair[open]").first
    expect(repair.locator(".kept")).to_contain_text("Each box holds 12 pens")
    expect(repair.locator(".rejected .score")).to_have_text("0.00")
    expect(repair.locator(".critique")).to_contain_text("Twelve boxes were miscounted.")
    expect(repair.locator(".rejected math")).to_have_text(re.compile(r"18.12=(?!216)"))
    expect(repair.locator(".new math").first).to_have_text(re.compile(r"18.12=216"))
    before, after = (repair.locator(side).bounding_box() for side in (".before", ".after"))
    assert before["y"] == after["y"] and before["x"] < after["x"]
    top, bottom = (
        part.bounding_box() for part in repair.locator(".new mfrac").last.locator("*").all()
    )
    assert top["y"] + top["height"] <= bottom["y"]
    expect(page.locator(".question")).to_contain_text("costs $3 and a crate $40")

    expect(page.locator(".signals").first).to_contain_text(result.trace.label)
    repairing = result.trace.charged.roles["repair"]
    usage = page.locator(".usage tr", has_text="repair").locator("td").nth(2)
    expect(usage).to_have_text(f"{repairing.completion_tokens:,}")
    page.get_by_label("TeX source").check()
    assert r"\(18 \cdot 12 = 216\)" in repair.inner_text()


def test_the_keyboard_is_enough(page, report, papers):
    page.goto(f"{report.url}#questions")
    page.keyboard.press("/")
    page.keyboard.type("j")
    expect(listed(page)).to_have_count(0)
    heading = page.locator("#question h2")
    for keys, number in ((["Backspace", "Enter"], 10), (["j", "j"], 12), (["k"], 11)):
        for key in keys:
            page.keyboard.press(key)
        expect(heading).to_have_text(f"Question q{number}")
    for _ in range(12):
        page.keyboard.press("Tab")
        if page.locator(".chip input:focus").count():
            break
    page.keyboard.press("ArrowRight")
    second = papers[1].trace.votes[0].chains[1]
    expect(page.locator(".chain strong")).to_have_text(f"Chain {second}")


@pytest.mark.chromium_only
def test_it_follows_the_systems_scheme(page, report):
    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0]) < 99

    page.goto(report.url)
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.get_by_label("Theme").select_option("light")
    assert not is_dark()


@pytest.mark.firefox_smoke
def test_the_output_of_solve_opens_as_a_page_and_a_link_holds_its_chain(page, tmp_path):
    with MockServer(
        pupil, "ollama"
    ) as server:  # It ignores `n`, so each chain pays for the prompt.
        options = "--base-url", server.url, "--strategy", "vote", "--k", 3, "--json"
        (saved := tmp_path / "pens.json").write_text(
            coficot("solve", question(10), *options).stdout
        )
    assert coficot("report", saved).returncode == 0
    page.goto((tmp_path / "pens.html").as_uri())
    expect(page.locator(".question")).to_contain_text("holds 10 boxes")
    expect(page.locator(".result .answer")).to_contain_text(gold(10))
    expect(page.locator(".result")).to_contain_text(f"{server.ledger.total_tokens}3 calls")
    page.get_by_label("0.2").check()
    page.reload()
    expect(page.locator(".chain strong")).to_have_text("Chain 0.2")
    page.get_by_label("TeX source").check()
    assert r"\cdot 12" in page.locator(".chain").inner_text()


def test_a_long_ungraded_run_with_seeds_and_failures(page, reported):
    rows = [{"question": question(10 + n % 3)} for n in range(60)]
    refuse = lambda body: "holds 11" in str(body) and error(400, "No crates today.")  # noqa: E731
    report = reported(rows, "--strategy", "cot", "--seeds", 2, faults=refuse)
    page.goto(report.url)
    expect(page.locator(".warning")).to_contain_text("failed: 40")
    expect(page.locator(".chart")).to_have_count(0)

    page.goto(f"{report.url}#questions?question=49&seed=1")
    expect(page.locator("#question .warning")).to_contain_text("No crates today")
    expect(page.locator("#matches")).to_have_text("1–100 of 120 results")
    page.keyboard.press("j")
    expect(page.locator("#question h2")).to_have_text("Question 50, seed 0")
    expect(page.locator("#matches")).to_have_text("101–120 of 120 results")
    expect(page.locator("#question .right, #question .wrong")).to_have_count(0)
    page.get_by_label("Previous page").click()
    expect(listed(page)).to_have_count(100)


MARKUP = "</script><!--<img src=x.png onerror=window.ran=1>\"'{{7*7}}"


def test_text_stays_text_and_nothing_is_fetched(page, reported):
    def reply(body, seed):
        tex = r"$\text{<img src=x.png>}$ $\eqref{x}$ $\color{red}y$"
        said = pupil(body, seed).replace("Twelve boxes", MARKUP)
        return said.replace("Each box", f"{MARKUP} {tex} \u202e")

    label = "<img src=x.png>&'"
    row = {"id": f"{MARKUP}&#%", "question": f"{MARKUP} {question(18)}", "answer": gold(18)}
    report = reported([row], "--strategy", f"paper:label={label},cot", "--k", 4, reply=reply)
    page.goto(report.url)
    page.locator(".chart:visible a", has_text=label).first.locator("circle").dispatch_event("click")
    listed(page).click()
    page.reload()
    expect(page.locator("#question h2")).to_have_text(f"Question {row['id']}")
    expect(page.locator(".tabs [aria-current]")).to_contain_text(label)
    for place in (".question", ".chain", ".kept", ".critique"):
        expect(page.locator(place).first).to_contain_text(MARKUP)
    assert "\u202e" not in page.locator(".chain").inner_text()
    expect(page.locator(".chain math [style]")).to_have_css("color", "rgb(255, 0, 0)")
    expect(page.locator("img, math a, math [href]")).to_have_count(0)
    assert page.evaluate("window.ran") is None
    assert {url.partition("#")[0] for url in page.requested} <= {report.url}


@pytest.mark.chromium_only
def test_the_policy_would_stop_markup_that_slipped_through(page, report):
    page.goto(report.url)
    refused = page.evaluate(
        """() => new Promise((resolve) => {
            const refused = new Set();
            addEventListener("securitypolicyviolation", (event) => {
                if (refused.add(event.effectiveDirective).size === 4) resolve([...refused].sort());
            });
            setTimeout(() => resolve([...refused]), 30_000);
            document.body.insertAdjacentHTML(
                "beforeend", '<img src="x.png" style="color: red" onerror="window.ran = 1">');
            fetch("data:,").catch(() => {});
        })"""
    )
    assert refused == ["connect-src", "img-src", "script-src-attr", "style-src-attr"]
    assert page.evaluate("window.ran") is None
    page.problems.clear()


def test_a_file_that_was_cut_short_says_so(page, report, tmp_path):
    short = tmp_path / "short.html"
    short.write_bytes((report.directory / "report.html").read_bytes()[:-500])
    page.goto(f"{short.as_uri()}#questions?question=q19")
    expect(page.locator("#question")).to_contain_text("cut short")
    page.keyboard.press("k")
    expect(page.locator("#question h2")).to_have_text("Question q18")


@pytest.mark.parametrize(
    ("declared", "replies", "right"),
    [
        (
            ("--labels", "a,b,c,d,e", "--multi-label"),
            ['["a", "b"]', '["a", "c"]', '["b", "c", "d"]'],
            '["a", "b", "c"]',
        ),
        (
            ("--schema", '{"type": "object"}'),
            [json.dumps({name: int(name != odd) for name in "xyz"}) for odd in "xyz"],
            '{"x": 1, "y": 1, "z": 1}',
        ),
    ],
)
def test_a_right_merge_of_wrong_samples_is_right_everywhere(
    page, reported, declared, replies, right
):
    reply = by_seed(*(f"Answer: {reply}" for reply in replies))
    rows = [{"id": "q", "question": "Which?", "answer": right}]
    report = reported(rows, "--strategy", "vote", "--k", 3, *declared, reply=reply)
    assert report.figures["vote"]["ceiling"] == report.figures["vote"]["accuracy"] == 1
    page.goto(f"{report.url}#questions?question=q")
    for place in ("#list", ".tabs", ".result", ".clusters tbody tr:first-child"):
        expect(page.locator(place).get_by_role("img")).to_have_attribute("aria-label", "right")


def test_a_capped_run_names_its_cap_and_a_failed_one_does_not(page, capped, uneven):
    page.goto(capped.url)
    expect(page.locator(".warning")).to_contain_text("reached --cap-tokens 6000")
    expect(page.locator(".warning")).not_to_contain_text("the same")
    page.goto(uneven.url)
    expect(page.locator(".warning")).to_contain_text("Run the same coficot eval")


def test_with_no_gold_the_repairs_that_changed_an_answer_can_be_listed(page, reported):
    rows = [{"id": f"q{n}", "question": question(n)} for n in range(10, 20)]
    page.goto(reported(rows, "--strategy", "paper", "--k", 8).url)
    changed = cell(page, "chains", "paper", "Answer changed")
    assert int(changed.inner_text()) > 0
    changed.get_by_role("link").click()
    assert 0 < listed(page).count() < len(rows)
    listed(page).first.click()
    before, after = page.locator(".repair[open] summary").first.locator(".answer").all()
    assert before.inner_text() != after.inner_text()


def test_a_link_to_a_chain_opens_the_same_round(page, report):
    page.goto(f"{report.url}#questions?strategy=paper&event=repaired")
    listed(page).first.click()
    stayed = page.locator(".round").last.locator(".chip input[value^='0.']").first.input_value()
    page.locator(".round").first.get_by_label(stayed).check()
    page.reload()
    expect(page.locator(".round").first.locator(".chain strong")).to_have_text(f"Chain {stayed}")
    page.keyboard.press("j")
    assert "round=" not in page.url


def test_a_fields_evidence_is_highlighted_in_the_rows_own_words(page, reported):
    fields = {name: {"type": ["string", "null"]} for name in ("vendor", "city")}
    job = "--set", "prompt=Who, such as Acme, sent it? {text}", "--set", "evidence=true"
    report = reported(
        [{"id": "q", "text": "🙂 <b>From</b> ACME, with thanks."}],
        *(*job, "--schema", json.dumps({"properties": fields})),
        reply=by_seed('Answer: {"vendor": "Acme", "city": null}'),
    )
    page.goto(f"{report.url}#questions?question=q")
    expect(page.locator(".evidence mark")).to_have_text(["ACME"])
    expect(page.locator(".evidence dd")).to_contain_text(["<b>From</b> ACME, with", "None in the"])
