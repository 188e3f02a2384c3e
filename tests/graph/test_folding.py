"""Constant arithmetic that is needed on both sides of a plugin is folded for TensorRT."""

import numpy as np
import onnx
import pytest
from ml_dtypes import bfloat16
from onnx.helper import make_node

import trtkit
from tests.support import noise, onnx_runtime
from trtkit import make_model, plugin_node
from trtkit.graph import folding
from trtkit.graph.partition import partition
from trtkit.graph.reader import read_network
from trtkit.graph.sessions import run_layers
from trtkit.plugins import MaxPool

X = noise(np.random.default_rng(0), (1, 2, 8, 10))
WEIGHTS = {"w": np.float32([0.5, 2]).reshape(2, 1, 1), "q": np.int8([3]), "scale": np.float32(0.5)}
COMPUTED = [make_node("Sin", ["w"], ["sine"]), make_node("Exp", ["sine"], ["c"])]


def around_a_pool(making_c, outputs=("y",), pool=None, weights=WEIGHTS):
    pool = pool or plugin_node(MaxPool(), ["a"], ["b"])
    nodes = [*making_c, make_node("Add", ["x", "c"], ["a"]), pool, make_node("Mul", ["b", "c"], ["y"])]
    return make_model(nodes, {"x": X}, list(outputs), weights)


def folded(model):
    network = read_network(model)
    return folding.fold_repeated_constants(network, partition(network).subgraphs)


def operators(model):
    return [[layer.op_type for layer in each.layers] for each in folded(model)[::2]]


def test_both_sides_get_the_value_as_a_weight():
    before, _, after = folded(around_a_pool(COMPUTED))
    c = np.exp(np.sin(WEIGHTS["w"]))
    np.testing.assert_allclose(run_layers(before, {"x": X})[0], X + c, 1e-5, 1e-6)
    np.testing.assert_allclose(run_layers(after, {"b": X})[0], X * c, 1e-5)
    assert list(before.weights) == list(after.weights) == ["c"]


@pytest.mark.filterwarnings("ignore::trtkit.errors.Notice")
def test_tensorrt_gets_the_rest(rtx):
    with trtkit.build(around_a_pool(COMPUTED), backend=rtx) as engine:
        assert [stage.operators for stage in engine.program.stages[::2]] == [("Add",), ("Mul",)]


@pytest.mark.parametrize("outputs", [["y"], ["y", "c"], ["sine", "y"]])
def test_the_answer_is_the_same(build, outputs):
    pool = make_node("MaxPool", ["a"], ["b"], kernel_shape=[2, 2], strides=[2, 2])
    expected = onnx_runtime(around_a_pool(COMPUTED, outputs, pool), x=X)
    with build(around_a_pool(COMPUTED, outputs)) as engine:
        for got, wanted in zip(trtkit.result.as_list(engine(X)), expected, strict=True):
            np.testing.assert_allclose(got, wanted, 1e-4, 1e-5)


def test_quantization_stays():
    nodes = [make_node("DequantizeLinear", ["q", "scale"], ["real"]), make_node("Neg", ["real"], ["c"])]
    assert operators(around_a_pool(nodes)) == [["DequantizeLinear", "Neg", op] for op in ("Add", "Mul")]


def test_random_numbers_are_drawn_once_a_run():
    nodes = [make_node("RandomUniformLike", ["w"], ["c"])]
    assert operators(around_a_pool(nodes)) == [["RandomUniformLike", "Add"], ["Mul"]]


def test_what_onnx_runtime_cannot_run_stays():
    nodes = [make_node("Exp", ["h"], ["e"]), make_node("Cast", ["e"], ["c"], to=onnx.TensorProto.FLOAT)]
    model = around_a_pool(nodes, weights={"h": np.ones(1, bfloat16)})
    assert operators(model) == [["Exp", "Cast", "Add"], ["Exp", "Cast", "Mul"]]


def test_a_tensor_too_large_to_store_in_each_plan_stays(monkeypatch):
    monkeypatch.setattr(folding, "MOST_BYTES", 15)
    assert operators(around_a_pool(COMPUTED)) == [["Sin", "Exp", "Add"], ["Sin", "Exp", "Mul"]]
