"""The kernel explorer's Python side: its scene, its errors and its stills."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from tests.checking.profiled import lesson_sources, specimen
from tests.teach.products import SQUARE, Product
from trtkit.errors import InputError
from trtkit.plugins import MaxPool
from trtkit.teach import KernelExplorer, as_plugin, exercise
from trtkit.teach.widgets.kernel import kernel_still

LESSON = lesson_sources("10_*")
ROWS = np.arange(16, dtype=np.float32).reshape(2, 8)


def explore(body):
    case = specimen("own", {"own": body})
    return KernelExplorer(case.plugin, case.x)


def stored_in(scene, name):
    return [each.stored for each in scene.accesses if scene.grids[each.grid].name == name and each.stored]


def test_the_scene_has_the_values_that_the_kernel_stored():
    explorer = KernelExplorer(as_plugin("reverse", LESSON["reverse"]), ROWS)
    scene = explorer.scene
    assert [(grid.name, grid.role) for grid in scene.grids] == [("x", "input"), ("shelf", "shared"), ("y", "output")]
    assert stored_in(scene, "shelf") == [f"{value:g}" for value in ROWS.ravel()]
    assert stored_in(scene, "y") == [f"{value:g}" for value in ROWS[:, ::-1].ravel()]
    assert not explorer.errors and not scene.race
    assert explorer.still(3, block=1, barriers=1).description.startswith("Thread 3 of block 1, after barrier 1")


def test_shared_arrays_keep_their_shape_and_type_and_wide_stores_fill_several_cells():
    scene = explore(
        "__shared__ int s[2][33]; if (t == 0) { s[1][2] = -7; atomicAdd(&s[1][2], 3); "
        "*(float4*)y = make_float4(1, 2, 3, 4); }"
    ).scene
    assert scene.grids[0].shape == (2, 33)
    assert stored_in(scene, "s") == ["-7", "-4"] and stored_in(scene, "y") == ["1", "2", "3", "4"]


def test_a_race_is_two_threads_on_one_cell():
    explorer = KernelExplorer(as_plugin("reverse", LESSON["reverse"].replace("__syncthreads();", "")), ROWS)
    write, read = (explorer.scene.accesses[number] for number in explorer.scene.race)
    assert (read.grid, read.cell) == (write.grid, write.cell)
    assert read.thread + write.thread == 7 and read.stored is None and write.stored
    assert stored_in(explorer.scene, "y")[0] == "uninit"
    assert "either may come first" in explorer.errors[0] and "A race" in explorer.still().description


def test_a_crash_keeps_what_happened_before_it():
    explorer = explore("y[t * 100] = 1;")
    assert "out of bounds" in explorer.errors[0] and stored_in(explorer.scene, "y") == ["1"] * 21
    assert explorer.scene.stopped == (0, 0, 21)


def test_a_failed_verdict_opens_on_its_own_case_with_the_wrong_elements():
    head = "__global__ void relu(const float* x, float* y, int n) { int i = blockIdx.x * blockDim.x + threadIdx.x;"
    verdict = exercise("relu", head + " if (i < n) y[i] = fabsf(x[i]); }")
    x, y = KernelExplorer(verdict).scene.grids
    assert y.expected == ["0" if value < 0 else None for value in verdict.given.ravel()] and "0" in y.expected
    assert len(x.values) == verdict.given.size
    with pytest.raises(InputError, match="no wrong element to follow"):
        KernelExplorer(exercise("top_two", lambda p: p[:2]))


def test_a_long_run_is_shown_a_block_at_a_time():
    explorer = KernelExplorer(Product(slip=1000), SQUARE)
    assert explorer.scene.only == (0, 0) and not explorer.errors
    right = (SQUARE @ SQUARE).ravel()
    assert [(cell, value) for cell, value in enumerate(explorer.scene.grids[-1].expected) if value] == [
        (1000, f"{right[1000]:g}")
    ]
    for block, scene in [(0, explorer.scene), (3, explorer._scene_with((0, 3)))]:
        own = [each for each in scene.accesses if each.block == block]
        assert len(own) == 256 * (2 * (4 + 32) + 1) and len(scene.accesses) == len(own) + 3 * 256
        assert len(stored_in(scene, "y")) == 1024
    assert explorer.still(17, block=3).description.startswith("Thread 17 of block 3")


def test_a_race_in_a_long_run_is_in_the_block_that_it_opens_on():
    class Racing(Product):
        source = Product.source.text.replace("y[row * n + column]", "y[row * n + column - (row * n + column == slip)]")

    scene = KernelExplorer(Racing(slip=31 * 32 + 16), SQUARE).scene
    assert scene.only == (0, 2) and [scene.accesses[number].block for number in scene.race] == [2, 3]


def test_a_still_names_other_blocks_and_overprints_nothing(monkeypatch):
    monkeypatch.setattr(kernel_still, "picture", lambda figure, _: figure)
    x = np.float32([[-1.23456e-5, 98765.4, -0.123456, 1e20] * 4] * 2)
    figure = KernelExplorer(as_plugin("reverse", LESSON["reverse"]), x).still(barriers=0)
    texts = [each for each in figure.axes[0].texts if each.get_text()]
    words = [each.get_text() for each in texts]
    assert words.count("b1") == 16 and words.count("-1.23e-05") == 12
    boxes = [each.get_window_extent(FigureCanvasAgg(figure).get_renderer()) for each in texts]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_what_cannot_be_drawn_says_why():
    broken = explore("y[t] = nothing;")
    assert broken.scene is None and "nothing" in broken.errors[0]
    with pytest.raises(InputError, match="no access to draw"):
        broken.still()
    with pytest.raises(InputError, match="no access by warp 9"):
        explore("y[t * 100] = 1;").still(warp=9)
    with pytest.raises(InputError, match="smaller input"):
        KernelExplorer(MaxPool(), np.ones((1, 1, 200, 200), np.float32))
    assert "One block makes 262,144 accesses" in explore("for (int k = 0; k < n; k++) y[t] = x[k];").errors[0]
    assert "a loop that never ends" in explore("while (x[t]) y[t] = 1;").errors[0]
    with pytest.raises(InputError, match="The course has no kernel 'sort'"):
        as_plugin("sort", LESSON["reverse"])
