"""Swap standard operators for plugins that compute exactly the same."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from trtkit.engine.nodes import declare_domain, plugin_node, plugin_of
from trtkit.engine.shapes import dtype_of
from trtkit.errors import InputError
from trtkit.onnx_file import ModelLike, read_model
from trtkit.plugin import Node, Plugin
from trtkit.plugins import MaxPool, ResizeNearest


def use_plugins(
    model: ModelLike, plugins: Sequence[type[Plugin]] = (MaxPool, ResizeNearest)
) -> onnx.ModelProto:
    """A copy of the model, with a plugin node wherever one of these classes offers to replace an operator."""
    if not isinstance(plugins, list | tuple) or not all(
        isinstance(cls, type) and issubclass(cls, Plugin) for cls in plugins
    ):
        raise InputError(f"plugins should be a list of Plugin classes, such as [MaxPool], not {plugins!r}.")
    model = read_model(model)
    types, constants = _types(model), _constants(model.graph)
    for node in model.graph.node:
        if node.domain not in ("", "ai.onnx") or not node.input or node.input[0] not in types:
            continue
        first = types[node.input[0]]
        offer = Node(
            node.op_type,
            {attribute.name: _plain(helper.get_attribute_value(attribute)) for attribute in node.attribute},
            len(first.shape.dim) if first.HasField("shape") else None,
            {
                i: numpy_helper.to_array(constants[name])
                for i, name in enumerate(node.input)
                if name in constants
            },
        )
        outputs = list(filter(None, node.output))
        for cls in plugins:
            fits = dtype_of(first.elem_type) in map(np.dtype, cls.dtypes) and len(outputs) == cls.num_outputs
            if fits and (plugin := cls.replacing(offer)):
                node.CopyFrom(plugin_node(plugin, node.input[: cls.num_inputs], outputs, node.name))
                declare_domain(model)
                break
    return model


def _types(model: onnx.ModelProto) -> dict[str, Any]:
    """The type of every tensor. ONNX's inference stops at a plugin, so tell it those and go again."""
    while True:
        declare_domain(model := onnx.ModelProto.FromString(model.SerializeToString()))
        try:
            model = onnx.shape_inference.infer_shapes(model)
        except onnx.shape_inference.InferenceError as error:
            raise InputError(f"The model is not valid ONNX: {error}. Export it again.") from None
        values = [*model.graph.input, *model.graph.value_info, *model.graph.output]
        types = {value.name: value.type.tensor_type for value in values if value.type.tensor_type.elem_type}
        found = []
        for node in model.graph.node:
            pending = (
                node.output and node.output[0] not in types and all(name in types for name in node.input)
            )
            if pending and (plugin := plugin_of(node)):
                dtypes = plugin.infer_dtypes([dtype_of(types[name].elem_type) for name in node.input])
                for name, dtype in zip(node.output, dtypes, strict=True):
                    found.append(
                        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
                    )
        if not found:
            return types
        model.graph.value_info.extend(found)


def _constants(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute and node.attribute[0].name == "value":
            constants[node.output[0]] = node.attribute[0].t
    return constants


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value
