"""Compare a plan that has plugins inside with the CPU backend, on one small batch."""

import math
import warnings
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from trtkit.engine.engine import Engine
from trtkit.errors import InputError, Notice, PluginError, UnsupportedError
from trtkit.result import as_list

STAGED = "Build with staged=True to run the plugins between TensorRT plans instead of inside one."
TOLERANCE = (
    0.02  # relative norm: float16 and TF32 layers stay well below it, a wrong kernel far above
)


def check_first_run(engine: Engine, build_on_cpu: Callable[..., Engine]) -> None:
    """The CPU's engine is built now, while the plugin classes are those that the plan was made with."""
    smallest = min(
        engine.profiles, key=lambda profile: sum(math.prod(each.min) for each in profile.values())
    )
    try:
        engine.first_run_check = partial(
            _compare, build_on_cpu([{name: each.min for name, each in smallest.items()}])
        )
    except (UnsupportedError, InputError) as error:
        warnings.warn(
            f"The plan cannot be compared with the CPU backend: {error}", Notice, stacklevel=3
        )


def _compare(on_cpu: Engine, engine: Engine, inputs: Sequence[np.ndarray]) -> None:
    sample = [
        np.resize(x, shapes.min)
        for x, shapes in zip(inputs, on_cpu.profiles[0].values(), strict=True)
    ]
    expected = as_list(on_cpu(*sample))
    for name, wanted, got in zip(
        engine.program.outputs, expected, as_list(engine(*sample)), strict=True
    ):
        if not (difference := relative_difference(got, wanted)) <= TOLERANCE:
            raise PluginError(
                f"Output {name!r} differs from the CPU backend's by {difference:.3g} (relative norm; {TOLERANCE} "
                f"is allowed). {STAGED} If the difference is expected, pass verify=False."
            )


def relative_difference(got: np.ndarray, wanted: np.ndarray) -> float:
    got, wanted = np.asarray(got, np.float64), np.asarray(wanted, np.float64)
    finite = np.isfinite(wanted)
    if got.shape != wanted.shape or not np.array_equal(
        got[~finite], wanted[~finite], equal_nan=True
    ):
        return math.inf
    return float(
        np.linalg.norm(got[finite] - wanted[finite])
        / max(float(np.linalg.norm(wanted[finite])), 1e-6)
    )
