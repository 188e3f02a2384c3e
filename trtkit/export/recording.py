"""One run of a rule on symbols: which way each branch went, and which values got a name."""

import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from types import FrameType
from typing import NoReturn

import numpy as np

import trtkit.plugin
from trtkit.export.expressions import Expression, Level, negation
from trtkit.export.spelling import Names

MOST_BRANCHES = 150  # in one run; a loop that counts up to a size has no end of them
NOT_THE_USERS = tuple(
    os.path.dirname(file) + os.sep for file in (__file__, trtkit.plugin.__file__, np.__file__)
)


@dataclass(frozen=True)
class Place:
    """A line of the user's Python."""

    file: str
    line: int


class NeedsValue(BaseException):
    """A rule used a symbol where only a real value will do. It gets past `except Exception`."""

    def __init__(self, what: str, expression: Expression, place: Place | None) -> None:
        self.what = what
        self.place = place
        self.cure = frozenset() if expression.has_sizes else expression.fields  # fields to fix


@dataclass(frozen=True)
class Naming:
    """A local variable of the rule."""

    name: str
    value: Expression


@dataclass(frozen=True)
class Decision:
    """A branch of the rule."""

    condition: Expression
    holds: bool
    place: Place | None


class Nameable:
    """Holds an expression, which turns into a name once the rule keeps it in a variable."""

    expression: Expression


class Recording:
    """The first branches go as `script` says, and the others as if their condition held."""

    def __init__(self, script: Sequence[bool], names: Names, *, sizes_are_known: bool) -> None:
        self.script = script
        self.names = names
        self.sizes_are_known = sizes_are_known
        self.steps: list[Naming | Decision] = []
        self.choices: list[bool] = []
        self.failure: NeedsValue | None = None  # kept, in case the rule swallows it
        self.as_text: NeedsValue | None = None  # harmless if the text is an error's message
        self.empty_slices: dict[str, Expression] = {}
        self._answers: dict[str, bool] = {}

    def decide(self, condition: Expression) -> bool:
        """Whether the condition holds in this run."""
        if condition.cpp not in self._answers:
            if len(self.choices) == MOST_BRANCHES:
                self.need("loops for as long as a size says", condition)
            position = len(self.choices)
            holds = self.script[position] if position < len(self.script) else True
            self.choices.append(holds)
            self.steps.append(Decision(condition, holds, users_line()))
            self._answers |= {condition.cpp: holds, negation(condition).cpp: not holds}
        return self._answers[condition.cpp]

    def need(self, what: str, expression: Expression) -> NoReturn:
        """End the run, because the rule does `what` with the expression."""
        self.failure = self.failure or NeedsValue(what, expression, users_line())
        raise self.failure

    def name_variables(self) -> None:
        """Give what the rule's variables hold their names, so that the C++ has the same steps."""
        for frame in reversed(list(_users_frames())):
            for wish, value in frame.f_locals.items():
                if Nameable in type(value).__mro__ and self._deserves_a_name(value.expression):
                    name = self.names.new(wish)
                    self.steps.append(Naming(name, value.expression))
                    value.expression = replace(
                        value.expression, cpp=name, level=Level.ATOM, opposite=None
                    )

    def _deserves_a_name(self, value: Expression) -> bool:
        """`x[2]` and `y.size()` are short already, and a decided condition is done with."""
        return (" " in value.cpp or value.level > Level.ATOM) and value.cpp not in self._answers


current: ContextVar[Recording] = ContextVar("recording")


def users_line() -> Place | None:
    """The line of the rule that is running now."""
    frame = next(_users_frames(), None)
    return Place(frame.f_code.co_filename, frame.f_lineno) if frame else None


def is_the_users(file: str) -> bool:
    """Whether code in this file belongs to a rule, and not to the kit or to NumPy."""
    return not file.startswith(NOT_THE_USERS)


def call_rule(rule: Callable[[], object]) -> object:
    """Call it. Frames further out than this one are not the rule's."""
    return rule()


def _users_frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame and frame.f_code is not call_rule.__code__:
        if is_the_users(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back
