"""Small ONNX models, made in a line or two."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import onnx
from onnx import helper, numpy_helper

from trtkit.errors import InputError
from trtkit.graph.nodes import DOMAIN, plugin_node
from trtkit.graph.shapes import tensor_types, value_info
from trtkit.plugin import Plugin
from trtkit.result import as_list


def make_model(
    nodes: Sequence[onnx.NodeProto],
    inputs: dict[str, np.ndarray],
    outputs: Sequence[str],
    weights: dict[str, np.ndarray] | None = None,
) -> onnx.ModelProto:
    """Each input has the type and shape of its example, with the first axis as a dynamic batch."""
    if not isinstance(nodes, list | tuple) or not all(
        isinstance(node, onnx.NodeProto) for node in nodes
    ):
        raise InputError(
            "nodes should be a list of ONNX nodes, from onnx.helper.make_node or trtkit.plugin_node."
        )
    if not isinstance(inputs, dict) or not all(
        isinstance(x, np.ndarray | np.generic) for x in inputs.values()
    ):
        raise InputError(
            f"Each input needs a name and an example array, as in {{'x': x}}, not {inputs!r:.80}."
        )
    graph = helper.make_graph(
        nodes,
        "model",
        [value_info(name, x.dtype, [None, *x.shape[1:]][: x.ndim]) for name, x in inputs.items()],
        [onnx.ValueInfoProto(name=name) for name in as_list(outputs)],
        [
            numpy_helper.from_array(np.asarray(value), name)
            for name, value in (weights or {}).items()
        ],
    )
    opsets = [helper.make_opsetid("", 19), helper.make_opsetid(DOMAIN, 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
    with suppress(
        InputError
    ):  # a plugin may be defined later, and `build` reports what is still wrong
        types = tensor_types(model)
        for output in model.graph.output:
            if output.name in types:
                output.type.tensor_type.elem_type = types[output.name].elem_type
    return model


def plugin_model(plugin: Plugin, *examples: np.ndarray) -> onnx.ModelProto:
    """A model that is one plugin, for inputs of exactly these types and shapes."""
    inputs = {f"x{number}": example for number, example in enumerate(examples)}
    outputs = [f"y{number}" for number in range(getattr(plugin, "num_outputs", 1))]
    model = make_model([plugin_node(plugin, list(inputs), outputs)], inputs, outputs)
    for value, example in zip(model.graph.input, examples, strict=True):
        value.CopyFrom(value_info(value.name, example.dtype, example.shape))
    return model
