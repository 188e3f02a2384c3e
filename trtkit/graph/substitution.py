"""Swap standard operators for plugins that compute exactly the same."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from trtkit.errors import InputError
from trtkit.graph.nodes import declare_domain, plugin_node
from trtkit.graph.shapes import dtype_of, tensor_types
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
        raise InputError(
            f"plugins should be a list of Plugin classes, such as [MaxPool], not {plugins!r}."
        )
    model = read_model(model)
    types, constants = tensor_types(model), _constants(model.graph)
    for node in model.graph.node:
        if node.domain not in ("", "ai.onnx") or not node.input or node.input[0] not in types:
            continue
        first = types[node.input[0]]
        offer = Node(
            node.op_type,
            {
                attribute.name: _plain(helper.get_attribute_value(attribute))
                for attribute in node.attribute
            },
            len(first.shape.dim) if first.HasField("shape") else None,
            {
                i: numpy_helper.to_array(constants[name])
                for i, name in enumerate(node.input)
                if name in constants
            },
        )
        outputs = list(filter(None, node.output))
        for cls in plugins:
            fits = (
                dtype_of(first.elem_type) in map(np.dtype, cls.dtypes)
                and len(outputs) == cls.num_outputs
            )
            if fits and (plugin := cls.replacing(offer)):
                node.CopyFrom(plugin_node(plugin, node.input[: cls.num_inputs], outputs, node.name))
                declare_domain(model)
                break
    return model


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
