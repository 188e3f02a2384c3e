"""One run of a method on symbols: which way each branch went, and which values got a name."""

import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from types import FrameType
from typing import NoReturn

import numpy as np

import trtkit.kernel
import trtkit.plugin
from trtkit.export.expression import Expression, Precedence, negation
from trtkit.export.literals import Names
from trtkit.kernel.launch import ExportedSize

MOST_BRANCHES = 150  # in one run; a loop that counts up to a size has no end of them
LIBRARY_FILES = (__file__, trtkit.kernel.__file__, trtkit.plugin.__file__, np.__file__)
LIBRARY_FOLDERS = tuple(os.path.dirname(file) + os.sep for file in LIBRARY_FILES)
Place = tuple[str, int]  # a file and a line of the user's Python


class Untranslatable(BaseException):
    """A method has no C++, unless `fields` get fixed values. It gets past `except Exception`."""

    def __init__(self, why: str, place: Place | None, *causes: Expression) -> None:
        self.why = why
        self.place = place
        has_sizes = any(cause.sizes for cause in causes)
        self.fields = {name for cause in causes for name in cause.fields if not has_sizes}


@dataclass(frozen=True)
class Variable:
    """A local variable of the method."""

    name: str
    value: Expression


@dataclass(frozen=True)
class Decision:
    """A branch of the method."""

    condition: Expression
    holds: bool


class SymbolicRun:
    """The first branches go as `script` says, and the others as if their condition held.

    `known` is the answer to `known(size)`. With None, that question is a branch too.
    """

    def __init__(self, script: Sequence[bool], names: Names, known: bool | None) -> None:
        self.script = script
        self.names = names
        self.known = known
        self.steps: list[Variable | Decision] = []
        self.choices: list[bool] = []
        self.failure: Untranslatable | None = None  # kept, in case the method swallows it
        self.as_text: Untranslatable | None = None  # harmless if the text is an error's message
        self._decided: dict[str, bool] = {}

    def call(self, method: Callable[[], object]) -> object:
        """Call the method as this run, and return its result."""
        token = current.set(self)
        try:
            return method()
        finally:
            current.reset(token)

    def decide(self, condition: Expression) -> bool:
        """Return whether the condition holds in this run."""
        if condition.cpp not in self._decided:
            position = len(self.choices)
            if position == MOST_BRANCHES:
                self.fail("loops for as long as a size says", condition)
            holds = self.script[position] if position < len(self.script) else True
            self.choices.append(holds)
            self.steps.append(Decision(condition, holds))
            self._decided |= {condition.cpp: holds, negation(condition).cpp: not holds}
        return self._decided[condition.cpp]

    def fail(self, what: str, *causes: Expression) -> NoReturn:
        """End the run, because the method does `what` with these expressions."""
        self.failure = self.failure or Untranslatable(f"it {what}", users_line(), *causes)
        raise self.failure

    def name_variables(self) -> None:
        """Give the values of the method's variables their names, so that the C++ has them too."""
        for frame in reversed(list(_users_frames())):
            for wish, symbol in frame.f_locals.items():
                if ExportedSize not in type(symbol).__mro__:
                    continue
                value = symbol.expression
                if " " in value.cpp or value.precedence > Precedence.ATOM:  # `x[2]` is short enough
                    name = self.names.new(wish)
                    self.steps.append(Variable(name, value))
                    symbol.expression = replace(value, cpp=name, precedence=Precedence.ATOM)


current: ContextVar[SymbolicRun] = ContextVar("symbolic_run")


def users_line() -> Place | None:
    """Return the line of the method that is running now."""
    frame = next(_users_frames(), None)
    return (frame.f_code.co_filename, frame.f_lineno) if frame else None


def is_the_users(file: str) -> bool:
    """Return whether code in this file belongs to a plugin, and not to the kit or to NumPy."""
    return not file.startswith(LIBRARY_FOLDERS)


def _users_frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame and frame.f_code is not SymbolicRun.call.__code__:
        if is_the_users(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back
