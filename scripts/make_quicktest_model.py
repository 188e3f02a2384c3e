"""Write data/quicktest.onnx: a tiny convolutional network with seeded random weights.

It is symmetric int8 with power-of-two scales, as Quantize/Dequantize pairs in opset 17. That is the form
AMD documents for every Ryzen AI NPU; the first generation runs no float models.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

ACTIVATION_SCALE = 2.0**-6
WEIGHT_SCALE = 2.0**-8


def make_model() -> onnx.ModelProto:
    random = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []

    def node(operator: str, inputs: list[str], name: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def constant(name: str, value: Any) -> str:
        constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def weights(name: str, *shape: int) -> str:
        values = constant(f"{name}_int8", random.integers(-63, 64, shape, dtype=np.int8))
        return node("DequantizeLinear", [values, weight_scale, zero], name)

    def rounded(tensor: str, name: str) -> str:
        quantized = node("QuantizeLinear", [tensor, scale, zero], f"{name}_int8")
        return node("DequantizeLinear", [quantized, scale, zero], name)

    zero = constant("zero", np.int8(0))
    scale = constant("scale", np.float32(ACTIVATION_SCALE))
    weight_scale = constant("weight_scale", np.float32(WEIGHT_SCALE))

    x = rounded("input", "x")
    for i, (before, after) in enumerate([(3, 8), (8, 16)]):
        inputs = [x, weights(f"w{i}", after, before, 3, 3), weights(f"b{i}", after)]
        x = node("Conv", inputs, f"conv{i}", kernel_shape=[3, 3], pads=[1, 1, 1, 1])
        x = rounded(node("Relu", [x], f"relu{i}"), f"features{i}")
        x = node("MaxPool", [x], f"pool{i}", kernel_shape=[2, 2], strides=[2, 2])
        x = rounded(x, f"pooled{i}")
    inputs = [x, weights("w2", 10, 16, 3, 3), weights("b2", 10)]
    rounded(node("Conv", inputs, "conv2", kernel_shape=[3, 3], pads=[1, 1, 1, 1]), "output")

    graph = helper.make_graph(
        nodes,
        "quicktest",
        [helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, ["batch", 3, 32, 32])],
        [helper.make_tensor_value_info("output", onnx.TensorProto.FLOAT, ["batch", 10, 8, 8])],
        constants,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.checker.check_model(model, full_check=True)
    return model


if __name__ == "__main__":
    onnx.save(make_model(), Path(__file__).parents[1] / "data" / "quicktest.onnx")
