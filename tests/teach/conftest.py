"""One JupyterLab, started by `trtkit lab`, for all the browser tests.

The fixtures import tests.teach.lab late, since that skips whoever imports it without Playwright.
"""

import sys

import pytest


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    from tests.teach import lab

    home = tmp_path_factory.mktemp("lab")
    with lab.running([sys.executable, "-m", "trtkit", "lab", home / "course"], home) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    """For one module only, since Playwright keeps an event loop running that other tests would trip on."""
    from tests.teach import lab

    with lab.playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=lab.CHROMIUM, args=["--disable-background-networking"])


@pytest.fixture(scope="module")
def page(browser, server):
    from tests.teach import lab

    with lab.new_page(browser, server) as page:
        yield page
