"""Two ways to hold a result against the one that was expected."""

import math

import numpy as np

# Floats may differ by rounding, as sums in another order do. Other types must be equal.
TOLERANCES = {"float64": 1e-9, "float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}
NETWORK_TOLERANCE = 0.02  # float16 and TF32 layers stay well below it, a wrong kernel far above


def mismatch(actual: np.ndarray, expected: np.ndarray) -> str | None:
    """For one operation: the element that is furthest off, in words, or None if all agree."""
    if actual.shape != expected.shape:
        return f"has shape {actual.shape}, not {expected.shape}"
    tolerance = TOLERANCES.get(actual.dtype.name)
    if tolerance is None:
        wrong = actual != expected
    else:
        with np.errstate(over="ignore"):
            expected = expected.astype(actual.dtype).astype(float)
        actual = actual.astype(float)
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0) or 1
        wrong = ~np.isclose(actual, expected, tolerance, tolerance * scale, equal_nan=True)
    if not wrong.any():
        return None
    with np.errstate(invalid="ignore"):
        gaps = np.nan_to_num(np.abs(actual.astype(float) - expected), nan=np.inf)
    at = np.unravel_index(np.where(wrong, gaps, -1).argmax(), wrong.shape)
    return f"is {actual[at]:g} at {list(map(int, at))}, not {expected[at]:g}"


def relative_difference(got: np.ndarray, wanted: np.ndarray) -> float:
    """For a whole network: the norm of the difference, over that of `wanted`.

    It is infinite for another shape, other NaNs or infinities, or indices that are not equal.
    """
    if got.shape != wanted.shape:
        return math.inf
    if wanted.dtype.kind in "iu" and wanted.itemsize > 1:  # 8-bit values are quantized floats
        return 0.0 if np.array_equal(got, wanted) else math.inf
    got = np.asarray(got, np.float64)
    wanted = np.asarray(wanted, np.float64)
    finite = np.isfinite(wanted)
    if not np.array_equal(got[~finite], wanted[~finite], equal_nan=True):
        return math.inf
    gap = float(np.linalg.norm(got[finite] - wanted[finite]))
    return gap / max(float(np.linalg.norm(wanted[finite])), 1e-6) if gap == gap else math.inf
