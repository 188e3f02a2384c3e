"""A small detector with Letterbox before it and NMS after, against ONNX Runtime's own operators."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node

import trtkit
from tests.support import onnx_runtime
from trtkit.plugins import NMS, Letterbox

# From a 1 x 3 x 64 x 64 image to a box and a score for each of 8 x 8 cells.
DETECTOR = [
    make_node("Conv", ["image", "filters"], ["features"], strides=(8, 8)),
    make_node("Reshape", ["features", "by_cell"], ["columns"]),
    make_node("Transpose", ["columns"], ["rows"]),
    make_node("Gather", ["rows", "first_four"], ["offsets"], axis=1),
    make_node("Add", ["offsets", "anchors"], ["boxes"]),
    make_node("Gather", ["rows", "last"], ["logits"], axis=1),
    make_node("Sigmoid", ["logits"], ["scores"]),
]
LETTERBOX_AS_LAYERS = [
    make_node("Cast", ["frames"], ["floats"], to=TensorProto.FLOAT),
    make_node("Transpose", ["floats"], ["planes"], perm=(0, 3, 1, 2)),
    make_node("Resize", ["planes", "", "", "sizes"], ["picture"], mode="linear"),
    make_node("Pad", ["picture", "pads", "grey"], ["padded"]),
    make_node("Div", ["padded", "divisor"], ["image"]),
]
NMS_AS_LAYERS = [
    make_node("Unsqueeze", ["boxes", "one_axis"], ["batched_boxes"]),
    make_node("Unsqueeze", ["scores", "two_axes"], ["batched_scores"]),
    make_node("NonMaxSuppression", ["batched_boxes", "batched_scores", "most", "iou", "least"], ["triples"]),
    make_node("Gather", ["triples", "third"], ["kept"], axis=1),
]
SETTINGS = {
    "sizes": np.array([1, 3, 48, 64]),
    "pads": np.array([0, 0, 8, 0] * 2),
    "grey": np.float32(114),
    "divisor": np.float32(255),
    "one_axis": np.array([0]),
    "two_axes": np.array([0, 1]),
    "most": np.array([64]),
    "iou": np.float32([0.4]),
    "least": np.float32([0.6]),
    "third": np.array(2),
}
GATHER = make_node("Gather", ["boxes", "kept"], ["kept_boxes"])


def weights_of(rng):
    filters = rng.normal(0, 0.3, (5, 3, 8, 8))
    centres = np.indices((8, 8)).reshape(2, -1).T[:, ::-1] * 8 + 4
    return {
        "filters": np.float32(filters - filters.mean(axis=(1, 2, 3), keepdims=True)),  # blind to plain grey
        "anchors": np.float32(np.hstack([centres - 12, centres + 12])),
        "by_cell": np.array([5, 64]),
        "first_four": np.arange(4),
        "last": np.array(4),
    }


@pytest.mark.parametrize("outputs", [["kept"], ["kept", "kept_boxes"]], ids=["indices", "gathered"])
def test_a_detector_matches_onnx_runtime(build, outputs, rng):
    weights = weights_of(rng)
    clips = rng.integers(0, 256, (4, 1, 60, 80, 3), np.uint8)
    clips[2] = 114  # in which nothing is found
    gather = [GATHER] * ("kept_boxes" in outputs)

    before = trtkit.plugin_node(Letterbox((64, 64), dtype="float32"), ["frames"], ["image"])
    after = trtkit.plugin_node(NMS(iou_threshold=0.4, score_threshold=0.6), ["boxes", "scores"], ["kept"])
    model = trtkit.make_model([before, *DETECTOR, after, *gather], {"frames": clips[0]}, outputs, weights)
    with build(model, [1]) as engine:
        results = [engine(frames) for frames in clips]

    layers = [*LETTERBOX_AS_LAYERS, *DETECTOR, *NMS_AS_LAYERS, GATHER]
    oracle = trtkit.make_model(layers, {"frames": clips[0]}, ["kept", "kept_boxes"], weights | SETTINGS)
    counts = set()
    for frames, result in zip(clips, results, strict=True):
        kept, kept_boxes = onnx_runtime(oracle, frames=frames)
        np.testing.assert_array_equal(result[0] if gather else result, kept, strict=True)
        if gather:
            np.testing.assert_allclose(result[1], kept_boxes, atol=0.02)
        counts.add(len(kept))
    assert 0 in counts and len(counts) > 2
