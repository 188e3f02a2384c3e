"""The shapes, tensors and plugin that a rule is given while it is being translated."""

import math
import operator
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from trtkit.export.expressions import Call, Expression, derived, function, negation
from trtkit.export.recording import current
from trtkit.export.traced import Traced, as_kind, as_text, compared, expression_of
from trtkit.plugin import Plugin
from trtkit.plugin.fields import FLOAT32
from trtkit.plugin.sizes import Size


@dataclass(frozen=True)
class Run:
    """Some neighbouring axes, such as `x[:-2]`. The C++ for them fits every rank."""

    shape: Expression
    length: int


class RunSize(Traced):
    """One axis of a Run, or the product of its axes up to that one."""

    def __init__(self, size: Expression, run: Run, position: int, *, is_product: bool) -> None:
        super().__init__(size)
        self.run = run
        self.position = position
        self.is_product = is_product

    def __mul__(self, other: Size) -> Size:
        continues = isinstance(other, RunSize) and other.run is self.run and not other.is_product
        if self.is_product and continues and other.position == self.position + 1:
            return other._product(Traced.__mul__(self, other))
        return super().__mul__(other)

    def __rmul__(self, other: Size) -> Size:
        if type(other) is int and other == 1 and self.position == 0:  # how math.prod starts
            return self._product(self)
        return super().__rmul__(other)

    def _product(self, so_far: Size) -> Traced:
        if self.position == self.run.length - 1:
            return Traced(size_of(self.run.shape))
        return RunSize(so_far.expression, self.run, self.position, is_product=True)


class TracedShape(tuple[Size, ...]):
    """A tuple of sizes that remembers how it was indexed, sliced and compared."""

    whole: Expression

    @classmethod
    def of(cls, whole: Expression, sizes: Sequence[Expression]) -> "TracedShape":
        """The shape `whole`, which has these sizes."""
        run = Run(whole, len(sizes))
        shape = cls(RunSize(size, run, n, is_product=False) for n, size in enumerate(sizes))
        shape.whole = whole
        return shape

    def __getitem__(self, at: Any) -> Any:
        plain = tuple.__getitem__(self, at)  # raises for a position that is not there
        if not isinstance(at, slice):
            return Traced(_axis(self.whole, operator.index(at)))
        if at.step not in (None, 1):
            return plain
        start = operator.index(at.start or 0)
        stop = None if at.stop is None else operator.index(at.stop)
        bounds = f"{start}" if stop is None else f"{start}, {stop}"
        cpp = f"{self.whole.cpp}.slice({bounds})"
        part = derived(cpp, lambda shape: shape[start:stop], [self.whole], tuple)
        if not plain and (start == 0 or stop is None):
            current.get().empty_slices["first" if start == 0 else "last"] = part
        first = range(len(self))[at].start - (len(self) if start < 0 else 0)
        return TracedShape.of(part, [_axis(self.whole, first + n) for n in range(len(plain))])

    def __eq__(self, other: object) -> Any:
        if not isinstance(other, tuple) or len(other) != len(self):
            return False
        if not all(isinstance(size, int | np.integer) for size in other):
            return tuple(self) == tuple(other)
        return Traced(compared("==", self.whole, shape_expression(other)))

    def __ne__(self, other: object) -> Any:
        equal = self == other
        return Traced(negation(equal.expression)) if isinstance(equal, Traced) else not equal

    def __hash__(self) -> int:
        return hash(tuple(self))


class TracedTensor:
    """What a launch gets in place of a Tensor."""

    def __init__(self, tensor: Expression, rank: int, dtype: np.dtype) -> None:
        self.whole = tensor
        self.dtype = dtype
        self.shape = traced_shape(tensor, rank)

    @property
    def size(self) -> Traced:
        """The number of elements."""
        return Traced(size_of(self.shape.whole))

    @property
    def nbytes(self) -> Traced:
        """The number of bytes."""
        return Traced(derived(f"{self.whole.cpp}.nbytes()", lambda x: x.nbytes, [self.whole]))

    @property
    def address(self) -> Traced:
        """Where it lies."""
        return Traced(derived(f"{self.whole.cpp}.address", lambda x: x.address, [self.whole]))


class Unread:
    """A field that stays free until a rule looks into it: text, bytes, or the values of weights."""

    def __init__(self, field: str, kind: type) -> None:
        self._kind = kind
        self._value = Expression(field, lambda _: None, fields=frozenset([field]))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._kind

    def read(self, *_: object, **__: object) -> NoReturn:
        """Ask for the field to be fixed."""
        current.get().need("reads it", self._value)

    def __repr__(self) -> str:
        return as_text(self._value)

    __getattr__ = __getitem__ = __len__ = __iter__ = __contains__ = __array_ufunc__ = read
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = __bool__ = read
    __bytes__ = __int__ = __float__ = __neg__ = __abs__ = read
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __mod__ = read


class TracedWeights(TracedTensor, Unread):
    """An array field. A launch may pass it on and use its size, and both stay free."""

    def __init__(self, field: str, name: str) -> None:
        Unread.__init__(self, field, TracedWeights)
        TracedTensor.__init__(self, weights_expression(field, name), 1, FLOAT32)


def argument(name: str, position: int) -> Expression:
    """The rule's parameter at that position. In C++ a Tensor is a Shape too."""
    return Expression(name, lambda call: call.tensors[position], has_sizes=True)


def weights_expression(field: str, name: str) -> Expression:
    """The tensor of an array field, whose member has that name."""
    return Expression(name, lambda call: call.weights[field], fields=frozenset([field]))


def traced_shape(tensor: Expression, rank: int) -> TracedShape:
    """The shape of a tensor with that many axes."""
    whole = derived(tensor.cpp, operator.attrgetter("shape"), [tensor], tuple)
    return TracedShape.of(whole, [_axis(whole, axis) for axis in range(rank)])


def size_of(shape: Expression) -> Expression:
    """The product of its sizes."""
    return derived(f"{shape.cpp}.size()", math.prod, [shape])


def shape_expression(shape: Sequence[Size], *, padded: bool = False) -> Expression:
    """The C++ for a shape. `padded` adds the slices that were empty at this rank."""
    if isinstance(shape, TracedShape):
        return shape.whole
    parts = list(_parts(list(shape)))
    empty = current.get().empty_slices if padded else {}
    parts = [*filter(None, [empty.get("first")]), *parts, *filter(None, [empty.get("last")])]

    def joined(*values: int | tuple[int, ...]) -> tuple[int, ...]:
        return sum((each if isinstance(each, tuple) else (each,) for each in values), ())

    return function("dims", joined, parts, tuple)


def stand_in(plugin: Plugin, members: Mapping[str, str], fixed: Collection[str]) -> Plugin:
    """A copy with a symbol for each field that is not fixed. `members` has their C++ names."""
    copy = object.__new__(type(plugin))
    vars(copy).update(vars(plugin))
    for name, field in plugin.fields.items():
        value = getattr(plugin, name)
        if name in fixed:
            continue
        if field.kind is np.ndarray:
            value = TracedWeights(name, members[name])
        elif field.kind in (str, bytes):
            value = Unread(name, field.kind)
        elif field.is_tuple:
            places = range(len(value))
            value = tuple(_field(name, f"{members[name]}[{n}]", field.kind, n) for n in places)
        else:
            value = _field(name, members[name], field.kind, None)
        vars(copy)[name] = value
    return copy


def _field(name: str, cpp: str, kind: type, position: int | None) -> Traced:
    def compute(call: Call) -> object:
        value = getattr(call.plugin, name)
        return value if position is None else value[position]

    return Traced(Expression(cpp, compute, kind, fields=frozenset([name])))


def _axis(shape: Expression, axis: int) -> Expression:
    return derived(f"{shape.cpp}[{axis}]", operator.itemgetter(axis), [shape])


def _parts(sizes: list[Size]) -> Iterator[Expression]:
    """An expression for each size, or one for a whole Run."""
    while sizes:
        run = sizes[0].run if isinstance(sizes[0], RunSize) else None
        if run and _is_whole(run, sizes[: run.length]):
            yield run.shape
            del sizes[: run.length]
        else:
            yield as_kind(expression_of(sizes.pop(0)), int)


def _is_whole(run: Run, sizes: list[Size]) -> bool:
    own = [each for each in sizes if isinstance(each, RunSize) and each.run is run]
    return [each.position for each in own if not each.is_product] == list(range(run.length))
