"""The widgets in real JupyterLab, started by `trtkit lab`. Set TRTKIT_SCREENSHOTS to a folder to see them."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from PIL import Image

from trtkit import mnist

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")]
playwright.expect.set_options(timeout=60_000)
expect = playwright.expect


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("lab")
    settings = home / "config/lab/user-settings/@jupyterlab"
    for name, values in {
        "notebook-extension/tracker": {"windowingMode": "none"},  # keeps cells that are out of view in the page
        "apputils-extension/themes": {"adaptive-theme": True},
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    }.items():
        file = settings / f"{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    env = os.environ | {"JUPYTER_CONFIG_DIR": str(home / "config"), "JUPYTER_RUNTIME_DIR": str(home / "run")}
    command = [sys.executable, "-m", "trtkit", "lab", home / "course", "--no-browser", "--ip=127.0.0.1"]
    command += ["--LabApp.extension_manager=readonly"]
    process = subprocess.Popen(command, env=env, start_new_session=True)
    try:
        for _ in range(600):
            time.sleep(0.2)
            if (files := list(home.glob("run/jpserver-*.json"))) and files[0].read_text().endswith("}"):
                break
        yield json.loads(files[0].read_text())
    finally:
        os.killpg(process.pid, signal.SIGTERM)
        process.wait()


@pytest.fixture
def page():
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])
        page = browser.new_page(viewport={"width": 1450, "height": 1000}, has_touch=True)
        page.set_default_timeout(60_000)
        yield page
        browser.close()


def run_all(page, url):
    page.goto(url)
    expect(page.get_by_text("| Idle")).to_be_visible()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator('.lm-Menu-item[data-command="runmenu:run-all"]').click()


def screenshots(page, element, name):
    if folder := os.environ.get("TRTKIT_SCREENSHOTS"):
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            page.wait_for_timeout(4000)
            element.screenshot(path=Path(folder, f"{name}-{scheme}.png"))


def test_authentication_is_on(server):
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(server["url"] + "api/contents")


def test_pick_draw_and_upload(server, page, tmp_path):
    run_all(page, f"{server['url']}?token={server['token']}")
    status, pad = page.locator(".trtkit-status"), page.locator(".trtkit-pad")
    expect(status).to_contain_text("Read as 7")
    widget = page.locator(".jp-OutputArea-output", has=status)
    widget.get_by_role("button", name="4", exact=True).click()
    expect(status).to_contain_text("Read as 4")

    pad.hover()
    box = pad.bounding_box()
    for n, (x, y) in enumerate([(55, 45), (100, 28), (135, 55), (90, 93), (142, 125), (110, 168), (50, 155)]):
        page.mouse.move(box["x"] + x, box["y"] + y, steps=5)
        if n == 0:
            page.mouse.down()
    page.mouse.up()
    expect(status).to_contain_text("your drawing")
    expect(status).to_contain_text("Read as 3")
    screenshots(page, widget, "digits")
    widget.get_by_role("button", name="Clear the pad").click()
    expect(status).to_contain_text("Pick, draw or upload")

    pad.hover()
    box, touch = pad.bounding_box(), page.context.new_cdp_session(page)
    for kind, y in [("touchStart", 30), ("touchMove", 90), ("touchMove", 160), ("touchEnd", None)]:
        points = [{"x": box["x"] + 100, "y": box["y"] + y}] if y else []
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    expect(status).to_contain_text("Read as 1")

    photo, text = tmp_path / "<i>$my$ five.jpg", tmp_path / "notes.png"
    Image.open(mnist.sample_path(5)).resize((400, 400), Image.BICUBIC).save(photo)
    text.write_text("not a picture")
    for file, answer in ((photo, "Read as 5"), (text, "Error")):
        with page.expect_file_chooser() as chooser:
            widget.get_by_role("button", name="Upload").click()
        chooser.value.set_files(file)
        expect(status).to_contain_text(answer)
        expect(status).to_contain_text(file.name)
    expect(widget.locator("img")).to_have_count(1)


def test_pointing_at_an_output_marks_its_inputs(server, page):
    run_all(page, f"{server['url']}lab/workspaces/pool/tree/01_first_kernel.ipynb?token={server['token']}")
    outputs, inputs = page.locator(".trtkit-cells.output td"), page.locator(".trtkit-cells.input td")
    expect(outputs).to_have_count(12)
    widget = page.locator(".jp-OutputArea-output", has=outputs.first)
    widget.locator(".noUi-handle").nth(1).press("ArrowRight")  # the window becomes 2 x 3
    expect(outputs).to_have_count(9)
    outputs.nth(4).hover()
    expect(inputs.nth(18)).to_have_class("marked")
    marked = page.locator(".trtkit-cells.input td.marked").all_inner_texts()
    assert len(marked) == 6 and max(map(int, marked)) == int(outputs.nth(4).inner_text())
    screenshots(page, widget, "plugin")
