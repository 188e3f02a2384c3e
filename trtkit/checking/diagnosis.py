"""From what went wrong to the mistake that most likely caused it. None means that all is well."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trtkit.checking.verdict import Verdict, not_yet
from trtkit.kernel import Source
from trtkit.kernel.emulator.guarded import Outcome
from trtkit.plugin import Plugin

SWAPPED = "height and width swapped"
UNWRITTEN = "outputs never written"


@dataclass(frozen=True)
class Case:
    inputs: list[np.ndarray]
    expected: list[np.ndarray]

    @property
    def is_square(self) -> bool:
        return self.inputs[0].ndim > 1 and self.inputs[0].shape[-1] == self.inputs[0].shape[-2]

    def __str__(self) -> str:
        return "input " + " and ".join(f"{x.dtype}{list(x.shape)}" for x in self.inputs)


def close(expected: np.ndarray, actual: np.ndarray) -> bool:
    """Floats may differ by rounding, as sums in another order do. Integers must be equal."""
    tolerance = {"float16": 4e-3, "float32": 1e-4}.get(actual.dtype.name, 0)
    with np.errstate(over="ignore"):
        expected = expected.astype(actual.dtype if tolerance else expected.dtype).astype(float)
    scale = (
        np.abs(expected[np.isfinite(expected)]).max(initial=0) or 1
    )  # so that tiny outputs are judged too
    return np.allclose(actual.astype(float), expected, tolerance, tolerance * scale, equal_nan=True)


def fields(plugin: Plugin) -> Verdict | None:
    stored = plugin.stored_fields()
    for name, field in plugin.fields.items():
        if name not in stored:
            fix = "A loaded engine would not have your value. Return it from fields_to_serialize."
            return not_yet("a field not serialized", f"{plugin} does not store `{name}`. {fix}")
        if stored[name].tobytes() != field.encode(getattr(plugin, name)).tobytes():
            return not_yet(
                "a field serialized wrongly", f"{plugin} stores `{name}` as {stored[name]}."
            )
    return None


def rules(plugin: Plugin, case: Case) -> Verdict | None:
    shapes = plugin.infer_shapes([x.shape for x in case.inputs])
    if len(shapes) != len(case.expected):
        return not_yet(
            "a wrong number of outputs",
            f"The reference gives {len(case.expected)}. Set num_outputs.",
        )
    for shape, expected in zip(shapes, case.expected, strict=True):
        if shape != expected.shape:
            return wrong_shape(expected.shape, shape, str(case))
    return None


def wrong_shape(expected: tuple[int, ...], actual: tuple[int, ...], given: str) -> Verdict:
    if not all(isinstance(size, int | np.integer) for size in actual):
        return not_yet(
            "sizes that are not whole numbers",
            f"For {given} the rule gives {actual}. Divide with //.",
        )
    swapped = actual == (*expected[:-2], *expected[:-3:-1])
    return not_yet(
        SWAPPED if swapped else "a wrong shape rule",
        f"For {given} the rule gives {actual}, not {expected}.",
    )


def outcomes(runs: Sequence[tuple[Case, Outcome]]) -> Verdict | None:
    failed = [(case, outcome) for case, outcome in runs if not _is_right(case, outcome)]
    if not failed:
        return None
    case, outcome = failed[0]
    # Squares are right, even one as large as an input that fails, so size alone is not the cause.
    squares = [each.inputs[0].size for each, _ in runs if each.is_square]
    only_oblong = max(squares, default=0) >= case.inputs[0].size and not any(
        each.is_square for each, _ in failed
    )
    hint = " Square inputs are right. A step down one row is `width` elements, not `height`."
    if fault := outcome.fault:
        text = f"{fault.text} This was with {case}."
        if fault.spare_thread:
            fix = (
                "Blocks are whole, so some threads have no output, and this is one. Add a guard to make them return, "
                "or correct it: the last index is size - 1, so use >= against the output's size, on every axis."
            )
            return not_yet("a missing bounds guard", f"{text} {fix}")
        if fault.out_of_bounds and only_oblong:
            return not_yet(SWAPPED, text + hint)
        return not_yet(
            "an index out of bounds" if fault.out_of_bounds else "the kernel did not finish", text
        )

    for expected, actual, unwritten in zip(
        case.expected, outcome.outputs, outcome.unwritten, strict=True
    ):
        if unwritten.any():
            text = f"With {case}, {unwritten.sum()} of {unwritten.size} outputs were never written."
            arrays = (expected, np.where(unwritten, np.nan, actual))
            if only_oblong:
                return not_yet(SWAPPED, text + hint, arrays)
            return not_yet(
                UNWRITTEN,
                f"{text} Check that there is a thread for each, and that it stores.",
                arrays,
            )
    expected, actual, text = _first_difference(case, outcome)
    arrays = (expected, actual)
    if outcome.depends_on_old_output:
        return not_yet(
            "an output read before it is written",
            f"{text} Outputs start as junk, not zero.",
            arrays,
        )
    if all(_is_clamped(case, outcome) for case, outcome in failed):
        fix = "Wherever the answer is negative, you have 0. Start from the window's first value."
        return not_yet("a maximum started at zero", f"{text} {fix}", arrays)
    failing, tried = ({each.inputs[0].dtype.name for each, _ in some} for some in (failed, runs))
    if failing == {"float16"} and "float32" in tried:
        return not_yet(
            "precision lost in a narrow type",
            f"{text} Other types are right. Do sums in float.",
            arrays,
        )
    if only_oblong:
        return not_yet(SWAPPED, text + hint, arrays)
    return not_yet("wrong values", text, arrays)


def python_habits(source: Source, verdict: Verdict) -> Verdict:
    """Two things that a NumPy user writes, which mean something else in C++."""
    if found := re.search(r"\w\[[^\[\]()<]*,[^\[\]()]*\]", source.code):
        fix = "C++ ignores all before the comma. Use one index, such as row * width + column."
        return not_yet(
            "NumPy indexing in C++", f"`{found[0]}`: {fix}\n{verdict.message}", verdict.arrays
        )
    if "compile" in verdict.headline and (found := re.search(r"[\w)] ?// ?[\d(].*", source.text)):
        fix = "In C++, // starts a comment. Dividing ints with / already rounds."
        return not_yet("Python's // in C++", f"`{found[0]}`: {fix}\n{verdict.message}")
    return verdict


def race(case: Case, outcome: Outcome) -> Verdict:
    expected, actual, text = _first_difference(case, outcome)
    why = "It is right when threads take turns on the CPU, but not on the GPU. Is a __syncthreads() missing?"
    return not_yet("a race between threads", f"{text} {why}", (expected, actual))


def _is_right(case: Case, outcome: Outcome) -> bool:
    if outcome.fault or any(mask.any() for mask in outcome.unwritten):
        return False
    return not outcome.depends_on_old_output and all(map(close, case.expected, outcome.outputs))


def _is_clamped(case: Case, outcome: Outcome) -> bool:
    return not outcome.fault and all(
        map(close, (np.maximum(y, 0) for y in case.expected), outcome.outputs)
    )


def _first_difference(case: Case, outcome: Outcome) -> tuple[np.ndarray, np.ndarray, str]:
    pairs = list(zip(case.expected, outcome.outputs, strict=True))
    expected, actual = next((pair for pair in pairs if not close(*pair)), pairs[0])
    gaps = np.nan_to_num(np.abs(actual.astype(float) - expected), nan=np.inf)
    at = tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape)))
    return (
        expected,
        actual,
        f"With {case}, output {list(at)} is {actual[at]:g} and should be {expected[at]:g}.",
    )
