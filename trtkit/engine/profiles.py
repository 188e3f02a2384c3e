"""IO profiles: the ranges of input shapes that an engine is built for."""

import math
import operator
from typing import Any

from trtkit.engine.program import Profile, Range, Shape
from trtkit.errors import InputError

Declared = dict[
    str, tuple[int | None, ...] | None
]  # each input's shape in the model; None is dynamic


def is_dynamic(inputs: Declared) -> bool:
    return any(shape is None or None in shape for shape in inputs.values())


def default_batches(single: Profile, inputs: tuple[str, ...]) -> tuple[int, int, int]:
    """From the tensors at batch 1: up to 2^24 input values, and 2^28 in all that passes between stages."""
    sizes = {name: abs(math.prod(shapes.max)) for name, shapes in single.items()}
    room = min(
        2**14,
        2**24 // max(1, sum(sizes[name] for name in inputs)),
        2**28 // max(1, sum(sizes.values())),
    )
    largest = 2 ** int(math.log2(max(1, room)))
    return (1, min(32, largest), largest)


def read_profiles(given: Any, inputs: Declared) -> list[Profile]:
    """From a list of batch sizes, (min, opt, max) triples, or dicts of full shapes. None: the model's own."""
    if given is None:
        return [_checked(inputs, inputs)]
    if isinstance(given, int | dict):
        given = [given]
    if not isinstance(given, list) or not given:
        raise InputError(
            f"profiles should be a list, such as [1, 5] or [(1, 8, 64)], not {given!r}."
        )
    return [
        _checked(item if isinstance(item, dict) else _from_batch(item, inputs), inputs)
        for item in given
    ]


def _from_batch(batch: Any, inputs: Declared) -> dict[str, Any]:
    batches = _whole(batch if isinstance(batch, tuple | list) else [batch] * 3)
    if len(batches) != 3 or not 1 <= batches[0] <= batches[1] <= batches[2]:
        raise InputError(
            f"Profile {batch!r} should be a batch size or (min, opt, max), with 1 <= min <= opt <= max."
        )
    dynamic = any(shape and shape[0] is None for shape in inputs.values())
    profile: dict[str, Any] = {}
    for name, shape in inputs.items():
        if shape is None or None in shape[1:]:
            raise InputError(
                f"Input {name!r} is {_show(shape)}: more than its batch is dynamic. Give full shapes, as in "
                f"profiles=[{{{name!r}: (1, 3, 32, 32)}}] or --profile {name}:1x3x32x32."
            )
        # In a model with no dynamic batch, the size asked for has to be the one that it has.
        if shape and (shape[0] is None or (not dynamic and not profile)):
            profile[name] = [(size, *shape[1:]) for size in batches]
    return profile


def _checked(given: dict[str, Any], inputs: Declared) -> Profile:
    if unknown := given.keys() - inputs.keys():
        raise InputError(
            f"The profile names {sorted(unknown)}, but the model's inputs are {list(inputs)}."
        )
    profile = {}
    for name, declared in inputs.items():
        value: Any = given.get(name, declared)
        triple = (
            isinstance(value, tuple | list)
            and len(value) == 3
            and isinstance(value[0], tuple | list)
        )
        shapes = profile[name] = Range(
            *(_whole(shape, name) for shape in (value if triple else [value] * 3))
        )
        if (
            len(set(map(len, shapes))) != 1
            or not shapes.holds(shapes.opt)
            or min(shapes.min, default=0) < 0
        ):
            raise InputError(
                f"The profile of {name!r} needs 0 <= min <= opt <= max on each axis, not {value}."
            )
        if declared is not None and not all(_fits(shape, declared) for shape in shapes):
            raise InputError(
                f"Input {name!r} is {_show(declared)} in the model, so it cannot be {shapes}. "
                "Change the profile, or export the model with that axis dynamic."
            )
    return profile


def _whole(sizes: Any, name: str = "the batch") -> Shape:
    try:
        return tuple(map(operator.index, sizes))
    except TypeError:
        raise InputError(f"A profile must give whole numbers for {name}, not {sizes!r}.") from None


def _fits(shape: Shape, declared: tuple[int | None, ...]) -> bool:
    return len(shape) == len(declared) and all(
        want in (None, size) for size, want in zip(shape, declared, strict=True)
    )


def _show(shape: tuple[int | None, ...] | None) -> str:
    return (
        "of any shape"
        if shape is None
        else "x".join("?" if size is None else str(size) for size in shape)
    )


def pick(profiles: list[Profile], shapes: dict[str, Shape], only: int | None = None) -> int:
    """The smallest profile that holds these shapes."""
    numbers = range(len(profiles)) if only is None else [check_number(only, profiles)]
    fitting = [
        n for n in numbers if all(profiles[n][name].holds(shape) for name, shape in shapes.items())
    ]
    if not fitting:
        got = ", ".join(f"{name} is {_show(shape) or 'a scalar'}" for name, shape in shapes.items())
        offered = "; ".join(f"profile {n} takes {describe(profiles[n])}" for n in numbers)
        raise InputError(
            f"{got}, but {offered}. Reshape or split the input, or build with a profile that holds it."
        )
    return min(fitting, key=lambda n: sum(math.prod(shapes.max) for shapes in profiles[n].values()))


def check_number(number: int, profiles: list[Profile]) -> int:
    if number not in range(len(profiles)):
        raise InputError(
            f"There is no profile {number!r}. This engine has 0 to {len(profiles) - 1}."
        )
    return int(number)


def describe(profile: Profile) -> str:
    return ", ".join(f"{name} {shapes}" for name, shapes in profile.items())
