"""Running a case on the GPU, with a margin of junk around each tensor.

A kernel that the emulator has not vouched for runs in another process, because a fault ruins a
process's CUDA context for good.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from trtkit import kernel
from trtkit.checking.trials import KernelRun
from trtkit.errors import KernelError, Notice
from trtkit.kernel import Launch, Source, Tensor
from trtkit.kernel.gpu.device import Memory, download, gpu
from trtkit.plugin.on_cpu import Work
from trtkit.process import IdleProcesses, Worker

T = TypeVar("T")
MARGIN = 64 * 1024  # bytes
TIME_TO_COMPILE = 600
_idle = IdleProcesses[Worker](lambda worker: worker.alive)  # starting CUDA takes a second or two


class GpuRuns:
    """Runs cases, inside a `with` block. `apart` says whether in another process."""

    def __init__(self, seconds: float, *, apart: bool) -> None:
        self._seconds = seconds
        self._worker = (_idle.take() or Worker()) if apart else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if self._worker and error:  # its context may be ruined
            self._worker.close()
        elif self._worker:
            _idle.waiting.append(self._worker)

    def __call__(self, work: Work, junk: int) -> KernelRun:
        """Raises KernelError for a stray store, GpuError for a fault, or ProcessTimedOut."""
        arrays = [buffer.array for buffer in work.buffers]
        before = [_with_margins(buffer.array, junk, buffer.writable) for buffer in work.buffers]
        memory = self._call(_upload, before)
        try:
            places = zip(arrays, memory, strict=True)
            tensors = [Tensor(x.shape, x.dtype, padded.address + MARGIN) for x, padded in places]
            launches = work.bind(tensors)
            program = work.tactic.source, work.dtype, launches
            self._call(_compile, *program)
            after = self._call(_run, *program, memory, seconds=self._seconds)
        finally:
            if not self._worker or self._worker.alive:
                self._call(_free, memory)

        written = []
        for buffer, old, new in zip(work.buffers, before, after, strict=True):
            inside = slice(MARGIN, -MARGIN)
            if buffer.writable:
                written.append(new[inside].view(buffer.array.dtype).reshape(buffer.array.shape))
                old[inside] = new[inside]
            if not np.array_equal(old, new):
                tensor = f"{buffer.array.dtype}{list(buffer.array.shape)}"
                place = "beside the output" if buffer.writable else "in or beside the input"
                raise KernelError(f"On the GPU, a kernel stored {place} {tensor}.")
        return KernelRun(junk, written, launches)

    def _call(
        self, function: Callable[..., T], *arguments: Any, seconds: float = TIME_TO_COMPILE
    ) -> T:
        if self._worker:
            return self._worker.call(function, *arguments, seconds=seconds)
        return function(*arguments)


def _with_margins(array: np.ndarray, junk: int, is_output: bool) -> np.ndarray:
    padded = np.full(array.nbytes + 2 * MARGIN, junk, np.uint8)
    if not is_output:
        padded[MARGIN:-MARGIN] = array.reshape(-1).view(np.uint8)
    return padded


# The rest runs in whichever process has the GPU.

_memories: dict[int, Memory] = {}  # by the address of the first tensor


def _upload(arrays: Sequence[np.ndarray]) -> list[Tensor]:
    memory = Memory()
    with gpu():
        tensors = [memory.upload(array) for array in arrays]
    _memories[tensors[0].address] = memory
    return tensors


def _free(tensors: Sequence[Tensor]) -> None:
    memory = _memories.pop(tensors[0].address)
    if not gpu().fault:
        with gpu():
            memory.free()


def _compile(source: Source, dtype: np.dtype, launches: Sequence[Launch]) -> None:
    with warnings.catch_warnings(action="ignore", category=Notice):  # the verdict has the notes
        module = kernel.compile(source, dtype, "gpu")
        for launch in launches:
            module.prepare(launch)


def _run(
    source: Source, dtype: np.dtype, launches: Sequence[Launch], tensors: Sequence[Tensor]
) -> list[np.ndarray]:
    module = kernel.compile(source, dtype, "gpu")
    with gpu() as device:
        for launch in launches:
            module.launch(launch, launch.arguments, None)
        device.wait(None, [f"kernel {launch.kernel}" for launch in launches])
        return [download(tensor) for tensor in tensors]
