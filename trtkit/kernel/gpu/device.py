"""The GPU: its primary context, memory, streams and graphs.

The primary context is the one that TensorRT and PyTorch use. It is current only inside `with gpu():`,
on whichever thread, so nothing is left on a context stack.
"""

import ctypes
import gc
import os
import shutil
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import TracebackType
from typing import Any

import numpy as np

from trtkit.errors import BackendError, GpuError
from trtkit.kernel.launch import Tensor

INSTALL_GPU = 'pip install ".[gpu]" in the trtkit folder'
TOOLKIT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CONDA_PREFIX")
TOOLKIT_FOLDERS = ("/usr/local/cuda", "/opt/cuda")


def find_nvcc() -> str:
    roots = [*filter(None, map(os.environ.get, TOOLKIT_VARIABLES)), *TOOLKIT_FOLDERS]
    folders = [str(Path(root, "bin")) for root in roots]
    found = shutil.which("nvcc") or shutil.which("nvcc", path=os.pathsep.join(folders))
    if found is None:
        raise BackendError(
            f"nvcc was not found on PATH, under {', '.join(TOOLKIT_VARIABLES)}, or in {', '.join(folders)}. "
            "Install the CUDA toolkit, or set CUDA_HOME to where it is."
        )
    return found


def has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True


class Gpu:
    """The first visible GPU. Use it as a context manager around every PyCUDA or TensorRT call."""

    def __init__(self) -> None:
        if not has_driver():
            raise BackendError("no NVIDIA driver was found")
        try:
            import pycuda.driver
            from cuda.bindings import driver
        except ImportError as error:
            raise BackendError(f"{error}: {INSTALL_GPU}") from None
        self.pycuda: Any = pycuda.driver
        self.driver: Any = driver  # what PyCUDA lacks: graphs, and streams that it did not create
        try:
            self.pycuda.init()
            device = self.pycuda.Device(0)
            self.context = device.retain_primary_context()
        except self.pycuda.Error as error:
            raise BackendError(f"the NVIDIA driver offers no GPU ({error})") from None
        self.name: str = device.name()
        self.capability = "{}.{}".format(*device.compute_capability())
        self.fault: str | None = None

    def __enter__(self) -> "Gpu":
        if self.fault:
            raise GpuError(self.fault)
        try:
            self.context.push()
        except self.pycuda.Error as error:
            raise GpuError(f"CUDA failed: {error}. Restart Python.") from error
        return self

    def __exit__(
        self, kind: Any, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.pycuda.Context.pop()
        if isinstance(error, self.pycuda.MemoryError):
            raise GpuError(
                f"{error}. Close other engines, or use a smaller batch or profile."
            ) from error
        if isinstance(error, self.pycuda.Error):
            raise GpuError(f"CUDA failed: {error}") from error

    def on_collection(self, owner: object, *steps: Callable[[], None]) -> Callable[[], None]:
        """Run clean-up steps once, with the context current: on request, when `owner` is collected, or at exit."""

        def release() -> None:
            self.context.push()
            try:
                for step in steps:
                    step()
            finally:
                self.pycuda.Context.pop()

        return weakref.finalize(owner, release)

    def check(self, result: tuple[Any, ...]) -> Any:
        """Unwrap a cuda-bindings result."""
        if result[0]:
            raise GpuError(f"CUDA failed: {result[0].name}")
        return result[1] if len(result) > 1 else None

    def wait(self, stream: Any, kernels: Sequence[str]) -> None:
        """Wait for a stream, or with None for the default one.

        A kernel's fault shows only here, and it ruins the context for good.
        """
        (status,) = self.driver.cuStreamSynchronize(stream.handle if stream else 0)
        if status:
            self.fault = (
                f"The GPU faulted while running {' or '.join(kernels)} ({status.name}). CUDA cannot recover: "
                "restart Python (in Jupyter: Kernel > Restart). "
                "trtkit.check(plugin) finds a kernel's fault safely."
            )
            raise GpuError(self.fault)

    def stream(self) -> Any:
        """A stream that does not wait for the default one."""
        return self.pycuda.Stream(int(self.driver.CUstream_flags.CU_STREAM_NON_BLOCKING))

    def capture(self, stream: Any, enqueue: Callable[[], None]) -> Any:
        """Record what `enqueue` puts on the stream, as a graph that one call replays."""
        driver = self.driver
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        self.check(driver.cuStreamBeginCapture(stream.handle, mode))
        collecting = gc.isenabled()
        gc.disable()  # collecting an old engine would free device memory, which ends a capture
        try:
            enqueue()
        except BaseException:
            status, graph = driver.cuStreamEndCapture(stream.handle)
            if not status:
                driver.cuGraphDestroy(graph)
            raise
        finally:
            if collecting:
                gc.enable()
        graph = self.check(driver.cuStreamEndCapture(stream.handle))
        try:
            return self.check(driver.cuGraphInstantiate(graph, 0))
        finally:
            driver.cuGraphDestroy(graph)


class Memory:
    """Zeroed device and pinned host arrays that are freed together. Use it inside `with gpu():`."""

    def __init__(self) -> None:
        self._allocations: list[Any] = []

    def __enter__(self) -> "Memory":
        return self

    def __exit__(self, *_: object) -> None:
        self.free()

    def zeros(self, shape: tuple[int, ...], dtype: np.dtype) -> Tensor:
        pycuda, size = gpu().pycuda, max(1, Tensor(shape, dtype, 0).nbytes)
        self._allocations.append(pycuda.mem_alloc(size))
        pycuda.memset_d8(self._allocations[-1], 0, size)
        gpu().check(gpu().driver.cuStreamSynchronize(0))  # other streams do not wait for the memset
        return Tensor(shape, dtype, int(self._allocations[-1]))

    def upload(self, array: np.ndarray) -> Tensor:
        tensor = self.zeros(array.shape, array.dtype)
        if array.size:
            gpu().pycuda.memcpy_htod(tensor.address, np.ascontiguousarray(array))
            gpu().check(gpu().driver.cuStreamSynchronize(0))
        return tensor

    def pinned(self, size: int, dtype: np.dtype) -> np.ndarray:
        array = gpu().pycuda.pagelocked_zeros(max(1, size), dtype)
        self._allocations.append(array.base)
        return array

    def free(self) -> None:
        while self._allocations:
            self._allocations.pop().free()


def download(tensor: Tensor) -> np.ndarray:
    array = np.empty(tensor.shape, tensor.dtype)
    if array.size:
        gpu().pycuda.memcpy_dtoh(array, tensor.address)
    return array


class StreamBridge:
    """PyCUDA launches only on streams of its own, and TensorRT supplies a raw handle.

    Two events splice one into the other, without making the host wait. Graph capture follows them.
    """

    def __init__(self) -> None:
        driver = gpu().driver
        self._stream = gpu().stream()
        untimed = int(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        self._fork, self._join = (gpu().check(driver.cuEventCreate(untimed)) for _ in range(2))
        weakref.finalize(
            self, lambda *events: list(map(driver.cuEventDestroy, events)), self._fork, self._join
        )

    @contextmanager
    def on(self, raw_stream: int) -> Iterator[Any]:
        self._order(raw_stream, self._fork, self._stream.handle)
        try:
            yield self._stream
        finally:
            self._order(self._stream.handle, self._join, raw_stream)

    @staticmethod
    def _order(first: int, event: Any, second: int) -> None:
        gpu().check(gpu().driver.cuEventRecord(event, first))
        gpu().check(gpu().driver.cuStreamWaitEvent(second, event, 0))


_creating = threading.Lock()
_the_gpu = cache(Gpu)


def gpu() -> Gpu:
    with _creating:
        return _the_gpu()


@cache
def why_no_gpu() -> str | None:
    """Why kernels cannot run on a GPU here, or None if they can."""
    try:
        gpu()
        find_nvcc()
    except BackendError as error:
        return str(error)
    return None
