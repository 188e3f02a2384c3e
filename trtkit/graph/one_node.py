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
    model: onnx.ModelProto | PathLike, arrays: Sequence[np.ndarray], **attributes: Any
) -> Any:
    """Run the one node of this model in ONNX Runtime, on these inputs and with these attributes.

    The inputs may have any type and shape. One output comes back as an array, several as a tuple.
    """
    parts = Parts(read_model(model))
    (node,) = parts.nodes
    for attribute in node.attribute:
        if attribute.name in attributes and attribute.type != attribute.TENSOR:
            value = attributes[attribute.name]
            attribute.CopyFrom(helper.make_attribute(attribute.name, value, None, attribute.type))
    inputs = dict(zip(filter(None, node.input), map(np.asarray, arrays), strict=True))
    outputs = layers_session(parts, [node], inputs, list(filter(None, node.output)))(inputs)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)
