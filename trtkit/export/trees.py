"""A rule as a tree: every way through it is run, and the runs are joined where they agree."""

import re
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from trtkit.errors import TrtkitError
from trtkit.export.expressions import Call, Expression, both, negation
from trtkit.export.recording import (
    Decision,
    Naming,
    NeedsValue,
    Place,
    Recording,
    call_rule,
    current,
    is_the_users,
)
from trtkit.export.spelling import Names

MOST_RUNS = 3000
# What a rule raises to refuse its inputs, on purpose or by indexing them.
REFUSALS = (ValueError, IndexError, ArithmeticError, AssertionError, TrtkitError)


@dataclass(frozen=True)
class Answer:
    """The statements with which the rule ends, and the value that they stand for."""

    statements: tuple[str, ...]
    compute: Callable[[Call], object] = field(compare=False)
    ranks: tuple[int, ...] = field(default=(), compare=False)  # of the shapes that it gives


@dataclass(frozen=True)
class Refusal:
    """The rule raises. `is_fault` means: maybe only because it was given symbols."""

    why: str
    is_fault: bool = False
    place: Place | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Let:
    """A local variable, and all that follows it."""

    name: str
    statement: str
    rest: "Tree"


@dataclass(frozen=True)
class Branch:
    """An if and its else."""

    cpp: str
    yes: "Tree"
    no: "Tree"
    condition: Expression = field(compare=False)
    place: Place | None = field(default=None, compare=False)
    unfolded: "Branch | None" = field(default=None, compare=False)  # as it was without && and ||


Tree = Answer | Refusal | Let | Branch
Steps = list[Naming | Decision]
CPP_KINDS = {int: "Size", float: "double", bool: "bool"}


def explore(rule: Callable[[], Answer], taken: set[str], *, sizes_are_known: bool) -> Tree:
    """Run the rule until each branch has gone both ways. Raises NeedsValue."""
    runs: list[tuple[Steps, Tree]] = []
    script: list[bool] = []
    while True:
        recording = Recording(script, Names(taken), sizes_are_known=sizes_are_known)
        runs.append((recording.steps, _run(rule, recording)))
        if True not in recording.choices:
            return _joined(runs, 0)
        if len(runs) == MOST_RUNS:
            last = [step for step in recording.steps if isinstance(step, Decision)][-1]
            raise NeedsValue("has too many branches", last.condition, last.place)
        untried = len(recording.choices) - 1 - recording.choices[::-1].index(True)
        script = [*recording.choices[:untried], False]


def branch(condition: Expression, yes: Tree, no: Tree, place: Place | None = None) -> Tree:
    """An if. One that is nested in it and leads to the same is folded in, with && or ||."""
    if yes == no:
        return yes
    if _weight(no) < _weight(yes):  # the short side comes first, as an early return
        condition, yes, no = negation(condition), no, yes
    plain = Branch(condition.cpp, yes, no, condition, place)
    for outer, inner, other in ((condition, yes, no), (negation(condition), no, yes)):
        for form in _forms(inner):
            if other in (form.yes, form.no):
                is_no = form.no == other
                joined = both(outer, form.condition if is_no else negation(form.condition))
                folded = branch(joined, form.yes if is_no else form.no, other, place)
                return replace(folded, unfolded=plain) if isinstance(folded, Branch) else folded
    return plain


def _forms(tree: "Tree | None") -> Iterator[Branch]:
    while isinstance(tree, Branch):
        yield tree
        tree = tree.unfolded


def nodes(tree: Tree) -> Iterator[Tree]:
    """The tree and all that is under it."""
    yield tree
    if isinstance(tree, Let):
        yield from nodes(tree.rest)
    if isinstance(tree, Branch):
        yield from nodes(tree.yes)
        yield from nodes(tree.no)


def answers(tree: Tree) -> list[Answer]:
    """Its ends that are no refusals."""
    return [node for node in nodes(tree) if isinstance(node, Answer)]


def follow(tree: Tree, call: Call) -> Answer | Refusal:
    """The end that the C++ would reach with these values."""
    while isinstance(tree, Let | Branch):
        if isinstance(tree, Let):
            tree = tree.rest
        else:
            tree = tree.yes if tree.condition.compute(call) else tree.no
    return tree


def _run(rule: Callable[[], Answer], recording: Recording) -> Tree:
    token = current.set(recording)
    try:
        end = call_rule(rule)
        assert isinstance(end, Answer)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        places = [Place(each.filename, each.lineno or 0) for each in frames]
        place = next((each for each in reversed(places) if is_the_users(each.file)), None)
        why = str(error).rstrip(".") or type(error).__name__
        end = Refusal(why, not isinstance(error, REFUSALS), place)
    finally:
        current.reset(token)
    if recording.failure:
        raise recording.failure
    was_a_message = isinstance(end, Refusal) and not end.is_fault
    if recording.as_text and not was_a_message:
        raise recording.as_text
    return end


def _joined(runs: list[tuple[Steps, Tree]], at: int) -> Tree:
    """Runs that agree on their steps before `at`, as one tree."""
    steps, end = runs[0]
    if at == len(steps):
        return end
    step = steps[at]
    if isinstance(step, Naming):
        rest = _joined(runs, at + 1)
        statement = f"{CPP_KINDS[step.value.kind]} const {step.name} = {step.value.cpp};"
        return Let(step.name, statement, rest) if _mentions(rest, step.name) else rest
    yes = [run for run in runs if getattr(run[0][at], "holds", False)]
    no = runs[len(yes) :]
    return branch(step.condition, _joined(yes, at + 1), _joined(no, at + 1), step.place)


def _mentions(tree: Tree, name: str) -> bool:
    word = re.compile(rf"(?<![\w.]){name}\b")
    for node in nodes(tree):
        texts = node.statements if isinstance(node, Answer) else ()
        texts += (node.statement,) if isinstance(node, Let) else ()
        texts += (node.cpp,) if isinstance(node, Branch) else ()
        if any(map(word.search, texts)):
            return True
    return False


def _weight(tree: Tree) -> int:
    """Refusals count for nothing, and "does not suit" for little."""
    if isinstance(tree, Refusal):
        return 0
    return sum(len(node.statements) if isinstance(node, Answer) else 1 for node in nodes(tree))
