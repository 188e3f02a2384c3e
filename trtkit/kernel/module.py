"""What compiled source looks like, wherever it runs."""

import dataclasses
import operator
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from trtkit.errors import InputError
from trtkit.kernel.launch import Launch, Tensor
from trtkit.kernel.source import Kernel, Source

SIGNATURE_BYTES = 64 * 4 * 4  # struct Signature in include/signature.h


@dataclasses.dataclass(frozen=True)
class Parameter:
    declaration: str
    access: str  # "v" for a value; "r" or "w" for a pointer that is read or written
    dtype: np.dtype
    alignment: int

    def convert(self, value: Any) -> np.ndarray:
        """The bytes that the kernel receives."""
        if self.access != "v":
            if value is None:  # an optional input that is left out
                return np.array(0, np.uint64)
            if not isinstance(value, Tensor):
                raise TypeError("it is a pointer, so pass an array")
            if self.dtype.kind != "V" and value.dtype != self.dtype:
                raise TypeError(
                    f"it points at {self.dtype}, so change the array's type or the parameter's"
                )
            return np.array(value.address, np.uint64)
        if isinstance(value, Tensor):
            raise TypeError("it is not a pointer, so pass a number")
        if self.dtype.kind == "V":
            if not isinstance(value, bytes) or len(value) != self.dtype.itemsize:
                raise TypeError(
                    f"it is a struct or a vector, so pass its {self.dtype.itemsize} bytes"
                )
            return np.frombuffer(value, self.dtype)
        return np.array(
            operator.index(value) if self.dtype.kind in "iu" else float(value), self.dtype
        )


class Module(ABC):
    """The kernels of one source, compiled for one data type."""

    ran_on: str

    def __init__(self, source: Source) -> None:
        self.source = source
        self.parameters = {kernel.name: self._parameters(kernel) for kernel in source.kernels}

    def __repr__(self) -> str:
        return f"<Module {', '.join(self.parameters)} on {self.ran_on}>"

    @abstractmethod
    def _signature(self, kernel: str) -> bytes: ...

    @abstractmethod
    def _run(self, launch: Launch, values: list[Any]) -> None:
        """Run with `values` in place of the launch's arguments: numbers and C-ordered arrays."""

    def run(self, kernel: str, *arguments: Any, **grid: Any) -> None:
        """Launch a kernel on NumPy arrays, which it changes in place. Takes the options of `Launch`."""
        launch = Launch(kernel, *arguments, **grid)
        values = [
            _in_c_order(value) if isinstance(value, np.ndarray) else value for value in arguments
        ]
        self.pack(
            kernel,
            [Tensor.of(value) if isinstance(value, np.ndarray) else value for value in values],
        )
        self._run(launch, values)
        for parameter, given, used in zip(self.parameters[kernel], arguments, values, strict=True):
            if parameter.access == "w" and used is not given and given.flags.writeable:
                given[...] = used

    def pack(self, kernel: str, arguments: Any) -> list[np.ndarray]:
        """Convert each argument to the type that the kernel declares."""
        if kernel not in self.parameters:
            known = ", ".join(self.parameters)
            raise InputError(
                f"{self.source.name} has no kernel called {kernel!r}. Launch one of: {known}."
            )
        parameters = self.parameters[kernel]
        if len(arguments) != len(parameters):
            declared = ", ".join(parameter.declaration for parameter in parameters)
            raise InputError(
                f"{kernel}({declared}) takes {len(parameters)} arguments, not {len(arguments)}."
            )
        packed = []
        for parameter, value in zip(parameters, arguments, strict=True):
            try:
                packed.append(parameter.convert(value))
            except (TypeError, ValueError, OverflowError) as error:
                fix = (
                    "declare a wider type, such as long long"
                    if isinstance(error, OverflowError)
                    else error
                )
                raise InputError(
                    f"{kernel}: `{parameter.declaration}` cannot take {value!r}: {fix}."
                ) from None
        return packed

    def _parameters(self, kernel: Kernel) -> list[Parameter]:
        table = np.frombuffer(self._signature(kernel.name), np.int32).reshape(-1, 4)
        rows = [row for row in table.tolist() if row[0]]
        names = kernel.parameters
        if len(names) != len(rows):  # a macro, or a comma inside a type
            names = tuple(f"parameter {number + 1}" for number in range(len(rows)))
        return [
            Parameter(name, chr(access), np.dtype(f"{chr(kind)}{size}"), alignment)
            for name, (access, kind, size, alignment) in zip(names, rows, strict=True)
        ]


def _in_c_order(array: np.ndarray) -> np.ndarray:
    return np.require(array, requirements=["C_CONTIGUOUS", "ALIGNED", "WRITEABLE"])
