"""Headless Chromium."""

import contextlib
import os
import shutil

import pytest
from playwright.sync_api import sync_playwright


@contextlib.contextmanager
def offline_page():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        yield browser.new_context(offline=True).new_page()
        browser.close()
