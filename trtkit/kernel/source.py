"""CUDA source text: the kernels in it, and compiler errors in terms of its own lines."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from trtkit.errors import CompileError
from trtkit.files import PathLike, bundled, existing_file
from trtkit.kernel.dtypes import data_type

INCLUDE = Path(__file__).parent / "emulator" / "include"
_MARK = "trtkit_user_source"
_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|(?<!extern )"(?:\\.|[^"\\\n])*"|"C"', re.DOTALL)
_KERNEL = re.compile(
    r"(template\s*<[^;{}]*?>[\w\s]*?)?\b__global__\b[^;{]*?\b(?!__)(\w+)\s*\(([^;{]*)\)\s*\{"
)
_BOUNDS = re.compile(r"__launch_bounds__\s*\((?:[^()]|\([^()]*\))*\)")


@dataclass(frozen=True)
class Kernel:
    """A `__global__` function. A template takes one type: that of the data."""

    name: str
    is_template: bool
    parameters: tuple[str, ...]

    def instance(self, dtype: np.dtype) -> str:
        return f"{self.name}<{data_type(dtype).cuda}>" if self.is_template else self.name


@dataclass(frozen=True)
class Source:
    """The text of a `.cu` file. `name` is what error messages call it."""

    text: str = field(repr=False)
    name: str = "CUDA source"
    folder: Path | None = field(default=None, repr=False)  # where #include "..." looks

    @classmethod
    def of(cls, source: "SourceLike") -> "Source":
        """From CUDA text, or from the path of a file."""
        if isinstance(source, Source):
            return source
        if isinstance(source, str) and ("\n" in source or "{" in source):
            return cls(source)
        path = existing_file(source, "a CUDA source file")
        return cls(_read(path), path.name, path.absolute().parent)

    @cached_property
    def code(self) -> str:
        """The text with comments and strings blanked out, line for line."""
        return _NOT_CODE.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), self.text)

    @cached_property
    def kernels(self) -> tuple[Kernel, ...]:
        found = _KERNEL.findall(_BOUNDS.sub("", self.code))
        if not found:
            raise CompileError(
                f"{self.name} has no kernel. Write one as `__global__ void name(...) {{...}}`."
            )
        return tuple(
            Kernel(
                name,
                bool(template),
                tuple(" ".join(part.split()) for part in parameters.split(",")),
            )
            for template, name, parameters in found
        )

    def headers(self) -> dict[Path, str]:
        """The user's own headers that this source includes, directly or not."""
        found: dict[Path, str] = {}
        pending = [(self.folder, self.text)] if self.folder else []
        for folder, text in pending:
            for name in re.findall(r'#\s*include\s*"([^"]+)"', text):
                path = (folder / name).resolve()
                if path not in found and path.is_file():
                    found[path] = _read(path)
                    pending.append((path.parent, found[path]))
        return found

    def program(self, dtype: np.dtype, export: str, text: str | None = None) -> str:
        """The source, followed for each kernel by its signature and by `export`, filled in."""
        lines = [
            "#include <stdint.h>",
            "#include <cuda_fp16.h>",
            f'#line 1 "{_MARK}"',
            text or self.text,
        ]
        lines += ['#line 1 "trtkit_exports"', Path(__file__).with_name("signature.h").read_text()]
        lines += [
            f"using namespace {name};"
            for name in re.findall(r"\bnamespace\s+([\w:]+)\s*\{", self.code)
        ]
        for kernel in self.kernels:
            instance = kernel.instance(dtype)
            signature = f"trtkit::Describe<decltype({instance})>::value"
            lines.append(export.format(name=kernel.name, instance=instance, signature=signature))
        return "\n".join(lines) + "\n"

    def error(self, command: Sequence[str], output: str) -> CompileError:
        """Restate what g++, clang++ or nvcc printed, with the offending lines of this source."""
        lines = self.text.split("\n")
        parts = []
        for number, message in re.findall(
            rf"{_MARK}[:(](\d+)[:\d)]*: (?:\w+ )?error: (.*)", output
        )[:5]:
            parts.append(f"{self.name}, line {number}: {message}")
            parts += [f"{number:>5} | {line}" for line in lines[int(number) - 1 : int(number)]]
            if "ambiguous" in message or "more than one" in message:
                parts.append(
                    "Give both sides the same type: 0.f for a float, or (float)value for a __half."
                )
        if not parts:
            parts = [
                f"{self.name} does not compile. Check its braces, that each kernel has a name of its own, "
                "and that a kernel template takes one type and nothing else.",
                output.replace(_MARK, self.name).strip()[:2000],
            ]
        error = CompileError("\n".join(parts))
        error.add_note(f"Command: {shlex.join(command)}\n{output.replace(_MARK, self.name)[:4000]}")
        return error


SourceLike = Source | PathLike


def shipped(name: str) -> Source:
    """One of the sources in kernels/."""
    return Source.of(bundled("kernels") / name)


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")
