"""What each exercise must compute. The notebooks state the same in words and in NumPy."""

import struct
from collections.abc import Callable

import numpy as np

from trtkit.checking.values import Shape
from trtkit.kernel import Launch, Tensor
from trtkit.mnist import softmax
from trtkit.plugins import MaxPool, ResizeNearest
from trtkit.teach.exercises.attention_tasks import ATTENTION_TASKS
from trtkit.teach.exercises.budget_tasks import BUDGET_TASKS
from trtkit.teach.exercises.detector_tasks import DETECTOR_TASKS
from trtkit.teach.exercises.engine_tasks import ENGINE_TASKS
from trtkit.teach.exercises.kinds import Task
from trtkit.teach.exercises.kinds.functions import FunctionTask
from trtkit.teach.exercises.kinds.kernels import KernelTask
from trtkit.teach.exercises.kinds.models import SavingTask
from trtkit.teach.exercises.kinds.plugins import PluginTask
from trtkit.teach.exercises.matrix_tasks import MATRIX_TASKS
from trtkit.teach.exercises.own_model_tasks import OWN_MODEL_TASKS
from trtkit.teach.exercises.porting_tasks import PORTING_TASKS
from trtkit.teach.exercises.v3_tasks import V3_TASKS

# Small enough to read, then wide and tall enough to need several blocks each way.
MATRICES = [(4, 4), (3, 5), (5, 3), (20, 20), (37, 18), (18, 37), (70, 70)]
POOLED = [(4, 4), (4, 6), (6, 4), (7, 7), (32, 32), (37, 70), (70, 37), (72, 72)]
ANY_RANK = [(4, 4), (3, 5), (7,), (2, 3, 4, 5), (2, 5500), (70, 61)]


def _pool(x: np.ndarray) -> np.ndarray:
    return MaxPool().reference(x[None, None])[0, 0]


def _per_pixel(name: str) -> Callable[[Tensor, Tensor], Launch]:
    """A thread for each output pixel of a matrix: columns along x, rows along y."""
    return lambda x, y: Launch(name, x, y, *x.shape, threads=y.shape[::-1], block=(16, 16))


def _per_row(name: str) -> Callable[[Tensor, Tensor], Launch]:
    return lambda x, y: Launch(name, x, y, *x.shape, threads=y.size)


def _pool_shape(x: Shape, window: Shape, stride: Shape, pad: Shape) -> Shape:
    sizes = [(x[2 + i] + 2 * pad[i] - window[i]) // stride[i] + 1 for i in range(2)]
    return (*x[:2], *sizes)


def _read_v2(data: bytes) -> tuple[float, Shape, Shape]:
    scale, *sizes = struct.unpack("<f6i", data)
    return scale, tuple(sizes[:3]), tuple(sizes[3:])


def _scale_for(size: int) -> float:
    """Scales differ from one input to the next, so that a kernel has to use its argument."""
    return {301: 0.11, 7: 0.5}.get(size, 0.07)


def _quantize(x: np.ndarray) -> np.ndarray:
    steps = np.rint(x / np.float32(_scale_for(x.size)))
    return np.clip(steps, -128, 127).astype(np.int8)


_RANDOM = np.random.default_rng(0)
TASKS: dict[str, Task] = {
    "top_two": FunctionTask(
        lambda p: tuple(np.argsort(-p)[:2].tolist()),
        [(softmax(row),) for row in _RANDOM.normal(size=(5, 10))],
    ),
    "relu": KernelTask(
        lambda x: np.maximum(x, 0),
        lambda x, y: Launch("relu", x, y, x.size, threads=x.size),
        [(8,), (256,), (1100,)],
    ),
    "flip": KernelTask(lambda x: x[:, ::-1], _per_pixel("flip"), MATRICES),
    "pool": KernelTask(_pool, _per_pixel("pool"), POOLED),
    "crop_shape": FunctionTask(
        lambda x, border: (*x[:2], x[2] - 2 * border, x[3] - 2 * border),
        [((1, 1, 4, 4), 1), ((2, 3, 9, 6), 2), ((5, 1, 3, 7), 0), ((4, 2, 11, 20), 3)],
        gives_shape=True,
    ),
    "clip_fields": PluginTask(
        [{"low": -1.5, "high": 2.25}, {"low": 0.125, "high": 0.75}],
        lambda x, low, high: np.clip(x, low, high),
        ANY_RANK,
        given=("source", "launch", "reference"),
    ),
    "leaky_launch": PluginTask(
        [{"slope": 0.25}, {"slope": -1.5}],
        lambda x, slope: np.where(x > 0, x, slope * x),
        ANY_RANK,
    ),
    "thin_plugin": PluginTask(
        [{"step": 2}, {"step": 3}, {"step": 5}], lambda x, step: x[..., ::step], ANY_RANK
    ),
    "save_engine": SavingTask([(MaxPool(), (1, 2, 4, 6)), (ResizeNearest(3), (2, 5))]),
    "affine_fields": PluginTask(
        [{"gain": 3.0, "offset": -2.0}, {"gain": -0.625, "offset": 1.375}],
        lambda x, gain, offset: gain * x + offset,
        ANY_RANK,
    ),
    "read_v2": FunctionTask(
        _read_v2,
        [
            (struct.pack("<f6i", 2, 3, 4, 5, 3, 8, 10),),
            (struct.pack("<f6i", 1.5, 1, 2, 6, 1, 3, 9),),
            (struct.pack("<f6i", 0.5, 64, 600, 70_000, 64, 300, 35_000),),
        ],
    ),
    "buffer_bytes": FunctionTask(
        lambda shape, dtype: np.empty(shape, dtype).nbytes,
        [((5, 1, 28, 28), np.float32), ((5, 10), np.float16), ((3,), np.int64), ((2, 7), np.int8)],
    ),
    "softmax": FunctionTask(
        softmax,
        [
            (np.array([[1, 2, 3], [0, 0, 0]], np.float32),),
            (np.array([[1000, 999], [-1000, -1001]], np.float32),),
            (np.array([[1000, 0, -1000], [-500, 400, 399], [0, 1, 2]], np.float32),),
        ],
    ),
    "quantize": KernelTask(
        _quantize,
        lambda x, y: Launch("quantize", x, y, x.size, _scale_for(x.size), threads=x.size),
        [(8,), (1000,), (301,), np.arange(-1.75, 1.5, 0.5, dtype="f4")],  # the last are all ties
    ),
    "int8_scale": FunctionTask(
        lambda x: np.abs(x).max() / 127,
        [(np.array([0, 2.54, 1], np.float32),), (np.array([[-12.7, 3], [1, 2]], np.float32),)],
    ),
    "row_mean": KernelTask(
        lambda x: x.mean(axis=1, dtype=np.float32).astype(x.dtype),
        _per_row("row_mean"),
        [(4, 4), (3, 5), (2, 30_000), (300, 3)],
        (np.float32, np.float16),
    ),
    "pool_shape": FunctionTask(
        _pool_shape,
        [
            ((1, 1, 4, 4), (2, 2), (2, 2), (0, 0)),
            ((2, 3, 9, 12), (3, 2), (2, 3), (1, 0)),
            ((1, 8, 14, 7), (3, 3), (3, 1), (0, 2)),
            ((4, 5, 20, 31), (7, 2), (1, 2), (3, 1)),
            ((4, 5, 31, 20), (2, 7), (2, 1), (1, 3)),
        ],
        gives_shape=True,
    ),
    "upsample": KernelTask(
        lambda x: x.repeat(2, 0).repeat(2, 1),
        _per_pixel("upsample"),
        [(2, 2), (2, 3), (3, 2), (16, 16), (19, 9), (9, 19), (21, 21)],
    ),
    "bandwidth": FunctionTask(
        lambda x, y, microseconds: (x.nbytes + y.nbytes) / microseconds / 1000,
        [
            (np.empty(4000, np.float32), np.empty(1000, np.float32), 10),
            (np.empty(100, np.float16), np.empty(400, np.float16), 0.5),
            (np.empty((30, 40), np.float32), np.empty((30, 40), np.int8), 7),
        ],
    ),
    "relu_pool": KernelTask(lambda x: _pool(np.maximum(x, 0)), _per_pixel("relu_pool"), POOLED),
    "trust": FunctionTask(
        lambda active, nodes, difference: bool(active and nodes and difference <= 0.02),
        [
            (True, 398, 0.001),
            (False, 5, 0.0),
            (True, 1, 0.02),
            (True, 0, 0.0),
            (True, 400, 0.0201),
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
        [{}],
        np.linalg.det,
        [(4, 3, 3), (2, 150, 3, 3), (2, 1, 4, 3, 3), (1, 1100, 3, 3), (4100, 3, 3)],
        must_refuse=[
            (5, 2, 2),
            (5, 3, 4),
            (5, 2, 3),
            (5, 4, 4),
            (5, 9, 1),
            (3, 3, 2),
            (3, 3, 3, 4),
        ],
    ),
    **BUDGET_TASKS,
    **MATRIX_TASKS,
    **ATTENTION_TASKS,
    **OWN_MODEL_TASKS,
    **DETECTOR_TASKS,
    **ENGINE_TASKS,
    **V3_TASKS,
    **PORTING_TASKS,
}
