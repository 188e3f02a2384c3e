"""The kernel explorer in real JupyterLab."""

import re

import pytest

from tests.checking.profiled import lesson_sources
from tests.support import ROOT
from tests.teach import lab
from tests.teach.lab import expect, screenshots

pytestmark = lab.IN_BROWSER
LESSON = lesson_sources("1[01]_*")
LONG = [-1.23456e-5, 98765.4, -0.123456, 1e20, 1234567.0, -3e-20, 0.000123, -1234.5]
CELLS = {
    "tree_sum": ("tree_sum", LESSON["tree_sum"], (2, 64)),
    "transpose": ("transpose2", LESSON["transpose2"], (32, 32)),
    "race": ("reverse", re.sub(r".*__syncthreads.*\n", "", LESSON["reverse"]), (15, 16)),
    "wrong": ("tree_sum", LESSON["tree_sum"].replace("half > 0", "half > 1"), (2, 64)),
    "shuffles": ("shuffle_sum", LESSON["shuffle_sum"], (2, 64)),
    "crash": ("reverse", LESSON["reverse"].replace("x[start + t]", "x[start + t + 1]"), (2, 8)),
    "broken": ("reverse", LESSON["reverse"].replace("int t =", "int <b>t</b> ="), (2, 8)),
}


@pytest.fixture(scope="module")
def explorers(server, page):
    texts = [(ROOT / "tests/teach/products.py").read_text() + "from trtkit.teach import KernelExplorer, as_plugin"]
    for name, source, shape in CELLS.values():
        texts[0] += f"\n{name}_{len(texts)} = {source!r}"
        x = f"np.arange({shape[0] * shape[1]}, dtype='f').reshape{shape}"
        texts.append(f"KernelExplorer(as_plugin({name!r}, {name}_{len(texts)}), {x})")
    texts.append("KernelExplorer(Product(slip=1000), SQUARE)")
    texts.append(f"KernelExplorer(as_plugin('reverse', {LESSON['reverse']!r}), np.float32([{LONG * 2}]))")
    lab.run_cells(page, server, texts)
    names = [*CELLS, "product", "long"]
    expect(page.locator(".trtkit-kernel")).to_have_count(len(names), timeout=300_000)
    return dict(zip(names, page.locator(".trtkit-kernel").all(), strict=True))


def cells(explorer, array):
    return explorer.locator(f'.grid[data-name="{array}"] div')


def marked(explorer, array, mark):
    script = "(all, mark) => all.flatMap((cell, n) => cell.classList.contains(mark) ? [n] : [])"
    return cells(explorer, array).evaluate_all(script, mark)


def is_in_view(element):
    """Whether it is within the part of the explorer's grids that is scrolled to."""
    return element.evaluate("""(cell) => {
        const inner = cell.getBoundingClientRect(), outer = cell.closest(".grids").getBoundingClientRect();
        return inner.top >= outer.top && inner.bottom <= outer.bottom && inner.right <= outer.right;
    }""")


def test_stepping_through_barriers_by_keyboard(page, explorers):
    tree = explorers["tree_sum"]
    tree.get_by_label("Number").press("ArrowUp")
    page.keyboard.press("Control+a")
    page.keyboard.type("3")  # in the notebook itself, a digit would make the cell a heading
    for key in ("Tab", "Tab", "ArrowDown"):
        page.keyboard.press(key)
    expect(tree.get_by_role("status")).to_have_text("Here thread 3 of block 0 reads x[0, 3]. It writes sums[3].")
    expect(cells(tree, "sums").nth(3)).to_have_text("3")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(cells(tree, "sums").nth(3)).to_have_text("38")
    assert marked(tree, "sums", "read") == [3, 35] and marked(tree, "y", "empty") == [0]
    expect(cells(tree, "y").nth(1)).to_have_text("b1")
    expect(tree.locator(".line.written")).to_contain_text("sums[t] += sums[t + half]")
    screenshots(page, tree, "kernel-steps")
    tree.get_by_label("Number").fill("")
    page.keyboard.press("Tab")
    expect(tree.get_by_label("Number")).to_have_value("3")

    for cell, said in enumerate(["later by thread 0 of block 0", "by thread 0 of block 1"]):
        cells(tree, "y").nth(cell).hover()
        expect(tree.get_by_role("status")).to_contain_text(f"y[{cell}] is written {said} on line")
    page.mouse.move(0, 0)

    tree.get_by_label("Step", exact=True).select_option("-1")
    tree.locator('.grid[data-name="x"]').press("ArrowDown")
    expect(tree.get_by_role("status")).to_contain_text("x[0, 16] = 16 is read by thread 16")
    tree.locator('.grid[data-name="y"]').press("ArrowRight")
    expect(tree.get_by_role("status")).to_contain_text("y[1] = 6112 was written by thread 0 of block 1")
    assert marked(tree, "x", "read") == list(range(64, 128))
    page.keyboard.press("Enter")
    expect(tree.get_by_label("Block")).to_have_value("1")


def test_one_click_on_a_wrong_element_follows_its_thread(page, explorers):
    wrong = explorers["wrong"]
    status, trail = wrong.get_by_role("status"), wrong.get_by_label("Loads and stores")
    assert marked(wrong, "y", "wrong") == [0, 1]
    cells(wrong, "y").nth(1).click()
    expect(status).to_have_text(re.compile(r"thread 0 of block 1 on line \d+ stores y.1. = 3040. .* should be 6112"))
    expect(wrong.locator(".line.written")).to_contain_text("y[blockIdx.x] = sums[0]")
    screenshots(page, wrong, "kernel-follow")
    steps = [text.partition(": ")[2] for text in trail.locator("option").all_inner_texts()]
    assert steps[:2] == ["load x[1, 0] = 64 (index 64)", "store sums[0] = 64"]
    assert sorted(steps[2:5]) == ["load sums[0] = 64", "load sums[32] = 96", "store sums[0] = 160"]

    page.keyboard.press("ArrowUp")
    expect(status).to_contain_text("loads sums[0] = 3040. It was stored by thread 0 of block 1")
    page.keyboard.press("Home")
    expect(wrong.locator(".line.read")).to_contain_text("row[c]")
    assert marked(wrong, "x", "read") == [64] and len(marked(wrong, "sums", "empty")) == 64


def test_a_click_fetches_the_block_of_a_long_run(page, explorers):
    product = explorers["product"]
    status, cell = product.get_by_role("status"), cells(product, "y").nth(1000)
    assert marked(product, "y", "wrong") == [1000] and is_in_view(cell)
    cell.click()
    expect(status).to_contain_text("thread 248 (threadIdx 8, 15) of block 2 on line 15 stores y[31, 8] =")
    expect(product.get_by_label("Loads and stores").locator("option")).to_have_count(71)
    screenshots(page, product, "kernel-product")
    page.keyboard.press("ArrowUp")
    expect(status).to_contain_text(re.compile(r"loads (a.15, 14.|b.14, 8.) = "))
    product.get_by_label("Block").fill("1")
    expect(status).to_contain_text("of block 1 reads")


def test_long_numbers_fit_their_cells_and_space_stays_in_the_explorer(page, explorers):
    long = explorers["long"]
    shown = ["-1e-5", "98765", "-0.12", "1e+20", "1.2e6", "-3e-20", "1e-4", "-1235"]
    assert cells(long, "x").all_inner_texts()[:8] == shown
    assert cells(long, "x").evaluate_all("(all) => all.every((cell) => cell.scrollWidth <= cell.clientWidth)")
    long.locator(".trail").evaluate("(list) => list.style.width = '200px'")
    assert long.locator(".trail option").evaluate_all("(all) => all.every((x) => x.scrollWidth <= x.clientWidth)")
    screenshots(page, long, "kernel-long")
    tree, notebook = explorers["tree_sum"], page.locator(".jp-WindowedPanel-outer")
    for part in (".source", ".grid", ".trail select"):
        tree.locator(part).first.focus()
        before = notebook.evaluate("(panel) => panel.scrollTop")
        page.keyboard.press("Space")
        page.wait_for_timeout(300)  # scrolling is smooth
        assert notebook.evaluate("(panel) => panel.scrollTop") == before


def test_picking_a_warp_and_pointing_at_an_output(page, explorers):
    transpose = explorers["transpose"]
    transpose.get_by_label("Thread or warp").select_option("warp")
    transpose.get_by_label("Number").fill("5")
    assert marked(transpose, "x", "read") == marked(transpose, "y", "written") == list(range(160, 192))
    assert marked(transpose, "tile", "read") == list(range(5, 1024, 32))
    screenshots(page, transpose, "kernel-warp")
    cells(transpose, "y").nth(2 * 32 + 7).hover()
    expect(transpose.get_by_role("status")).to_contain_text("thread 71 (threadIdx 7, 2)")
    assert marked(transpose, "x", "read") == marked(transpose, "tile", "read") == [7 * 32 + 2]
    cells(explorers["shuffles"], "y").first.hover()
    assert marked(explorers["shuffles"], "x", "earlier") == list(range(64))


def test_a_race_is_in_view_and_an_error_is_text(page, explorers):
    race = explorers["race"]
    assert is_in_view(race.locator(".race"))
    expect(race.get_by_role("alert")).to_contain_text("either may come first")
    expect(race.get_by_role("status")).to_contain_text(re.compile(r"A race on shelf\[\d+\]: thread.*and thread"))
    expect(race.locator(".race")).to_have_attribute("data-threads", "threads 7 and 8")
    screenshots(page, race, "kernel-race")
    expect(explorers["broken"].get_by_role("alert")).to_contain_text("<b>t</b>")
    screenshots(page, explorers["broken"], "kernel-error")


def test_a_crash_opens_on_its_thread(explorers):
    said = "Here thread 7 of block 1 reads nothing. It writes nothing. Then it comes to the error above."
    expect(explorers["crash"].get_by_role("status")).to_have_text(said)


def test_all_fits_in_the_pages_theme(page, explorers):
    for width in (2200, 900, 1280):
        lab.set_width(page, width)
        for name, explorer in explorers.items():
            tall = ["grids"] if name in ("race", "product") else []
            lab.assert_fits(page, explorer, in_height=width >= 1280, may_scroll=tall)
        screenshots(page, explorers["tree_sum"], f"kernel-{width}")
    lab.assert_follows_the_theme(page, explorers["race"])


def test_it_says_when_python_has_been_restarted(page, explorers):
    lab.set_width(page, 1280)
    lab.restart(page)
    lab.assert_says_restarted(page, explorers["tree_sum"].locator(".."), "kernel-restarted")
