"""The Plugin base class: what you write, then what the kit derives from it."""

import dataclasses
import inspect
import operator
import typing
from collections.abc import Sequence
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np

from trtkit.errors import InputError, PluginError
from trtkit.kernel import Source
from trtkit.plugin import blob, registry, runner
from trtkit.plugin.fields import Field
from trtkit.plugin.node import Node
from trtkit.plugin.registry import PluginId
from trtkit.plugin.shapes import Shape, known
from trtkit.plugin.tracing import record
from trtkit.result import as_list


@dataclass_transform(frozen_default=True)
class Plugin:
    """Subclass this. Annotated attributes become typed, frozen, serialized fields.

    class Twice(Plugin):
        source = "template <typename T> __global__ void twice(const T* x, T* y, long long n) {...}"

        def launch(self, x, y):
            return Launch("twice", x, y, y.size, threads=y.size)

        def reference(self, x):
            return 2 * x
    """

    source: ClassVar[Any] = None  # CUDA text, or the path of a .cu file
    tuned_source: ClassVar[Any] = None  # optional faster kernels, for the GPU
    dtypes: ClassVar[Sequence[Any]] = (
        np.float32,
    )  # of the first input: kernel templates get it as T
    num_outputs: ClassVar[int] = 1  # with several, each rule below returns a tuple of results

    plugin_id: ClassVar[PluginId]
    fields: ClassVar[dict[str, Field]]
    num_inputs: ClassVar[int]

    # What you write. These take one argument for each input; the launches also one for each output.
    launch: ClassVar[Any] = None  # (*inputs, *outputs) -> a Launch, or a list of them
    reference: ClassVar[Any] = None  # (*arrays) -> the right answer, in NumPy
    tuned_launch: ClassVar[Any] = lambda self, *tensors: None  # None: use the plain launch

    def output_shape(self, *shapes: Any, **_: Any) -> Any:
        if len(set(map(len, shapes))) > 1 or any(
            known(*n) and len(set(n)) > 1 for n in zip(*shapes, strict=True)
        ):
            raise ValueError("all inputs must have the same shape")
        return self._for_each_output(shapes[0])

    def output_dtype(self, *dtypes: np.dtype) -> Any:
        if len(set(dtypes)) > 1:
            raise ValueError("all inputs must have the same type")
        return self._for_each_output(dtypes[0])

    def validate(self) -> None:
        """Raise ValueError for field values that make no sense."""

    def fields_to_serialize(self) -> dict[str, Any]:
        """A field that is left out here gets its default when the plugin is loaded."""
        return {name: getattr(self, name) for name in self.fields}

    def example_shapes(self) -> list[list[tuple[int, ...]]]:
        """Sets of input shapes for `trtkit.check`. Those that the shape rule refuses are skipped."""
        shapes = [(1, 1, 4, 4), (1, 1, 4, 6), (2, 3, 7, 5), (2, 2, 16, 16), (3, 2, 19, 33)]
        return [[shape] * self.num_inputs for shape in shapes]

    @classmethod
    def replacing(cls, node: Node) -> Self | None:
        """A plugin that computes exactly what this ONNX operator does, if there is one."""
        return None

    # What the kit derives.

    def __init_subclass__(
        cls, name: str | None = None, version: str = "1", namespace: str = registry.NAMESPACE
    ) -> None:
        for part in ("source", "launch", "reference"):
            if getattr(cls, part) is None:
                raise PluginError(
                    f"{cls.__name__} has no `{part}`. Define source, launch and reference."
                )
        if {"source", "launch"} & vars(cls).keys() and "tuned_source" not in vars(cls):
            cls.tuned_source = None  # the parent's tuned kernels would hide this class's own
        for part in (
            "source",
            "tuned_source",
        ):  # read now, so that a later edit changes only a new class
            if getattr(cls, part) is not None:
                setattr(cls, part, Source.of(getattr(cls, part)))
        cls.dtypes = tuple(as_list(cls.dtypes))
        try:
            dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
        except (TypeError, ValueError) as error:
            fix = "Put fields with defaults last, and give arrays none"
            raise PluginError(
                f"The fields of {cls.__name__} are not valid: {error}. {fix}."
            ) from None
        hints = typing.get_type_hints(cls)
        names = [field.name for field in dataclasses.fields(cls)]  # type: ignore[arg-type]
        if taken := [
            name for name in names if hasattr(Plugin, name) or name in Plugin.__annotations__
        ]:
            raise PluginError(
                f"{cls.__name__}.{taken[0]} cannot be a field. Rename it, or drop its annotation."
            )
        cls.fields = {name: Field.declared(name, hints[name]) for name in names}
        cls.num_inputs = len(inspect.signature(cls.reference).parameters) - 1
        cls.plugin_id = PluginId(name or cls.__name__, str(version), namespace)
        registry.classes[cls.plugin_id] = cls

    def __post_init__(self) -> None:
        for name, field in self.fields.items():
            object.__setattr__(self, name, field.decode(field.encode(getattr(self, name))))
        try:
            self.validate()
        except ValueError as error:
            raise InputError(f"{self}: {error}.") from error
        record("create", self, **{name: getattr(self, name) for name in self.fields})

    def __call__(self, *inputs: Any, device: str = "auto") -> Any:
        """Run the CUDA source on NumPy arrays: on the GPU if there is one, else emulated."""
        return runner.run(self, inputs, device)

    def infer_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        outputs = []
        for shape in self._apply(self.output_shape, "shapes", shapes):
            try:
                outputs.append(
                    tuple(operator.index(size) if known(size) else size for size in shape)
                )
            except TypeError:
                raise PluginError(
                    f"{self}.output_shape gave {shape!r}, not a tuple of whole numbers."
                ) from None
            if any(known(size) and size < 0 for size in shape):
                raise InputError(
                    f"{self} would turn {list(shapes)} into {shape}. Give it a larger input."
                )
        record("shapes", self, inputs=list(shapes), outputs=outputs)
        return outputs

    def infer_dtypes(self, dtypes: Sequence[np.dtype]) -> list[np.dtype]:
        allowed = [np.dtype(dtype) for dtype in self.dtypes]
        if dtypes and dtypes[0] not in allowed:
            names = " or ".join(map(str, allowed))
            raise InputError(
                f"{self} takes {names}, not {dtypes[0]}. Convert with .astype('{allowed[0]}')."
            )
        return [np.dtype(dtype) for dtype in self._apply(self.output_dtype, "types", dtypes)]

    def stored_fields(self) -> dict[str, np.ndarray]:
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

    def serialize(self) -> bytes:
        data = blob.write(self.plugin_id, self.stored_fields())
        record("serialize", self, fields=list(self.fields_to_serialize()), bytes=len(data))
        return data

    def _apply(self, rule: Any, what: str, inputs: Sequence[Any]) -> list[Any]:
        if len(inputs) != self.num_inputs:
            raise InputError(f"{self} takes {self.num_inputs} input(s), not {len(inputs)}.")
        try:
            outputs = [rule(*inputs)] if self.num_outputs == 1 else list(rule(*inputs))
        except (ValueError, IndexError, OverflowError) as error:
            raise InputError(
                f"{self} cannot take {what} {', '.join(map(str, inputs))}: {error}."
            ) from error
        if len(outputs) != self.num_outputs:
            raise PluginError(
                f"{self} has num_outputs = {self.num_outputs}, but gave {len(outputs)} {what}."
            )
        return outputs

    def _for_each_output(self, value: Any) -> Any:
        return value if self.num_outputs == 1 else [value] * self.num_outputs

    def _identity(self) -> tuple[Any, ...]:
        return self.plugin_id, *(
            field.encode(getattr(self, name)).tobytes() for name, field in self.fields.items()
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plugin) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        def show(value: Any) -> str:
            return f"<{value.size} floats>" if isinstance(value, np.ndarray) else repr(value)

        return f"{type(self).__name__}({', '.join(f'{name}={show(getattr(self, name))}' for name in self.fields)})"


def deserialize(data: bytes, module: str | None = None) -> Plugin:
    """The plugin that `serialize` wrote. Its class must be defined already: nothing is imported."""
    parsed = blob.read(data)
    plugin = registry.find(parsed.plugin_id, module).from_stored(parsed.fields)
    record("load", plugin, fields=list(parsed.fields), bytes=len(data))
    return plugin
