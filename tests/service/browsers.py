"""The Chromium on PATH, headless, with every page watched for errors and outside requests."""

import os
import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

# Far beyond any real wait, on a busy machine too.
PATIENCE_MS = 60_000


def find_browser(package, other_name):
    path = shutil.which(package) or shutil.which(other_name)
    if path is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"{package} is not on PATH (Debian: apt install {package})")
    return path


@contextmanager
def chromium():
    path = find_browser("chromium", "chromium-browser")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # root cannot use the sandbox
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, chromium_sandbox=not is_root)


@contextmanager
def visit(browser, url, *, home=None, width=1280, refusals=()):
    """A page that must log no error, and ask for nothing outside `home`.

    Chromium logs each refused request by itself; `refusals` are the statuses, or the names of
    network errors, that a test provokes.
    """
    faults = []

    def logged(message):
        provoked = any(re.search(f"(status of |net::){code}", message.text) for code in refusals)
        if message.type == "error" and not provoked:
            faults.append(message.text)

    def requested(request):
        if not request.url.startswith((home or url, "data:", "blob:")):
            faults.append(f"requested {request.url}")

    with browser.new_context(viewport={"width": width, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("console", logged)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", requested)
        page.goto(url)
        yield page
    assert not faults, faults


def wait_for_charts(page):
    expect(page.locator(".chart:visible").first).to_be_visible()
    expect(page.locator(".chart:visible:not(:has(.main-svg))")).to_have_count(0)


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > window.innerWidth")
