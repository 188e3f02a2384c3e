"""The shapes and tensors that a method is given while it is being translated."""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from trtkit.export.expression import Expression, derived, function
from trtkit.export.symbolic_number import SymbolicNumber, as_kind, as_text, compared, expression_of
from trtkit.export.symbolic_run import current
from trtkit.plugin.sizes import Size


class SymbolicShape(tuple[Size, ...]):
    """Sizes that remember how they were sliced, so that the C++ for `x[:-2]` fits every rank."""

    whole: Expression

    @classmethod
    def of(cls, whole: Expression, sizes: Sequence[Expression]) -> "SymbolicShape":
        """Return the shape `whole`, which has these sizes."""
        shape = cls(map(SymbolicNumber, sizes))
        shape.whole = whole
        for size in shape:
            size._shape = shape
        return shape

    def product(self) -> SymbolicNumber:
        """Return the product of its sizes."""
        return SymbolicNumber(derived(f"{self.whole.cpp}.size()", math.prod, [self.whole]))

    def __getitem__(self, at: Any) -> Any:
        plain = tuple.__getitem__(self, at)  # raises for a position that is not there
        if not isinstance(at, slice):
            return SymbolicNumber(_axis(self.whole, operator.index(at)))
        if at.step not in (None, 1):
            return plain
        start = operator.index(at.start or 0)
        stop = None if at.stop is None else operator.index(at.stop)
        bounds = f"{start}" if stop is None else f"{start}, {stop}"
        part = _part(self.whole, f".slice({bounds})", slice(start, stop), tuple)
        first = range(len(self))[at].start - (len(self) if start < 0 else 0)
        return SymbolicShape.of(part, [_axis(self.whole, first + n) for n in range(len(plain))])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, tuple) or len(other) != len(self):
            return False
        if not all(isinstance(size, int | np.integer) for size in other):
            return tuple(self) == tuple(other)
        return current.get().decide(compared("==", self.whole, shape_expression(other)))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(tuple(self))


class SymbolicTensor:
    """What a launch gets in place of a Tensor. In C++ a Tensor is a Shape too."""

    def __init__(self, whole: Expression, rank: int, dtype: Any = None) -> None:
        shape = derived(whole.cpp, operator.attrgetter("shape"), [whole], tuple)
        self.whole = whole
        self.dtype = dtype
        self.shape = SymbolicShape.of(shape, [_axis(shape, axis) for axis in range(rank)])

    @property
    def size(self) -> SymbolicNumber:
        """The number of elements."""
        return self.shape.product()

    @property
    def nbytes(self) -> SymbolicNumber:
        """The number of bytes."""
        cpp = f"{self.whole.cpp}.nbytes()"
        return SymbolicNumber(derived(cpp, lambda x: x.nbytes, [self.whole]))

    @property
    def address(self) -> SymbolicNumber:
        """Where it lies."""
        cpp = f"{self.whole.cpp}.address"
        return SymbolicNumber(derived(cpp, lambda x: x.address, [self.whole]))


class SymbolicWeights(SymbolicTensor):
    """An array field. It stays free if a method only passes it on and uses its size."""

    def _read(self, *_: object, **__: object) -> NoReturn:
        current.get().fail("reads the values of weights", self.whole)

    def __repr__(self) -> str:
        return as_text(self.whole)

    __getattr__ = __getitem__ = __len__ = __array_ufunc__ = __neg__ = __abs__ = _read
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __pow__ = __truediv__ = __mod__ = _read
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _read


def parameter(name: str, position: int, rank: int, dtype: np.dtype | None = None) -> SymbolicTensor:
    """Return the tensor that a method takes at that position."""
    whole = Expression(name, lambda call: call.tensors[position], sizes=(name,))
    return SymbolicTensor(whole, rank, dtype)


def shape_expression(shape: Sequence[Size]) -> Expression:
    """Return the C++ for a shape."""
    if isinstance(shape, SymbolicShape):
        return shape.whole
    parts = []
    sizes = list(shape)
    while sizes:
        origin = getattr(sizes[0], "_shape", ())
        is_whole = origin and list(map(id, origin)) == list(map(id, sizes[: len(origin)]))
        parts.append(origin.whole if is_whole else as_kind(expression_of(sizes[0]), int))  # type: ignore[union-attr]
        del sizes[: len(origin) if is_whole else 1]

    def joined(*values: int | tuple[int, ...]) -> tuple[int, ...]:
        return sum((each if isinstance(each, tuple) else (each,) for each in values), ())

    return function("dims", joined, parts, tuple)


def _axis(shape: Expression, axis: int) -> Expression:
    return _part(shape, f"[{axis}]", axis, int)


def _part(shape: Expression, suffix: str, at: int | slice, kind: type) -> Expression:
    part = derived(shape.cpp + suffix, operator.itemgetter(at), [shape], kind)
    return replace(part, sizes=(part.cpp,)) if shape.sizes else part
