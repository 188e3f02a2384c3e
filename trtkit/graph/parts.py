"""Take part of a model: its constants, the nodes behind some tensors, or a model of those."""

from collections.abc import Container, Iterable, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from trtkit.graph.nodes import reads

CONSTANT_TYPES = {
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}


class Parts:
    """A model whose nodes are in order, indexed so that taking a part costs only its size."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = model
        self.nodes = list(model.graph.node)
        self.weights = {tensor.name: tensor for tensor in model.graph.initializer}
        self.inputs = [value for value in model.graph.input if value.name not in self.weights]
        self.maker = {name: n for n, node in enumerate(self.nodes) for name in node.output if name}

    def stored(self, name: str) -> onnx.TensorProto | None:
        """The value of a weight or of a Constant node, or None for any other tensor."""
        if name not in self.maker:
            return self.weights.get(name)
        node = self.nodes[self.maker[name]]
        if node.op_type != "Constant" or not node.attribute:
            return None
        attribute = node.attribute[0]
        if attribute.name in CONSTANT_TYPES:
            value = np.array(helper.get_attribute_value(attribute), CONSTANT_TYPES[attribute.name])
            return numpy_helper.from_array(value)
        return attribute.t if attribute.name == "value" else None

    def behind(
        self, outputs: Iterable[str], given: Container[str] = ()
    ) -> tuple[list[onnx.NodeProto], list[str]]:
        """The nodes that make `outputs` from the `given` tensors, and what they take from outside.

        That is each given tensor or input of the model that they read. Weights are not listed.
        """
        numbers: set[int] = set()
        taken: dict[str, None] = {}  # a set that keeps its order
        pending = list(outputs)
        for name in pending:
            if name in given or (name not in self.maker and name not in self.weights):
                taken[name] = None
            elif name in self.maker and self.maker[name] not in numbers:
                numbers.add(self.maker[name])
                pending += reads(self.nodes[self.maker[name]])
        return [self.nodes[number] for number in sorted(numbers)], list(taken)

    def as_model(
        self,
        nodes: Sequence[onnx.NodeProto],
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[onnx.ValueInfoProto],
    ) -> onnx.ModelProto:
        """These nodes, with the weights that they read, as a model of their own."""
        elsewhere = {value.name for value in inputs}
        elsewhere.update(name for node in nodes for name in node.output)
        used = dict.fromkeys(name for node in nodes for name in reads(node))
        weights = [self.weights[n] for n in used if n in self.weights and n not in elsewhere]
        return helper.make_model(
            helper.make_graph(nodes, "stage", inputs, outputs, weights),
            opset_imports=self.model.opset_import,
            functions=self.model.functions,
            # From IR 4 weights need not be inputs, and runtimes refuse an IR newer than their own.
            ir_version=min(max(self.model.ir_version, 4), 10),
        )


def dtype_of(element_type: int) -> np.dtype:
    """The NumPy type for one of ONNX's, or `object` if there is none."""
    try:
        return np.dtype(helper.tensor_dtype_to_np_dtype(element_type))
    except KeyError:
        return np.dtype(object)


def value_info(
    name: str, dtype: np.dtype | None = None, shape: Sequence[int | str | None] | None = None
) -> onnx.ValueInfoProto:
    """A model's input or output, with as much of its type and shape as is given."""
    if dtype is None:
        return onnx.ValueInfoProto(name=name)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)
