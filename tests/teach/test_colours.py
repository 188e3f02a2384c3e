"""%%cuda cells are coloured as C++ in real JupyterLab, however the package was installed."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import nbformat
import pytest

from tests.support import ROOT

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")]
playwright.expect.set_options(timeout=60_000)
expect = playwright.expect
COMMENT = "// two"  # a comment in C++, and a division in Python
BODY = f"half = float(whole)  {COMMENT}"


@pytest.fixture(params=["wheel", "editable"])
def url(request, tmp_path):
    """JupyterLab on a notebook, with the files that this kind of install shares with Jupyter."""
    editable = ["--editable"] * (request.param == "editable")
    install = ["install", "--no-deps", "--ignore-installed", "--prefix", tmp_path / "prefix", *editable, ROOT]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    (shared,) = tmp_path.glob("prefix/**/share/jupyter")
    cells = [nbformat.v4.new_code_cell(source) for source in (f"%%cuda kernel\n{BODY}", BODY)]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    metadata = {"kernelspec": kernel, "language_info": {"name": "python", "mimetype": "text/x-python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), tmp_path / "cells.ipynb")
    settings = tmp_path / "config/lab/user-settings/@jupyterlab/apputils-extension/notification.jupyterlab-settings"
    settings.parent.mkdir(parents=True)
    settings.write_text(json.dumps({"fetchNews": "false", "checkForUpdates": False}))

    folders = {"JUPYTER_PATH": shared, "JUPYTER_CONFIG_DIR": "config", "JUPYTER_RUNTIME_DIR": "run"}
    env = os.environ | {name: str(tmp_path / folder) for name, folder in folders.items()}
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--ip=127.0.0.1", "--allow-root"]
    command += ["--LabApp.extension_manager=readonly"]
    process = subprocess.Popen(command, cwd=tmp_path, env=env, start_new_session=True)
    try:
        for _ in range(600):
            time.sleep(0.2)
            if (files := list(tmp_path.glob("run/jpserver-*.json"))) and files[0].read_text().endswith("}"):
                break
        server = json.loads(files[0].read_text())
        yield f"{server['url']}lab/tree/cells.ipynb?token={server['token']}"
    finally:
        os.killpg(process.pid, signal.SIGTERM)
        process.wait()


def test_a_cell_is_cpp_just_while_it_begins_with_the_magic(url):
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])
        page = browser.new_page()
        page.set_default_timeout(60_000)
        page.goto(url)
        expect(page.get_by_text("| Idle")).to_be_visible()
        cuda, python = (page.locator(".jp-Cell .cm-content").nth(n) for n in range(2))
        expect(cuda.locator("span").get_by_text(COMMENT, exact=True)).to_be_visible()
        expect(python.locator("span").get_by_text("//", exact=True)).to_be_visible()
        if folder := os.environ.get("TRTKIT_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/colours.png")

        python.fill(f"%%cuda typed\n{BODY}")
        expect(python.locator("span").get_by_text(COMMENT, exact=True)).to_be_visible()
        cuda.fill(BODY)
        expect(cuda.locator("span").get_by_text("//", exact=True)).to_be_visible()
        browser.close()
