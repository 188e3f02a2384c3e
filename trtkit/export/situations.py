"""What symbols cannot stand for: ranks, types and fixed fields. A rule is run for each in turn."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce

from trtkit.export.expressions import Call, Expression, Level, both, either, with_opposite
from trtkit.export.trees import Refusal, Tree, answers, branch, nodes

MOST_AXES = 8
Value = int | str  # a rank or a length, or else a C++ literal


@dataclass(frozen=True)
class Trait:
    """Something that the C++ can ask, such as `x.rank`. `read` gives its value in a real call."""

    cpp: str
    read: Callable[[Call], Value] = field(compare=False)
    sort: str = ""  # two traits of one sort may be compared


Situation = Mapping[Trait, Value]
Traces = Sequence[tuple[Situation, Tree]]


def merged(traces: Traces, otherwise: str, *, is_complete: bool) -> Tree:
    """One tree for all these situations. With `is_complete`, the C++ meets no others."""
    groups: dict[Tree, list[Situation]] = {}
    for situation, tree in traces:
        if answers(tree):
            groups.setdefault(tree, []).append(situation)
    refused = [tree for _, tree in traces if not answers(tree)]
    reasons = {node.why for tree in refused for node in nodes(tree) if isinstance(node, Refusal)}
    refusal = Refusal(reasons.pop() if len(reasons) == 1 else otherwise)
    if not groups:
        return refusal

    accepted = [situation for group in groups.values() for situation in group]
    *special, result = sorted(groups, key=lambda tree: len(groups[tree]))
    for tree in special:
        result = _when(_condition(groups[tree], accepted), tree, result)
    if is_complete and not refused:
        return result
    possible = [situation for situation, _ in traces] if is_complete else None
    return _when(_condition(accepted, possible), result, refusal)


def _when(condition: Expression | None, yes: Tree, no: Tree) -> Tree:
    return branch(condition, yes, no) if condition else yes


def _condition(group: list[Situation], possible: list[Situation] | None) -> Expression | None:
    """Holds in `group` alone, among the `possible` situations or else among all. None is true."""
    values = {trait: sorted({each[trait] for each in group}) for trait in group[0]}
    varied = [trait for trait in values if len(values[trait]) > 1]
    twins = {trait: _first_twin(trait, varied, group) for trait in varied}
    tests = [
        _equal(trait, twins[trait]) if twins.get(trait, trait) != trait else _among(trait, allowed)
        for trait, allowed in values.items()
    ]
    if possible is None:
        distinct = len({tuple(each.values()) for each in group})
        is_exact = distinct == math.prod(len(values[trait]) for trait in set(twins.values()))
    else:
        others = [each for each in possible if each not in group]
        is_exact = _excludes(tests, others)
        for test in reversed(tests) if is_exact else ():
            fewer = [each for each in tests if each is not test]
            tests = fewer if _excludes(fewer, others) else tests
    if is_exact:
        return reduce(both, [test.condition for test in tests]) if tests else None
    split = varied[0]
    parts = [[each for each in group if each[split] == value] for value in values[split]]
    return reduce(either, filter(None, (_condition(part, possible) for part in parts)))


@dataclass(frozen=True)
class _Test:
    condition: Expression
    holds: Callable[[Situation], bool]


def _excludes(tests: list[_Test], others: list[Situation]) -> bool:
    return not any(all(test.holds(other) for test in tests) for other in others)


def _first_twin(trait: Trait, traits: list[Trait], group: list[Situation]) -> Trait:
    """The first trait that always has this one's value."""
    alike = [
        other for other in traits if other == trait or (trait.sort and other.sort == trait.sort)
    ]
    return next(other for other in alike if all(each[other] == each[trait] for each in group))


def _equal(trait: Trait, twin: Trait) -> _Test:
    condition = _compare(trait, "==", twin.cpp, lambda call: trait.read(call) == twin.read(call))
    return _Test(condition, lambda situation: situation[trait] == situation[twin])


def _among(trait: Trait, allowed: list[Value]) -> _Test:
    def test(sign: str, value: Value, holds: Callable[[Value, Value], bool]) -> Expression:
        return _compare(trait, sign, str(value), lambda call: holds(trait.read(call), value))

    low = allowed[0]
    high = allowed[-1]
    if isinstance(low, int) and isinstance(high, int) and len(allowed) == high - low + 1 > 2:
        condition = test(">=", low, operator.ge)
        if trait.sort != "rank" or high < MOST_AXES:
            condition = both(condition, test("<=", high, operator.le))
    else:
        condition = reduce(either, [test("==", value, operator.eq) for value in allowed])
    return _Test(condition, lambda situation: situation[trait] in allowed)


def _compare(trait: Trait, sign: str, other: str, holds: Callable[[Call], bool]) -> Expression:
    opposite = {"==": "!=", ">=": "<", "<=": ">"}[sign]
    return with_opposite(
        Expression(f"{trait.cpp} {sign} {other}", holds, bool, Level.COMPARISON),
        Expression(
            f"{trait.cpp} {opposite} {other}", lambda c: not holds(c), bool, Level.COMPARISON
        ),
    )
