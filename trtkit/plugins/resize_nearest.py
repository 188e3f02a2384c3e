"""ResizeNearest: each output pixel copies the input pixel under it."""

import math
from typing import Self

import numpy as np

from trtkit.kernel import Launch, Tensor, shipped
from trtkit.plugin import Node, Plugin, Shape, known
from trtkit.plugin.shapes import Size
from trtkit.plugins import tuned


class ResizeNearest(Plugin, name="ResizeNearest_TRT"):
    """Scales the last two axes. Sizes and indices are worked out in float32, as in NVIDIA's plugin."""

    scale: float = 2.0

    source = shipped("resize_nearest.cu")
    tuned_source = shipped("resize_nearest_tuned.cu")
    dtypes = (np.float32, np.float16)

    def validate(self) -> None:
        if not 0 < self.scale < math.inf:
            raise ValueError("scale must be finite and above 0")

    def output_shape(self, x: Shape) -> Shape:
        if len(x) < 2:
            raise ValueError("it needs at least two axes")
        return (*x[:-2], self._scaled(x[-2]), self._scaled(x[-1]))

    def _scaled(self, size: Size) -> Size:
        if known(size):
            return int(np.float32(size) * np.float32(self.scale))
        # TensorRT's expressions have no floats. A short binary fraction, such as 3/2, needs none.
        numerator, denominator = self.scale.as_integer_ratio()
        if numerator > 256:
            raise ValueError(
                "with this scale, height and width must be fixed, or else build with staged=True"
            )
        return size * numerator // denominator

    def launch(self, x: Tensor, y: Tensor) -> Launch:
        return Launch(
            "resize_nearest", x, y, y.size, *x.shape[-2:], *y.shape[-2:], self.scale, threads=y.size
        )

    def tuned_launch(self, x: Tensor, y: Tensor) -> Launch | None:
        return tuned.resize_nearest(x, y, self.scale)

    def reference(self, x: np.ndarray) -> np.ndarray:
        x = np.asarray(x)
        for axis, count in enumerate(self.infer_shapes([x.shape])[0][-2:], start=-2):
            sources = np.arange(count).astype(np.float32) / np.float32(self.scale)
            x = x.take(sources.astype(np.int64), axis=axis, mode="clip")
        return x

    @classmethod
    def replacing(cls, node: Node) -> Self | None:
        get, scales = node.attributes.get, node.constants.get(2, np.empty(0))
        if (
            node.op_type != "Resize"
            or get("mode", "nearest") != "nearest"
            or get("axes")
            or scales.size < 2
        ):
            return None
        scale = float(scales[-1])
        if scales[-2] != scale or np.any(scales[:-2] != 1):
            return None
        rule = (
            get("coordinate_transformation_mode", "half_pixel"),
            get("nearest_mode", "round_prefer_floor"),
        )
        # At whole scales, ONNX's default rule picks the same pixels.
        same = rule == ("asymmetric", "floor") or (
            rule == ("half_pixel", "round_prefer_floor") and scale % 1 == 0
        )
        return cls(scale) if same else None
