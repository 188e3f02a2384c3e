"""The values that `check` fills its inputs with."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from ml_dtypes import bfloat16

NARROW_FLOATS = (np.dtype(np.float16), np.dtype(bfloat16))
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Values:
    """One kind of values.

    name: an adjective for them.
    advice: what to look for if a kernel fails on these alone. Ordinary values have none.
    slack: an error that is allowed however small the outputs are.
    """

    name: str
    draw: Callable[[np.random.Generator, Shape], np.ndarray]
    advice: str | None = None
    slack: float = 0

    @property
    def is_ordinary(self) -> bool:
        """Whether a reference is sure to cope with them."""
        return self.advice is None


def is_float(dtype: np.dtype) -> bool:
    """Whether it is a floating-point type. NumPy does not count bfloat16 as one."""
    return dtype.kind == "f" or dtype in NARROW_FLOATS


def _whole(low: int, high: int, step: float = 1) -> Callable[..., np.ndarray]:
    return lambda random, shape: random.integers(low, high, shape, endpoint=True) * step


def _between(low: float, high: float) -> Callable[..., np.ndarray]:
    return lambda random, shape: random.uniform(low, high, shape)


_OVERFLOW = (
    "Look for a step that overflows, such as expf before the maximum is subtracted, and for a "
    "type that is too narrow."
)
_START = "Start a maximum from the first value or from -INFINITY, never from a guess."
_THRESHOLD = "Look for a threshold or a constant that is slightly off, and for a narrower type."

# Quarters are easy to read, and exact in every float type.
_QUARTERS = [Values("mixed", _whole(-39, 39, 0.25)), Values("negative", _whole(-39, -1, 0.25))]
_SMALL = Values("small", _between(-1, 1), _THRESHOLD)
_LARGE = Values("large", _between(-200, 200), _OVERFLOW)
_HUGE = Values("huge", _between(-2e5, 2e5), _OVERFLOW)
# expf(x) - 1 is a fair way to write a kernel, though it loses digits near 0.
_TINY = Values("tiny", _between(-1e-3, 1e-3), _THRESHOLD, slack=1e-6)
_WHOLE = [Values("mixed", _whole(-39, 39)), Values("negative", _whole(-39, -1))]
_BEYOND_FLOAT = [
    Values("large", _whole(-(2**25), 2**25), _OVERFLOW),
    Values("far negative", _whole(-(2**25), -(2**24)), _START),
]

VALUES = {
    "float32": [
        *_QUARTERS,
        _SMALL,
        _TINY,
        _LARGE,
        _HUGE,
        Values("far negative", _between(-2e5, -2e4), _START),
    ],
    "float16": [*_QUARTERS, _SMALL, _LARGE, Values("far negative", _between(-250, -110), _START)],
    "bfloat16": [
        *_QUARTERS,
        _SMALL,
        _LARGE,
        _HUGE,
        Values("far negative", _between(-2e5, -2e4), _START),
    ],
    "int8": [
        *_WHOLE,
        Values("large", _whole(-128, 127), _OVERFLOW),
        Values("far negative", _whole(-128, -120), _START),
    ],
    "int32": [*_WHOLE, *_BEYOND_FLOAT],
    "int64": [*_WHOLE, *_BEYOND_FLOAT],
    "uint8": [Values("mixed", _whole(0, 39)), Values("large", _whole(0, 255), _OVERFLOW)],
    "bool": [
        Values("mixed", _whole(0, 1)),
        Values("mostly false", lambda random, shape: random.random(shape) < 0.05),
        Values("mostly true", lambda random, shape: random.random(shape) < 0.95),
    ],
}
GIVEN = Values("given", _whole(0, 0))  # for a try that consists of arrays alone
