"""Wrong answers that learners give. None may pass, and each must get the true reason."""

import re

import numpy as np
import pytest

pytest.importorskip("jupytext")

from tests.teach.solutions import solutions
from trtkit import Plugin
from trtkit.errors import InputError, Notice
from trtkit.kernel.compilers import find_nvcc
from trtkit.plugins import MaxPool
from trtkit.teach import as_plugin, exercise
from trtkit.teach.exercises.tasks import TASKS

EVERY_THREAD_LOOPS = "for (int i = 0; i < n; i++) output[i] = fmaxf(input[i], 0);"
RELU = "output[i] = fmaxf(input[i], 0);"
POOL_GUARD = "row >= height / 2 || column >= width / 2"
AFFINE = '{"gain": self.gain, "offset": self.offset}'
DET_RULE = "known(*shape[-2:]) and shape[-2:] != (3, 3)"
FIELDS = "low: float\n    high: float"
COUNT = "a count that is not the output's size"
ORDER = "arguments in the wrong order"
BARRIER = "a barrier that only some threads reach"
IN_A_BRANCH = ["tops[warp] = top;\n    __syncthreads();", "tops[warp] = top;\n    if (t < 16) __syncthreads();"]
UNSHARED = "one thread does the work of many"

WRONG = [
    ("leaky_launch", ["threads=n", "threads=1024"], "outputs never written", "Leaky(slope=0.25)"),
    ("leaky_launch", ["threads=n", "threads=50_000"], "outputs never written", "were never written"),
    ("leaky_launch", ["threads=n", "grid=tensor_out.shape[0]"], "outputs never written", "[2, 5500]"),
    ("leaky_launch", ["threads=n", "threads=10**7"], "a launch of a fixed size", "output's size"),
    ("leaky_launch", ['"leaky", self.slope', '"leaky", 0.25'], "wrong for another value of `slope`", "literal"),
    ("det_plugin", ["threads=count", "threads=1024"], "outputs never written", "of 1100 outputs"),
    ("det_plugin", [DET_RULE, "shape[1:] != (3, 3)"], "a shape rule that refuses too much", "(2, 150, 3, 3)"),
    ("det_plugin", [DET_RULE, "shape[-1] != 3"], "a shape rule that accepts too much", "(5, 2, 3)"),
    ("affine_fields", [AFFINE, '{"gain": 3.0, "offset": -2.0}'], "a field serialized wrongly", "-0.625"),
    ("affine_fields", ['"gain": self.gain', '"gain": int(self.gain)'], "a field serialized wrongly", "`gain`"),
    ("clip_fields", [FIELDS, "lo: float\n    hi: float"], "a missing field", "`low: float` and `high: float`"),
    ("clip_fields", [FIELDS, "lo = 0.0\n    hi = 1.0"], "a missing field", "has `lo`, `hi`"),
    ("clip_fields", [FIELDS, "low = 0.0\n    high = 1.0"], "a field not serialized", "`low: float`"),
    ("clip_fields", [FIELDS, "low: int\n    high: int"], "a field of the wrong type", "`low: float`"),
    ("clip_fields", [FIELDS, "low = float\n    high = float"], "a field not serialized", "`low: float`"),
    ("clip_fields", [FIELDS, "def __init__(self, low):\n        self.low = low"], "a field not serialized", "`low"),
    ("thin_plugin", ["step: int", "# TODO: your code here"], "a missing field", "`step: int`"),
    ("crop_shape", ["# BEGIN SOLUTION", "raise NotImplementedError"], "code that never runs", "Delete the line"),
    ("relu", [RELU, "// TODO: your code here\n    float y = input[i];"], "outputs never written", "written"),
    ("relu", [RELU, EVERY_THREAD_LOOPS], UNSHARED, "one thread wrote 256 of the 256 outputs"),
    ("relu", [RELU, f"if (i == 0) {EVERY_THREAD_LOOPS}"], UNSHARED, "the launch is the loop"),
    ("relu", ["    if (i >= n) return;\n", ""], "a missing bounds guard", "thread (8, 0, 0)"),
    ("quantize", ["/ scale", "/ 0.07f"], "wrong values", "[301]"),
    ("quantize", ["rintf", "roundf"], "ties rounded away from zero", "rintf(x[i] / scale)"),
    ("roll", ["i - shift", "i + shift"], "wrong values", "(float32[8], float32[8], 8, 3)"),
    ("row_max", ["row >= height", "row >= height || lane >= width"], None, "-INFINITY for a maximum"),
    ("blur", ["__syncthreads();", ""], "a race between threads", "Put __syncthreads() between the two"),
    ("gate_pattern", ["x * slope", "x * 1.702"], "a wrong pattern", "gives `slope` no value"),
    ("row_mean", ["blockIdx.x * blockDim.x + ", ""], "outputs never written", "[300, 3]"),
    ("thin_plugin", ["(shape[-1] + self.step - 1)", "shape[-1]"], "a wrong shape rule", "(3, 3)"),
    ("thin_plugin", ["column * step", "column * 2"], "wrong for another value of `step`", "Thin(step=3)"),
    ("thin_plugin", [":: self.step", "::2"], "a wrong reference", "Thin(step=3)"),
    ("save_engine", [".save(path)", ""], "nothing saved", "no file"),
    ("gate_pattern", ["op.Sigmoid(x * slope)", "op.Sigmoid(x)"], None, "Gate"),
    ("gate_pattern", ["    @pattern\n", ""], "no pattern", "@pattern"),
    ("roll", ["(i - shift) % n;\n    if (from < 0) from += n;", "(i - shift + n) % n;"], None, "[300]"),
    ("warp", ["(int)floorf(row)", "(int)row"], "wrong values", "should be"),
    ("best_speedup", ["max(1, before / after)", "before / after"], "a wrong result", "not 1.0"),
    ("workspace", ["(end + 255) // 256 * 256", "(end // 256 + 1) * 256"], "a wrong result", "(0, 256)"),
    # Mistakes that look like others.
    ("pool", [POOL_GUARD, "row >= width / 2 || column >= height / 2"], "height and width swapped", POOL_GUARD),
    ("relu", ["fmaxf(input[i], 0)", "fminf(input[i], 0)"], "wrong values", "The input there is"),
    ("quantize", ["-128)", "0)"], "wrong values", "The input there is"),
    ("relu", ["threadIdx.x;", "threadIdx.x // 1 element each"], "the kernel does not compile", "expected"),
    ("leaky_launch", ["tensor_in, tensor_out, n,", "tensor_out, tensor_in, n,"], ORDER, "`input` and `output`"),
    ("thin_plugin", ["tensor_out, n,", "tensor_out, tensor_in.size,"], COUNT, "passes 16 as `n`"),
    ("flip", ["row * width", "row * height"], "height and width swapped", "= input[row * width + width - 1"),
    ("flip", ["row * width", "row * height", "- 1 -", "- 2 -"], "an index out of bounds", "line 6"),
    ("flip", ["output[row * width + column] =", "output[column] +="], None, "Give each element to one thread."),
    ("leaky_launch", ["tensor_out, n,", "tensor_out, 1000,"], COUNT, "passes 1000 as `n`, and the output has 16"),
    ("leaky_launch", ["tensor_out, n,", "tensor_out, n + 1,"], COUNT, "passes 17 as `n`"),
    ("leaky_launch", ["tensor_out.size", "16"], COUNT, "passes 16 as `n`, and the output has 15"),
    ("relu", ["+ threadIdx.x", "- threadIdx.x", "i >= n", "false"], "an index out of bounds", "element -1"),
    ("thin_plugin", ["i / new_width, ", "i // new_width;\nint "], "Python's // in C++", "`int row = i // new_width;`"),
    ("flip", ["input[row * width +", "input[row,"], "NumPy indexing in C++", "`input[row, width - 1 - column]`"),
    ("row_max", ["-INFINITY", "0"], "a maximum started at zero", "float top = -INFINITY;"),
    ("row_max", ["= top;", "= fmaxf(top, 0);"], "wrong values", "thread (0, 1, 0) of block (0, 0, 0), on line 10"),
    ("row_softmax", IN_A_BRANCH, BARRIER, "if (t < 16) __syncthreads();"),
    ("blur", ["__syncthreads();", "__syncthreads;"], "the kernel does not compile", "Write `__syncthreads();`"),
    ("blur", ["i < n ? x[i] : 0", "x[i]"], "an index out of bounds", "guard the access, not the thread"),
    (
        "linear",
        ["w[(left + y) * k", "w[y * k"],
        "wrong values",
        "rows [0-4] and columns [32-69].\nThey come from 2 of 3",
    ),
    ("product6", ["fill_fragment(sums[r][s], 0)", ""], "wrong values", "a fragment that was never set"),
    ("gate_pattern", ["return ", ""], None, "returns nothing"),
    ("softmax", ["return ", "return np.nan * "], "a wrong result", "nan"),
    (
        "relu",
        [RELU, "__shared__ float kept[256];\n    output[i] = fmaxf(kept[threadIdx.x], 0);"],
        "shared memory read before it is written",
        "`kept`",
    ),
]


@pytest.mark.filterwarnings("ignore:Clip.* is not a field")
@pytest.mark.parametrize(("name", "changes", "mistake", "words"), WRONG)
def test_a_wrong_answer_gets_its_reason(name, changes, mistake, words, tmp_path):
    solution = solutions()[name]
    verdict = solution.check(solution.changed(*changes), tmp_path)
    assert verdict.status == "Not yet" and words in verdict.message, verdict
    assert mistake in (None, verdict.mistake), verdict
    assert "raise tolerance=" not in verdict.message
    assert name != "flip" or not re.search("atomic|__sync", verdict.message)


@pytest.mark.parametrize(
    ("name", "changes", "shown"),
    [
        ("relu", ["fmaxf", "fminf"], "differs from the reference in 8 of 8"),
        ("leaky_launch", ["tensor_out, n,", "tensor_out, n + 1,"], "thread (16, 0, 0)"),
        ("blur", ["__syncthreads();", ""], "data race"),
    ],
)
def test_the_line_that_a_verdict_gives_opens_the_explorer_on_its_case(name, changes, shown, tmp_path):
    pytest.importorskip("anywidget")
    solution = solutions()[name]
    verdict = solution.check(solution.changed(*changes), tmp_path)
    (line,) = [line for line in verdict.message.splitlines() if "KernelExplorer" in line]
    statement, _, expression = line.partition("; ")  # a notebook shows the last expression
    cell = {}
    exec(statement, cell)
    page = eval(expression, cell).page
    assert page["scene"]["accesses"] and shown in "".join(page["errors"] + page["notes"])
    assert solution.check(solution.cell, tmp_path)
    with pytest.raises(InputError, match="has passed since"):
        exec(line, {})


def test_a_python_answer_is_shown_in_the_learners_own_terms():
    assert "in <lambda>: assert" in exercise("softmax", lambda x: np.clip(x, 0, [1] * 9)).message
    assert "gave (9, 8), not (6, 7)" in exercise("top_two", lambda p: tuple(np.int64([9, 8]))).message


@pytest.mark.skipif(not find_nvcc(), reason="needs nvcc")
def test_a_fragment_that_no_gpu_has_is_not_blamed_on_the_emulator(tmp_path):
    solution = solutions()["product6"]
    verdict = solution.check(solution.changed("accumulator, 16, 16", "accumulator, 16, (15)"), tmp_path)
    assert verdict.mistake == "the kernel does not compile", verdict


def test_a_field_that_is_declared_wrongly_says_how_to_write_it():
    class Whole(Plugin):
        low: int
        source, launch, reference = MaxPool.source, MaxPool.launch, MaxPool.reference

    with pytest.raises(InputError, match="write `low: float`"):
        Whole(low=-1.5)
    with pytest.warns(Notice, match="write `low: float`"):
        type("Assigned", (Plugin,), {"low": float})


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("relu", ["if (i >= n) return;", "for (; i < n; i += gridDim.x * blockDim.x)"]),
        ("relu", ["fmaxf(input[i], 0)", "input[i] * (input[i] > 0)"]),
        ("quantize", ["/ scale", "* (1 / scale)"]),
        ("det_plugin", [DET_RULE, "shape[-2:] != (3, 3)"]),
        ("thin_plugin", ["if (i >= n) return;", "for (; i < n; i += 512) {", '}"""', '}}"""', "threads=n", "grid=2"]),
    ],
)
def test_another_right_answer_passes(name, changes, tmp_path):
    solution = solutions()[name]
    verdict = solution.check(solution.changed(*changes), tmp_path)
    assert verdict.passed, verdict


def test_a_kernel_with_two_inputs_becomes_a_plugin_too(tmp_path):
    warp = solutions()["warp"]
    plugin, inputs = as_plugin("warp", warp.answer(warp.cell, tmp_path)), TASKS["warp"].examples[0]
    assert np.allclose(plugin(*inputs), inputs[0])  # that map changes nothing


def test_a_kernel_and_a_reference_that_agree_on_a_wrong_answer(tmp_path):
    thin = solutions()["thin_plugin"]
    cell = thin.changed(
        "= input[row * width + column * step]", "= fminf(input[row * width + column * step], 50)",
        "array[..., :: self.step]", "np.minimum(array[..., :: self.step], 50)",
    )  # fmt: skip
    assert thin.check(cell, tmp_path).mistake == "wrong for large values"


@pytest.mark.parametrize("result", ["fmaxf(input[i], 0)", "input[i]"])
def test_printf_is_shown_whether_it_passes_or_not(result, tmp_path):
    relu = solutions()["relu"]
    cell = relu.changed(RELU, f'printf("<thread %d>\\n", i);\n    output[i] = {result};')
    verdict = relu.check(cell, tmp_path)
    assert "<thread 7>" in verdict.message and "&lt;thread 7&gt;" in verdict._repr_html_()


@pytest.mark.parametrize("name", ["relu", "softmax", "clip_fields", "gate_pattern"])
def test_an_answer_of_the_wrong_kind_is_named(name):
    verdict = exercise(name, 3)
    assert verdict.status == "Not yet" and verdict.message.startswith("Pass the")


@pytest.mark.parametrize(("result", "passes"), [("fmaxf(input[i], 0)", True), ("input[i]", False)])
def test_a_verdict_shows_the_input_behind_its_arrays(result, passes, tmp_path):
    relu = solutions()["relu"]
    verdict = relu.check(relu.changed("fmaxf(input[i], 0)", result), tmp_path)
    assert verdict.passed == passes and verdict.given.min() < 0
    assert np.array_equal(np.maximum(verdict.given, 0), verdict.arrays[0])
    assert 'alt="Input, expected output' in verdict._repr_html_()
