"""The viewer alone, in a page of its own."""

import json

from playwright.sync_api import expect

from coficot.records import (
    Answer,
    Bill,
    Chain,
    MemberSummary,
    Origin,
    Round,
    Step,
    Trace,
    Usage,
    Vote,
)
from coficot.report.html import viewer


def trace(chains, *rounds, **fields):
    fields = {"answer": None, "stop": "budget", "usage": Bill(), "charged": Bill(), **fields}
    return Trace(
        question="Why?",
        kind="text",
        strategy="paper",
        rounds=rounds,
        chains=tuple(chains),
        **fields,
    )


def answering(chain_id, answer, **fields):
    return Chain(chain_id, (Step(f"It is {answer}."),), Answer(answer, answer), **fields)


def counted(number, chains, **fields):
    votes = tuple(Vote(c.answer.text, c.answer.key, (c.id,), 1.0) for c in chains if c.answer)
    return Round(number, tuple(chain.id for chain in chains), votes, **fields)


def mount(page, shown, **options):
    script, style = viewer.script(), viewer.style()
    page.set_content(
        f'<meta http-equiv="Content-Security-Policy" content="{viewer.policy([script], [style])}">'
        f"<style>{style}</style><script>{script}</script><main></main>"
    )
    page.evaluate(
        """([sent, how]) => coficot.draw(document.querySelector("main"), JSON.parse(sent),
            { ...how, onChain: (id) => (document.title += id) })""",
        [json.dumps(viewer.payload(shown), allow_nan=False), options],
    )


def test_rare_answers_share_a_row_but_the_right_one_and_every_chain_stay_in_reach(page):
    pool = [*(answering(f"0.{n}", f"a{n}") for n in range(12)), Chain("0.12", (), truncated=True)]
    late = answering("0.13", "late", score=float("nan"))
    mount(page, trace([*pool, late], counted(0, pool), answer="a0"), rightKeys=["a9"])
    rows = page.locator(".clusters tbody th")
    expect(rows).to_have_text(
        [*(f"a{n}✗" for n in range(6)), "a9✓", "5 other answers", "no answer", "not counted"]
    )
    expect(page.locator(".chip")).to_have_count(14)
    page.get_by_label("0.12").check()
    expect(page.locator(".chain")).to_contain_text("cut off by the token limit")


def test_a_given_chain_opens_and_the_page_hears_of_each_other_one(page):
    pool = [answering(f"0.{n}", f"a{n}") for n in range(3)]
    shown = trace(pool, counted(0, pool), counted(1, pool[:2]))
    mount(page, shown, chain="0.2")
    expect(page.locator(".chain strong")).to_have_text(["Chain 0.2"])
    page.get_by_label("0.1").last.check()
    expect(page.locator(".chain strong")).to_have_text(["Chain 0.1"])
    assert page.title() == "0.1"
    mount(page, shown, chain="no such chain")
    expect(page.locator(".round").last.locator(".chain strong")).to_have_text("Chain 0.0")


def test_the_repair_that_mattered_is_open_and_the_rest_unfold(page):
    parents = [answering(f"0.{n}", "old") for n in range(8)]
    children = [
        answering(f"1.{n}", "new" if n == 7 else "old", origin=Origin(f"0.{n}", feedback="Hm."))
        for n in range(8)
    ]
    mount(page, trace([*parents, *children], counted(0, parents), counted(1, children[7:])))
    expect(page.locator(".repair[open] summary")).to_contain_text("1.7")
    page.get_by_text("2 more").click()
    page.locator(".repair summary", has_text="1.6").click()
    expect(page.locator(".repair[open]").last).to_contain_text("written anew, dropped")
    expect(page.locator(".repair[open]").last.locator(".discarded")).to_contain_text("It is old.")


def test_an_escalated_answer_is_the_stronger_models_and_doubt_never_rounds_away(page):
    weak, strong = answering("0.0", "weak"), answering("1.0", "strong")
    rounds = (counted(0, [weak]), counted(1, [strong]))
    mount(page, trace([weak, strong], *rounds, answer="strong", escalated=True, confidence=0.9999))
    expect(page.locator(".round h3")).to_have_text(["Round 0: samples", "The stronger model"])
    expect(page.locator(".result")).to_contain_text("99%")


def test_thinking_is_folded_and_each_member_has_a_row(page):
    chain = answering("0.0", "4", source="<b>a</b>", thinking="<i>Perhaps</i> five?")
    members = (MemberSummary("<b>a</b>", "a"), MemberSummary("b", None, left_out=True))
    bill = Bill(members={"<b>a</b>": Usage(7, 0, 9, calls=1)})
    mount(page, trace([chain], counted(0, [chain]), members=members, charged=bill))
    expect(page.locator(".chain")).to_contain_text("by <b>a</b>")
    expect(page.locator(".chain")).not_to_contain_text("five?")
    page.get_by_text("Thinking").click()
    expect(page.locator(".thinking")).to_contain_text("<i>Perhaps</i> five?")
    expect(page.locator(".members tbody tr")).to_have_text(["<b>a</b>111791", "b (left out)100000"])


def test_a_trace_with_nothing_in_it_draws(page):
    mount(page, trace([]))
    expect(page.locator(".result")).to_contain_text("no answer")


def test_what_traces_share_is_sent_once():
    chains = [answering("0.0", "$x$"), answering("0.1", "$x$")]
    sent = viewer.payload(trace(chains[:1]), trace(chains))
    assert [each["chains"] for each in sent["traces"]] == [[0], [0, 1]]
    assert len(sent["formulas"]) == 1


def test_the_theme_outlasts_a_reload_but_paper_is_always_white(page, report):
    page.goto(report.url)
    page.get_by_label("Theme").select_option("dark")
    page.reload()
    expect(page.get_by_label("Theme")).to_have_value("dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(22, 24, 28)")
    page.emulate_media(media="print")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(page.locator("body")).to_have_css("color", "rgb(29, 32, 37)")
