"""A real Chromium, or Firefox under `pytest --firefox`. Import both fixtures into a conftest, and
ask for `page`:

    from tests.support.browser import browser, page  # noqa: F401

A test fails if its page throws or logs an error, which includes breaking the page's own
Content-Security-Policy; `page.problems` holds these, and `page.requested` every URL asked for.
Playwright's blocking API occupies the thread's event loop while it is open, so the browser lasts
for one module, and that module must hold no async test and must not call `asyncio.run`.

In Firefox, Playwright cannot emulate print or a dark system, and misses downloads, so mark such a
test `chromium_only`. Its `go_back` also hangs there within one page, so use `back(page)`.
"""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

PROGRAMS = {
    "chromium": ("chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox-esr", "firefox"),
}
PATIENCE_MS = 30_000
"""Long enough for a busy machine. Only a test that fails waits it out."""


def find(name):
    return next(filter(None, map(shutil.which, PROGRAMS[name])), None)


def missing(name):
    return f"{name} is not on PATH (apt install {PROGRAMS[name][0]})."


@contextmanager
def launched(name="chromium"):
    if not (path := find(name)):
        raise SystemExit(missing(name))
    # This channel drives a stock Firefox over WebDriver BiDi, and needs no patched build.
    channel = "moz-firefox" if name == "firefox" else None
    with sync_playwright() as playwright:
        yield getattr(playwright, name).launch(executable_path=path, channel=channel)


@pytest.fixture(scope="module")
def browser(pytestconfig):
    name = "firefox" if pytestconfig.getoption("firefox") else "chromium"
    if not find(name):
        in_ci = os.environ.get("CI", "").lower() in ("1", "true")
        (pytest.fail if in_ci else pytest.skip)(missing(name))
    expect.set_options(timeout=PATIENCE_MS)
    with launched(name) as opened:
        yield opened


@pytest.fixture
def page(browser, request):
    if request.config.getoption("firefox") and request.node.get_closest_marker("chromium_only"):
        pytest.skip("Playwright cannot do this in a stock Firefox.")
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        opened = context.new_page()
        opened.problems, opened.requested = [], []
        opened.on("pageerror", lambda error: opened.problems.append(str(error)))
        opened.on("console", lambda log: log.type == "error" and opened.problems.append(log.text))
        opened.on("request", lambda request: opened.requested.append(request.url))
        yield opened
        assert not opened.problems, opened.problems


def back(page):
    """The browser's Back, within one page."""
    page.evaluate(
        """() => new Promise((resolve) => {
            addEventListener("hashchange", () => setTimeout(resolve), { once: true });
            history.back();
        })"""
    )


def overflows(page):
    """Whether the page scrolls sideways."""
    return page.locator("html").evaluate("(html) => html.scrollWidth > html.clientWidth")
