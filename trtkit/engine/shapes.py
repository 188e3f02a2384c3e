"""Work out the type and shapes of every tensor that passes between pieces, with no GPU."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from onnx import helper

from trtkit.engine.cpu import run_session, start_session
from trtkit.engine.cutting import Piece, as_model
from trtkit.engine.nodes import declare_domain, plugin_of
from trtkit.engine.program import Profile, Range, Shape
from trtkit.errors import InputError

Typed = tuple[np.dtype, Shape]


def dtype_of(element_type: int) -> np.dtype:
    try:
        return np.dtype(helper.tensor_dtype_to_np_dtype(element_type))
    except KeyError:
        return np.dtype(object)


def value_info(name: str, dtype: np.dtype, shape: Sequence[int | None] | None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


def tensor_types(model: onnx.ModelProto) -> dict[str, Any]:
    """The type of every tensor. ONNX's inference stops at a plugin, so tell it those and go again."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    declare_domain(model)
    while True:
        try:
            model = onnx.shape_inference.infer_shapes(model)
        except onnx.shape_inference.InferenceError as error:
            raise InputError(f"The model is not valid ONNX: {error}. Export it again.") from None
        values = [*model.graph.input, *model.graph.value_info, *model.graph.output]
        types = {value.name: value.type.tensor_type for value in values if value.type.tensor_type.elem_type}
        found = []
        for node in model.graph.node:
            pending = node.output and node.output[0] not in types and all(name in types for name in node.input)
            if pending and (plugin := plugin_of(node)):
                dtypes = plugin.infer_dtypes([dtype_of(types[name].elem_type) for name in node.input])
                for name, dtype in zip(node.output, dtypes, strict=True):
                    found.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None))
        if not found:
            return types
        model.graph.value_info.extend(found)


def common_shape(name: str, profiles: Sequence[Profile]) -> list[int | None]:
    """The sizes that never change, and None for the rest."""
    shapes = [shape for profile in profiles for shape in profile[name]]
    return [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True)]


def propagate(
    model: onnx.ModelProto, pieces: list[Piece], dtypes: dict[str, np.dtype], profiles: list[Profile]
) -> tuple[dict[str, np.dtype], list[Profile]]:
    """Extend the inputs' types and profiles to all tensors, by following each profile's three shapes."""
    followed: dict[tuple[Shape, ...], dict[str, Typed]] = {}
    extended = []
    for profile in profiles:
        corners = []
        for corner in range(3):
            shapes = tuple(shapes[corner] for shapes in profile.values())
            if shapes not in followed:
                start = {name: (dtypes[name], shape) for name, shape in zip(profile, shapes, strict=True)}
                followed[shapes] = _follow(model, pieces, start)
            corners.append(followed[shapes])
        extended.append({name: _spanning([corner[name][1] for corner in corners]) for name in corners[0]})
    return {name: dtype for name, (dtype, _) in corners[0].items()}, extended


def _spanning(shapes: list[Shape]) -> Range:
    sizes = list(zip(*shapes, strict=True))
    return Range(tuple(map(min, sizes)), shapes[1], tuple(-1 if -1 in each else max(each) for each in sizes))


def _follow(model: onnx.ModelProto, pieces: list[Piece], known: dict[str, Typed]) -> dict[str, Typed]:
    for piece in pieces:
        inputs = [known[name] for name in piece.inputs]
        if any(-1 in shape for _, shape in inputs):
            raise InputError(
                f"The size of one of {piece.inputs} depends on the data, so no plugin can follow it. "
                "Pad it to a fixed size."
            )
        if piece.plugin:
            dtypes = piece.plugin.infer_dtypes([dtype for dtype, _ in inputs])
            outputs = list(zip(dtypes, piece.plugin.infer_shapes([shape for _, shape in inputs]), strict=True))
        else:
            values = [value_info(name, *known[name]) for name in piece.inputs]
            layers = as_model(piece, model, values, [onnx.ValueInfoProto(name=name) for name in piece.outputs])
            outputs = _by_inference(layers) or _by_running(layers, {name: known[name] for name in piece.inputs})
        known.update(zip(piece.outputs, outputs, strict=True))
    return known


def _by_inference(model: onnx.ModelProto) -> list[Typed] | None:
    for node in model.graph.node:  # for these, ONNX's inference and the runtimes can differ by one
        if node.op_type == "Resize" or any(a.name == "ceil_mode" and a.i for a in node.attribute):
            return None
    try:
        inferred = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)
    except onnx.shape_inference.InferenceError:
        return None
    types = [value.type.tensor_type for value in inferred.graph.output]
    if not all(t.HasField("shape") and all(size.HasField("dim_value") for size in t.shape.dim) for t in types):
        return None
    return [(dtype_of(t.elem_type), tuple(size.dim_value for size in t.shape.dim)) for t in types]


def _by_running(model: onnx.ModelProto, inputs: dict[str, Typed]) -> list[Typed]:
    """Run on zeros and on ones. A size that differs depends on the data, and becomes -1."""
    session, runs = start_session(model.SerializeToString()), []

    def run(fill: int) -> None:
        runs.append(
            run_session(session, {name: np.full(shape, fill, dtype) for name, (dtype, shape) in inputs.items()})
        )

    with suppress(InputError):  # zero may be no valid divisor, or one no valid index
        run(0)
    with suppress(*([InputError] if runs else [])):
        run(1)
    if not all(isinstance(output, np.ndarray) for output in runs[0]):
        raise InputError("The model gives a sequence or a map, and engines pass only tensors. Export it with tensors.")
    return [
        (first.dtype, tuple(a if a == b else -1 for a, b in zip(first.shape, last.shape, strict=True)))
        for first, last in zip(runs[0], runs[-1], strict=True)
    ]
