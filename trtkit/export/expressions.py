"""C++ expressions. Each can also be worked out in Python, so that a translation can be checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

from trtkit.kernel import Tensor
from trtkit.plugin import Plugin


class Level(IntEnum):
    """How loosely an expression holds together, which decides where brackets go."""

    ATOM = 0
    UNARY = 1
    PRODUCT = 2
    SUM = 3
    BITS = 4
    COMPARISON = 5
    AND = 6
    OR = 7


@dataclass(frozen=True)
class Call:
    """One call of a rule with real values, in which to work expressions out."""

    plugin: Plugin
    tensors: Sequence[Tensor | None]
    weights: Mapping[str, Tensor]


Compute = Callable[[Call], Any]  # gives a number, a shape, a type or a launch


@dataclass(frozen=True)
class Expression:
    """C++ text, with what it depends on."""

    cpp: str
    compute: Compute
    kind: type = int  # or float, bool, or tuple for a shape
    level: Level = Level.ATOM
    fields: frozenset[str] = frozenset()
    has_sizes: bool = False
    opposite: "Expression | None" = None  # of a condition, where that reads better than `!`

    def within(self, level: Level) -> str:
        """Its text, in brackets if it is looser than `level`."""
        return self.cpp if self.level <= level else f"({self.cpp})"


def derived(
    cpp: str,
    operation: Callable[..., object],
    parts: Sequence[Expression],
    kind: type = int,
    level: Level = Level.ATOM,
) -> Expression:
    """The expression `cpp`, whose value is `operation` of its parts' values."""
    return Expression(
        cpp,
        lambda call: operation(*(part.compute(call) for part in parts)),
        kind,
        level,
        frozenset().union(*(part.fields for part in parts)),
        any(part.has_sizes for part in parts),
    )


def function(
    name: str, operation: Callable[..., object], parts: Sequence[Expression], kind: type = int
) -> Expression:
    """A call of the C++ function of that name."""
    return derived(f"{name}({', '.join(part.cpp for part in parts)})", operation, parts, kind)


def negation(condition: Expression) -> Expression:
    """The condition that holds when this one does not."""
    opposite = condition.opposite or derived(
        f"!{condition.within(Level.UNARY)}", lambda holds: not holds, [condition], bool, Level.UNARY
    )
    return with_opposite(opposite, condition)


def with_opposite(condition: Expression, opposite: Expression) -> Expression:
    """The condition, knowing how its negation is written."""
    return replace(condition, opposite=opposite)


def either(a: Expression, b: Expression) -> Expression:
    """`a || b`."""
    return with_opposite(_joined(a, b, Level.OR), _joined(negation(a), negation(b), Level.AND))


def both(a: Expression, b: Expression) -> Expression:
    """`a && b`."""
    return negation(either(negation(a), negation(b)))


def _joined(a: Expression, b: Expression, level: Level) -> Expression:
    def compute(call: Call) -> bool:
        if level is Level.AND:
            return a.compute(call) and b.compute(call)
        return a.compute(call) or b.compute(call)

    sign = " && " if level is Level.AND else " || "
    texts = [each.cpp if each.level is level else each.within(Level.COMPARISON) for each in (a, b)]
    fields = a.fields | b.fields
    return Expression(sign.join(texts), compute, bool, level, fields, a.has_sizes or b.has_sizes)
