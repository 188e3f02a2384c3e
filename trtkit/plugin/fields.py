"""A plugin's typed fields.

Every field is stored as a flat array of int32, float32 or bytes, because those are the three
types that TensorRT's ONNX parser can hand to a plugin.
"""

import numbers
import typing
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from trtkit.errors import InputError, PluginError

INT32 = np.dtype("<i4")
FLOAT32 = np.dtype("<f4")
BYTES = np.dtype("u1")
_STORAGE: dict[type, np.dtype] = {
    int: INT32,
    bool: INT32,
    float: FLOAT32,
    np.ndarray: FLOAT32,
    str: BYTES,
    bytes: BYTES,
}


@dataclass(frozen=True)
class Field:
    """One annotated attribute of a plugin, and how its value is stored."""

    name: str
    kind: type  # of the value, or of each item in a tuple
    is_tuple: bool = False
    length: int | None = None  # of a tuple; None for any
    default: Any = field(default=None, repr=False, compare=False)

    @classmethod
    def declared(cls, name: str, annotation: Any) -> "Field":
        """The field that `name: annotation` declares. Raises PluginError if it cannot be stored."""
        if annotation in _STORAGE:
            return cls(name, annotation)
        items = typing.get_args(annotation)
        if typing.get_origin(annotation) is tuple and set(items) - {...} in ({int}, {float}):
            return cls(name, items[0], is_tuple=True, length=None if ... in items else len(items))
        raise PluginError(
            f"Field {name} has type {annotation}, which cannot be serialized. Use int, float, "
            "bool, str, bytes, a tuple of ints or of floats, or np.ndarray (flat float32 weights)."
        )

    @property
    def storage(self) -> np.dtype:
        """int32, float32 or bytes."""
        return _STORAGE[self.kind]

    def encode(self, value: Any) -> np.ndarray:
        """The stored form of a value. Floats are rounded; all else must come back the same."""
        try:
            if self.storage == BYTES:
                return self._encode_bytes(value)
            items = self._weights(value) if self.kind is np.ndarray else self._numbers(value)
            with np.errstate(over="raise"):
                return np.array(items, self.storage)
        except (OverflowError, FloatingPointError):
            raise InputError(
                f"Field {self.name} is 32-bit and cannot hold {value!r:.80}. Use a smaller value: "
                "a float32 has every whole number only up to 16,777,216."
            ) from None
        except (TypeError, ValueError):
            text = f"Field {self.name} should be {self}, not {value!r:.80}."
            if self.kind is int and not self.is_tuple and isinstance(value, float):
                text += f" For it to hold fractions, write `{self.name}: float`."
            raise InputError(text) from None

    def decode(self, stored: np.ndarray) -> Any:
        """The value that a stored array stands for."""
        if stored.dtype == INT32 and self.storage == FLOAT32:  # as from `scale=2` in an ONNX node
            stored = Field(self.name, np.ndarray).encode(stored)
        if stored.dtype != self.storage:
            raise InputError(
                f"Field {self.name} should be {self}, but is stored as {stored.dtype}."
            )
        if self.kind is bytes:
            return stored.tobytes()
        if self.kind is str:
            return self._decode_text(stored)
        if self.kind is np.ndarray:
            return np.frombuffer(stored.tobytes(), FLOAT32)  # a read-only copy
        if (self.length if self.is_tuple else 1) not in (None, stored.size):
            raise InputError(f"Field {self.name} should be {self}, but holds {stored.size} values.")
        items = [_shortest(item) if self.kind is float else self.kind(item) for item in stored]
        return tuple(items) if self.is_tuple else items[0]

    def as_if_loaded(self, value: Any) -> Any:
        """The value as it comes back from storage, so that a saved plugin equals a new one."""
        return self._loaded_default if value is self.default else self.decode(self.encode(value))

    @cached_property
    def _loaded_default(self) -> Any:
        return self.decode(self.encode(self.default))

    def _encode_bytes(self, value: Any) -> np.ndarray:
        if not isinstance(value, self.kind):
            raise TypeError
        data: Any = value.encode() if isinstance(value, str) else value
        return np.frombuffer(data, BYTES)

    def _decode_text(self, stored: np.ndarray) -> str:
        try:
            return stored.tobytes().decode()
        except UnicodeDecodeError:
            raise InputError(
                f"Field {self.name} should be UTF-8 text. Declare it as bytes."
            ) from None

    def _weights(self, value: Any) -> np.ndarray:
        items = np.ravel(value)
        if items.dtype.kind not in "fiu":
            raise TypeError
        as_given = np.ravel(np.array(value, object)) if isinstance(value, list | tuple) else items
        if as_given.dtype.kind != "f":
            for item in as_given[np.abs(items) > 2**24]:
                _require_kept(item)
        return items

    def _numbers(self, value: Any) -> list[int | float]:
        items = list(value) if self.is_tuple else [value]
        allowed = numbers.Real if self.kind is float else numbers.Integral
        if self.length not in (None, len(items)):
            raise TypeError
        for item in items:
            if not isinstance(item, np.bool_ | allowed):
                raise TypeError
            if self.kind is bool and item not in (0, 1):
                raise TypeError
            if self.kind is float:
                _require_kept(item)
        return list(map(self.kind, items))

    def __str__(self) -> str:
        if self.is_tuple:
            return f"a tuple of {self.length or 'any number of'} {self.kind.__name__}s"
        return "an array of numbers" if self.kind is np.ndarray else f"of type {self.kind.__name__}"


def as_stored(name: str, values: np.ndarray | bytes) -> np.ndarray:
    """An ONNX attribute or a TensorRT field, in one of the three stored types."""
    if isinstance(values, bytes):
        return Field(name, bytes).encode(values)
    if values.dtype.kind == "f":
        return Field(name, np.ndarray).encode(values)
    return Field(name, int, is_tuple=True).encode(values.ravel())


def _shortest(value: np.float32) -> float:
    """By way of text, the float32 nearest to 0.7 comes back as 0.7 and not as 0.699999988."""
    return float(str(value))


def _require_kept(item: object) -> None:
    """A whole number, such as an index, must not be rounded on its way into a float32."""
    if isinstance(item, numbers.Integral):
        with np.errstate(over="raise"):
            stored = np.float32(int(item))
        if int(item) not in (int(stored), int(_shortest(stored))):
            raise OverflowError
