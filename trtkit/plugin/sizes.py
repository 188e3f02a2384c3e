"""Arithmetic for shape rules, on plain numbers and on sizes that are not known yet.

A rule that is given a `Symbol` builds an expression instead of a number. `evaluate` works that
expression out in any terms: as an int, as TensorRT's own expression, or as C++.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from numbers import Integral
from typing import Any, NoReturn, Protocol, TypeVar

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

    def __add__(self, other: Size) -> "Symbol":
        return Combined(Operation.SUM, self, other)

    def __sub__(self, other: Size) -> "Symbol":
        return Combined(Operation.SUB, self, other)

    def __rsub__(self, other: Size) -> "Symbol":
        return Combined(Operation.SUB, other, self)

    def __mul__(self, other: Size) -> "Symbol":
        return Combined(Operation.PROD, self, other)

    def __floordiv__(self, other: Size) -> "Symbol":
        return Combined(Operation.FLOOR_DIV, self, other)

    def __rfloordiv__(self, other: Size) -> "Symbol":
        return Combined(Operation.FLOOR_DIV, other, self)

    def __mod__(self, other: Size) -> "Symbol":
        return self - self // other * other

    def __rmod__(self, other: Size) -> "Symbol":
        return other - other // self * self

    def __neg__(self) -> "Symbol":
        return 0 - self

    def _unknown(self, *_: object) -> NoReturn:
        raise PluginError(
            "A shape rule compared or converted a size that is not known while TensorRT builds. "
            "Use + - * // %, ceil_div, minimum and maximum, with whole numbers; or fix that size; "
            "or build with staged=True."
        )

    __radd__ = __add__
    __rmul__ = __mul__
    __bool__ = __index__ = __float__ = __truediv__ = __rtruediv__ = _unknown
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = _unknown

    def __repr__(self) -> str:
        return evaluate(self, AsCpp())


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
    return not any(isinstance(size, Symbol) for size in sizes)


def ceil_div(a: Size, b: Size) -> Size:
    """`a` divided by `b` and rounded up, for numbers and symbols."""
    return -(-a // b) if known(a, b) else Combined(Operation.CEIL_DIV, a, b)


def minimum(a: Size, b: Size) -> Size:
    """The smaller of two sizes, for numbers and symbols."""
    return min(a, b) if known(a, b) else Combined(Operation.MIN, a, b)


def maximum(a: Size, b: Size) -> Size:
    """The larger of two sizes, for numbers and symbols."""
    return max(a, b) if known(a, b) else Combined(Operation.MAX, a, b)


_IN_PYTHON: dict[Operation, Callable[[int, int], int]] = {
    Operation.SUM: operator.add,
    Operation.SUB: operator.sub,
    Operation.PROD: operator.mul,
    Operation.FLOOR_DIV: operator.floordiv,
    Operation.CEIL_DIV: ceil_div,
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
        return _IN_PYTHON[operation](left, right)


class AsCpp:
    """Terms that give C++ text. Divisions are calls, since C++'s own rounds toward zero."""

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
