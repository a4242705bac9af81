"""Headless Chromium, with pages that fail their test on any script error or CSP report."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

DESKTOP = {"viewport": {"width": 1280, "height": 900}}
PHONE = {"viewport": {"width": 390, "height": 740}, "has_touch": True, "is_mobile": True}
SMALL_PHONE = {**PHONE, "viewport": {"width": 320, "height": 568}}
PATIENCE_MS = 120_000

_ARGUMENTS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("needs Chromium: apt install chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=_ARGUMENTS) as browser,
    ):
        yield browser


@contextmanager
def opened(browser, url, device=DESKTOP, **options):
    """Open a page. It also fails the test if it contacts another server: it must work offline."""
    problems = []

    def note(message):
        # Tests cause refused requests on purpose, and the page shows its own message for them.
        if message.type == "error" and "Failed to load resource" not in message.text:
            problems.append(message.text)

    own = ("/".join(url.split("/")[:3]) + "/", "blob:")
    with browser.new_context(**device, **options) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("console", note)
        page.on("pageerror", lambda error: problems.append(error.stack or error.message))
        page.on("request", lambda asked: asked.url.startswith(own) or problems.append(asked.url))
        page.goto(url)
        try:
            yield page
        finally:
            print(*problems, sep="\n")
        assert not problems


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def open_tab(page, name):
    page.get_by_role("navigation").get_by_text(name).click()


def assert_fits(page):
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


def section(page, name):
    return page.get_by_role("region", name=name, exact=True)
