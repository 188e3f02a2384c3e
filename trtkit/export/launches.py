"""What a launch method gives while it is being translated, and its C++."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar
from unittest.mock import patch

import numpy as np

from trtkit.errors import InputError
from trtkit.export.expressions import Call, Expression, function
from trtkit.export.recording import current
from trtkit.export.spelling import text_literal
from trtkit.export.stand_ins import TracedTensor, Unread
from trtkit.export.traced import Traced, as_kind, expression_of
from trtkit.export.trees import Answer
from trtkit.export.units import Unit
from trtkit.kernel import Launch, Tensor

T = TypeVar("T")
SIZES = ("threads", "grid", "block", "shared")
_patching = threading.Lock()


@contextmanager
def launches_of_symbols() -> Iterator[None]:
    """Let a Launch be made of symbols, which its own checks would refuse. The C++ checks them."""
    checked = Launch.__init__

    def keep(self: Launch, kernel: str, *arguments: object, **options: Any) -> None:
        recording = current.get(None)
        if recording is None:  # another thread
            return checked(self, kernel, *arguments, **options)
        recording.name_variables()
        _plain(kernel)
        sizes = {name: options.pop(name) for name in SIZES if options.get(name) is not None}
        counts = dict.fromkeys(sizes.keys() & {"threads", "grid"}, 1)
        template = options.pop("template", ())
        template = template if isinstance(template, tuple | list) else [template]
        checked(self, kernel, *arguments, **options | counts, template=list(map(_plain, template)))
        for name in SIZES:  # so that reading one is an error
            delattr(self, name)
        vars(self)["sizes"] = {"block": 256, "shared": 0} | sizes

    with _patching, patch.object(Launch, "__init__", keep):
        yield


def launch_answer(
    launches: list[Launch] | None, unit: Unit, first: TracedTensor, weights: dict[str, Expression]
) -> Answer:
    """The statements that put these launches on the queue. None means: it does not suit."""
    if launches is None:
        return Answer(("return false;",), lambda _: None)
    calls = [_queued(launch, unit, first, weights) for launch in launches]
    statements = (*(f"{each.cpp};" for each in calls), "return true;")
    return Answer(statements, lambda call: [each.compute(call) for each in calls])


def _queued(
    launch: Launch, unit: Unit, first: TracedTensor, weights: dict[str, Expression]
) -> Expression:
    sizes = vars(launch)["sizes"]
    way = "threads" if "threads" in sizes else "grid"
    count = _extent(sizes[way])
    block = _extent(sizes["block"])
    shared = as_kind(expression_of(sizes["shared"]), int)
    grid = [count.cpp, block.cpp] + ([] if shared.cpp == "0" else [shared.cpp])
    arguments = [_argument(value, weights) for value in launch.arguments]
    handout = unit.hand_out(launch, first.dtype)

    def compute(call: Call) -> Launch:
        assert call.tensors[0]
        return Launch(
            launch.kernel,
            *(each.compute(call) for each in arguments),
            **{way: count.compute(call)},
            block=block.compute(call),
            shared=shared.compute(call),
            template=unit.templates[handout, call.tensors[0].dtype],
        )

    texts = [
        f"{unit.name}::{handout}({first.whole.cpp}.type)",
        f"{'threads' if way == 'threads' else 'blocks'}({', '.join(grid)})",
        *(each.cpp for each in arguments),
    ]
    return Expression(f"queue.launch({', '.join(texts)})", compute)


def _extent(given: object) -> Expression:
    sizes: Sequence[object] = given if isinstance(given, tuple | list) else [given]
    if not 1 <= len(sizes) <= 3:
        raise InputError("a grid or a block has one to three sizes")
    parts = [as_kind(expression_of(size), int) for size in sizes]
    together = function("", lambda *values: values, parts)
    return Expression(f"{{{together.cpp[1:-1]}}}", together.compute)


def _argument(value: object, weights: dict[str, Expression]) -> Expression:
    if isinstance(value, TracedTensor):
        return value.whole
    if isinstance(value, Tensor):  # weights that are fixed
        return list(weights.values())[value.address]
    if isinstance(value, Unread):
        value.read()
    if value is None:
        return Expression("nullptr", lambda _: None)
    if isinstance(value, bytes):
        return Expression(f"{text_literal(value)}sv", lambda _: value)
    return expression_of(float(value) if isinstance(value, np.floating) else value)


def _plain(argument: T) -> T:
    """A template's argument must be known to the compiler."""
    if isinstance(argument, Traced):
        current.get().need("gives a size to a template", argument.expression)
    if isinstance(argument, Unread):
        argument.read()
    return argument
