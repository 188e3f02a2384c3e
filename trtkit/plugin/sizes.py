"""Arithmetic for shape rules, on plain numbers and on sizes that are not known yet.

A rule that is given a `Symbol` builds an expression instead of a number. `evaluate` works that
expression out as an int or as TensorRT's own expression. The export has a Symbol that builds C++.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from numbers import Integral
from typing import Any, NoReturn, Protocol, TypeVar

import numpy as np

from trtkit.errors import PluginError

Size = Any  # an int or a Symbol; a rule may treat it as an int once `known` says so
Shape = tuple[Size, ...]
T = TypeVar("T")


class Operation(Enum):
    """All that can be done to a size which is not known."""

    SUM = auto()
    SUB = auto()
    PROD = auto()
    FLOOR_DIV = auto()
    CEIL_DIV = auto()
    MIN = auto()
    MAX = auto()


class Symbol:
    """A size that is not known yet. It supports + - * // %, but cannot be compared."""

    def combine(self, operation: Operation, left: Size, right: Size) -> "Symbol":
        """The result of an operation in which this symbol is one of the two sides."""
        return Combined(operation, left, right)

    def are_known(self, symbols: "list[Symbol]") -> bool:
        """Whether a rule may compare these symbols, of which this is the first."""
        return False

    def scale(self, size: Size, factor: float) -> "Symbol":
        """`scaled` with no floats, which TensorRT's expressions lack: 1.5 is 3/2."""
        numerator, denominator = factor.as_integer_ratio()
        if numerator > 256:
            raise ValueError(
                "with this scale, height and width must be fixed, or else build with staged=True"
            )
        return size * numerator // denominator

    def __add__(self, other: Size) -> "Symbol":
        return self.combine(Operation.SUM, self, other)

    def __radd__(self, other: Size) -> "Symbol":
        return self.combine(Operation.SUM, other, self)

    def __sub__(self, other: Size) -> "Symbol":
        return self.combine(Operation.SUB, self, other)

    def __rsub__(self, other: Size) -> "Symbol":
        return self.combine(Operation.SUB, other, self)

    def __mul__(self, other: Size) -> "Symbol":
        return self.combine(Operation.PROD, self, other)

    def __rmul__(self, other: Size) -> "Symbol":
        return self.combine(Operation.PROD, other, self)

    def __floordiv__(self, other: Size) -> "Symbol":
        return self.combine(Operation.FLOOR_DIV, self, other)

    def __rfloordiv__(self, other: Size) -> "Symbol":
        return self.combine(Operation.FLOOR_DIV, other, self)

    def __mod__(self, other: Size) -> "Symbol":
        return self - self // other * other

    def __rmod__(self, other: Size) -> "Symbol":
        return other - other // self * self

    def __neg__(self) -> "Symbol":
        return 0 - self

    def _unknown(self, *_: object) -> NoReturn:
        raise PluginError(
            "A shape rule compared or converted a size that is not known while TensorRT builds. "
            "Use + - * // %, ceil_div, minimum and maximum, with whole numbers; or put the "
            "comparison behind known(size); or fix that size; or build with staged=True."
        )

    __bool__ = __index__ = __float__ = __truediv__ = __rtruediv__ = _unknown
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = _unknown

    def __repr__(self) -> str:
        return evaluate(self, AsText())


@dataclass(frozen=True, eq=False, repr=False)
class Axis(Symbol):
    """The size of one input along one axis."""

    input: int
    axis: int


@dataclass(frozen=True, eq=False, repr=False)
class Combined(Symbol):
    """The result of an operation on two sizes."""

    operation: Operation
    left: Size
    right: Size

    def __post_init__(self) -> None:
        if not all(isinstance(size, Symbol | Integral) for size in (self.left, self.right)):
            self._unknown()


class Terms(Protocol[T]):
    """A way to work an expression out."""

    def constant(self, value: int) -> T:
        """A plain number."""

    def axis(self, axis: Axis) -> T:
        """The size of an input."""

    def combine(self, operation: Operation, left: T, right: T) -> T:
        """An operation on two results."""


def evaluate(size: Size, terms: Terms[T]) -> T:
    """Work out an int or a Symbol in these terms."""
    if isinstance(size, Axis):
        return terms.axis(size)
    if isinstance(size, Combined):
        left = evaluate(size.left, terms)
        right = evaluate(size.right, terms)
        return terms.combine(size.operation, left, right)
    return terms.constant(operator.index(size))


def known(*sizes: Size) -> bool:
    """Whether these are all plain numbers, which a rule may compare."""
    symbols = [size for size in sizes if isinstance(size, Symbol)]
    return not symbols or symbols[0].are_known(symbols)


def ceil_div(a: Size, b: Size) -> Size:
    """`a` divided by `b` and rounded up, for numbers and symbols."""
    return _apply(Operation.CEIL_DIV, a, b)


def minimum(a: Size, b: Size) -> Size:
    """The smaller of two sizes, for numbers and symbols."""
    return _apply(Operation.MIN, a, b)


def maximum(a: Size, b: Size) -> Size:
    """The larger of two sizes, for numbers and symbols."""
    return _apply(Operation.MAX, a, b)


def scaled(size: Size, factor: float) -> Size:
    """`size` times `factor` in float32, without the fraction, for numbers and symbols."""
    for each in (size, factor):
        if isinstance(each, Symbol):
            return each.scale(size, factor)
    return int(np.float32(size) * np.float32(factor))


def _apply(operation: Operation, a: Size, b: Size) -> Size:
    for each in (a, b):
        if isinstance(each, Symbol):
            return each.combine(operation, a, b)
    return IN_PYTHON[operation](a, b)


IN_PYTHON: dict[Operation, Callable[[int, int], int]] = {
    Operation.SUM: operator.add,
    Operation.SUB: operator.sub,
    Operation.PROD: operator.mul,
    Operation.FLOOR_DIV: operator.floordiv,
    Operation.CEIL_DIV: lambda a, b: -(-a // b),
    Operation.MIN: min,
    Operation.MAX: max,
}
_SIGNS = {Operation.SUM: "+", Operation.SUB: "-", Operation.PROD: "*"}


@dataclass(frozen=True)
class AsInts:
    """Terms for when the inputs' shapes have become known."""

    shapes: list[Shape]

    def constant(self, value: int) -> int:
        """The number itself."""
        return value

    def axis(self, axis: Axis) -> int:
        """That input's size."""
        return self.shapes[axis.input][axis.axis]

    def combine(self, operation: Operation, left: int, right: int) -> int:
        """Python's own arithmetic."""
        return IN_PYTHON[operation](left, right)


class AsText:
    """Terms that give an expression's text, for messages."""

    def constant(self, value: int) -> str:
        """The number's digits."""
        return str(value)

    def axis(self, axis: Axis) -> str:
        """Such as `inputs[0].d[2]`."""
        return f"inputs[{axis.input}].d[{axis.axis}]"

    def combine(self, operation: Operation, left: str, right: str) -> str:
        """Such as `(a + b)` or `floor_div(a, b)`."""
        if operation in _SIGNS:
            return f"({left} {_SIGNS[operation]} {right})"
        return f"{operation.name.lower()}({left}, {right})"
