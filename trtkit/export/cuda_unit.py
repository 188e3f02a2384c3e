"""A CUDA source as a translation unit of its own, since two of them may use the same names."""

import os
import re
from pathlib import Path

import numpy as np

from trtkit.errors import InputError
from trtkit.export.literals import Names, snake_case
from trtkit.kernel import Launch, Source, Tensor
from trtkit.kernel.dtypes import data_type
from trtkit.kernel.nvcc import CUDA_ARCH, outline_for_nvcc
from trtkit.kernel.outline import Instance
from trtkit.kernel.source import optional_include

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


class UnfitLaunch(Exception):
    """A launch does not fit any kernel of its source. This is no refusal of some inputs."""


class Unit:
    """One source, with the functions that give its kernels for a type."""

    def __init__(self, name: str, source: Source) -> None:
        self.name = name
        self.source = source
        self.outline = outline_for_nvcc(source, CUDA_ARCH)
        self.instances: dict[str, dict[np.dtype, Instance]] = {}  # by function, then by type
        self._functions: dict[tuple[str, ...], str] = {}
        self._names = Names()

    def add_kernel(self, launch: Launch, dtype: np.dtype) -> str:
        """Instantiate the launch's kernel, and return the name of the function that gives it."""
        try:
            instance = self.outline.instance(launch, dtype)
        except InputError as error:
            raise UnfitLaunch(str(error)) from None
        declared = instance.kernel.declaration.parameters
        is_countable = not any("..." in each for each in declared)
        if is_countable and len(declared) != len(launch.arguments):
            counts = f"{len(declared)} arguments, not {len(launch.arguments)}"
            raise UnfitLaunch(f"{launch.kernel} takes {counts}")
        own = data_type(dtype).cuda
        key = (launch.kernel, *("" if each == own else each for each in launch.template))
        if key not in self._functions:
            self._functions[key] = self._names.new("_".join(key).lower())
        name = self._functions[key]
        self.instances.setdefault(name, {})[dtype] = instance
        return name

    def files(self) -> dict[str, bytes]:
        """Return the source and then its headers, by their paths in the project."""
        folder = self.source.include_folder
        is_plain = re.fullmatch(r"[\w-]+\.cuh?", self.source.name, re.ASCII)
        main = folder / (self.source.name if is_plain else f"{snake_case(self.name)}.cu")
        text = self._kernels_alone() if self.outline.host_functions else self.source.text
        found = {main: text.encode()}
        pending = [main]
        for path in pending:  # under every #if, since the receiver's card may be another
            for name in INCLUDE.findall(found[path].decode(errors="replace")):
                places = [Path(os.path.normpath(each / name)) for each in (path.parent, folder)]
                header = next(filter(Path.is_file, places), None)
                if header and os.path.isabs(name):
                    raise InputError(
                        f"{self.source.name} includes {name}, which the receiver will not have. "
                        "Include it by a path relative to the source."
                    )
                if header and header not in found:
                    found[header] = header.read_bytes()
                    pending.append(header)
        root = Path(os.path.commonpath([path.parent for path in found]))
        start = f"kernels/{self.name}/"
        return {start + path.relative_to(root).as_posix(): data for path, data in found.items()}

    def _kernels_alone(self) -> str:
        """A whole program's `main` and other host code have no place in a library."""
        libraries = self.outline.expanded.libraries
        includes = [optional_include(name) for name in libraries]
        code = self.outline.text_without(self.outline.unneeded).splitlines()
        return "\n".join([*includes, *filter(str.strip, code), ""])


def launch_line(instance: Instance, launch: Launch) -> str:
    """Return a launch of that kernel, as launch.cpp logs it."""
    sizes = f"{list(launch.grid)} {list(launch.block)} {launch.shared}"
    return " ".join([instance.cpp.removeprefix("::"), sizes, *map(_logged, launch.arguments)])


def _logged(argument: object) -> str:
    if argument is None or isinstance(argument, Tensor):
        return f"@{argument.address if argument else 0}"
    if isinstance(argument, bytes):
        return f"{len(argument)}B"
    if isinstance(argument, int | np.integer | np.bool_):
        return str(int(argument))
    return f"{argument:.17g}"
