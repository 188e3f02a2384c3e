"""`trtkit.check`: a plugin's kernel against its reference, on several shapes and types."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from trtkit.checking import diagnosis
from trtkit.checking.diagnosis import Case
from trtkit.checking.verdict import Verdict, not_yet
from trtkit.errors import BackendError, CompileError, InputError, PluginError, UnsupportedError
from trtkit.kernel.emulator.guarded import Job, Outcome, placeholders, run_guarded
from trtkit.kernel.emulator.module import EmulatedModule
from trtkit.kernel.gpu.device import why_no_gpu
from trtkit.plugin import Plugin
from trtkit.plugin.binding import Operands, array_fields, bind, tactics_of
from trtkit.result import as_list

OTHER_SHAPES = "Pass shapes=[...] with shapes or arrays that it takes, or define example_shapes."


def check(plugin: Plugin, shapes: Sequence[Any] | None = None, *, seconds: float = 5) -> Verdict:
    """Kernels run emulated first, in another process, so a wrong one cannot take this one down.

    shapes: the input shapes to try, or for several inputs a list for each try. An array in place of a
        shape is used as it is, which serves indices, masks and values that must be in some range.
    seconds: the time limit for one launch.
    """
    if not isinstance(plugin, Plugin):
        raise InputError(
            f"Expected a plugin, such as MaxPool() with its brackets, but got {plugin!r}."
        )
    try:
        given: Any = shapes or plugin.example_shapes()
        tries = [
            [each] if isinstance(each, np.ndarray) or np.isscalar(each[0]) else each
            for each in given
        ]
        tries = [
            [x if isinstance(x, np.ndarray) else tuple(map(int, x)) for x in each] for each in tries
        ]
        seconds = max(1, round(seconds))
    except (TypeError, ValueError, IndexError):
        raise InputError(
            "shapes should be a list such as [(1, 3, 8, 8)], and seconds a number."
        ) from None
    try:
        cases = list(_cases(plugin, tries))
        for verdict in (
            diagnosis.fields(plugin),
            *(diagnosis.rules(plugin, case) for case in cases),
        ):
            if verdict is not None:
                return verdict
        return _check_kernels(plugin, cases, seconds)
    except (UnsupportedError, BackendError) as error:
        return not_yet("the kernel cannot be checked here", str(error))
    except CompileError as error:
        return diagnosis.python_habits(
            plugin.source, not_yet("the kernel does not compile", str(error))
        )
    except (InputError, PluginError) as error:
        return not_yet("the plugin's parts do not fit together", str(error))


def _cases(plugin: Plugin, tries: list[list[Any]]) -> Iterator[Case]:
    """Values are quarters, which are easy to read and exact in float16. Half the cases are all negative."""
    random, refused = np.random.default_rng(0), []
    for shapes in tries:
        try:
            plugin.infer_shapes([getattr(each, "shape", each) for each in shapes])
        except InputError as error:
            refused.append(error)
            continue
        for dtype in map(np.dtype, plugin.dtypes):
            for high in (40, 0):
                made = (
                    random.integers(-39, high, np.shape(x) if isinstance(x, np.ndarray) else x)
                    for x in shapes
                )
                filled = (np.asarray(x / (4 if dtype.kind == "f" else 1), dtype) for x in made)
                inputs = [
                    x if isinstance(x, np.ndarray) else fill
                    for x, fill in zip(shapes, filled, strict=True)
                ]
                yield Case(inputs, _reference(plugin, inputs))
    if len(refused) == len(tries):
        raise InputError(f"{refused[-1]} {OTHER_SHAPES}")


def _reference(plugin: Plugin, inputs: list[np.ndarray]) -> list[np.ndarray]:
    """In float32, because NumPy's own float16 sums are no standard to judge a kernel by."""
    wide = [x.astype(np.float32 if x.dtype == np.float16 else x.dtype) for x in inputs]
    try:
        return [np.asarray(y) for y in as_list(plugin.reference(*wide))]
    except (ValueError, IndexError, TypeError) as error:
        raise InputError(
            f"The reference fails on {Case(inputs, [])}: {error}. {OTHER_SHAPES}"
        ) from error


def _check_kernels(plugin: Plugin, cases: list[Case], seconds: int) -> Verdict:
    runs = [(case, job) for case in cases for job in _jobs(plugin, case)]
    outcomes = run_guarded([job for _, job in runs], seconds)
    verdict = diagnosis.outcomes(
        [(case, outcome) for (case, _), outcome in zip(runs, outcomes, strict=False)]
    )
    if verdict is not None:
        return diagnosis.python_habits(plugin.source, verdict)
    where = EmulatedModule.ran_on
    if not why_no_gpu():  # the kernel keeps within its buffers, so now the GPU is safe
        for case in cases:
            outputs = as_list(plugin(*case.inputs, device="gpu"))
            if not all(map(diagnosis.close, case.expected, outputs)):
                return diagnosis.race(case, Outcome(outputs=outputs))
        where += f" and {outputs[0].ran_on}"
    names = ", ".join(dict.fromkeys(case.inputs[0].dtype.name for case in cases))
    message = f"{plugin} matches its reference in {len(cases)} cases ({names}), on {where}."
    return Verdict("Passed", message, arrays=(cases[0].expected[0], outcomes[0].outputs[0]))


def _jobs(plugin: Plugin, case: Case) -> Iterator[Job]:
    weights = array_fields(plugin)
    inputs = [*weights.values(), *case.inputs]
    dtypes = plugin.infer_dtypes([x.dtype for x in case.inputs])
    outputs = list(map(np.empty, (y.shape for y in case.expected), dtypes))
    tensors = placeholders([*inputs, *outputs])
    places = dict(zip(weights, tensors, strict=False))
    operands = Operands(tensors[len(weights) : len(inputs)], tensors[len(inputs) :], places)
    for tactic in tactics_of(plugin):
        if (launches := bind(plugin, operands, tactic)) is not None:
            # A tuned kernel may be for the GPU alone.
            with suppress(*[UnsupportedError] * (tactic.name != "plain")):
                module = EmulatedModule(tactic.source, case.inputs[0].dtype, guarded=True)
                yield Job(module, inputs, outputs, [(each, [*each.arguments]) for each in launches])
