"""When is a kernel's output right?"""

import numpy as np

from trtkit.checking.cases import Case
from trtkit.checking.values import is_float

TOLERANCES = {"float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}


def differences(expected: np.ndarray, actual: np.ndarray, slack: float = 0) -> np.ndarray:
    """A mask of the wrong elements. Integers must be equal, and floats may differ by rounding.

    The tolerance is relative to the largest output, because a sum in another order may lose a
    small result's digits. `slack` is added to it.
    """
    if not is_float(actual.dtype):
        stored = actual.view(np.uint8) if actual.dtype == np.bool_ else actual
        return np.asarray(stored != expected)
    tolerance = TOLERANCES.get(actual.dtype.name, TOLERANCES["float32"])
    with np.errstate(all="ignore"):
        wanted = expected.astype(actual.dtype).astype(np.float64)
        allowed = tolerance * (_largest(wanted) or 1) + slack
        got = actual.astype(np.float64)
        return np.asarray(~np.isclose(got, wanted, tolerance, allowed, equal_nan=True))


def close(expected: np.ndarray, actual: np.ndarray) -> bool:
    """Whether the two have one shape, and no element is wrong."""
    return expected.shape == actual.shape and not differences(expected, actual).any()


def wrong_elements(case: Case, position: int, actual: np.ndarray) -> np.ndarray:
    """A mask of the elements of that output which the reference can show to be wrong."""
    expected = case.answer.outputs[position]
    wrong = differences(expected, actual, case.values.slack)
    if case.values.is_ordinary or not wrong.any():
        return wrong
    # With extreme values, it may be the reference that overflowed or lost its digits.
    if reference_overflows(case):
        return np.zeros_like(wrong)
    exact = case.exact_answer.outputs[position]
    with np.errstate(all="ignore"):
        if not is_float(actual.dtype):
            return wrong & (exact == expected) & (expected.astype(actual.dtype) == expected)
        doubt = 4 * _largest(exact.astype(np.float64) - expected.astype(np.float64))
        is_finite = np.isfinite(expected.astype(actual.dtype))
    return differences(expected, actual, case.values.slack + doubt) & is_finite


def reference_overflows(case: Case) -> bool:
    """Whether an overflow reached the reference's outputs, so that they prove nothing."""
    return case.answer.overflowed and not all(np.isfinite(y).all() for y in case.answer.outputs)


def _largest(values: np.ndarray) -> float:
    values = np.asarray(values)
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))
