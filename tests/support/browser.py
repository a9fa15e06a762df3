"""Headless Chromium, and pages that fail a test on a console error or an external request."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

# Long, because CI shares its cores. Only a failing test reaches the timeout.
TIMEOUT_MS = 60_000

_CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def launch_chromium():
    """Yield the Chromium on PATH as a Playwright browser, or skip the test if there is none."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("Chromium isn't on PATH")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_CHROMIUM_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def open_monitored_page(browser, *, allowed_url_prefix, ignored_errors=(), **context_options):
    """Yield a page, and assert on exit that it caused no error, dialog or external request.

    Args:
        browser: The browser from `launch_chromium`.
        allowed_url_prefix: A request for a URL without this prefix is external.
        ignored_errors: Substrings of console errors that don't fail the test.
        **context_options: Passed to `browser.new_context`.
    """
    context = browser.new_context(**{"viewport": {"width": 1280, "height": 900}} | context_options)
    context.set_default_timeout(TIMEOUT_MS)
    page = context.new_page()
    errors = []

    def record_console_error(message):
        if message.type == "error" and not any(text in message.text for text in ignored_errors):
            errors.append(f"console: {message.text} at {message.location['url']}")

    def record_external_request(request):
        if not request.url.startswith((allowed_url_prefix, "data:", "blob:")):
            errors.append(f"request: {request.url}")

    page.on("console", record_console_error)
    page.on("request", record_external_request)
    page.on("pageerror", lambda error: errors.append(f"exception: {error}"))
    page.on("dialog", lambda dialog: (errors.append(f"dialog: {dialog.message}"), dialog.dismiss()))
    try:
        yield page
        assert errors == []
    finally:
        context.close()
