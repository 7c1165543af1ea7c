"""Fixtures that open a page in real Chromium."""

import os
import shutil
from pathlib import Path

import pytest

PATIENCE_MS = 180_000
FLAGS = ["--disable-quic", "--disable-background-networking", "--enable-unsafe-swiftshader"]


@pytest.fixture(scope="session")
def chromium():
    missing = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        missing("playwright is not installed")
    if not program:
        missing("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS, timeout=PATIENCE_MS)
        yield browser
        browser.close()


@pytest.fixture
def open_page(chromium):
    """Opens a file or a local address with its charts drawn.

    The test fails on any console error, dialog, or request to anywhere but that address.
    """
    faults = []
    context = chromium.new_context(viewport={"width": 1040, "height": 900})
    context.set_default_timeout(PATIENCE_MS)

    def open_it(target):
        address = target.resolve().as_uri() if isinstance(target, Path) else target
        allowed = (address, "data:", "blob:")
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(f"dialog: {dialog.message}"), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(allowed) or faults.append(request.url))
        page.goto(address)
        while not faults and not page.locator("body[data-drawn]").count():
            page.wait_for_timeout(100)
        assert not faults
        return page

    yield open_it
    context.close()
    assert not faults
