"""The ranks and types of input for which a plugin's rules are run."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from trtkit.export.expressions import Call
from trtkit.export.situations import MOST_AXES, Trait
from trtkit.export.spelling import type_literal
from trtkit.kernel.dtypes import DATA_TYPES
from trtkit.plugin import Plugin
from trtkit.plugin.arity import optional_inputs

ABSENT = -1  # the rank of an optional input that is left out
MOST_COMBINATIONS = 1000
Ranks = tuple[int, ...]
Types = tuple[np.dtype | None, ...]
Inputs = Sequence[np.ndarray | None]


def rank_lists(plugin: Plugin, examples: Sequence[Inputs]) -> list[Ranks]:
    """The inputs' ranks to try."""
    optional = optional_inputs(type(plugin))
    every = list(range(MOST_AXES + 1))
    choices = [[ABSENT] * (n in optional) + every for n in range(plugin.num_inputs)]
    seen = [tuple(ABSENT if x is None else x.ndim for x in each) for each in examples]
    return list(_combinations(choices, seen + [(rank,) * len(choices) for rank in every]))


def type_lists(plugin: Plugin, examples: Sequence[Inputs]) -> list[Types]:
    """The inputs' types to try."""
    optional = optional_inputs(type(plugin))
    firsts = list(map(np.dtype, plugin.dtypes))
    every = [row.numpy for row in DATA_TYPES]
    choices = [[None] * (n in optional) + every for n in range(1, plugin.num_inputs)]
    seen = [tuple(None if x is None else x.dtype for x in each) for each in examples]
    alike = [(first,) * plugin.num_inputs for first in firsts]
    return list(_combinations([firsts, *choices], seen + alike))


def rank_trait(name: str, position: int) -> Trait:
    """The rank of the input at that position."""

    def read(call: Call) -> int:
        tensor = call.tensors[position]
        return ABSENT if tensor is None else len(tensor.shape)

    return Trait(f"{name}.rank", read, "rank")


def type_trait(cpp: str, position: int) -> Trait:
    """The type of the input at that position."""

    def read(call: Call) -> str:
        tensor = call.tensors[position]
        return type_literal(None if tensor is None else tensor.dtype)

    return Trait(cpp, read, "type")


def _combinations(choices: list[list], likely: list[tuple]) -> Iterator[tuple]:
    """All of them or, if there are too many, the likely ones with one place changed."""
    if math.prod(map(len, choices)) <= MOST_COMBINATIONS:
        return itertools.product(*choices)
    changed = (
        (*each[:n], choice, *each[n + 1 :])
        for each in likely
        for n in range(len(choices))
        for choice in choices[n]
    )
    return iter(dict.fromkeys(changed))
