"""CUDA source on the GPU, through PyCUDA's SourceModule."""

import hashlib
import os
import re
from typing import Any

import numpy as np
from filelock import FileLock

from trtkit.errors import CompileError
from trtkit.files import cache_folder
from trtkit.kernel.gpu.device import Memory, download, find_nvcc, gpu
from trtkit.kernel.launch import Launch
from trtkit.kernel.module import SIGNATURE_BYTES, Module
from trtkit.kernel.source import Source

NVCC_FLAGS = ["-std=c++17", "-w", "-lineinfo"]
# Taking a template's address makes nvcc compile it.
EXPORT = (
    'extern "C" {{ __device__ trtkit::Signature trtkit_signature_{name} = {signature}; }}\n'
    "void* trtkit_keep_{name} = (void*){instance};"
)


class GpuModule(Module):
    def __init__(self, source: Source, dtype: np.dtype) -> None:
        with gpu() as device:
            self.ran_on = f"GPU ({device.name})"
            self._module, symbols = _compile(source, source.program(dtype, EXPORT))
            self._functions = {
                kernel.name: self._module.get_function(_symbol(kernel.name, symbols))
                for kernel in source.kernels
            }
            device.on_collection(self, vars(self).clear)
            super().__init__(source)

    def launch(self, launch: Launch, arguments: list[Any], stream: Any) -> None:
        """Put a launch on a PyCUDA stream, without waiting. Call it inside `with gpu():`."""
        # Laid out here as one struct, because PyCUDA cannot place a __half, bool or vector argument.
        struct = b""
        for value, parameter in zip(
            self.pack(launch.kernel, arguments), self.parameters[launch.kernel], strict=True
        ):
            struct += bytes(-len(struct) % parameter.alignment) + value.tobytes()
        packed = [np.frombuffer(struct, np.uint8)] if struct else []
        if launch.blocks:
            function = self._functions[launch.kernel]
            function(
                *packed, grid=launch.grid, block=launch.block, shared=launch.shared, stream=stream
            )

    def _run(self, launch: Launch, values: list[Any]) -> None:
        with gpu() as device, Memory() as memory:
            arrays = {id(value): value for value in values if isinstance(value, np.ndarray)}
            copies = {key: memory.upload(array) for key, array in arrays.items()}
            self.launch(launch, [copies.get(id(value), value) for value in values], None)
            device.wait(None, [f"kernel {launch.kernel}"])
            for parameter, value in zip(self.parameters[launch.kernel], values, strict=True):
                if parameter.access == "w":
                    value[...] = download(copies[id(value)])

    def _signature(self, kernel: str) -> bytes:
        table = np.empty(SIGNATURE_BYTES, np.uint8)
        gpu().pycuda.memcpy_dtoh(table, self._module.get_global(f"trtkit_signature_{kernel}")[0])
        return table.tobytes()


def _compile(source: Source, program: str) -> tuple[Any, set[str]]:
    """The SourceModule, and the names of the functions in its binary."""
    from pycuda.compiler import SourceModule

    nvcc = find_nvcc()
    identity = (
        program,
        source.headers(),
        NVCC_FLAGS,
        nvcc,
        os.stat(nvcc).st_mtime,
        gpu().capability,
    )
    folder = cache_folder("gpu") / hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
    folder.mkdir(exist_ok=True)
    # PyCUDA writes its cache in place, so processes take turns, and only a finished file is trusted.
    with FileLock(folder / "lock"):
        if not (folder / "finished").exists():
            for unfinished in folder.glob("*.cubin"):
                unfinished.unlink()
        try:
            module = SourceModule(
                program,
                nvcc=nvcc,
                options=NVCC_FLAGS,
                no_extern_c=True,  # extern "C" around everything would forbid templates
                cache_dir=str(folder),
                include_dirs=[str(source.folder)] if source.folder else [],
            )
        except gpu().pycuda.CompileError as error:
            output = (
                error.stderr.decode(errors="replace")
                if isinstance(error.stderr, bytes)
                else error.stderr
            )
            raise source.error(error.command_line, output or str(error)) from None
        (folder / "finished").touch()
        binary = b"".join(path.read_bytes() for path in folder.glob("*.cubin"))
    return module, {name.decode() for name in re.findall(rb"\.text\.(\w+)", binary)}


def _symbol(kernel: str, symbols: set[str]) -> str:
    """C++ stores `max_pool<float>` as `_Z8max_poolIfEv...`: the name, after its length."""
    mangled = re.compile(rf"_ZL?(N\w*?)?{len(kernel)}{kernel}")
    matches = [symbol for symbol in symbols if symbol == kernel or mangled.match(symbol)]
    if len(matches) != 1:
        raise CompileError(
            f"The compiled source has {len(matches)} kernels called {kernel}. Give each kernel a name of "
            "its own, remove explicit instantiations, and unset PYCUDA_DISABLE_CACHE."
        )
    return matches[0]
