"""Arithmetic for shape rules, on plain numbers and on sizes that TensorRT does not know yet.

While TensorRT builds, a dynamic size is an expression. `Symbol` gives it Python's operators, so the same
rule serves both cases.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from trtkit.errors import PluginError

Size = Any  # an int or a Symbol
Shape = tuple[Size, ...]


def _operator(name: str, *, reflected: bool = False) -> Callable[["Symbol", Size], "Symbol"]:
    return lambda self, other: _combine(name, *((other, self) if reflected else (self, other)))


@dataclass(frozen=True, eq=False, repr=False)
class Symbol:
    expression: Any  # a trt.IDimensionExpr
    builder: Any  # the trt.IExprBuilder that made it
    operations: Any  # trt.DimensionOperation

    __add__, __radd__ = _operator("SUM"), _operator("SUM", reflected=True)
    __sub__, __rsub__ = _operator("SUB"), _operator("SUB", reflected=True)
    __mul__, __rmul__ = _operator("PROD"), _operator("PROD", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("FLOOR_DIV"), _operator("FLOOR_DIV", reflected=True)

    def __mod__(self, other: Size) -> "Symbol":
        return self - self // other * other

    def __rmod__(self, other: Size) -> "Symbol":
        return other - other // self * self

    def __neg__(self) -> "Symbol":
        return 0 - self

    def _unknown(self, *_: object) -> Any:
        raise PluginError(
            "A shape rule compared or converted a size that is not known while TensorRT builds. Use + - * // %, "
            "ceil_div, minimum and maximum, with whole numbers; or fix that size; or build with staged=True."
        )

    __bool__ = __index__ = __float__ = __truediv__ = __lt__ = __le__ = __gt__ = __ge__ = __eq__ = (
        _unknown
    )

    def __repr__(self) -> str:
        return "?"


def expression_of(size: Size, builder: Any) -> Any:
    return size.expression if isinstance(size, Symbol) else builder.constant(operator.index(size))


def _combine(name: str, a: Size, b: Size) -> Symbol:
    symbol = a if isinstance(a, Symbol) else b
    if not all(hasattr(size, "__index__") for size in (a, b)):
        symbol._unknown()
    operands = [expression_of(size, symbol.builder) for size in (a, b)]
    result = symbol.builder.operation(getattr(symbol.operations, name), *operands)
    return Symbol(result, symbol.builder, symbol.operations)


def known(*sizes: Size) -> bool:
    """Whether these are plain numbers, which a rule may compare."""
    return not any(isinstance(size, Symbol) for size in sizes)


def ceil_div(a: Size, b: Size) -> Size:
    return -(-a // b) if known(a, b) else _combine("CEIL_DIV", a, b)


def minimum(a: Size, b: Size) -> Size:
    return min(a, b) if known(a, b) else _combine("MIN", a, b)


def maximum(a: Size, b: Size) -> Size:
    return max(a, b) if known(a, b) else _combine("MAX", a, b)
