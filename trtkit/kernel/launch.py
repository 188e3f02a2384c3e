"""A launch as plain data, which the GPU, the emulator and the checks all act on."""

import copy
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trtkit.errors import InputError

Dim3 = int | Sequence[int]


@dataclass(frozen=True)
class Tensor:
    """A C-ordered array at some address, in host or device memory."""

    shape: tuple[int, ...]
    dtype: np.dtype
    address: int = field(repr=False)

    @classmethod
    def of(cls, array: np.ndarray) -> "Tensor":
        return cls(array.shape, array.dtype, array.ctypes.data)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


class Launch:
    """`kernel<<<grid, block, shared>>>(*arguments)`.

    Give `grid`, or else `threads` to get just enough blocks for that many. The last block may then
    have threads to spare, so the kernel needs a bounds guard.
    """

    def __init__(
        self,
        kernel: str,
        *arguments: Any,
        threads: Dim3 | None = None,
        grid: Dim3 | None = None,
        block: Dim3 = 256,
        shared: int = 0,
    ) -> None:
        self.kernel, self.arguments, self.shared = kernel, arguments, shared
        self.block = _dim3("block", block)
        if not 1 <= math.prod(self.block) <= 1024 or self.block[2] > 64:
            raise InputError(
                f"block={block}: CUDA allows 1 to 1,024 threads a block, and at most 64 along z."
            )
        if (threads is None) == (grid is None):
            raise InputError(
                f"The launch of {kernel} needs either threads=... or grid=..., and not both."
            )
        self.threads = None if threads is None else _dim3("threads", threads)
        if self.threads:
            grid = [-(-count // size) for count, size in zip(self.threads, self.block, strict=True)]
        self.grid = _dim3("grid", grid)
        if self.grid[0] >= 2**31 or max(self.grid[1:]) > 65_535:
            raise InputError(
                f"grid={self.grid}: CUDA allows 2^31 - 1 blocks along x but 65,535 along y and z. "
                "Put the large dimension on x."
            )
        if not 0 <= shared <= 48 * 1024:
            raise InputError(
                f"shared={shared}: a block can have 0 to 49,152 bytes. Use smaller tiles."
            )

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)

    def with_arguments(self, arguments: Sequence[Any]) -> "Launch":
        """The same launch, with these arguments in place of its own."""
        changed = copy.copy(self)
        changed.arguments = tuple(arguments)
        return changed

    def __repr__(self) -> str:
        shown = (
            f"{value.dtype}{list(value.shape)}"
            if isinstance(value, Tensor | np.ndarray)
            else str(value)
            for value in self.arguments
        )
        return f"{self.kernel}<<<{self.grid}, {self.block}>>>({', '.join(shown)})"


def _dim3(name: str, value: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, value if isinstance(value, tuple | list) else [value]))
    except TypeError:
        sizes = ()
    if not 1 <= len(sizes) <= 3 or min(sizes) < 0:
        raise InputError(f"{name}={value!r} should be one to three whole numbers, none negative.")
    return sizes + (1,) * (3 - len(sizes))
