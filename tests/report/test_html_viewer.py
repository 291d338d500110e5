"""The viewer alone, in a page of its own."""

import json

import pytest
from playwright.sync_api import expect

from coficot.method.voting import majority_vote
from coficot.records import (
    Answer,
    Bill,
    Chain,
    CheckResult,
    MemberSummary,
    Origin,
    Round,
    Step,
    Trace,
    Usage,
    Vote,
)
from coficot.report.html import viewer
from tests.support.browser import overflows

A4_WIDTH = 718
"""In CSS pixels, inside margins of 1 cm."""


def trace(chains, *rounds, **fields):
    fields = {
        "kind": "text",
        "answer": None,
        "stop": "budget",
        "usage": Bill(),
        "charged": Bill(),
        **fields,
    }
    return Trace(
        question="Why?",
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


def voted(*answers, **fields):
    pool = [answering(f"0.{n}", answer) for n, answer in enumerate(answers)]
    ids = tuple(chain.id for chain in pool)
    return trace(pool, Round(0, ids, majority_vote(pool)), answer=answers[0], **fields)


@pytest.mark.parametrize(
    ("answers", "reason"),
    [
        ("aaaaabcdefg", "the answers were scattered, with 5 of 11 chains for the leader and 1"),
        ("aaaaabbbb", "the samples that were left would hardly have helped"),
    ],
)
def test_the_reason_for_giving_up_fits_the_vote(page, answers, reason):
    mount(page, voted(*answers, stop="hopeless"))
    expect(page.locator(".result")).to_contain_text(f"It ended because {reason}")


@pytest.mark.parametrize(
    "text",
    [
        *(r"\(20% of 50 = 10\)", "user_name", "=SUM($A$1:$A$10)", "оплата_карты", "P_1"),
        *("90 $, а не 20 $", "5$, and a book costs 10$", "R$ 50 - R$ 20", "السعر 5$ والكتاب 10$"),
        *("\u202bשלום!\u202c", "call \u2066+1 555\u2069 \u200fnow"),
    ],
)
def test_text_that_looks_like_tex_is_shown_whole(page, text):
    mount(page, voted(text))
    expect(page.locator(".result .answer")).to_have_text(text, use_inner_text=True)
    expect(page.locator(".steps .prose")).to_have_text(f"It is {text}.", use_inner_text=True)


@pytest.mark.parametrize("kind", ["label", "object", "sql"])
@pytest.mark.parametrize("text", ["x^2", "$a$"])
def test_a_declared_value_is_never_typeset(page, kind, text):
    mount(page, voted(text, kind=kind))
    expect(page.locator(".result .answer")).to_have_text(text, use_inner_text=True)
    expect(page.locator("math")).to_have_count(0)


def test_a_direction_mark_ends_with_its_text_and_reverses_no_letters(page):
    mount(page, voted("\u202eabc\u202c \u2067d"))
    assert page.locator(".result .answer").text_content() == "abc \u2067d\u2069"


TERMS = " + ".join(f"{n}x^{{{n}}}" for n in range(1, 40))


@pytest.mark.chromium_only
@pytest.mark.parametrize(
    ("opened", "media", "width"), [(360, "screen", 360), (1280, "print", A4_WIDTH)]
)
def test_a_long_formula_is_whole_on_a_phone_and_on_paper(page, opened, media, width):
    sources = [
        f"${TERMS}$",
        f"$${TERMS}$$",
        r"\[\frac{a+b+c+d+e+f+g+h+i+j+k+l+m}{2}\]",
        rf"$\sqrt{{{TERMS}}}$",
    ]
    chain = Chain("0.0", tuple(map(Step, sources)), Answer(TERMS, "k"))
    page.set_viewport_size({"width": opened, "height": 900})
    mount(page, trace([chain], counted(0, [chain]), answer=TERMS))
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(media=media)
    expect(page.locator(".steps li:has(math)")).to_have_count(3)
    expect(page.locator(".steps li").last).to_contain_text(sources[-1], use_inner_text=True)
    clipped = page.locator(".prose, .answer .rich").evaluate_all(
        "(all) => all.filter((own) => own.scrollWidth > own.clientWidth + 1).length"
    )
    assert not clipped and not overflows(page)


def test_direct_replies_that_did_not_decide_can_be_read(page):
    pool = [answering("0.0", "late")]
    mount(page, trace([answering("d.0", "lost"), *pool], counted(0, pool)))
    page.locator("tr", has_text="direct replies").get_by_label("d.0").check()
    expect(page.locator(".chain")).to_contain_text("It is lost.")


@pytest.mark.parametrize("text", ["الجواب هو أربعة.", "Step 1: התשובה היא ארבע."])
def test_arabic_and_hebrew_start_at_the_right(page, text):
    chain = Chain("0.0", (Step(text),), Answer("4", "4"))
    mount(page, trace([chain], counted(0, [chain])))
    gap = page.locator(".steps .prose").evaluate(
        """(prose) => {
            const line = new Range();
            line.selectNodeContents(prose.firstChild.firstChild);
            return prose.getBoundingClientRect().right - line.getBoundingClientRect().right;
        }"""
    )
    assert gap < 2


@pytest.mark.parametrize("width", [360, 390])
def test_on_a_phone_the_buttons_share_lines_and_a_tapped_chain_comes_into_view(page, width):
    page.set_viewport_size({"width": width, "height": 600})
    mount(page, voted(*"a" * 30, *"bbbbccccddeeffg"))
    boxes = [chip.bounding_box() for chip in page.locator(".chip").all()]
    assert all(box["x"] + box["width"] <= width and box["height"] >= 24 for box in boxes)
    assert len({box["y"] for box in boxes[:30]}) <= 6
    expect(page.locator(".chain")).not_to_be_in_viewport()
    page.get_by_label("0.1", exact=True).click()
    expect(page.locator(".chain")).to_contain_text("Chain 0.1")
    expect(page.locator(".chain")).to_be_in_viewport(ratio=1)


@pytest.mark.chromium_only
def test_on_a4_every_table_is_whole(page):
    used = Usage(1_234_567, 1_234_567, 1_234_567, calls=438, waves=438)
    bill = Bill.of({"outcome_scoring": used}, {"m" * 90: used})
    members = (MemberSummary("m" * 90, "m"),)
    page.set_viewport_size({"width": A4_WIDTH, "height": 1000})
    page.emulate_media(media="print")
    mount(page, voted(*["x" * 300] * 40, "y", charged=bill, members=members))
    edges = page.locator("td, th, .chip").evaluate_all(
        "(cells) => cells.map((cell) => cell.getBoundingClientRect().right)"
    )
    assert max(edges) <= A4_WIDTH


def test_a_trace_with_nothing_in_it_draws(page):
    mount(page, trace([]))
    expect(page.locator(".result")).to_contain_text("no answer")


def test_what_traces_share_is_sent_once():
    chains = [answering("0.0", "$x$"), answering("0.1", "$x$")]
    sent = viewer.payload(trace(chains[:1]), trace(chains))
    assert [each["chains"] for each in sent["traces"]] == [[0], [0, 1]]
    assert len(sent["formulas"]) == 1


@pytest.mark.chromium_only
def test_the_theme_outlasts_a_reload_but_paper_is_always_white(page, report):
    page.goto(report.url)
    page.get_by_label("Theme").select_option("dark")
    page.reload()
    expect(page.get_by_label("Theme")).to_have_value("dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(22, 24, 28)")
    page.emulate_media(media="print")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(page.locator("body")).to_have_css("color", "rgb(29, 32, 37)")


def test_a_rejected_chain_says_so_and_why(page):
    rejection = CheckResult("rejected", "221 is divisible by <b>13</b>.", "221")
    pool = [Chain("0.0", (Step("It is 221."),), check=rejection), Chain("0.1", ())]
    mount(page, trace(pool, counted(0, pool)), chain="0.0")
    expect(page.get_by_role("row").filter(has_text="rejected")).to_contain_text("0.0")
    expect(page.get_by_role("row").filter(has_text="no answer")).not_to_contain_text("0.0")
    expect(page.locator(".chain")).to_contain_text("221 is divisible by <b>13</b>.")
