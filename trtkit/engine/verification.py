"""Compare a plan that has plugins inside with the CPU backend, on one small batch."""

import math
import warnings
from collections.abc import Callable, Sequence

import numpy as np

from trtkit.engine.engine import Engine
from trtkit.errors import InputError, Notice, PluginError, UnsupportedError
from trtkit.result import as_list

STAGED = "Build with staged=True to run the plugins between TensorRT plans instead of inside one."
TOLERANCE = 0.02  # relative norm: float16 and TF32 layers stay well below it, a wrong kernel far above


def compare_with_cpu(build_on_cpu: Callable[..., Engine], engine: Engine, inputs: Sequence[np.ndarray]) -> None:
    smallest = min(engine.profiles, key=lambda profile: sum(math.prod(each.min) for each in profile.values()))
    shapes = {name: each.min for name, each in smallest.items()}
    sample = list(map(np.resize, inputs, shapes.values()))
    try:
        with build_on_cpu([shapes]) as on_cpu:
            expected = as_list(on_cpu(*sample))
    except (UnsupportedError, InputError) as error:
        warnings.warn(f"The plan was not compared with the CPU backend: {error}", Notice, stacklevel=3)
        return
    for name, wanted, got in zip(engine.program.outputs, expected, as_list(engine(*sample)), strict=True):
        if not (difference := relative_difference(got, wanted)) <= TOLERANCE:
            raise PluginError(
                f"Output {name!r} differs from the CPU backend's by {difference:.3g} (relative norm; {TOLERANCE} "
                f"is allowed). {STAGED} If the difference is expected, build with verify=False."
            )


def relative_difference(got: np.ndarray, wanted: np.ndarray) -> float:
    got, wanted = np.asarray(got, np.float64), np.asarray(wanted, np.float64)
    finite = np.isfinite(wanted)
    if got.shape != wanted.shape or not np.array_equal(got[~finite], wanted[~finite], equal_nan=True):
        return math.inf
    return float(np.linalg.norm(got[finite] - wanted[finite]) / max(float(np.linalg.norm(wanted[finite])), 1e-6))
