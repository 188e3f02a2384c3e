"""Running a case on the GPU, with a margin of poison around each tensor.

A kernel that the emulator has not vouched for runs in another process, because a fault ruins a
process's CUDA context for good.
"""

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from trtkit import kernel
from trtkit.checking.trials import KernelRun
from trtkit.errors import KernelError, Notice
from trtkit.kernel import Launch, Source, Tensor
from trtkit.kernel.device import Memory, download, gpu
from trtkit.kernel.gpu.gpu_module import GpuModule
from trtkit.kernel.module import Buffer
from trtkit.plugin import ceil_div
from trtkit.plugin.binding import ALIGNMENT
from trtkit.plugin.cpu_runner import Work
from trtkit.process import IdleProcesses, Worker

T = TypeVar("T")
MARGIN = 64 * 1024  # bytes
TIME_TO_COMPILE = 600
_idle = IdleProcesses[Worker](lambda worker: worker.alive)  # starting CUDA takes a second or two


class GpuRuns:
    """Runs cases, inside a `with` block. `apart` says whether in another process.

    All of a case's tensors lie in one block of device memory, which the next case uses again.
    """

    def __init__(self, seconds: float, *, apart: bool) -> None:
        self._seconds = seconds
        self._worker = (_idle.take() or Worker()) if apart else None
        self._block: Tensor | None = None
        self._compiled: set[object] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if self._worker and error:  # its context may be ruined
            self._worker.close()
            return
        self._free_block()
        if self._worker:
            _idle.waiting.append(self._worker)

    def __call__(self, work: Work, poison: int, _reverse: bool) -> KernelRun:
        """Run once, in the GPU's own order of threads.

        Raises KernelError for an out-of-bounds store, GpuError for a fault, or ProcessTimedOut.
        """
        buffers = work.buffers
        places = lay_out([buffer.array.nbytes for buffer in buffers], MARGIN)
        address = self._address_for(places[-1].stop + MARGIN)
        tensors = [
            Tensor(buffer.array.shape, buffer.array.dtype, address + place.start)
            for buffer, place in zip(buffers, places, strict=True)
        ]
        launches = work.bind(tensors)
        program = work.tactic.source, work.dtype, launches
        needed = {(work.tactic.source, work.dtype, x.kernel, x.template) for x in launches}
        if not needed <= self._compiled:  # first, since compiling has another time limit
            self._call(_compile, *program)
            self._compiled |= needed
        written = self._call(_run, *program, buffers, poison, address, seconds=self._seconds)
        return KernelRun(poison, written, launches, may_read_uninitialized=self._worker is not None)

    def _address_for(self, size: int) -> int:
        if self._block is None or self._block.nbytes < size:
            self._free_block()
            self._block = self._call(_allocate, size)
        return self._block.address

    def _free_block(self) -> None:
        block, self._block = self._block, None
        if block is not None:
            self._call(_free, block)

    def _call(
        self, function: Callable[..., T], *arguments: Any, seconds: float = TIME_TO_COMPILE
    ) -> T:
        if self._worker:
            return self._worker.call(function, *arguments, seconds=seconds)
        return function(*arguments)


def lay_out(sizes: Iterable[int], margin: int) -> list[slice]:
    """Give the bytes that each tensor has in one block, aligned and with a margin before each."""
    places = []
    end = 0
    for size in sizes:
        start = ceil_div(end + margin, ALIGNMENT) * ALIGNMENT
        end = start + size
        places.append(slice(start, end))
    return places


def _out_of_bounds_store(
    buffers: Sequence[Buffer], places: Sequence[slice], offset: int
) -> KernelError:
    distances = [max(place.start - offset, offset - place.stop) for place in places]
    nearest = buffers[int(np.argmin(distances))]
    tensor = f"{nearest.array.dtype}{list(nearest.array.shape)}"
    place = "beside the output" if nearest.writable else "in or beside the input"
    return KernelError(f"On the GPU, a kernel stored {place} {tensor}.")


# The rest runs in whichever process has the GPU.

_memories: dict[Tensor, Memory] = {}
_modules: dict[tuple[Source, np.dtype], GpuModule] = {}  # `kernel.compile` rereads the headers


def _allocate(size: int) -> Tensor:
    memory = Memory()
    with gpu():
        block = memory.zeros((size,), np.dtype(np.uint8))
    _memories[block] = memory
    return block


def _free(block: Tensor) -> None:
    memory = _memories.pop(block)
    if not gpu().fault:
        with gpu():
            memory.free()


def _compile(source: Source, dtype: np.dtype, launches: Sequence[Launch]) -> None:
    with warnings.catch_warnings(action="ignore", category=Notice):  # the verdict has the notes
        module = kernel.compile(source, dtype, "gpu")
        for launch in launches:
            module.prepare(launch)
    _modules[source, dtype] = module


def _run(
    source: Source,
    dtype: np.dtype,
    launches: Sequence[Launch],
    buffers: Sequence[Buffer],
    poison: int,
    address: int,
) -> list[np.ndarray]:
    """Give the writable buffers' new contents. Nothing else in the block may have changed."""
    places = lay_out([buffer.array.nbytes for buffer in buffers], MARGIN)
    before = np.full(places[-1].stop + MARGIN, poison, np.uint8)
    for buffer, place in zip(buffers, places, strict=True):
        if not buffer.is_uninitialized:
            before[place] = buffer.array.reshape(-1).view(np.uint8)

    with gpu() as device:
        device.pycuda.memcpy_htod(address, before)
        for launch in launches:
            _modules[source, dtype].launch(launch, launch.arguments, None)
        device.wait(None, [f"kernel {launch.kernel}" for launch in launches])
        after = download(Tensor(before.shape, before.dtype, address))

    written = []
    for buffer, place in zip(buffers, places, strict=True):
        if buffer.writable:
            before[place] = after[place]
            written.append(after[place].view(buffer.array.dtype).reshape(buffer.array.shape))
    if not np.array_equal(before, after):
        raise _out_of_bounds_store(buffers, places, int(np.argmax(before != after)))
    return written
