"""What each exercise must compute. The notebooks state the same in words and in NumPy."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from trtkit.kernel import Launch, Tensor
from trtkit.mnist import softmax
from trtkit.plugins import MaxPool

Shape = tuple[int, ...]
MATRICES = [(4, 4), (3, 5), (20, 20), (37, 18)]


@dataclass(frozen=True)
class KernelTask:
    """The learner writes the CUDA source. Everything else about the plugin is given."""

    reference: Callable[[np.ndarray], np.ndarray]
    launch: Callable[[Tensor, Tensor], Launch]
    shapes: list[Any]
    dtypes: tuple[Any, ...] = (np.float32,)


@dataclass(frozen=True)
class FunctionTask:
    """The learner writes a function, which must match `reference` on each set of arguments."""

    reference: Callable[..., Any]
    arguments: list[tuple[Any, ...]]


@dataclass(frozen=True)
class PluginTask:
    """The learner writes a Plugin class. With these fields it must compute `reference`."""

    fields: dict[str, Any]
    reference: Callable[[np.ndarray], np.ndarray]
    shapes: list[Any]
    must_refuse: tuple[Shape, ...] = ()


def _pool(x: np.ndarray) -> np.ndarray:
    return MaxPool().reference(x[None, None])[0, 0]


def _per_pixel(name: str) -> Callable[[Tensor, Tensor], Launch]:
    """A thread for each output pixel of a matrix: columns along x, rows along y."""
    return lambda x, y: Launch(name, x, y, *x.shape, threads=y.shape[::-1], block=(16, 16))


def _per_row(name: str) -> Callable[[Tensor, Tensor], Launch]:
    return lambda x, y: Launch(name, x, y, *x.shape, threads=y.size)


def _pool_shape(x: Shape, window: Shape, stride: Shape, pad: Shape) -> Shape:
    return (*x[:2], *((x[2 + i] + 2 * pad[i] - window[i]) // stride[i] + 1 for i in range(2)))


def _read_v2(data: bytes) -> tuple[float, Shape, Shape]:
    scale, *sizes = struct.unpack("<f6i", data)
    return scale, tuple(sizes[:3]), tuple(sizes[3:])


_RANDOM = np.random.default_rng(0)
TASKS: dict[str, KernelTask | FunctionTask | PluginTask] = {
    "top_two": FunctionTask(
        lambda p: tuple(np.argsort(-p)[:2]),
        [(softmax(row),) for row in _RANDOM.normal(size=(5, 10))],
    ),
    "relu": KernelTask(
        lambda x: np.maximum(x, 0),
        lambda x, y: Launch("relu", x, y, x.size, threads=x.size),
        [(8,), (256,), (1000,)],
    ),
    "flip": KernelTask(lambda x: x[:, ::-1], _per_pixel("flip"), MATRICES),
    "pool": KernelTask(_pool, _per_pixel("pool"), [(4, 4), (4, 6), (7, 7), (32, 32), (37, 70)]),
    "crop_shape": FunctionTask(
        lambda x, border: (*x[:2], x[2] - 2 * border, x[3] - 2 * border),
        [((1, 1, 4, 4), 1), ((2, 3, 9, 6), 2), ((5, 1, 3, 7), 0)],
    ),
    "clip_fields": PluginTask(
        {"low": -1.5, "high": 2.25}, lambda x: np.clip(x, -1.5, 2.25), MATRICES
    ),
    "leaky_launch": PluginTask({"slope": 0.25}, lambda x: np.where(x > 0, x, x / 4), MATRICES),
    "affine_fields": PluginTask({"gain": 3.0, "offset": -2.0}, lambda x: 3 * x - 2, MATRICES),
    "read_v2": FunctionTask(
        _read_v2,
        [
            (struct.pack("<f6i", *each),)
            for each in [(2, 3, 4, 5, 3, 8, 10), (1.5, 1, 2, 6, 1, 3, 9)]
        ],
    ),
    "buffer_bytes": FunctionTask(
        lambda shape, dtype: np.empty(shape, dtype).nbytes,
        [((5, 1, 28, 28), np.float32), ((5, 10), np.float16), ((3,), np.int64)],
    ),
    "softmax": FunctionTask(
        softmax,
        [
            (np.array([[1, 2, 3], [0, 0, 0]], np.float32),),
            (np.array([[1000, 999], [-1000, -1001]], np.float32),),
        ],
    ),
    "quantize": KernelTask(
        lambda x: np.clip(np.rint(x / np.float32(0.07)), -128, 127).astype(np.int8),
        lambda x, y: Launch("quantize", x, y, x.size, 0.07, threads=x.size),
        [(8,), (1000,)],
    ),
    "int8_scale": FunctionTask(
        lambda x: np.abs(x).max() / 127,
        [(np.array([0, 2.54, 1], np.float32),), (np.array([[-12.7, 3]], np.float32),)],
    ),
    "row_mean": KernelTask(
        lambda x: x.mean(axis=1, dtype=np.float32).astype(x.dtype),
        _per_row("row_mean"),
        [(4, 4), (3, 5), (2, 30_000)],
        (np.float32, np.float16),
    ),
    "pool_shape": FunctionTask(
        _pool_shape,
        [
            ((1, 1, 4, 4), (2, 2), (2, 2), (0, 0)),
            ((2, 3, 9, 12), (3, 2), (2, 3), (1, 0)),
            ((1, 8, 14, 7), (3, 3), (3, 1), (0, 2)),
        ],
    ),
    "upsample": KernelTask(
        lambda x: x.repeat(2, 0).repeat(2, 1),
        _per_pixel("upsample"),
        [(2, 2), (2, 3), (16, 16), (19, 9)],
    ),
    "bandwidth": FunctionTask(
        lambda x, y, microseconds: (x.nbytes + y.nbytes) / microseconds / 1000,
        [
            (np.empty(4000, np.float32), np.empty(1000, np.float32), 10),
            (np.empty(100, np.float16), np.empty(400, np.float16), 0.5),
        ],
    ),
    "relu_pool": KernelTask(
        lambda x: _pool(np.maximum(x, 0)),
        _per_pixel("relu_pool"),
        [(4, 4), (4, 6), (7, 7), (32, 32), (37, 70)],
    ),
    "trust": FunctionTask(
        lambda active, nodes, difference: bool(active and nodes and difference <= 0.02),
        [
            (True, 398, 0.001),
            (False, 5, 0.0),
            (True, 1, 0.02),
            (True, 0, 0.0),
            (True, 400, 0.03),
            (True, None, 0.0),
            (True, 5, float("nan")),
        ],
    ),
    "det_kernel": KernelTask(
        np.linalg.det,
        lambda x, y: Launch("det", x, y, y.size, threads=y.size),
        [(4, 3, 3), (300, 3, 3)],
    ),
    "det_plugin": PluginTask(
        {}, np.linalg.det, [(4, 3, 3), (2, 150, 3, 3)], must_refuse=((5, 2, 2), (5, 3, 4))
    ),
}
