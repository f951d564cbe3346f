"""Headless Chromium."""

import contextlib

from playwright.sync_api import sync_playwright

from tests.support import program


@contextlib.contextmanager
def offline_page():
    chromium = program("chromium")
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        yield browser.new_context(offline=True).new_page()
        browser.close()
