"""CUDA source on the CPU: the host's C++ compiler, the headers in include/, and a loop over the grid."""

import ctypes
import hashlib
import math
import os
import platform
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from trtkit.errors import BackendError, UnsupportedError
from trtkit.files import cache_folder
from trtkit.kernel.emulator.guard_process import Work
from trtkit.kernel.launch import Launch, Tensor
from trtkit.kernel.module import SIGNATURE_BYTES, Module
from trtkit.kernel.source import INCLUDE, Source

INSTALL_COMPILER = "sudo apt install g++ (Debian, Ubuntu, WSL) or xcode-select --install (macOS)"
FLAGS = [
    "-std=c++17",
    "-O2",
    "-shared",
    "-fPIC",
    "-fvisibility=hidden",
    "-fno-strict-aliasing",
    "-fwrapv",
    "-w",
]
FLAGS += ["-ffp-contract=off", "-D_XOPEN_SOURCE=700", "-D_DARWIN_C_SOURCE", "-include", "grid.h"]
# Trapping needs no sanitizer library, and guard.h reports the trap.
GUARD_FLAGS = [
    "-O1",
    "-fsanitize=bounds,alignment",
    "-fsanitize-undefined-trap-on-error",
    "-include",
    "guard.h",
]
UNSUPPORTED = {
    "warp-level operations": r"__(?:shfl|ballot|any|all|match|reduce)\w*_sync|__syncwarp|__activemask",
    "counting barriers": r"__syncthreads_\w+",
    "inline assembly": r"\b(?:asm|__asm__)\b",
    "tensor cores": r"\bwmma\b|\bmma\.h",
    "cooperative groups": r"cooperative_groups",
    "textures and surfaces": r"\b(?:tex|surf)[123]D\w*|cuda(?:Texture|Surface)Object_t",
    "bfloat16 and 8-bit floats": r"__nv_(?:bfloat16|fp8)\w*|cuda_(?:bf16|fp8)\.h",
    "CUDA's C++ libraries": r"\b(?:cub|thrust|cuda)(?:::|/)\w+",
    "launches written in C++": r"<<<",
}
_EXPORT = (
    "TRTKIT_EXPORT const trtkit::Signature trtkit_signature_{name} = {signature};\n"
    "TRTKIT_EXPORT void trtkit_run_{name}(const trtkit::Work* work, void** values)"
    " {{ trtkit::Entry<{instance}>::run(work, values); }}"
)
_DYNAMIC_SHARED = re.compile(
    r"extern\s+__shared__\s+(?:__align__\(.*?\)\s+)?([^;\[]+?)\s+(\w+)\s*\[\s*\]"
)


def find_compiler() -> str | None:
    """$CXX if that is set, else the usual names. The headers need POSIX, so Windows needs WSL."""
    chosen = [word for word in os.environ.get("CXX", "").split() if not word.startswith("-")]
    names = chosen[-1:] or ["c++", "g++", "clang++"]  # the last word, as in "ccache g++"
    found = next(filter(None, map(shutil.which, names)), None) if os.name == "posix" else None
    if found and platform.system() == "Darwin" and found.startswith("/usr/bin/"):
        # Without the command-line tools these are placeholders that open an installer.
        return (
            found
            if subprocess.run(["xcode-select", "-p"], capture_output=True).returncode == 0
            else None
        )
    return found


def build_library(source: Source, dtype: np.dtype, *, guarded: bool = False) -> Path:
    """Compile to a shared library in the cache, unless it is there already."""
    compiler = find_compiler()
    if compiler is None:
        raise BackendError(
            f"Running CUDA source on the CPU needs a C++ compiler: {INSTALL_COMPILER}."
        )
    _refuse_unsupported(source)
    # The one construct that no macro can express becomes a pointer to the block's dynamic memory.
    text = _DYNAMIC_SHARED.sub(r"thread_local \1* \2 = (\1*)trtkit::dynamic_shared", source.text)
    program, headers = source.program(dtype, _EXPORT, text), list(source.headers().values())
    flags = FLAGS + GUARD_FLAGS * guarded
    if any("__syncthreads" in part for part in [source.code, *headers]):
        flags.append("-DTRTKIT_BARRIERS")

    headers += [header.read_text() for header in sorted(INCLUDE.glob("*.h"))]
    identity = (program, headers, flags, compiler, os.stat(compiler).st_mtime, platform.platform())
    library = cache_folder("cpu") / f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:32]}.so"
    if not library.exists():
        with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
            draft = Path(scratch, library.name)
            folders = [f"-I{folder}" for folder in (INCLUDE, source.folder) if folder]
            command = [compiler, *flags, *folders, "-x", "c++", "-", "-o", str(draft)]
            done = subprocess.run(
                command,
                input=program.encode(),
                capture_output=True,
                env=os.environ | {"LC_ALL": "C"},
            )
            if done.returncode:
                raise source.error(command, done.stderr.decode(errors="replace"))
            draft.replace(library)  # atomic, so other processes see a whole library or none
    return library


def _refuse_unsupported(source: Source) -> None:
    for feature, pattern in UNSUPPORTED.items():
        if found := re.search(pattern, source.code):
            line = source.code.count("\n", 0, found.start()) + 1
            raise UnsupportedError(
                f"{source.name}, line {line}: `{found[0]}` cannot run on the CPU, because the emulator has "
                f"no {feature}. Run this source on a GPU, or write the kernel without it."
            )


class EmulatedModule(Module):
    ran_on = "CPU (CUDA source, emulated)"

    def __init__(self, source: Source, dtype: np.dtype, *, guarded: bool = False) -> None:
        self.path = build_library(source, dtype, guarded=guarded)
        self.library = ctypes.CDLL(str(self.path))
        super().__init__(source)

    def launch(self, launch: Launch, arguments: list[Any]) -> None:
        """Run on tensors in host memory, sharing a large grid among the CPU's cores."""
        packed = self.pack(launch.kernel, arguments)
        values = (ctypes.c_void_p * len(packed))(*(value.ctypes.data for value in packed))
        run = self.library[f"trtkit_run_{launch.kernel}"]
        cores = min(_cores(), launch.blocks, 1 + launch.blocks * math.prod(launch.block) // 50_000)

        def run_share(core: int) -> None:
            first, end = (launch.blocks * share // cores for share in (core, core + 1))
            run(ctypes.byref(Work(launch.grid + launch.block, first, end)), values)

        if cores == 1:
            run_share(0)
        elif cores:
            with ThreadPoolExecutor(cores) as pool:
                list(pool.map(run_share, range(cores)))

    def _run(self, launch: Launch, values: list[Any]) -> None:
        self.launch(
            launch,
            [Tensor.of(value) if isinstance(value, np.ndarray) else value for value in values],
        )

    def _signature(self, kernel: str) -> bytes:
        return bytes(
            (ctypes.c_char * SIGNATURE_BYTES).in_dll(self.library, f"trtkit_signature_{kernel}")
        )


@cache
def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
