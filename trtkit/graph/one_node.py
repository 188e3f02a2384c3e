"""One node kept as a model of its own, to serve as a plugin's reference."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from trtkit.files import PathLike
from trtkit.graph.evaluating import layers_session
from trtkit.graph.parts import Parts
from trtkit.onnx_file import read_model


def run_node(
    model: onnx.ModelProto | PathLike, arrays: Sequence[np.ndarray | None], **attributes: Any
) -> Any:
    """Run the one node of this model in ONNX Runtime, on these inputs and with these attributes.

    The inputs may have any type and shape, and None leaves one out.
    One output comes back as an array, several as a tuple.
    """
    parts = Parts(read_model(model))
    (node,) = parts.nodes
    for attribute in node.attribute:
        if attribute.name in attributes and attribute.type != attribute.TENSOR:
            value = attributes[attribute.name]
            attribute.CopyFrom(helper.make_attribute(attribute.name, value, None, attribute.type))
    # A name for each input, since one tensor may come twice.
    node.input[:] = ["" if x is None else f"input:{number}" for number, x in enumerate(arrays)]
    inputs = {name: np.asarray(x) for name, x in zip(node.input, arrays, strict=True) if name}
    outputs = layers_session(parts, [node], inputs, list(filter(None, node.output)))(inputs)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)
