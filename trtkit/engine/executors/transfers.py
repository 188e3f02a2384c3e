"""Arrays to the GPU and back, by way of pinned memory.

The GPU copies only from memory that the system cannot move. Small arrays pass through it inside
the run's graph. For a large one, filling it is the slow part, so several threads share that work,
and each finished chunk is sent while the others are still being copied.
"""

import os
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any

import numpy as np

from trtkit.kernel import Tensor
from trtkit.kernel.device import Memory, gpu
from trtkit.plugin.fields import BYTES

LARGE = 2 * 2**20  # bytes, from which threads pay
CHUNK = 2**20  # the least that a thread copies at once
CHUNKS = 16
THREADS = 8


class Pinned:
    """A pinned host buffer for each of these tensors, by name."""

    def __init__(self, largest: Mapping[str, Tensor], memory: Memory) -> None:
        self._bytes = {name: memory.pinned(each.nbytes, BYTES) for name, each in largest.items()}

    def like(self, name: str, tensor: Tensor) -> np.ndarray:
        """The start of that buffer, as an array of this tensor's shape and type."""
        return self._bytes[name][: tensor.nbytes].view(tensor.dtype).reshape(tensor.shape)


class Transfer:
    """The way between one tensor on the GPU and its pinned array. Use it inside `with gpu():`."""

    def __init__(self, tensor: Tensor, host: np.ndarray, stream: Any) -> None:
        self.tensor = tensor
        self.host = host
        self.stream = stream
        self.is_large = tensor.nbytes >= LARGE
        self._bytes = host.reshape(-1).view(BYTES)

    def put(self, array: np.ndarray) -> None:
        """Take the caller's input. A large one goes on the stream now, a small one with `send`."""
        if not self.is_large:
            self.host[...] = array
            return
        source = np.ascontiguousarray(array).reshape(-1).view(BYTES)
        chunks = list(self._chunks())
        copies = [_threads().submit(np.copyto, self._bytes[at], source[at]) for at in chunks]
        try:
            for at, copy in zip(chunks, copies, strict=True):
                copy.result()
                address = self.tensor.address + at.start
                gpu().pycuda.memcpy_htod_async(address, self._bytes[at], self.stream)
        finally:
            wait(copies)  # after Ctrl-C, too, no thread may go on writing

    def send(self) -> None:
        """Put a small input's upload on the stream."""
        if self._bytes.size and not self.is_large:
            gpu().pycuda.memcpy_htod_async(self.tensor.address, self._bytes, self.stream)

    def fetch(self) -> None:
        """Put an output's download on the stream."""
        if self._bytes.size:
            gpu().pycuda.memcpy_dtoh_async(self._bytes, self.tensor.address, self.stream)

    def take(self) -> np.ndarray:
        """A new array of the output, once the stream has finished."""
        if not self.is_large:
            return self.host.copy()
        result = np.empty_like(self.host)
        target = result.reshape(-1).view(BYTES)
        wait([_threads().submit(np.copyto, target[at], self._bytes[at]) for at in self._chunks()])
        return result

    def _chunks(self) -> Iterable[slice]:
        step = max(CHUNK, -(-self._bytes.size // CHUNKS))
        return (slice(start, start + step) for start in range(0, self._bytes.size, step))


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(THREADS, os.cpu_count() or 1), "trtkit-transfer")
