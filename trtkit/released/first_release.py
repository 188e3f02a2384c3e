"""Members that Source, Module and Parameter had in the first release, built on today's code."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trtkit.errors import CompileError
from trtkit.kernel import Launch, Module, Source
from trtkit.kernel.diagnostics import compile_error
from trtkit.kernel.dtypes import data_type
from trtkit.kernel.nvcc import CUDA_ARCH, outline_for_nvcc
from trtkit.kernel.parameters import Parameter, Passing
from trtkit.kernel.source import MAIN_FILE


@dataclass(frozen=True)
class FirstKernel:
    """A `__global__` function. A template takes one type: that of the data."""

    name: str
    is_template: bool
    parameters: tuple[str, ...]

    def instance(self, dtype: np.dtype) -> str:
        """Return its name in C++, for this data type."""
        return f"{self.name}<{data_type(dtype).cuda}>" if self.is_template else self.name


@property  # type: ignore[misc]
def kernels(self: Source) -> tuple[FirstKernel, ...]:
    """The source's kernels. Raises CompileError if it has none."""
    outline = outline_for_nvcc(self, CUDA_ARCH)
    outline.require_kernels()
    declarations = {name: kernel.declaration for name, kernel in outline.kernels.items()}
    return tuple(
        FirstKernel(name, each.template is not None, tuple(each.parameters))
        for name, each in declarations.items()
    )


def headers(self: Source) -> dict[Path, str]:
    """Return the text of each of the user's headers that the source includes, directly or not."""
    found: dict[Path, str] = {}
    pending = [(self.folder, self.text)] if self.folder else []
    for folder, text in pending:
        for name in re.findall(r'#\s*include\s*"([^"]+)"', text):
            path = (folder / name).resolve()
            if path not in found and path.is_file():
                found[path] = path.read_text(encoding="utf-8-sig", errors="replace")
                pending.append((path.parent, found[path]))
    return found


def program(self: Source, dtype: np.dtype, export: str, text: str | None = None) -> str:
    """Return the source, or `text` in its place, followed by `export` once for each kernel.

    export: C++ in which {name}, {instance} and {signature} are filled in.
    """
    signature_header = Path(__file__).with_name("first_signature.h").read_text()
    namespaces = re.findall(r"\bnamespace\s+([\w:]+)\s*\{", self.code)
    lines = ["#include <stdint.h>", "#include <cuda_fp16.h>"]
    lines += [f'#line 1 "{MAIN_FILE}"', text or self.text]
    lines += ['#line 1 "trtkit_exports"', signature_header]
    lines += [f"using namespace {name};" for name in namespaces]
    for kernel in self.kernels:  # type: ignore[attr-defined]
        instance = kernel.instance(dtype)
        signature = f"trtkit::Describe<decltype({instance})>::value"
        lines.append(export.format(name=kernel.name, instance=instance, signature=signature))
    return "\n".join(lines) + "\n"


def error(self: Source, command: Sequence[str], output: str) -> CompileError:
    """Return the error for what a compiler printed about `program`, with the source's lines."""
    return compile_error(self, headers(self), command, output)


def pack(self: Module, kernel: str, arguments: Sequence[object]) -> list[np.ndarray]:
    """Return each argument as an array of the type that the kernel declares."""
    launch = Launch(kernel, *arguments, grid=1)
    parameters = self.prepare(launch).parameters
    return list(map(_as_array, parameters, self.pack(launch)))


@property  # type: ignore[misc]
def access(self: Parameter) -> str:
    """A letter: "v" for a value, and "r" or "w" for a pointer that is read or written."""
    return self.passing.value


def _as_array(parameter: Parameter, packed: bytes) -> np.ndarray:
    dtype = parameter.dtype if parameter.passing is Passing.VALUE else np.dtype(np.uint64)
    array = np.frombuffer(packed, dtype).copy()
    return array if dtype.type is np.void else array.reshape(())
