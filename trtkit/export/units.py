"""Each CUDA source is compiled by itself, since two of them may use the same names."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trtkit.errors import InputError
from trtkit.export.spelling import Names, snake_case
from trtkit.kernel import Launch, Source
from trtkit.kernel.dtypes import data_type
from trtkit.kernel.nvcc import outline_for_nvcc
from trtkit.kernel.outline import Instance
from trtkit.kernel.source import optional_include

ARCHITECTURE = 900
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


class UnfitLaunch(Exception):
    """A launch does not fit any kernel of its source. This is no refusal of some inputs."""


@dataclass(frozen=True)
class Copy:
    """A source and its headers, as they go into the project."""

    files: dict[str, bytes]  # by path in the project
    main: str
    needs_include_folder: bool


class Unit:
    """One source, with the functions that hand out its kernels for a type."""

    def __init__(self, name: str, source: Source) -> None:
        self.name = name
        self.source = source
        self.outline = outline_for_nvcc(source, ARCHITECTURE)
        self.instances: dict[str, dict[np.dtype, Instance]] = {}  # by function, then by type
        self.templates: dict[tuple[str, np.dtype], tuple[str, ...]] = {}
        self._functions: dict[tuple[str, ...], str] = {}
        self._names = Names()

    def hand_out(self, launch: Launch, dtype: np.dtype) -> str:
        """The name of the function that gives this launch's kernel."""
        try:
            instance = self.outline.instance(launch, dtype)
        except InputError as error:
            raise UnfitLaunch(str(error)) from None
        declared = instance.kernel.declaration.parameters
        is_countable = not any("..." in each or each == "void" for each in declared)
        if is_countable and len(declared) != len(launch.arguments):
            counts = f"{len(declared)} arguments, not {len(launch.arguments)}"
            raise UnfitLaunch(f"{launch.kernel} takes {counts}")
        own = data_type(dtype).cuda
        key = (launch.kernel, *("" if each == own else each for each in launch.template))
        if key not in self._functions:
            self._functions[key] = self._names.new("_".join(key).lower())
        name = self._functions[key]
        self.instances.setdefault(name, {})[dtype] = instance
        self.templates[name, dtype] = launch.template
        return name

    def copy(self) -> Copy:
        """The files, in the same places relative to each other."""
        folder = Path(self.source.folder or ".").absolute()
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
        inside = {
            path: f"kernels/{self.name}/{path.relative_to(root).as_posix()}" for path in found
        }
        files = {inside[path]: content for path, content in found.items()}
        return Copy(files, inside[main], len(files) > 1)

    def _kernels_alone(self) -> str:
        """A whole program's `main` and other host code have no place in a library."""
        libraries = self.outline.expanded.libraries
        includes = [optional_include(name) for name in libraries]
        code = self.outline.text_without(self.outline.unneeded).splitlines()
        return "\n".join([*includes, *filter(str.strip, code), ""])
