"""`trtkit.check`: a plugin's kernel against its reference, on several shapes and types."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from trtkit.errors import BackendError, CompileError, InputError, PluginError, UnsupportedError
from trtkit.kernel.device import why_no_gpu
from trtkit.kernel.emulated import EmulatedModule
from trtkit.kernel.guarded import Job, Outcome, placeholders, run_guarded
from trtkit.plugin import Plugin
from trtkit.plugin.runner import array_fields, as_launches, with_weights
from trtkit.result import as_list
from trtkit.teach import diagnosis
from trtkit.teach.diagnosis import Case
from trtkit.teach.verdict import Verdict, not_yet


def check(plugin: Plugin, shapes: Sequence[Any] | None = None, *, seconds: float = 5) -> Verdict:
    """Kernels run emulated first, in another process, so a wrong one cannot take this one down.

    shapes: the input shapes to try, or a list of shapes for each try if there are several inputs.
    seconds: the time limit for one launch.
    """
    if not isinstance(plugin, Plugin):
        raise InputError(f"Expected a plugin, such as MaxPool() with its brackets, but got {plugin!r}.")
    try:
        given: Any = shapes or plugin.example_shapes()
        tries = [[tuple(map(int, shape)) for shape in ([each] if np.ndim(each[0]) == 0 else each)] for each in given]
    except (TypeError, ValueError, IndexError):
        raise InputError(f"shapes should be a list of shapes, such as [(1, 3, 8, 8)], not {shapes!r}.") from None
    try:
        cases = list(_cases(plugin, tries))
        for verdict in (diagnosis.fields(plugin), *(diagnosis.rules(plugin, case) for case in cases)):
            if verdict is not None:
                return verdict
        return _check_kernels(plugin, cases, max(1, round(seconds)))
    except (UnsupportedError, BackendError) as error:
        return not_yet("the kernel cannot be checked here", str(error))
    except CompileError as error:
        return not_yet("the kernel does not compile", str(error))
    except (InputError, PluginError) as error:
        return not_yet("the plugin's parts do not fit together", str(error))


def _cases(plugin: Plugin, tries: list[list[tuple[int, ...]]]) -> Iterator[Case]:
    """Values are quarters, which are easy to read and exact in float16. Half the cases are all negative."""
    random, refused = np.random.default_rng(0), []
    for shapes in tries:
        try:
            plugin.infer_shapes(shapes)
        except InputError as error:
            refused.append(error)
            continue
        for dtype in map(np.dtype, plugin.dtypes):
            for high in (40, 0):
                inputs = [(random.integers(-39, high, shape) / (4 if dtype.kind == "f" else 1)) for shape in shapes]
                inputs = [np.asarray(x, dtype) for x in inputs]
                yield Case(inputs, [np.asarray(y) for y in as_list(plugin.reference(*(x.copy() for x in inputs)))])
    if len(refused) == len(tries):
        raise InputError(f"{refused[-1]} Pass shapes=[...] that it takes, or define example_shapes.")


def _check_kernels(plugin: Plugin, cases: list[Case], seconds: int) -> Verdict:
    runs = [(case, job) for case in cases for job in _jobs(plugin, case)]
    outcomes = run_guarded([job for _, job in runs], seconds)
    verdict = diagnosis.outcomes([(case, outcome) for (case, _), outcome in zip(runs, outcomes, strict=False)])
    if verdict is not None:
        return verdict
    where = EmulatedModule.ran_on
    if not why_no_gpu():  # the kernel keeps within its buffers, so now the GPU is safe
        for case in cases:
            outputs = as_list(plugin(*case.inputs, device="gpu"))
            if not all(map(diagnosis.close, case.expected, outputs)):
                return diagnosis.race(case, Outcome(outputs=outputs))
        where += f" and {outputs[0].ran_on}"
    names = ", ".join(np.dtype(dtype).name for dtype in plugin.dtypes)
    message = f"{plugin} matches its reference in {len(cases)} cases ({names}), on {where}."
    return Verdict("Passed", message, arrays=(cases[0].expected[0], outcomes[0].outputs[0]))


def _jobs(plugin: Plugin, case: Case) -> Iterator[Job]:
    weights = list(array_fields(plugin).values())
    outputs = list(map(np.empty, (y.shape for y in case.expected), plugin.infer_dtypes([x.dtype for x in case.inputs])))
    tensors = placeholders([*weights, *case.inputs, *outputs])
    places = dict(zip(map(id, weights), tensors, strict=False))

    def job(source: Any, returned: Any) -> Job:
        launches = [(launch, with_weights(launch, places)) for launch in as_launches(plugin, returned)]
        return Job(
            EmulatedModule(source, case.inputs[0].dtype, guarded=True), [*weights, *case.inputs], outputs, launches
        )

    yield job(plugin.source, plugin.launch(*tensors[len(weights) :]))
    if plugin.tuned_source and (tuned := plugin.tuned_launch(*tensors[len(weights) :])):
        with suppress(UnsupportedError):  # a tuned kernel may be for the GPU alone
            yield job(plugin.tuned_source, tuned)
