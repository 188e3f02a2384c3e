"""The Symbol that a rule gets in place of a size or a field. Arithmetic on it writes C++."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from trtkit.export.expressions import Expression, Level, derived, function, with_opposite
from trtkit.export.recording import Nameable, NeedsValue, current, users_line
from trtkit.export.spelling import number_literal
from trtkit.plugin.sizes import IN_PYTHON, Operation, Size, Symbol, scaled

Binary = Callable[[Any, Any], Any]
SIGNS = {  # `/` on the C++ Size rounds down, as `//` does
    Operation.SUM: ("+", Level.SUM),
    Operation.SUB: ("-", Level.SUM),
    Operation.PROD: ("*", Level.PRODUCT),
    Operation.FLOOR_DIV: ("/", Level.PRODUCT),
}
ON_SIZES = {Operation.CEIL_DIV: "ceil_div", Operation.MIN: "minimum", Operation.MAX: "maximum"}
ON_FLOATS = {Operation.MIN: "std::min", Operation.MAX: "std::max"}
COMPARISONS: dict[str, tuple[Binary, str]] = {
    "==": (operator.eq, "!="),
    "!=": (operator.ne, "=="),
    "<": (operator.lt, ">="),
    ">=": (operator.ge, "<"),
    ">": (operator.gt, "<="),
    "<=": (operator.le, ">"),
}


def _comparison(sign: str) -> Binary:
    def compare(self: "Traced", other: object) -> object:
        if other is None or type(other) in (str, bytes, tuple, list):
            return NotImplemented
        if type(other) is int and abs(other) >= 2**63 and self.expression.kind is not float:
            return COMPARISONS[sign][0](0, other)  # every size is nearer to 0 than to that
        return Traced(compared(sign, *_alike(self, other)))

    return compare


def _on_integers(sign: str, level: Level, operation: Binary) -> tuple[Binary, Binary]:
    def apply(left: object, right: object) -> "Traced":
        a, b = _alike(left, right)
        if a.kind is float:
            _need(f"uses {sign} on a float", a, b)
        return Traced(_infix(sign, level, operation, a, b))

    return apply, lambda self, other: apply(other, self)


def _rounding(name: str, operation: Callable[[float], int]) -> Callable[..., "Traced"]:
    def apply(self: "Traced", *digits: object) -> "Traced":
        value = expression_of(self)
        if digits:
            _need("rounds to digits", value)
        if value.kind is not float:
            return Traced(as_kind(value, int))
        return Traced(derived(f"whole(std::{name}({value.cpp}))", operation, [value]))

    return apply


class Traced(Symbol, Nameable):
    """A whole number, a float or a bool whose value only the C++ will have."""

    def __init__(self, expression: Expression) -> None:
        self.expression = expression

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(size, int)` holds, as it does when the rule runs on numbers."""
        return self.expression.kind

    def combine(self, operation: Operation, left: Size, right: Size) -> "Traced":
        """The C++ for one of the size expression's operations."""
        a, b = _alike(left, right)
        compute = IN_PYTHON[operation]
        if a.kind is float and operation in (Operation.FLOOR_DIV, Operation.CEIL_DIV):
            _need("uses // on a float", a, b)
        if operation in SIGNS:
            return Traced(_infix(*SIGNS[operation], compute, a, b))
        names = ON_FLOATS if a.kind is float else ON_SIZES
        return Traced(function(names[operation], compute, [a, b], a.kind))

    def are_known(self, symbols: list[Symbol]) -> bool:
        """Only a shape rule ever meets a size that is not, and then the C++ asks too."""
        recording = current.get()
        sizes = [
            each for each in map(expression_of, symbols) if each.has_sizes and each.kind is int
        ]
        if recording.sizes_are_known or not sizes:
            return True
        return recording.decide(function("known", lambda *_: True, sizes, bool))

    def scale(self, size: Size, factor: float) -> "Traced":
        """The C++ has a `scaled` of its own."""
        parts = [as_kind(expression_of(size), int), as_kind(expression_of(factor), float)]
        return Traced(function("scaled", scaled, parts))

    def bit_length(self) -> "Traced":
        """As int's."""
        return Traced(function("bit_length", int.bit_length, [as_kind(expression_of(self), int)]))

    def __bool__(self) -> bool:  # type: ignore[override]
        value = expression_of(self)
        if value.kind is not bool:
            value = compared("!=", *_alike(self, 0))
        return current.get().decide(value)

    def __neg__(self) -> "Traced":
        (value,) = _alike(self)
        cpp = f"-{value.within(Level.ATOM)}"
        return Traced(derived(cpp, operator.neg, [value], value.kind, Level.UNARY))

    def __pos__(self) -> "Traced":
        return Traced(*_alike(self))

    def __invert__(self) -> Symbol:
        return -self - 1

    def __abs__(self) -> "Traced":
        if self.expression.kind is float:
            return Traced(function("std::abs", abs, [expression_of(self)], float))
        return self.combine(Operation.MAX, self, -self)

    def __truediv__(self, other: object) -> "Traced":  # type: ignore[override]
        return _ratio(self, other)

    def __rtruediv__(self, other: object) -> "Traced":  # type: ignore[override]
        return _ratio(other, self)

    def __pow__(self, other: object) -> "Traced":
        return _power(self, other)

    def __rpow__(self, other: object) -> "Traced":
        return _power(other, self)

    def __divmod__(self, other: Size) -> tuple[Size, Size]:
        return self // other, self % other

    def __rdivmod__(self, other: Size) -> tuple[Size, Size]:
        return other // self, other % self

    __mod__, __rmod__ = _on_integers("%", Level.PRODUCT, operator.mod)  # type: ignore[assignment]
    __and__, __rand__ = _on_integers("&", Level.BITS, operator.and_)
    __or__, __ror__ = _on_integers("|", Level.BITS, operator.or_)
    __xor__, __rxor__ = _on_integers("^", Level.BITS, operator.xor)
    __lshift__, __rlshift__ = _on_integers("<<", Level.BITS, operator.lshift)
    __rshift__, __rrshift__ = _on_integers(">>", Level.BITS, operator.rshift)
    __eq__, __ne__, __lt__, __ge__, __gt__, __le__ = map(_comparison, COMPARISONS)  # type: ignore[assignment]
    __floor__ = _rounding("floor", math.floor)
    __ceil__ = _rounding("ceil", math.ceil)
    __trunc__ = _rounding("trunc", math.trunc)
    __round__ = _rounding("nearbyint", round)

    def _as_number(self, *_: object, **__: object) -> NoReturn:
        _need("needs a size as a plain number, as int(), range() and NumPy do", self.expression)

    __index__ = __int__ = __float__ = __hash__ = __array_ufunc__ = _as_number

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(self.expression.kind, name):
            raise AttributeError(f"a number has no attribute {name!r}")
        _need(f"uses {name} of a size", self.expression)

    def __repr__(self) -> str:
        return as_text(self.expression)

    def __format__(self, _: str) -> str:
        return as_text(self.expression)


def as_text(expression: Expression) -> str:
    """What a symbol shows in an error's message. Any other use of that text is refused."""
    recording = current.get(None)
    if recording and not recording.as_text:
        recording.as_text = NeedsValue("puts a size into text", expression, users_line())
    return expression.cpp


def expression_of(value: object) -> Expression:
    """The C++ for a symbol or a plain number."""
    recording = current.get()
    recording.name_variables()
    if isinstance(value, Traced):
        return value.expression
    number = value.item() if isinstance(value, np.integer | np.bool_ | np.float64) else value
    if isinstance(number, int) and type(number) is not bool:
        number = int(number)  # an enum's member is its number
    if type(number) not in (bool, int, float) or (type(number) is int and abs(number) >= 2**63):
        raise ForeignNumber(value)
    assert isinstance(number, int | float)
    cpp = number_literal(number)
    level = Level.UNARY if cpp.startswith("-") else Level.ATOM
    return Expression(cpp, lambda _: number, type(number), level)


class ForeignNumber(TypeError):
    """A value that is no bool, 64-bit int or double."""

    def __init__(self, value: object) -> None:
        super().__init__(f"C++ cannot take {value!r:.60} as a number")


def as_kind(value: Expression, kind: type) -> Expression:
    """A bool as an int, or either as a float, as Python's arithmetic converts them."""
    if value.kind is kind:
        return value
    if value.kind is float:
        raise TypeError(f"{value.cpp} is a float, where a whole number is needed")
    if value.cpp.lstrip("-").isdigit():
        return replace(value, cpp=f"{value.cpp}.0", kind=float)
    return function("real" if kind is float else "Size", kind, [value], kind)


def compared(sign: str, a: Expression, b: Expression) -> Expression:
    """`a < b` and the like. With NaN about, `a >= b` is not its opposite."""

    def written(sign: str) -> Expression:
        cpp = f"{a.within(Level.SUM)} {sign} {b.within(Level.SUM)}"
        return derived(cpp, COMPARISONS[sign][0], [a, b], bool, Level.COMPARISON)

    if a.kind is float and sign not in ("==", "!="):
        return written(sign)
    return with_opposite(written(sign), written(COMPARISONS[sign][1]))


def _alike(*values: object) -> list[Expression]:
    """All as ints, or all as floats if one is."""
    try:
        parts = list(map(expression_of, values))
    except ForeignNumber:  # such as a float32, whose arithmetic is another
        symbols = [each.expression for each in values if isinstance(each, Traced)]
        _need("mixes a size with a number that is neither an int nor a float", *symbols)
    kind = float if any(part.kind is float for part in parts) else int
    return [as_kind(part, kind) for part in parts]


def _infix(sign: str, level: Level, operation: Binary, a: Expression, b: Expression) -> Expression:
    neutral = {"*": "1", "/": "1", "+": "0", "-": "0"}.get(sign)
    if b.cpp == neutral:
        return a
    if a.cpp == neutral and sign in "*+":
        return b
    if level is Level.BITS:
        cpp = f"{a.within(Level.UNARY)} {sign} {b.within(Level.UNARY)}"
    else:
        cpp = f"{a.within(level)} {sign} {b.within(Level(level - 1))}"
    return derived(cpp, operation, [a, b], a.kind, level)


def _ratio(top: object, bottom: object) -> Traced:
    parts = [as_kind(part, float) for part in _alike(top, bottom)]
    return Traced(function("ratio", operator.truediv, parts, float))


def _power(base: object, exponent: object) -> Traced:
    parts = _alike(base, exponent)
    if parts[0].kind is float or parts[1].cpp.startswith("-"):
        _need("takes a power that is no whole number", *parts)
    return Traced(function("power", operator.pow, parts))


def _need(what: str, *parts: Expression) -> NoReturn:
    current.get().need(what, function("", lambda *values: values, parts))
