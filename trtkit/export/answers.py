"""For each kind of method: call it on symbols, and write the C++ for what it returns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trtkit.export.cuda_unit import Unit, launch_line
from trtkit.export.decision_tree import Answer
from trtkit.export.expression import Call, Expression, derived
from trtkit.export.literals import number_literal, text_literal, type_literal
from trtkit.export.specializations import MOST_AXES, NO_RANK, Ranks, Types
from trtkit.export.symbolic_number import as_kind, expression_of
from trtkit.export.symbolic_tensor import SymbolicTensor, parameter, shape_expression
from trtkit.kernel import Launch
from trtkit.kernel.dtypes import FORBIDDEN_TYPES
from trtkit.plugin import Plugin, Shape, binding


def output_types(plugin: Plugin, inputs: Types) -> list[np.dtype]:
    """Call the type function. Raises ValueError for a type that TensorRT forbids."""
    outputs = plugin.infer_dtypes(inputs)
    if forbidden := [dtype for dtype in outputs if dtype in FORBIDDEN_TYPES]:
        raise ValueError(f"TensorRT lets no plugin give {forbidden[0]}")
    return outputs


def shapes_from(plugin: Plugin, method: str, inputs: Sequence[Any]) -> list[Shape]:
    """Call the shape function, or a workspace tensor's, with the shapes of these tensors."""
    result = getattr(plugin, method)(*(None if x is None else x.shape for x in inputs))
    shapes = list(result) if method == "output_shape" and plugin.num_outputs > 1 else [result]
    if any(len(shape) > MOST_AXES for shape in shapes):
        raise ValueError("a tensor has at most eight axes")
    return [shape if isinstance(shape, tuple) else tuple(shape) for shape in shapes]


def validate_answer(plugin: Plugin) -> Answer:
    """Translate one path through `validate`."""
    plugin.validate()
    return Answer(("return;",), lambda _: None)


def type_answer(names: list[str], inputs: Types, plugin: Plugin) -> Answer:
    """Translate one path through the type function."""
    outputs = output_types(plugin, inputs)
    # The first input's type is written as its name, so that all types share a line.
    first = Expression(names[0], lambda call: call.tensors[0].dtype)
    parts = [first if y == inputs[0] else _constant(type_literal(y), y) for y in outputs]
    return _returning(parts, tuple(outputs))


def shape_answer(method: str, names: list[str], ranks: Ranks, plugin: Plugin) -> Answer:
    """Translate one path through the shape function, or through a workspace tensor's."""
    shapes = shapes_from(plugin, method, _tensors(names, ranks, (None,) * len(ranks)))
    return _returning(list(map(shape_expression, shapes)), tuple(map(len, shapes)))


def launch_answer(
    tactic: binding.Tactic,
    unit: Unit,
    weights: Mapping[str, Any],
    names: list[str],
    ranks: Ranks,
    types: Types,
    plugin: Plugin,
) -> Answer:
    """Translate one path through a launch. The C++ returns whether it supports the tensors."""
    tensors = _tensors(names, ranks, types)
    operands = binding.Operands(tensors[: plugin.num_inputs], tensors[plugin.num_inputs :], weights)
    launches = binding.bind(plugin, operands, tactic)
    if launches is None:
        return Answer(("return false;",), lambda _: None)
    calls = [_queued(launch, unit, tensors[0]) for launch in launches]
    statements = (*(f"{each.cpp};" for each in calls), "return true;")
    return Answer(statements, lambda call: [each.evaluate(call) for each in calls])


def _tensors(names: list[str], ranks: Ranks, types: Types) -> list[Any]:
    described = enumerate(zip(names, ranks, types, strict=True))
    return [
        None if rank == NO_RANK else parameter(name, position, rank, dtype)
        for position, (name, rank, dtype) in described
    ]


def _returning(parts: list[Expression], signature: tuple) -> Answer:
    listed = _braced(parts)
    cpp = parts[0].cpp if len(parts) == 1 else listed.cpp
    return Answer((f"return {cpp};",), listed.evaluate, signature)


def _queued(launch: Launch, unit: Unit, first: SymbolicTensor) -> Expression:
    way = "threads" if launch.threads else "grid"
    count = _extent(getattr(launch, way))
    block = _extent(launch.block)
    shared = as_kind(expression_of(launch.shared), int)
    arguments = list(map(_argument, launch.arguments))
    getter = unit.add_kernel(launch, first.dtype)

    def evaluate(call: Call) -> str:
        values = [each.evaluate(call) for each in arguments]
        sizes = {way: count, "block": block, "shared": shared}
        real = Launch("", *values, **{name: each.evaluate(call) for name, each in sizes.items()})
        return launch_line(unit.instances[getter][call.tensors[0].dtype], real)

    grid = [count.cpp, block.cpp] + ([] if shared.cpp == "0" else [shared.cpp])
    texts = [
        f"{unit.name}::{getter}({first.whole.cpp}.type)",
        f"{'threads' if launch.threads else 'blocks'}({', '.join(grid)})",
        *(each.cpp for each in arguments),
    ]
    return Expression(f"queue.launch({', '.join(texts)})", evaluate)


def _extent(sizes: Sequence[object]) -> Expression:
    parts = [as_kind(expression_of(size), int) for size in sizes]
    while parts[1:] and parts[-1].cpp == "1":
        parts.pop()
    return _braced(parts)


def _braced(parts: list[Expression]) -> Expression:
    return derived(f"{{{', '.join(part.cpp for part in parts)}}}", lambda *x: list(x), parts)


def _argument(value: object) -> Expression:
    if isinstance(value, SymbolicTensor):
        return value.whole
    if isinstance(value, tuple):
        raise TypeError("it gives a struct as a tuple, so pass the members one by one")
    if value is None:
        return _constant("nullptr", None)
    if value is True or value is False:
        return _constant(number_literal(value), value)
    if isinstance(value, bytes):
        return _constant(f"{text_literal(value)}sv", value)
    return expression_of(float(value) if isinstance(value, np.floating) else value)


def _constant(cpp: str, value: object) -> Expression:
    return Expression(cpp, lambda _: value)
