"""What follows from a plugin's hooks without running it: its fields, shapes and types."""

import dataclasses
import inspect
import operator
import typing
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from trtkit.errors import InputError, Notice, PluginError
from trtkit.plugin.arity import optional_inputs
from trtkit.plugin.events import record
from trtkit.plugin.fields import Field
from trtkit.plugin.hooks import Hooks
from trtkit.plugin.registry import PluginId
from trtkit.plugin.sizes import Shape, Symbol, known

T = TypeVar("T")
SHAPE_TYPE = np.dtype(np.int64)


class Definition(Hooks):
    """All of a `Plugin` but calling it. The code that runs plugins needs no more than this."""

    plugin_id: ClassVar[PluginId]
    __host__: Any = None  # of an adopted plugin: what calls it, in place of `source` and `launch`

    def infer_shapes(self, shapes: Sequence[Shape | None]) -> list[Shape]:
        """Return each output's shape, from each input's. Raises InputError if they are refused.

        A shape input's values stand in place of its shape.
        """
        outputs = []
        for shape in _apply(self, self.output_shape, "shapes", shapes):
            outputs.append(whole_sizes(shape, f"{type(self).__name__}.output_shape"))
            if any(known(size) and size < 0 for size in shape):
                raise InputError(
                    f"{self} would turn {list(shapes)} into {shape}. Give it a larger input."
                )
        record("shapes", self, inputs=list(shapes), outputs=outputs)
        return outputs

    def infer_dtypes(self, dtypes: Sequence[np.dtype | None]) -> list[np.dtype]:
        """Return each output's type, from each input's. Raises InputError if they are refused."""
        allowed = [np.dtype(dtype) for dtype in self.dtypes]
        if dtypes and dtypes[0] is not None and dtypes[0] not in allowed:
            names = " or ".join(map(str, allowed))
            raise InputError(
                f"{self} takes {names}, not {dtypes[0]}. Convert with .astype('{allowed[0]}')."
            )
        # TensorRT does not tell a plugin whether a shape input is int32 or int64.
        dtypes = [SHAPE_TYPE if n in self.__shape_inputs__ else x for n, x in enumerate(dtypes)]
        return [np.dtype(dtype) for dtype in _apply(self, self.output_dtype, "types", dtypes)]

    def stored_fields(self) -> dict[str, np.ndarray]:
        """Return the fields to save, each as a flat array of int32, float32 or bytes."""
        chosen = self.fields_to_serialize()
        if not isinstance(chosen, dict):
            raise PluginError(
                f"{self}.fields_to_serialize gave {chosen!r}. Return a dict from names to values."
            )
        if unknown := chosen.keys() - self.fields.keys():
            raise PluginError(
                f"{self} serializes {sorted(unknown)}. Declare them as annotated fields."
            )
        return {name: self.fields[name].encode(value) for name, value in chosen.items()}

    @classmethod
    def from_stored(cls, stored: dict[str, np.ndarray]) -> Self:
        """The reverse of `stored_fields`. ONNX attributes and TensorRT's fields arrive here too."""
        if unknown := stored.keys() - cls.fields.keys():
            raise InputError(
                f"{cls.plugin_id} has the fields {list(cls.fields)}, not {sorted(unknown)}."
            )
        values = {name: cls.fields[name].decode(value) for name, value in stored.items()}
        try:
            inspect.signature(cls).bind(**values)
        except TypeError as error:
            raise InputError(
                f"{cls.plugin_id} is {error}. Store that field, or give it a default."
            ) from None
        return cls(**values)

    @classmethod
    def __foreign_fields__(cls, stored: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return the fields for a node that was written for another library's namesake."""
        return stored

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Definition) and _identity(self) == _identity(other)

    def __hash__(self) -> int:
        return hash(_identity(self))

    def __repr__(self) -> str:
        shown = [f"{name}={_show(getattr(self, name))}" for name in self.fields]
        return f"{type(self).__name__}({', '.join(shown)})"


def declare_fields(cls: type[Definition]) -> dict[str, Field]:
    """Make the class a frozen dataclass, and give a Field for each annotated attribute."""
    try:
        dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
    except (TypeError, ValueError) as error:
        raise PluginError(
            f"The fields of {cls.__name__} are not valid: {error}. "
            "Put fields with defaults last, and give arrays none."
        ) from None
    for name, value in vars(cls).items():
        if any(value is kind for kind in (int, float, bool, str)) and not name.startswith("_"):
            text = (
                f"{cls.__name__}.{name} is not a field. For one, write `{name}: {value.__name__}`."
            )
            warnings.warn(text, Notice, stacklevel=3)
    hints = typing.get_type_hints(cls)
    taken = {*dir(Definition), *typing.get_type_hints(Definition), "serialize"}
    fields = {}
    for field in dataclasses.fields(cls):  # type: ignore[arg-type]
        if field.name in taken:
            raise PluginError(
                f"{cls.__name__}.{field.name} cannot be a field. Rename it, or drop its annotation."
            )
        declared = Field.declared(field.name, hints[field.name])
        fields[field.name] = dataclasses.replace(declared, default=field.default)
    return fields


def all_inputs(plugin: Definition, given: Sequence[T | None]) -> list[T | None]:
    """Return one item for each input, with None for optional ones that are left out."""
    items = [*given, *[None] * (plugin.num_inputs - len(given))]
    absent = {position for position, item in enumerate(items) if item is None}
    is_wrong_count = not items or 0 < plugin.num_inputs < len(items)  # 0 is any number
    if is_wrong_count or (absent and absent - optional_inputs(type(plugin))):
        count = len(items) - len(absent)
        raise InputError(f"{plugin} takes {plugin.num_inputs} input(s), not {count}.")
    return items


def whole_sizes(shape: Shape, function: str) -> Shape:
    """Return what the shape function of that name gave, as a tuple of ints and symbols."""
    try:
        return tuple(size if isinstance(size, Symbol) else operator.index(size) for size in shape)
    except TypeError:
        raise PluginError(f"{function} gave {shape!r}, not a tuple of whole numbers.") from None


def _apply(plugin: Definition, function: Callable, what: str, inputs: Sequence) -> list:
    """Call a shape function or a type function, and return a result for each output."""
    arguments = all_inputs(plugin, inputs)
    try:
        result = function(*arguments)
    except (ValueError, IndexError, OverflowError) as error:
        given = ", ".join(map(str, inputs))
        raise InputError(f"{plugin} cannot take {what} {given}: {error}.") from error
    outputs = [result] if plugin.num_outputs == 1 else list(result)
    if len(outputs) != plugin.num_outputs:
        raise PluginError(
            f"{plugin} has num_outputs = {plugin.num_outputs}, but gave {len(outputs)} {what}."
        )
    return outputs


def _identity(plugin: Definition) -> tuple[object, ...]:
    stored = [field.encode(getattr(plugin, name)) for name, field in plugin.fields.items()]
    return plugin.plugin_id, *(array.tobytes() for array in stored)


def _show(value: object) -> str:
    return f"<{value.size} floats>" if isinstance(value, np.ndarray) else repr(value)
