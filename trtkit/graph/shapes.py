"""Work out the type and shapes of every tensor that passes between pieces, with no GPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from trtkit.engine.executors.cpu import run_session, start_session
from trtkit.engine.program import Profile, Range, Shape
from trtkit.errors import InputError
from trtkit.graph.cutting import Piece, as_model
from trtkit.graph.nodes import declare_domain, plugin_of

Typed = tuple[np.dtype, Shape]
FILLS = ([0], [1], [-100, 0, 100, 1, 7])  # inputs for finding shapes by running


def dtype_of(element_type: int) -> np.dtype:
    try:
        return np.dtype(helper.tensor_dtype_to_np_dtype(element_type))
    except KeyError:
        return np.dtype(object)


def value_info(
    name: str, dtype: np.dtype, shape: Sequence[int | None] | None
) -> onnx.ValueInfoProto:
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
        types = {
            value.name: value.type.tensor_type
            for value in values
            if value.type.tensor_type.elem_type
        }
        found = []
        for node in model.graph.node:
            pending = (
                node.output
                and node.output[0] not in types
                and all(name in types for name in node.input)
            )
            if pending and (plugin := plugin_of(node)):
                dtypes = plugin.infer_dtypes(
                    [dtype_of(types[name].elem_type) for name in node.input]
                )
                for name, dtype in zip(node.output, dtypes, strict=True):
                    found.append(
                        helper.make_tensor_value_info(
                            name, helper.np_dtype_to_tensor_dtype(dtype), None
                        )
                    )
        if not found:
            return types
        model.graph.value_info.extend(found)


def common_shape(name: str, profiles: Sequence[Profile]) -> list[int | None]:
    """The sizes that never change, and None for the rest."""
    shapes = [shape for profile in profiles for shape in profile[name]]
    return [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True)]


def propagate(
    model: onnx.ModelProto,
    pieces: list[Piece],
    dtypes: dict[str, np.dtype],
    profiles: list[Profile],
) -> tuple[dict[str, np.dtype], list[Profile]]:
    """Extend the inputs' types and profiles to all tensors, by following each profile's three shapes."""
    followed: dict[tuple[Shape, ...], dict[str, Typed]] = {}
    extended = []
    for profile in profiles:
        corners = []
        for corner in range(3):
            shapes = tuple(shapes[corner] for shapes in profile.values())
            if shapes not in followed:
                start = {
                    name: (dtypes[name], shape) for name, shape in zip(profile, shapes, strict=True)
                }
                followed[shapes] = _follow(model, pieces, start)
            corners.append(followed[shapes])
        extended.append(
            {name: _spanning([corner[name][1] for corner in corners]) for name in corners[0]}
        )
    return {name: dtype for name, (dtype, _) in corners[0].items()}, extended


def _spanning(shapes: list[Shape]) -> Range:
    sizes = list(zip(*shapes, strict=True))
    return Range(
        tuple(map(min, sizes)), shapes[1], tuple(-1 if -1 in each else max(each) for each in sizes)
    )


def _follow(
    model: onnx.ModelProto, pieces: list[Piece], known: dict[str, Typed]
) -> dict[str, Typed]:
    for piece in pieces:
        inputs = [known[name] for name in piece.inputs]
        if any(-1 in shape for _, shape in inputs):
            raise InputError(
                f"The size of one of {piece.inputs} depends on the data, so no plugin can follow it. "
                "Pad it to a fixed size."
            )
        outputs: list[Typed] | None
        if piece.plugin:
            dtypes = piece.plugin.infer_dtypes([dtype for dtype, _ in inputs])
            outputs = list(
                zip(dtypes, piece.plugin.infer_shapes([shape for _, shape in inputs]), strict=True)
            )
        else:
            values = [value_info(name, *known[name]) for name in piece.inputs]
            layers = as_model(
                piece, model, values, [onnx.ValueInfoProto(name=name) for name in piece.outputs]
            )
            outputs = _by_inference(layers)
            if not outputs or any(map(_is_often_misjudged, piece.nodes)):
                outputs = _by_running(
                    layers, {name: known[name] for name in piece.inputs}, once=bool(outputs)
                )
        known.update(zip(piece.outputs, outputs, strict=True))
    return known


def _is_often_misjudged(node: onnx.NodeProto) -> bool:
    """For these, ONNX's inference and the runtimes can differ by one."""
    return node.op_type == "Resize" or any(
        each.name == "ceil_mode" and each.i for each in node.attribute
    )


def _by_inference(model: onnx.ModelProto) -> list[Typed] | None:
    try:
        inferred = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)
    except onnx.shape_inference.InferenceError:
        return None
    types = [value.type.tensor_type for value in inferred.graph.output]
    if not all(
        t.HasField("shape") and all(size.HasField("dim_value") for size in t.shape.dim)
        for t in types
    ):
        return None
    return [(dtype_of(t.elem_type), tuple(size.dim_value for size in t.shape.dim)) for t in types]


def _by_running(model: onnx.ModelProto, inputs: dict[str, Typed], *, once: bool) -> list[Typed]:
    """A size that differs from one fill to another depends on the data, and becomes -1."""
    session, runs, errors = start_session(model.SerializeToString()), [], []
    for fill in FILLS:
        pattern = {name: np.array(fill).astype(dtype) for name, (dtype, _) in inputs.items()}
        try:
            outputs = run_session(
                session, {name: np.resize(pattern[name], inputs[name][1]) for name in inputs}
            )
        except InputError as error:  # zero may be no valid divisor, or 100 no valid index
            errors.append(error)
            continue
        if not all(isinstance(output, np.ndarray) for output in outputs):
            raise InputError(
                "The model gives a sequence or a map, and engines pass only tensors. Export it so."
            )
        runs.append([(output.dtype, output.shape) for output in outputs])
        if once:
            break
    if not runs:
        raise errors[0]
    return [
        (
            seen[0][0],
            tuple(
                min(sizes) if len(set(sizes)) == 1 else -1
                for sizes in zip(*(s for _, s in seen), strict=True)
            ),
        )
        for seen in zip(*runs, strict=True)
    ]
