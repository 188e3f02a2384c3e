"""The self-test's cases: inputs, with Python's launches and the reference's outputs."""

import itertools
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from trtkit.checking.cases import cases_of
from trtkit.checking.examples import Example, examples_for, read_examples, shapes_of, size_of
from trtkit.errors import ExportError, InputError
from trtkit.export.cuda_unit import launch_line
from trtkit.export.decision_tree import REFUSALS
from trtkit.export.expression import Call
from trtkit.export.literals import type_number
from trtkit.export.members import STORAGE
from trtkit.export.specializations import Inputs
from trtkit.graph.nodes import ABSENT
from trtkit.kernel import Tensor
from trtkit.kernel.nvcc import CUDA_ARCH, outline_for_nvcc
from trtkit.plugin import Plugin, binding
from trtkit.tolerances import allowed_errors

SPACING = 2**40  # between made-up addresses
MOST_BYTES = 24_000_000  # of one plugin's samples, unless the first alone has more
LAST_RESORT = [(size,) * rank for rank in (3, 4, 2, 1, 5) for size in (3, 4, 2, 8)]


@dataclass(frozen=True)
class Sample:
    """One case of the self-test. With no outputs, it compares shapes and launches alone."""

    plugin: Plugin
    inputs: Inputs
    outputs: Sequence[np.ndarray] = ()
    offset: int = 0  # of the made-up addresses from aligned ones


def samples_of(plugin: Plugin, given: Sequence[Example], extra: Sequence[Example]) -> list[Sample]:
    """Return cases for the `given` examples or else its own, and for any `extra` that it takes."""
    if plugin.__host__:
        raise ExportError(f"{plugin} is written by hand, so there is nothing to translate.")
    if plugin.__shape_inputs__:
        raise ExportError(
            f"{plugin} has a shape input, whose values TensorRT does not give to `enqueue`. "
            "Make them a field, or take them from the shape of another input."
        )
    examples = list(extra)
    if given:
        examples = [*examples_for(plugin, list(given)).accepted, *extra]
    else:
        with suppress(InputError):
            examples += examples_for(plugin, []).accepted
    samples = list(_within_budget(_answered(plugin, examples)))
    guesses = read_examples([[shape] * plugin.num_inputs for shape in LAST_RESORT])
    samples = samples or list(_within_budget(_answered(plugin, guesses)))
    if not samples:
        raise InputError(
            f"The self-test needs inputs that {plugin} and its reference take. "
            "Pass shapes=[...] with shapes or arrays, or define example_shapes."
        )
    return samples


def placed(sample: Sample) -> Call:
    """Return the sample's tensors, at the addresses that self_test.cpp makes up for them."""
    addresses = itertools.count(SPACING + sample.offset, SPACING)
    inputs = [
        None if x is None else Tensor(x.shape, x.dtype, next(addresses)) for x in sample.inputs
    ]
    layout = binding.layout(sample.plugin, inputs)
    outputs = layout.written[: len(layout.written) - len(layout.workspace)]
    written = [Tensor(each.shape, each.dtype, next(addresses)) for each in outputs]
    written += binding.in_workspace(layout.workspace, next(addresses))[0]
    return Call(sample.plugin, [*inputs, *written], placed_weights(sample.plugin, next(addresses)))


def placed_weights(plugin: Plugin, start: int) -> dict[str, Tensor]:
    """Return the plugin's weights, at made-up addresses from `start`."""
    arrays = enumerate(binding.array_fields(plugin).items())
    return {name: Tensor(x.shape, x.dtype, start + n * SPACING) for n, (name, x) in arrays}


def launch_lines(call: Call, tactic: binding.Tactic) -> list[str] | None:
    """Return a line for each of Python's launches, or None if the tactic does not apply."""
    count = call.plugin.num_inputs
    operands = binding.Operands(call.tensors[:count], call.tensors[count:], call.weights)
    launches = binding.bind(call.plugin, operands, tactic)
    if launches is None:
        return None
    outline = outline_for_nvcc(tactic.source, CUDA_ARCH)
    return [launch_line(outline.instance(each, call.tensors[0].dtype), each) for each in launches]


def cases_file(
    samples: Sequence[Sample], classes: Sequence[type[Plugin]], tolerance: float | None = None
) -> bytes:
    """Return self_test.bin. `classes` has the library's plugins, in order."""
    parts = [_number(len(samples))]
    for sample in samples:
        plugin = sample.plugin
        stored = {name: each.encode(getattr(plugin, name)) for name, each in plugin.fields.items()}
        if absent := [position for position, x in enumerate(sample.inputs) if x is None]:
            stored[ABSENT] = np.array(absent, np.int32)
        parts += [_number(classes.index(type(plugin))), _number(len(stored))]
        for name, values in stored.items():
            parts += [_bytes(name.encode()), _number(list(STORAGE).index(values.dtype))]
            parts.append(_bytes(values.astype(np.float64).tobytes()))
        for arrays in ([x for x in sample.inputs if x is not None], sample.outputs):
            parts.append(_number(len(arrays)))
            for x in arrays:
                parts += map(_number, [type_number(x.dtype), len(x.shape), *x.shape])
                parts.append(struct.pack("<dd", *allowed_errors(x.dtype, tolerance)))
                parts.append(_bytes(x.tobytes() if sample.outputs else b""))
        parts += [_number(sample.offset), _bytes(_transcript(sample).encode())]
    return b"".join(parts)


def _answered(plugin: Plugin, examples: Sequence[Example]) -> Iterator[Sample]:
    for example in sorted(examples, key=size_of):
        with suppress(InputError):  # the plugin's own types need not all fit an example
            plugin.infer_shapes(shapes_of(example))
            for case in cases_of(plugin, [example], ordinary=True):
                with suppress(InputError), np.errstate(all="ignore"):
                    needs = binding.layout(plugin, case.inputs).outputs
                    pairs = zip(case.answer.outputs, needs, strict=True)
                    yield Sample(plugin, case.inputs, [y.astype(need.dtype) for y, need in pairs])


def _within_budget(samples: Iterator[Sample]) -> Iterator[Sample]:
    used = 0
    for sample in samples:
        yield sample
        used += sum(x.nbytes for x in [*sample.inputs, *sample.outputs] if x is not None)
        if used > MOST_BYTES:
            return


def _transcript(sample: Sample) -> str:
    """All that the plugin writes and launches, as self_test.cpp logs it."""
    try:
        call = placed(sample)
        written = call.tensors[sample.plugin.num_inputs :]
        lines = [f"writes {list(y.shape)} {type_number(y.dtype)}" for y in written]
        for number, tactic in enumerate(binding.tactics_of(sample.plugin)):
            lines += [f"tactic {number}", *(launch_lines(call, tactic) or [])]
    except REFUSALS:
        return "refused\n"
    return "\n".join([*lines, ""])


def _number(value: int) -> bytes:
    return struct.pack("<q", value)


def _bytes(data: bytes) -> bytes:
    return _number(len(data)) + data
