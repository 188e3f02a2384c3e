"""CUDA source made launchable: on the GPU through PyCUDA, or emulated on the CPU.

module = kernel.compile(source)
module.run("add_one", x, y, x.size, threads=x.size)
"""

from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from trtkit.errors import BackendError, InputError, UnsupportedError
from trtkit.kernel.device import why_no_gpu
from trtkit.kernel.dtypes import data_type
from trtkit.kernel.emulator.module import EmulatedModule
from trtkit.kernel.launch import Launch, Tensor
from trtkit.kernel.module import Module
from trtkit.kernel.source import Source, SourceLike, shipped

__all__ = [
    "Launch",
    "Module",
    "Source",
    "Tensor",
    "compile",
    "pick_device",
    "require_compiles",
    "shipped",
]


def pick_device(device: str = "auto") -> str:
    """ "gpu" or "cpu". Only "auto" ever falls back."""
    if device not in ("auto", "gpu", "cpu"):
        raise InputError(f"There is no device {device!r}. Choose auto, gpu or cpu.")
    if device == "gpu" and why_no_gpu():
        raise BackendError(f'Kernels cannot run on a GPU here: {why_no_gpu()}. Use device="cpu".')
    return "cpu" if device == "cpu" or why_no_gpu() else "gpu"


def compile(source: SourceLike, dtype: DTypeLike = np.float32, device: str = "auto") -> Any:
    """Compile CUDA text or a `.cu` file into a `Module`, once. Kernel templates get the type `dtype`."""
    source = Source.of(source)
    dtype = data_type(dtype).numpy
    return _compile(source, tuple(source.headers().values()), dtype, pick_device(device))


def require_compiles(source: SourceLike, dtype: DTypeLike = np.float32) -> None:
    """Raise CompileError if `source` is not valid CUDA for `dtype`. This needs no GPU."""
    with suppress(UnsupportedError, BackendError):
        compile(source, dtype, "cpu")


@cache
def _compile(source: Source, headers: tuple[str, ...], dtype: np.dtype, device: str) -> Module:
    """`headers` is here for the cache's key alone."""
    if device == "cpu":
        return EmulatedModule(source, dtype)
    from trtkit.kernel.gpu.module import GpuModule

    return GpuModule(source, dtype)
