"""The kernel explorer in real JupyterLab."""

import re

from tests.checking.profiled import lesson_sources
from tests.teach import lab
from tests.teach.lab import expect, screenshots

pytestmark = lab.IN_BROWSER
LESSON = lesson_sources("1[01]_*")
CELLS = {
    "tree_sum": ("tree_sum", LESSON["tree_sum"], (2, 64)),
    "transpose": ("transpose2", LESSON["transpose2"], (32, 32)),
    "race": ("reverse", re.sub(r".*__syncthreads.*\n", "", LESSON["reverse"]), (2, 8)),
    "shuffles": ("shuffle_sum", LESSON["shuffle_sum"], (2, 64)),
    "broken": ("reverse", LESSON["reverse"].replace("int t =", "int <b>t</b> ="), (2, 8)),
}


def open_explorers(server, page):
    texts = ["import numpy as np\nfrom trtkit.teach import KernelExplorer, as_plugin"]
    for name, source, shape in CELLS.values():
        texts[0] += f"\n{name}_{len(texts)} = {source!r}"
        x = f"np.arange({shape[0] * shape[1]}, dtype='f').reshape{shape}"
        texts.append(f"KernelExplorer(as_plugin({name!r}, {name}_{len(texts)}), {x})")
    lab.run_cells(page, server, texts)
    expect(page.locator(".trtkit-kernel")).to_have_count(len(CELLS), timeout=180_000)
    return {name: page.locator(".trtkit-kernel").nth(number) for number, name in enumerate(CELLS)}


def cells(explorer, array):
    return explorer.locator(f'.grid[data-name="{array}"] div')


def marked(explorer, array, mark):
    script = "(all, mark) => all.flatMap((cell, n) => cell.classList.contains(mark) ? [n] : [])"
    return cells(explorer, array).evaluate_all(script, mark)


def step_through_barriers_by_keyboard(page, tree):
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
    assert marked(tree, "sums", "read") == [3, 35] and marked(tree, "y", "empty") == [0, 1]
    expect(tree.locator(".line.written")).to_contain_text("sums[t] += sums[t + half]")
    screenshots(page, tree, "kernel-steps")
    tree.get_by_label("Number").fill("")
    page.keyboard.press("Tab")
    expect(tree.get_by_label("Number")).to_have_value("3")

    tree.get_by_label("Step", exact=True).select_option("-1")
    tree.locator('.grid[data-name="x"]').press("ArrowDown")
    expect(tree.get_by_role("status")).to_contain_text("x[0, 16] = 16 is read by thread 16")
    tree.locator('.grid[data-name="y"]').press("ArrowRight")
    expect(tree.get_by_role("status")).to_contain_text("y[1] = 6112 was written by thread 0 of block 1")
    assert marked(tree, "x", "read") == list(range(64, 128))
    page.keyboard.press("Enter")
    expect(tree.get_by_label("Block")).to_have_value("1")


def pick_a_warp_and_point_at_an_output(page, transpose):
    transpose.get_by_label("Thread or warp").select_option("warp")
    transpose.get_by_label("Number").fill("5")
    assert marked(transpose, "x", "read") == marked(transpose, "y", "written") == list(range(160, 192))
    assert marked(transpose, "tile", "read") == list(range(5, 1024, 32))
    screenshots(page, transpose, "kernel-warp")
    cells(transpose, "y").nth(2 * 32 + 7).hover()
    expect(transpose.get_by_role("status")).to_contain_text("thread 71 (threadIdx 7, 2)")
    assert marked(transpose, "x", "read") == marked(transpose, "tile", "read") == [7 * 32 + 2]


def test_the_kernel_explorer(server, page):
    explorers = open_explorers(server, page)
    step_through_barriers_by_keyboard(page, explorers["tree_sum"])
    pick_a_warp_and_point_at_an_output(page, explorers["transpose"])

    cells(explorers["shuffles"], "y").first.hover()
    assert marked(explorers["shuffles"], "x", "earlier") == list(range(64))

    race = explorers["race"]
    expect(race.get_by_role("alert")).to_contain_text("either may come first")
    expect(race.get_by_role("status")).to_contain_text(re.compile(r"A race on shelf\[\d\]: thread.*and thread"))
    expect(race.locator(".race")).to_have_attribute("data-threads", "threads 3 and 4")
    screenshots(page, race, "kernel-race")
    expect(explorers["broken"].get_by_role("alert")).to_contain_text("<b>t</b>")
    screenshots(page, explorers["broken"], "kernel-error")

    for width in (2200, 900, 1280):
        lab.set_width(page, width)
        for explorer in explorers.values():
            lab.assert_fits(page, explorer, in_height=width >= 1280)
        screenshots(page, explorers["tree_sum"], f"kernel-{width}")
    lab.assert_follows_the_theme(page, race)
