"""Names, numbers and text as C++ spells them. What a user wrote never becomes code."""

import itertools
import math
import re
from pathlib import Path

import numpy as np

from trtkit.kernel.dtypes import DATA_TYPES, data_type

RESERVED = frozenset((Path(__file__).parent / "templates" / "reserved.txt").read_text().split())


class Names:
    """Hands out identifiers that differ from each other, and from all that C++ has taken."""

    def __init__(self, taken: set[str] | None = None) -> None:
        self.taken = set(taken or ())

    def new(self, wish: str) -> str:
        """Return `wish` itself if it is free and plain, or else something like it."""
        stem = re.sub(r"[^A-Za-z0-9]+", "_", wish).strip("_")
        if not stem[:1].isalpha():
            stem = f"name_{stem}"
        if stem in RESERVED or (len(stem) > 1 and stem != stem.lower()):  # it may be a macro
            stem += "_"
        numbered = (f"{stem.rstrip('_')}_{number}" for number in itertools.count(2))
        name = next(each for each in itertools.chain([stem], numbered) if each not in self.taken)
        self.taken.add(name)
        return name


def snake_case(name: str) -> str:
    """Return a name such as max_pool for MaxPool."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def text_literal(text: str | bytes) -> str:
    """Return a string literal, with all but plain characters as octal escapes."""
    data = text.encode(errors="replace") if isinstance(text, str) else text
    is_plain = [32 <= byte < 127 and byte not in b'"\\?' for byte in data]
    pairs = zip(data, is_plain, strict=True)
    return '"' + "".join(chr(byte) if plain else f"\\{byte:03o}" for byte, plain in pairs) + '"'


def number_literal(number: bool | int | float) -> str:
    """Return a literal of the same kind and exactly that value."""
    if isinstance(number, bool):
        return "true" if number else "false"
    if math.isnan(number):
        return "kNaN"
    return repr(number).replace("inf", "kInfinity")


def type_literal(dtype: np.dtype | None) -> str:
    """Return a name such as Type::kHalf. None is an input that is left out."""
    return f"Type::k{'None' if dtype is None else data_type(dtype).tensorrt.title()}"


def type_number(dtype: np.dtype) -> int:
    """Return the type's place in the C++ enum, which has the order of DATA_TYPES."""
    return DATA_TYPES.index(data_type(dtype))
