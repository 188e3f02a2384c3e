"""A plugin's typed fields.

Every field is stored as a flat array of int32, float32 or bytes, because those are the three types that
TensorRT's ONNX parser can hand to a plugin.
"""

import numbers
import typing
from dataclasses import dataclass
from typing import Any

import numpy as np

from trtkit.errors import InputError, PluginError

INT32, FLOAT32, BYTES = np.dtype("<i4"), np.dtype("<f4"), np.dtype("u1")
_STORAGE: dict[Any, np.dtype] = {
    int: INT32,
    bool: INT32,
    float: FLOAT32,
    np.ndarray: FLOAT32,
    str: BYTES,
    bytes: BYTES,
}


@dataclass(frozen=True)
class Field:
    name: str
    kind: type  # of the value, or of each item in a tuple
    is_tuple: bool = False
    length: int | None = None  # of a tuple; None for any

    @classmethod
    def declared(cls, name: str, annotation: Any) -> "Field":
        if annotation in _STORAGE:
            return cls(name, annotation)
        items = typing.get_args(annotation)
        if typing.get_origin(annotation) is tuple and set(items) - {...} in ({int}, {float}):
            return cls(name, items[0], is_tuple=True, length=None if ... in items else len(items))
        raise PluginError(
            f"Field {name} has type {annotation}, which cannot be serialized. Use int, float, bool, str, "
            "bytes, a tuple of ints or of floats, or np.ndarray (flat float32 weights)."
        )

    @property
    def storage(self) -> np.dtype:
        return _STORAGE[self.kind]

    def encode(self, value: Any) -> np.ndarray:
        """The stored form of a value. Anything that would not come back the same is refused."""
        try:
            if self.kind in (str, bytes):
                if not isinstance(value, self.kind):
                    raise TypeError
                return np.frombuffer(value.encode() if isinstance(value, str) else value, BYTES)
            if self.kind is np.ndarray:
                items: Any = np.ravel(value)
                if items.dtype.kind not in "fiu":
                    raise TypeError
            else:
                items = [self._number(item) for item in (value if self.is_tuple else [value])]
                if self.length not in (None, len(items)):
                    raise TypeError
            with np.errstate(over="raise"):
                return np.array(items, self.storage)
        except (OverflowError, FloatingPointError):
            raise InputError(
                f"Field {self.name} is 32-bit and cannot hold {value}. Use a smaller value."
            ) from None
        except (TypeError, ValueError):
            raise InputError(f"Field {self.name} should be {self}, not {value!r:.80}.") from None

    def decode(self, stored: np.ndarray) -> Any:
        if stored.dtype != self.storage and not (stored.dtype == INT32 and self.storage == FLOAT32):
            raise InputError(
                f"Field {self.name} should be {self}, but is stored as {stored.dtype}."
            )
        if self.kind is bytes:
            return stored.tobytes()
        if self.kind is str:
            try:
                return stored.tobytes().decode()
            except UnicodeDecodeError:
                raise InputError(
                    f"Field {self.name} should be UTF-8 text. Declare it as bytes."
                ) from None
        if self.kind is np.ndarray:
            return np.frombuffer(stored.astype(FLOAT32).tobytes(), FLOAT32)  # a read-only copy
        if (self.length if self.is_tuple else 1) not in (None, stored.size):
            raise InputError(f"Field {self.name} should be {self}, but holds {stored.size} values.")
        # By way of text, the float32 nearest to 0.7 comes back as 0.7 and not as 0.699999988.
        items = [float(str(item)) if self.kind is float else self.kind(item) for item in stored]
        return tuple(items) if self.is_tuple else items[0]

    def _number(self, item: Any) -> Any:
        if not isinstance(
            item, np.bool_ | (numbers.Real if self.kind is float else numbers.Integral)
        ):
            raise TypeError
        if self.kind is bool and item not in (0, 1):
            raise TypeError
        return self.kind(item)

    def __str__(self) -> str:
        if self.is_tuple:
            return f"a tuple of {self.length or 'any number of'} {self.kind.__name__}s"
        return "an array of numbers" if self.kind is np.ndarray else f"of type {self.kind.__name__}"


def as_stored(name: str, values: np.ndarray | bytes) -> np.ndarray:
    """An ONNX attribute or a TensorRT field, in one of the three stored types."""
    kind = bytes if isinstance(values, bytes) else float if values.dtype.kind == "f" else int
    return Field(name, kind, is_tuple=kind is not bytes).encode(
        values if isinstance(values, bytes) else values.ravel()
    )
