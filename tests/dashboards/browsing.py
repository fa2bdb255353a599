"""A real browser, and the servers that it visits."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import REPOSITORY

LAPTOP = {"width": 1280, "height": 800}
PATIENCE_MS = 30_000
MARKUP = (
    "</script><img src=x onerror=ran=1>",
    "<a href=//x>[a](b) $^$</a>",
    "<b>&amp; %{x} {{ 1 }} *é*",
    "=1+1 <i>",
)
"""Names that HTML, Markdown, Plotly, Jinja, Matplotlib or a spreadsheet would each take for more than text."""


@contextmanager
def visiting(url, strict=True):
    """A page in headless Chromium. If `strict`, it may neither raise an error nor ask another host for anything."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("There is no chromium on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    faults = []

    def refuse(route):
        faults.append(route.request.url)
        route.abort()

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page(viewport=LAPTOP)
        page.set_default_timeout(PATIENCE_MS)
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), refuse)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.goto(url)
        yield page
        assert not (strict and faults), faults


@contextmanager
def started(*command):
    """Runs a server as a user would, and gives its process and the first address that it prints."""
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as server:
        try:
            yield (
                server,
                next(found[0] for line in server.stdout if (found := re.search(r"http://\S+", line))),
            )
        finally:
            server.terminate()


def dashboard(name, *arguments):
    return started(sys.executable, REPOSITORY / "dashboards" / f"{name}.py", *arguments, "--port", 0)
