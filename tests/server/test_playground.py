"""The playground in a browser."""

import re
import threading
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import httpx2
import pytest
from playwright.sync_api import expect

from coficot.server.playground import ABOUT
from coficot.solver.named_strategies import STRATEGIES
from tests.server.support import POEM, SUM, eventually, serving, user
from tests.support.llama_server import llama_server
from tests.support.mock_server import Http, Say, by_seed, error, in_turn

MARKUP = "<img src=x onerror=alert(1)>"
GATEWAY = "<html><head><title>502 Bad Gateway</title></head><body><h1>502</h1></body></html>"
PATIENCE = 60


def ask(page, question):
    page.get_by_label("Question").fill(question)
    page.get_by_role("button", name="Ask", exact=True).click()


def status(page):
    return expect(page.get_by_role("status"))


def bill(tokens, calls):
    return f"{tokens:,} tokens in {calls} call"


def forgive_failed_requests(page):
    """Chromium logs each as an error."""
    page.problems[:] = [text for text in page.problems if "Failed to load resource" not in text]


def slips(body, seed):
    if "rejected" in str(body["messages"]):
        return "Step 1: Fixed.\nThe answer is 4."
    return f"Step 1: Slip {MARKUP}\nThe answer is {seed % 3}."


def flags_slips(question, steps):
    return [0.1 if "Slip" in step else 0.9 for step in steps]


PAPER = {"strategy": "paper", "k": 3, "prm": flags_slips, "outcome_from": "steps"}


def answers(*values):
    return in_turn(*(f"The answer is {value}." for value in values))


# What it says is true.


@pytest.mark.firefox_smoke
def test_waves_and_repairs_arrive_first_and_fold_away_under_the_answer(proxy, page):
    may_finish = threading.Event()

    def reply(body, seed):
        if "rejected" in str(body["messages"]):
            may_finish.wait(PATIENCE)
        return slips(body, seed)

    server = proxy(reply, settings={**PAPER, "strategy": "vote"})
    page.goto(server.url)
    page.get_by_label("Strategy").select_option("paper")
    ask(page, SUM)
    expect(page.locator("#waves li").first.locator(".arrival")).to_have_count(3)
    expect(page.get_by_text("repair × 3")).to_be_visible()
    expect(page.locator("#trace")).to_be_empty()
    may_finish.set()
    status(page).to_contain_text("Voted on with paper")
    expect(page.locator(".result .answer")).to_be_in_viewport()
    expect(page.locator("#waves")).to_be_hidden()
    expect(page.locator("#waves")).to_contain_text("0.0 → 4")
    expect(page.locator("#trace")).to_contain_text("Fixed.")
    assert page.locator("img").count() == 0
    assert set(page.requested) == {f"{server.url}/", f"{server.url}/playground"}


@pytest.mark.parametrize("dialect", ["plain", "ollama"], ids=["honours n", "ignores n"])
def test_it_shows_what_was_paid(proxy, page, dialect):
    server = proxy(slips, dialect=dialect, settings=PAPER)
    page.goto(server.url)
    ask(page, SUM)
    status(page).to_contain_text("Voted on")
    paid = server.upstream.ledger
    status(page).to_contain_text(bill(paid.total_tokens, paid.calls))
    expect(page.locator(".result")).to_contain_text(f"{paid.total_tokens:,}{paid.calls} calls")
    total = page.locator(".usage tbody tr").last.locator("td").all_inner_texts()
    assert total[:4] == [
        f"{paid.prompt_tokens:,}",
        "0",
        str(paid.completion_tokens),
        str(paid.calls),
    ]


def test_an_error_shows_what_was_paid(proxy, page):
    prices = {"price_input": 1e6, "price_output": 1e6}
    server = proxy(by_seed(Say("No.", finish="content_filter")), settings={"k": 2, **prices})
    page.goto(server.url)
    ask(page, SUM)
    status(page).to_contain_text("withheld its reply by a content filter")
    paid = server.upstream.ledger
    status(page).to_contain_text(f"Paid: {bill(paid.total_tokens, paid.calls)}")
    status(page).to_contain_text(f"costing {paid.total_tokens}.")


def test_stop_shows_what_was_paid_and_ends_the_calls(proxy, page):
    server = proxy(dialect="ollama", faults=[None, "hang"], settings={"strategy": "vote", "k": 2})
    page.goto(server.url)
    ask(page, SUM)
    expect(page.get_by_role("timer")).to_contain_text("in 1 call so far")
    eventually(lambda: server.upstream.in_flight, PATIENCE)
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Stop")).to_be_focused()
    page.keyboard.press("Enter")
    paid = bill(server.upstream.ledger.total_tokens, 2)
    status(page).to_have_text(f"Stopped. Paid: {paid}s (1 cancelled or lost, and perhaps billed).")
    expect(page.get_by_label("Result")).to_be_focused()
    eventually(lambda: not server.upstream.in_flight, PATIENCE)


def test_stop_hangs_up_if_another_replica_gets_it(proxy, page):
    server = proxy(faults=["hang"])
    page.route("**/stop", lambda route: route.fulfill(status=404))
    page.goto(server.url)
    ask(page, SUM)
    status(page).to_have_text("Waiting for sampling…")
    eventually(lambda: server.upstream.in_flight, PATIENCE)
    page.get_by_role("button", name="Stop").click()
    status(page).to_have_text("Stopped. The calls under way may be billed.")
    eventually(lambda: not server.upstream.in_flight, PATIENCE)
    forgive_failed_requests(page)


@pytest.mark.parametrize("addition", ["Thanks!", "Show your work."])
def test_a_remark_after_the_question_leaves_the_repairs_on(proxy, page, addition):
    page.goto(proxy(slips, settings=PAPER).url)
    ask(page, f"{SUM} {addition}")
    expect(page.locator(".repair")).to_have_count(3)


def test_without_steps_it_says_that_repairs_are_off_and_offers_them(proxy, page):
    server = proxy(slips, settings=PAPER)
    page.goto(server.url)
    page.get_by_label("Request steps").uncheck()
    ask(page, SUM)
    status(page).to_contain_text("Voted on")
    expect(page.locator("#notes")).to_contain_text("paper can repair none")
    assert server.upstream.bodies[0]["messages"][-1]["content"] == SUM
    page.get_by_role("button", name="Request steps and ask again").click()
    expect(page.locator(".repair")).to_have_count(3)
    expect(page.locator("#notes")).to_be_empty()


def test_the_result_names_its_question_though_the_form_is_edited(proxy, page):
    may_finish = threading.Event()
    server = proxy(lambda body, seed: may_finish.wait(PATIENCE) and "The answer is 4.")
    page.goto(server.url)
    ask(page, SUM)
    page.get_by_label("Question").fill("What is 3 + 3?")
    may_finish.set()
    status(page).to_contain_text("Voted on")
    expect(page.locator("#asked")).to_have_text(SUM)
    expect(page.get_by_label("Question")).to_be_focused()


CUT, FILTERED = Say("It is", finish="length"), Say("", finish="content_filter")
FOUR = "The answer is 4."


@pytest.mark.parametrize(
    ("question", "replies", "headline", "sentence"),
    [
        (POEM, [CUT], "cut off by the token limit", None),
        (POEM, [FILTERED], "filtered by the server", None),
        (SUM, [FOUR, FOUR, FOUR, CUT], "cut off", "the token limit ended 1 of 4 chains."),
        (SUM, [FOUR, FOUR, FOUR, FILTERED], "filtered", "1 chain failed, and cast no vote."),
        (SUM, [FOUR, "The answer is 5."] * 2, "tie", "“4” and “5” have equal weight"),
        (SUM, [CUT], "no answer", None),
    ],
)
def test_the_headline_says_what_went_wrong(proxy, page, question, replies, headline, sentence):
    page.goto(proxy(in_turn(*replies), settings={"strategy": "vote", "k": 4}).url)
    ask(page, question)
    status(page).to_contain_text(headline)
    if sentence:
        expect(page.locator(".result")).to_contain_text(sentence)


def test_the_headline_says_that_the_stronger_model_overruled_the_vote(proxy, page):
    weak = answers(1, 1, 2)
    server = proxy(
        lambda body, seed: FOUR if body["model"] == "big" else weak(body, seed),
        models=("mock", "big"),
        settings={"strategy": "vote", "k": 3, "model": "mock", "escalate": "big"},
    )
    page.goto(server.url)
    ask(page, SUM)
    status(page).to_contain_text("(overruled)")
    expect(page.locator(".result")).to_contain_text("the stronger model's; the vote gave “1”.")


def test_a_clear_lead_among_scattered_answers_gets_a_reason_that_fits(proxy, page):
    page.goto(proxy(answers(11, 12, 13, 14, 15, 16, 4)).url)
    ask(page, SUM)
    expect(page.locator(".result")).to_contain_text("scattered, with 5 of 11 chains for the leader")
    expect(page.locator(".result")).not_to_contain_text(re.compile("Stopped|clearly"))


def test_a_tie_of_scores_says_how_it_was_broken(proxy, page):
    settings = {"strategy": "best-of-k", "k": 3, "orm": lambda question, chain: 0.5}
    page.goto(proxy(answers(5, 4, 4), settings=settings).url)
    ask(page, SUM)
    expect(page.locator(".result")).to_contain_text("“4” was taken because it has more chains")


def test_text_that_looks_like_tex_is_shown_whole(proxy, page):
    text = r"So \(20% of 50 = 10\), 90 $, а не 20 $, user_name and =SUM($A$1:$B$2)."
    page.goto(proxy(by_seed(f"{text}\nThe answer is user_name")).url)
    page.get_by_label("Route").select_option("vote")
    ask(page, f"Which column? {text}")
    expect(page.locator(".chain")).to_contain_text(text, use_inner_text=True)
    expect(page.locator(".result .answer")).to_have_text("user_name")
    expect(page.locator("#asked")).to_contain_text(text)


# It does the job.


def test_every_strategy_is_explained():
    assert ABOUT.keys() == STRATEGIES.keys()


def test_controls_that_would_do_nothing_are_off(proxy, page):
    page.goto(proxy().url)
    expect(page.get_by_label("Effort")).to_be_enabled()
    expect(page.locator("#about")).to_contain_text(ABOUT["adaptive"])
    page.get_by_label("Strategy").select_option("vote")
    expect(page.get_by_label("Effort")).to_be_disabled()
    expect(page.locator("#about")).to_have_text(ABOUT["vote"])
    page.get_by_label("Route").select_option("pass")
    expect(page.get_by_label("Strategy")).to_be_disabled()


def test_a_passed_reply_is_text_and_comes_with_an_offer_to_vote(proxy, page):
    server = proxy(by_seed(MARKUP))
    page.goto(server.url)
    ask(page, POEM)
    status(page).to_contain_text("Passed through")
    status(page).to_contain_text(bill(server.upstream.ledger.total_tokens, 1))
    expect(page.locator("#reply")).to_have_text(MARKUP)
    page.get_by_label("Question").fill("Another question")
    page.get_by_role("button", name="Vote on it").click()
    status(page).to_contain_text("Voted on with adaptive")
    expect(page.locator("#asked")).to_have_text(POEM)


def test_a_hung_server_shows_the_time_and_each_retry(proxy, page):
    faults = [Http(502, GATEWAY), error(429, "Slow down."), "hang"]
    server = proxy(faults=faults, settings={"strategy": "cot", "retries": 2})
    page.goto(server.url)
    ask(page, SUM)
    expect(page.locator("#waves .message")).to_contain_text(
        [
            re.compile(r"Retry 1 of 2 .* answered 502 \(a web page: 502 Bad Gateway\)"),
            re.compile(r"Retry 2 of 2 .* answered 429 \(Slow down\)"),
        ]
    )
    assert "127.0.0.1" not in page.locator("#result").inner_text()
    clock = page.get_by_role("timer")
    expect(clock).to_contain_text(re.compile(r"\d:\d\d"))
    expect(clock).not_to_contain_text(clock.inner_text()[:4])
    page.get_by_role("button", name="Stop").click()
    status(page).to_contain_text("Stopped.")


@pytest.mark.parametrize(
    ("answer", "says"),
    [
        (lambda route: route.abort(), "The coficot server cannot be reached"),
        (lambda route: route.fulfill(status=502, body=GATEWAY), "A gateway answered 502"),
        (lambda route: route.fulfill(body=": keep-alive\n\n"), "ended before the reply did"),
    ],
    ids=["down", "gateway", "broken off"],
)
def test_a_fault_on_the_way_gets_a_plain_message(proxy, page, answer, says):
    page.goto(proxy().url)
    page.route("**/playground", answer)
    ask(page, SUM)
    status(page).to_contain_text(says)
    forgive_failed_requests(page)


def test_it_says_what_is_wrong_with_the_key(proxy, page):
    server = proxy(rules={"key": "open-sesame"})
    page.goto(server.url)
    ask(page, SUM)
    status(page).to_have_text("This server needs an API key.")
    expect(page.get_by_label("API key")).to_be_focused()
    for key, says in [
        ("open-barley", "does not accept this API key"),
        ("open–sesame", "Character 5 of the API key"),
        (" open-sesame ", "Voted on"),
    ]:
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
        status(page).to_contain_text(says)
    forgive_failed_requests(page)
    assert server.http.post("/playground/any/stop").status_code == 401


def test_a_blank_question_and_a_double_click_cost_nothing_more(proxy, page):
    server = proxy(settings={"strategy": "cot"})
    page.goto(server.url)
    ask(page, " \n\u200b")
    expect(page.get_by_label("Question")).to_be_focused()
    page.get_by_label("Question").fill(SUM)
    page.get_by_role("button", name="Ask").dblclick(delay=100)
    status(page).to_contain_text("Voted on")
    assert page.requested.count(f"{server.url}/playground") == len(server.upstream.calls) == 1


def test_page_down_scrolls_the_trace_after_asking_from_the_keyboard(proxy, page):
    page.goto(proxy(by_seed("Step 1: Think.\n" * 80 + FOUR)).url)
    page.get_by_label("Question").fill(SUM)
    page.keyboard.press("Control+Enter")
    status(page).to_contain_text("Voted on")
    expect(page.locator(".result .answer")).to_be_in_viewport()
    page.keyboard.press("PageDown")
    expect(page.locator(".result .answer")).not_to_be_in_viewport()


def test_on_a_phone_the_answer_is_in_view_and_nothing_is_wider_than_the_screen(proxy, page):
    page.set_viewport_size({"width": 360, "height": 560})
    page.goto(proxy(slips, settings=PAPER).url)
    ask(page, f"{SUM} {'x' * 200}")
    expect(page.locator(".result .answer")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_theme_outlasts_a_reload(proxy, page):
    page.goto(proxy().url)
    page.get_by_label("Theme").select_option("dark")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(22, 24, 28)")


def test_arabic_runs_from_the_right(proxy, page):
    page.goto(proxy(by_seed("البحر واسع.")).url)
    ask(page, "اكتب قصيدة عن البحر.")
    status(page).to_contain_text("Passed through")
    for part in ("textarea", "#asked", "#reply"):
        expect(page.locator(part)).to_have_css("direction", "rtl")


@pytest.mark.firefox_smoke
def test_a_link_opens_a_stored_request_in_the_viewer(proxy, page, tmp_path):
    rules = {"key": "open-sesame", "trace_store": tmp_path / "traces.db"}
    reply = by_seed(f"Step 1: Add {MARKUP}\nThe answer is 4.")
    server = proxy(reply, dialect="ollama", rules=rules)
    server.client.api_key = "open-sesame"
    voted, passed = server.ask(), server.ask(f"{POEM} {MARKUP}")
    page.goto(f"{server.url}/?trace={voted.id}")
    page.get_by_label("API key").fill("open-sesame")
    page.get_by_label("Question").fill(SUM)
    page.get_by_label("API key").press("Enter")
    expect(page.locator("#trace")).to_contain_text("The answer is 4.")
    assert f"{server.url}/playground" not in page.requested
    expect(page.locator(".result")).to_contain_text(f"Tokens{voted.usage.total_tokens}")
    page.get_by_label("stored request").fill(passed.coficot["id"])
    page.get_by_role("button", name="Open").click()
    status(page).to_contain_text("Passed through")
    expect(page.locator("#asked")).to_have_text(f"{POEM} {MARKUP}")
    expect(page.locator("#reply")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0
    forgive_failed_requests(page)


def held(page, pattern):
    """Requests to it wait, as on a slow link, until the test lets them go on."""
    routes = []
    page.route(pattern, lambda route: routes.append(route))

    def release():
        while not routes:
            page.wait_for_timeout(20)
        routes.pop().continue_()

    return release


def test_the_address_follows_the_result(proxy, page, tmp_path):
    server = proxy(rules={"trace_store": tmp_path / "traces.db"})
    page.goto(f"{server.url}/?trace={server.ask('What is 1 + 3?').id}")
    status(page).to_contain_text("Voted on")
    ask(page, SUM)
    status(page).to_contain_text("Voted on")
    assert (
        "?trace=chatcmpl-" in page.url
        and page.locator("#link a").evaluate("a => a.href") == page.url
    )
    page.reload()
    expect(page.locator("#asked")).to_have_text(SUM)


def test_with_no_store_there_is_no_link_and_an_old_one_is_dropped(proxy, page):
    page.goto(f"{proxy().url}/?trace=old")
    ask(page, SUM)
    status(page).to_contain_text("Voted on")
    assert "trace" not in page.url and page.locator("#link").is_hidden()
    forgive_failed_requests(page)


@pytest.mark.parametrize(
    ("fault", "reply", "words"),
    [
        (None, CUT, "cut off by the token limit"),
        (None, FILTERED, "filtered by the server"),
        (error(500, "Out of memory"), FOUR, "It failed. The upstream server answered 500: Out of"),
        ("cut", FOUR, "It failed. The upstream server did not finish its reply"),
        ("hang", FOUR, "It was stopped, or its client left"),
    ],
)
def test_a_stored_reply_that_is_not_whole_says_so(proxy, page, tmp_path, fault, reply, words):
    server = proxy(by_seed(reply), faults=[fault], rules={"trace_store": tmp_path / "traces.db"})
    with suppress(httpx2.ReadTimeout):
        server.http.post(
            "/v1/chat/completions",
            json={"messages": user(POEM), "stream": fault == "cut"},
            headers={"x-request-id": "mine"},
            timeout=1 if fault == "hang" else PATIENCE,
        )
    eventually(lambda: server.http.get("/traces/mine").is_success)
    page.goto(f"{server.url}/?trace=mine")
    status(page).to_contain_text(words)


def test_stop_before_the_server_has_answered_still_gets_the_bill(proxy, page):
    page.goto(proxy(faults=["hang"]).url)
    release = held(page, "**/playground")
    ask(page, SUM)
    page.get_by_role("button", name="Stop").click()
    status(page).to_have_text("Stopping…")
    release()
    status(page).to_contain_text(re.compile("Stopped. (Paid: |Nothing was paid)"))


def test_a_slow_open_does_not_join_a_later_answer(proxy, page, tmp_path):
    server = proxy(rules={"trace_store": tmp_path / "traces.db"})
    page.goto(server.url)
    release = held(page, "**/traces/*")
    page.get_by_label("stored request").fill(server.ask(POEM).coficot["id"])
    page.get_by_role("button", name="Open").click()
    ask(page, SUM)
    status(page).to_contain_text("Voted on")
    with page.expect_request_finished():
        release()
    page.wait_for_timeout(200)
    expect(page.locator("#asked")).to_have_text(SUM)
    expect(page.locator("#reply")).to_be_empty()


def test_before_a_real_llama_server_the_bill_is_its_own_and_stop_frees_the_slots(page, tmp_path):
    log = tmp_path / "llama.log"
    flags = ("--parallel", "2", "--ctx-size", "8192", "--metrics", "--no-cache-prompt")
    with ExitStack() as stack:
        url = stack.enter_context(llama_server(*flags, "--log-file", str(log)))
        root, upstream = url.removesuffix("/v1"), SimpleNamespace(url=url)

        def tokens():
            names = r"^llamacpp:(?:prompt_tokens|tokens_predicted)_total (\d+)"
            return sum(map(int, re.findall(names, httpx2.get(f"{root}/metrics").text, re.M)))

        def busy_slots():
            slots = httpx2.get(f"{root}/slots", timeout=PATIENCE).json()
            return sum(slot["is_processing"] for slot in slots)

        brief = stack.enter_context(serving(upstream, strategy="vote", k=3, max_tokens=8))
        page.goto(brief.url)
        ask(page, SUM)
        status(page).to_contain_text("Voted on", timeout=300_000)
        status(page).to_contain_text(bill(tokens(), log.read_text().count("processing task")))

        endless = {"max_tokens": 3900, "extra_body": {"ignore_eos": True}}
        page.goto(stack.enter_context(serving(upstream, strategy="vote", k=2, **endless)).url)
        before = tokens()
        ask(page, SUM)
        eventually(lambda: busy_slots() == 2, PATIENCE)
        page.get_by_role("button", name="Stop").click()
        status(page).to_contain_text("(2 cancelled or lost")
        # It looks for a closed connection only after a quiet second, which polling would deny it.
        eventually(lambda: log.read_text().count("cancel task") == 2, PATIENCE)
        eventually(lambda: not busy_slots(), PATIENCE)
        assert tokens() - before < endless["max_tokens"]
