import numpy as np
import onnx
import pytest
from onnx.helper import make_node

import trtkit
from tests.plugins.tactics import by_each_tactic
from tests.support import onnx_runtime
from trtkit.errors import InputError, Notice
from trtkit.plugins import DeformableSample

BOTH = {"plain", "staged_planes"}
NAMES = ("values", "grid", "weights")


def inputs_of(rng, n, channels, height, width, queries, points, dtype=np.float32):
    values = rng.normal(size=(n, channels, height, width))
    grid = rng.uniform(-1.3, 1.3, (n, queries, points, 2))
    return [x.astype(dtype) for x in (values, grid, rng.normal(size=(n, 1, queries, points)))]


def as_layers(inputs, axis=-1, keepdims=0, product=("samples", "weights"), **sampling):
    nodes = [
        make_node("GridSample", ["values", "grid"], ["samples"], **sampling),
        make_node("Mul", product, ["weighted"]),
        make_node("ReduceSum", ["weighted", "axes"], ["y"], keepdims=keepdims),
    ]
    return trtkit.make_model(nodes, dict(zip(NAMES, inputs, strict=True)), ["y"], {"axes": np.array([axis])})


def by_onnx_runtime(inputs):
    wide = [x.astype(np.float32) for x in inputs]
    return onnx_runtime(as_layers(wide), **dict(zip(NAMES, wide, strict=True)))[0]


def assert_all_give(expected, inputs, device, tactics=BOTH, misaligned=()):
    outputs = by_each_tactic(DeformableSample(), inputs, device, misaligned)
    assert outputs.keys() == tactics
    for y in [DeformableSample().reference(*inputs), *outputs.values()]:
        assert y.dtype == inputs[0].dtype and y.shape == expected.shape
        np.testing.assert_allclose(y, expected, rtol=1e-3 if y.dtype == np.float16 else 0, atol=2e-4)


def operators(model):
    return [node.op_type for node in model.graph.node]


@pytest.mark.parametrize("dtype", DeformableSample.dtypes)
@pytest.mark.parametrize(
    "sizes",
    [(1, 2, 1, 1, 9, 1), (3, 4, 7, 5, 19, 3), (2, 2, 5, 33, 801, 4), (2, 6, 9, 4, 11, 8), (1, 2, 122, 128, 300, 4)],
)
def test_every_tactic_matches_onnx_runtime(device, sizes, dtype, rng):
    inputs = inputs_of(rng, *sizes, dtype)
    assert_all_give(by_onnx_runtime(inputs), inputs, device)


@pytest.mark.parametrize(
    ("sizes", "dtype", "tactics"),
    [
        ((2, 3, 6, 7, 9, 4), np.float32, BOTH),
        ((2, 3, 6, 7, 9, 4), np.float16, {"plain"}),
        ((1, 2, 123, 128, 9, 4), np.float32, {"plain"}),
    ],
)
def test_odd_channels_and_large_planes(device, sizes, dtype, tactics, rng):
    inputs = inputs_of(rng, *sizes, dtype)
    assert_all_give(by_onnx_runtime(inputs), inputs, device, tactics)


@pytest.mark.parametrize("dtype", DeformableSample.dtypes)
@pytest.mark.parametrize(("misaligned", "tactics"), [([0, 3], BOTH), ([2], BOTH), ([1], {"plain"})])
def test_misaligned_tensors(device, misaligned, tactics, dtype, rng):
    inputs = inputs_of(rng, 2, 2, 5, 6, 7, 4, dtype)
    assert_all_give(by_onnx_runtime(inputs), inputs, device, tactics, misaligned)


@pytest.mark.parametrize("axis", range(6))
def test_an_empty_axis_gives_nothing_or_zeros(device, axis, rng):
    n, channels, _, _, queries, _ = sizes = [0 if each == axis else 4 for each in range(6)]
    assert_all_give(np.zeros((n, channels, queries)), inputs_of(rng, *sizes), device)


def test_a_point_that_is_far_off_or_nan_reads_zero(device):
    far = [np.nan, np.inf, -np.inf, 3e38, -3e38, 1.5, -2]
    grid = np.array([[x, 0] for x in far] + [[0, y] for y in far] + [[0, 0]], np.float32)[None, :, None]
    inputs = [np.full((1, 1, 4, 4), np.nan, np.float32), grid, np.ones((1, 1, 15, 1), np.float32)]
    assert_all_give(np.array([[[0] * 14 + [np.nan]]]), inputs, device)


def test_nan_spreads_as_in_onnx_runtime(device, rng):
    values, _, weights = inputs = inputs_of(rng, 1, 2, 6, 6, 40, 4)
    values[0, 0, 0, 5] = weights[0, 0, 3, 1] = np.nan
    weights[0, 0, 5, 2] = np.inf
    expected = by_onnx_runtime(inputs)
    assert 2 < np.isnan(expected).sum() < 40
    assert_all_give(expected, inputs, device)


@pytest.mark.parametrize(
    "spelling",
    [
        {},
        {"axis": 3, "product": ("weights", "samples")},
        {"mode": "bilinear", "padding_mode": "zeros", "align_corners": 0},
    ],
    ids=str,
)
def test_the_pattern_is_swapped(spelling, rng):
    model = as_layers(inputs_of(rng, 2, 2, 5, 6, 7, 4), **spelling)
    assert operators(trtkit.use_plugins(model, [DeformableSample])) == ["DeformableSample"]


@pytest.mark.filterwarnings("error")  # it must not even be tried: on some values the results agree
@pytest.mark.parametrize(
    "other",
    [
        {"mode": "nearest"},
        {"mode": "bicubic"},
        {"padding_mode": "border"},
        {"align_corners": 1},
        {"axis": 2},
        {"keepdims": 1},
    ],
    ids=str,
)
def test_other_attributes_are_not_swapped(other, rng):
    values, grid, weights = inputs = inputs_of(rng, 2, 2, 5, 6, 4, 4)
    examples = {"values": values, "grid": 0 * grid, "weights": weights}
    swapped = trtkit.use_plugins(as_layers(inputs, **other), [DeformableSample], examples=examples)
    assert operators(swapped) == ["GridSample", "Mul", "ReduceSum"]


def test_weights_for_each_channel_are_not_swapped(rng):
    values, grid, weights = inputs_of(rng, 2, 2, 5, 6, 7, 4)
    with pytest.warns(Notice, match="weights N x 1 x Q x P"):
        swapped = trtkit.use_plugins(as_layers([values, grid, weights.repeat(2, axis=1)]), [DeformableSample])
    assert "GridSample" in operators(swapped)


def test_a_swapped_model_builds(build, rng):
    inputs = inputs_of(rng, 2, 4, 9, 8, 30, 4)
    with build(trtkit.use_plugins(as_layers(inputs), [DeformableSample]), [2]) as engine:
        np.testing.assert_allclose(engine(*inputs), by_onnx_runtime(inputs), atol=1e-4)


@pytest.mark.filterwarnings("ignore")  # the exporters' own
@pytest.mark.parametrize(("dynamo", "opset"), [(False, 16), (False, 20), (True, 18), (True, 20)])
def test_what_pytorch_exports_is_swapped(dynamo, opset, rng, tmp_path):
    torch = pytest.importorskip("torch")

    class Attention(torch.nn.Module):
        def forward(self, values, grid, weights):
            return (torch.nn.functional.grid_sample(values, grid, align_corners=False) * weights).sum(-1)

    inputs = inputs_of(rng, 2, 4, 9, 8, 30, 4)
    tensors = tuple(map(torch.from_numpy, inputs))
    torch.onnx.export(Attention().eval(), tensors, tmp_path / "m.onnx", dynamo=dynamo, opset_version=opset)
    swapped = trtkit.use_plugins(onnx.load(tmp_path / "m.onnx"), [DeformableSample])
    assert operators(swapped) == ["DeformableSample"]
    with trtkit.build(swapped, backend="cpu") as engine:
        np.testing.assert_allclose(engine(*inputs), Attention()(*tensors).numpy(), atol=1e-4)


@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 4, 4), (1, 5, 3, 2), (1, 1, 5, 3)],
        [(2, 2, 4, 4), (1, 5, 3, 2), (1, 1, 5, 3)],
        [(1, 2, 4, 4), (1, 5, 3, 3), (1, 1, 5, 3)],
        [(1, 2, 4, 4), (1, 5, 3, 2), (1, 1, 3, 5)],
    ],
)
def test_shapes_that_do_not_belong_together_are_refused(shapes):
    with pytest.raises(InputError, match="a grid N x Q x P x 2"):
        DeformableSample()(*(np.zeros(shape, np.float32) for shape in shapes))
