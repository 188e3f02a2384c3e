"""MaxPool: the largest value in each window."""

from typing import Self

import numpy as np

from trtkit.errors import InputError
from trtkit.kernel import Launch, Tensor, shipped
from trtkit.plugin import Node, Plugin, Shape, ceil_div, known, minimum
from trtkit.plugin.shapes import Size
from trtkit.plugins import tuned


class MaxPool(Plugin, name="MaxPoolPlugin"):
    """NCHW max pooling. Pairs are (height, width). Padding is never a candidate, and NaN wins."""

    kernel_shape: tuple[int, int] = (2, 2)
    strides: tuple[int, int] = (2, 2)
    pads: tuple[int, int] = (0, 0)
    ceil_mode: bool = False

    source = shipped("max_pool.cu")
    tuned_source = shipped("max_pool_tuned.cu")
    dtypes = (np.float32, np.float16, np.int8)

    def validate(self) -> None:
        if min(*self.kernel_shape, *self.strides) < 1:
            raise ValueError("kernel_shape and strides must be at least 1")
        if not all(
            0 <= pad < window for pad, window in zip(self.pads, self.kernel_shape, strict=True)
        ):
            raise ValueError("pads must be at least 0 and smaller than kernel_shape")

    def output_shape(self, x: Shape) -> Shape:
        if len(x) != 4:
            raise ValueError("it needs four axes, N x C x H x W")
        return (*x[:2], self._windows(x[2], 0), self._windows(x[3], 1))

    def _windows(self, size: Size, axis: int) -> Size:
        window, stride, pad = self.kernel_shape[axis], self.strides[axis], self.pads[axis]
        room = size + 2 * pad - window
        if self.ceil_mode:  # a last, partial window counts unless it would start in the padding
            count = minimum(ceil_div(room, stride) + 1, ceil_div(size + pad, stride))
        else:
            count = room // stride + 1
        if known(size) and min(size, count) < 1:
            raise ValueError(
                "the window does not fit, so use a smaller kernel_shape or a larger input"
            )
        return count

    def launch(self, x: Tensor, y: Tensor) -> Launch:
        window = (*self.kernel_shape, *self.strides, *self.pads)
        return Launch("max_pool", x, y, y.size, *x.shape[2:], *y.shape[2:], *window, threads=y.size)

    def tuned_launch(self, x: Tensor, y: Tensor) -> Launch | None:
        return tuned.max_pool(x, y, self.kernel_shape, self.strides, self.pads)

    def reference(self, x: np.ndarray) -> np.ndarray:
        x = np.asarray(x)
        for axis, count in enumerate(self.infer_shapes([x.shape])[0][2:]):
            # Clipping swaps padding for the edge value, which is in the window anyway.
            starts = np.arange(count) * self.strides[axis] - self.pads[axis]
            windows = starts[:, None] + np.arange(self.kernel_shape[axis])
            x = x.take(windows, axis=axis + 2, mode="clip").max(axis=axis + 3)
        return x

    @classmethod
    def replacing(cls, node: Node) -> Self | None:
        get = node.attributes.get
        window, pads = get("kernel_shape", ()), get("pads", (0, 0, 0, 0))
        if node.op_type != "MaxPool" or len(window) != 2 or get("dilations", (1, 1)) != (1, 1):
            return None
        ceil_mode, auto_pad = bool(get("ceil_mode")), get("auto_pad", "NOTSET")
        if auto_pad != "NOTSET" and (auto_pad != "VALID" or ceil_mode):
            return None
        if pads[:2] != pads[2:] or pads[0] >= window[0] or pads[1] >= window[1]:
            return None
        return cls(window, get("strides", (1, 1)), pads[:2], ceil_mode)

    @classmethod
    def from_stored(cls, stored: dict[str, np.ndarray]) -> Self:
        """Accepts nodes written for NVIDIA's MaxPoolPlugin, which has other defaults and a `pType`."""
        stored = {"kernel_shape": np.int32([3, 3]), "strides": np.int32([3, 3]), **stored}  # type: ignore[arg-type, dict-item]
        if np.any(stored.pop("pType", 0)):
            raise InputError(
                "MaxPoolPlugin only does pType 0, the maximum. Use ONNX's AveragePool for averages."
            )
        return super().from_stored(stored)
