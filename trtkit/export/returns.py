"""What the rules for shapes and types are given, and the C++ for what they return."""

import operator

import numpy as np

from trtkit.export.expressions import Call, function
from trtkit.export.inputs import ABSENT, Ranks, Types
from trtkit.export.situations import MOST_AXES
from trtkit.export.spelling import type_literal
from trtkit.export.stand_ins import argument, shape_expression, traced_shape
from trtkit.export.traced import Traced
from trtkit.export.trees import Answer
from trtkit.plugin import Plugin, Shape


def traced_shapes(parameters: list[str], ranks: Ranks) -> list[Shape | None]:
    """What a shape rule is given."""
    return [
        None if rank == ABSENT else traced_shape(argument(name, n), rank)
        for n, (name, rank) in enumerate(zip(parameters, ranks, strict=True))
    ]


def default_shape(plugin: Plugin, *shapes: Shape | None) -> Shape | list[Shape]:
    """As Hooks.output_shape, but with one question for each input in place of two for each axis."""
    first, *others = (shape for shape in shapes if shape is not None)
    for other in others:
        pair = [shape_expression(first), shape_expression(other)]
        if len(first) != len(other) or not Traced(
            function("may_be_equal", operator.eq, pair, bool)
        ):
            raise ValueError("all inputs must have the same shape")
    return first if plugin.num_outputs == 1 else [first] * plugin.num_outputs


def shapes_answer(shapes: list[Shape]) -> Answer:
    """The statement that returns these shapes."""
    if any(len(shape) > MOST_AXES for shape in shapes):
        raise ValueError("a tensor has at most eight axes")
    parts = [shape_expression(shape, padded=len(shapes) == 1) for shape in shapes]
    listed = ", ".join(part.cpp for part in parts)
    return Answer(
        (f"return {listed};" if len(parts) == 1 else f"return {{{listed}}};",),
        lambda call: [part.compute(call) for part in parts],
        tuple(map(len, shapes)),
    )


def types_answer(outputs: list[np.dtype], inputs: Types, parameters: list[str]) -> Answer:
    """An output of the first input's type is written as that, so that all types share a line."""
    follows = [dtype == inputs[0] for dtype in outputs]
    pairs = list(zip(outputs, follows, strict=True))
    listed = ", ".join(parameters[0] if same else type_literal(dtype) for dtype, same in pairs)

    def compute(call: Call) -> list[np.dtype]:
        assert call.tensors[0]
        return [call.tensors[0].dtype if same else dtype for dtype, same in pairs]

    return Answer((f"return {listed};" if len(pairs) == 1 else f"return {{{listed}}};",), compute)
