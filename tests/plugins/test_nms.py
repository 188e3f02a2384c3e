import numpy as np
import pytest
from onnx.helper import make_node

import trtkit
from tests.plugins.tactics import by_each_tactic
from tests.support import onnx_runtime
from trtkit.errors import InputError
from trtkit.plugins import NMS

nan, inf = np.nan, np.inf


def crowd(rng, n, dtype=np.float32):
    """Boxes of which about half go, and scores with many ties."""
    corners = rng.uniform(0, 6 * n**0.5, (n, 2))
    boxes = np.hstack([corners, corners + rng.uniform(15, 40, (n, 2))])
    return [boxes.astype(dtype), (rng.integers(-20, 100, n) / 128).astype(dtype)]


def by_onnx_runtime(plugin, boxes, scores):
    inputs = {"boxes": boxes[None].astype(np.float32), "scores": scores[None, None].astype(np.float32)}
    constants = {
        "most": np.array([plugin.max_boxes or len(boxes)]),
        "iou": np.array([plugin.iou_threshold], np.float32),
        "least": np.array([plugin.score_threshold], np.float32),
    }
    node = make_node("NonMaxSuppression", [*inputs, *constants], ["y"])
    return onnx_runtime(trtkit.make_model([node], inputs, ["y"], constants), **inputs)[0][:, 2]


def assert_all_give(expected, plugin, inputs, device, misaligned=()):
    outputs = by_each_tactic(plugin, inputs, device, misaligned)
    assert outputs.keys() == {"plain", "bit_table"}
    for kept in [plugin.reference(*inputs), *outputs.values()]:
        assert kept.dtype == np.int64 and kept.tolist() == list(expected)


@pytest.mark.parametrize("dtype", NMS.dtypes)
@pytest.mark.parametrize("n", [1, 2, 31, 32, 33, 257, 1024, 2100])
def test_every_tactic_matches_onnx_runtime(device, n, dtype, rng):
    inputs = crowd(rng, n, dtype)
    expected = by_onnx_runtime(NMS(), *inputs)
    assert n < 31 or 0 < len(expected) < n
    assert_all_give(expected, NMS(), inputs, device)


@pytest.mark.parametrize(
    "plugin",
    [NMS(0), NMS(1), NMS(0.3, 0.25), NMS(0.7, 2), NMS(max_boxes=1), NMS(0.9, -0.1, 1050), NMS(max_boxes=5000)],
    ids=str,
)
def test_the_fields(device, plugin, rng):
    inputs = crowd(rng, 1200)
    assert_all_give(by_onnx_runtime(plugin, *inputs), plugin, inputs, device)


def test_misaligned_tensors(device, rng):
    inputs = crowd(rng, 70)
    expected = by_onnx_runtime(NMS(), *inputs)
    assert_all_give(expected, NMS(), inputs, device, misaligned=[0, 1, 2, 3, 4, 6])
    assert by_each_tactic(NMS(), inputs, device, misaligned=[5]).keys() == {"plain"}


@pytest.mark.parametrize(("before", "length"), [(0, 70), (1000, 60)])
def test_a_chain_in_which_each_box_decides_the_next(device, before, length):
    lefts = np.concatenate([-10 - 10 * np.arange(before), np.arange(length)])
    boxes = np.stack([lefts, 0 * lefts, lefts + 4, 0 * lefts + 1], axis=1).astype(np.float32)
    scores = -np.arange(len(boxes), dtype=np.float32)
    assert_all_give([*range(before), *range(before, before + length, 2)], NMS(), [boxes, scores], device)


def apart(count):
    return [[2 * n, 0, 2 * n + 1, 1] for n in range(count)]


CORNER_CASES = {
    "no boxes": ([], [], []),
    "an IoU of exactly the threshold stays": ([[0, 0, 2, 1], [0, 0, 1, 1]], [2, 1], [0, 1]),
    "of equal boxes the first wins": ([[0, 0, 1, 1]] * 3, [1, 1, 1], [0]),
    "the two zeros tie": (apart(3), [-0.0, 0.0, -0.0], [0, 1, 2]),
    "NaN is the best score": (apart(5), [-inf, 1, nan, inf, -nan], [2, 4, 3, 1, 0]),
    "a NaN corner overlaps nothing": ([[0, 0, 1, 1], [0, 0, nan, 1], [0, 0, 1, 1]], [2, 3, 1], [1, 0]),
    "nor does an infinite box": ([[0, 0, inf, inf]] * 2 + [[0, 0, 1, 1]], [3, 2, 1], [0, 1, 2]),
    "nor an empty or reversed one": ([[1, 1, 1, 1]] * 2 + [[2, 2, 0, 0]] * 2, [4, 3, 2, 1], [0, 1, 2, 3]),
}


def as_inputs(boxes, scores):
    return [np.array(boxes, np.float32).reshape(-1, 4), np.array(scores, np.float32)]


@pytest.mark.parametrize("name", CORNER_CASES)
def test_corner_cases(device, name):
    boxes, scores, expected = CORNER_CASES[name]
    assert_all_give(expected, NMS(), as_inputs(boxes, scores), device)


def test_a_score_must_be_above_the_threshold(device):
    assert_all_give([3, 1], NMS(score_threshold=0.5), as_inputs(apart(4), [0.5, 0.6, nan, inf]), device)


def test_it_keeps_the_same_boxes_as_torchvision(device, rng):
    torch, torchvision = pytest.importorskip("torch"), pytest.importorskip("torchvision")
    for inputs in [crowd(rng, 1500), *(as_inputs(boxes, scores) for boxes, scores, _ in CORNER_CASES.values())]:
        expected = torchvision.ops.nms(*map(torch.from_numpy, inputs), 0.5)
        assert_all_give(expected.tolist(), NMS(), inputs, device)


@pytest.mark.gpu
@pytest.mark.parametrize(("n", "tactics"), [(65_536, {"plain", "bit_table"}), (65_537, {"plain"})])
def test_the_most_boxes_that_the_table_takes(n, tactics, rng):
    inputs = crowd(rng, n)
    inputs[0][:-500] = inputs[0][rng.integers(0, 200, n - 500)]  # few stay, so that the oracle is quick
    outputs = by_each_tactic(NMS(), inputs, "gpu")
    expected = by_onnx_runtime(NMS(), *inputs).tolist()
    assert {name: kept.tolist() for name, kept in outputs.items()} == dict.fromkeys(tactics, expected)


@pytest.mark.parametrize(
    ("fields", "boxes", "scores", "message"),
    [
        ({"iou_threshold": 50}, (3, 4), np.zeros(3, np.float32), "from 0 to 1"),
        ({"score_threshold": nan}, (3, 4), np.zeros(3, np.float32), "must be a number"),
        ({"max_boxes": -1}, (3, 4), np.zeros(3, np.float32), "0 for no limit"),
        ({}, (1, 3, 4), np.zeros((1, 3), np.float32), "one image's boxes"),
        ({}, (3, 5), np.zeros(3, np.float32), "N x 4"),
        ({}, (3, 4), np.zeros(2, np.float32), "one score for each box"),
        ({}, (3, 4), np.zeros(3, np.float16), "the same type"),
    ],
)
def test_bad_input_is_refused(fields, boxes, scores, message):
    with pytest.raises(InputError, match=message):
        NMS(**fields)(np.zeros(boxes, np.float32), scores)
