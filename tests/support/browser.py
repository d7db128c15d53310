"""A real browser, which fails the test at any error in its console."""

import shutil
from contextlib import contextmanager

import pytest

PHONE, DESKTOP = {"width": 375, "height": 700}, {"width": 1280, "height": 800}


@contextmanager
def opened(url, tolerates=(), **options):
    """It `tolerates` errors that have any of those texts."""
    if not (path := shutil.which("chromium")):
        pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        page, errors = (
            playwright.chromium.launch(executable_path=path, args=quiet).new_page(**options),
            [],
        )
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", errors.append)
        page.on(
            "request",
            lambda request: (
                request.url.startswith(url.partition("?")[0]) or errors.append(request.url)
            ),
        )
        page.goto(url)
        yield page
        assert not [error for error in errors if not any(text in str(error) for text in tolerates)]


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
