"""A plugin's fields as members of its C++ struct, and the values that fixed ones may have."""

import dataclasses
from collections.abc import Collection, Sequence

import numpy as np

from trtkit.export.expressions import Expression
from trtkit.export.situations import Trait, Value
from trtkit.export.spelling import Names, number_literal, text_literal
from trtkit.export.stand_ins import weights_expression
from trtkit.plugin import Plugin
from trtkit.plugin.fields import BYTES, FLOAT32, INT32, Field

STORAGE: dict[np.dtype, str] = {INT32: "kInt32", FLOAT32: "kFloat32", BYTES: "kBytes"}


class Members:
    """`plugins` are the uses of one class. `variants` has one for each set of fixed values."""

    def __init__(self, plugins: Sequence[Plugin], fixed: Collection[str], names: Names) -> None:
        self.fields = plugins[0].fields
        self.fixed = fixed
        self.names = {name: names.new(name) for name in self.fields}
        self._defaults = {each.name: each for each in dataclasses.fields(plugins[0])}  # type: ignore[arg-type]
        self.variants = list({tuple(self.required(p).values()): p for p in plugins}.values())

    def situation(self, plugin: Plugin) -> dict[Trait, Value]:
        """What tells it from the other variants."""
        others = [self.required(each) for each in self.variants]
        own = self.required(plugin).items()
        return {
            trait: value for trait, value in own if any(each[trait] != value for each in others)
        }

    def required(self, plugin: Plugin) -> dict[Trait, Value]:
        """Its fixed values, and the lengths of tuples that are declared with none."""
        return {self._trait(name): self._value(plugin, name) for name in self._bound()}

    def limits(self) -> list[str]:
        """For each variant, its fixed values in words."""
        described = [[self._in_words(p, name) for name in self._bound()] for p in self.variants]
        return [", ".join(words) for words in described if words]

    def refusal(self) -> str:
        """What the creator says to other values."""
        return f"it was exported only for {' or '.join(self.limits())}, so export it again"

    def weights(self) -> dict[str, Expression]:
        """The tensor of each array field."""
        arrays = [name for name, field in self.fields.items() if field.kind is np.ndarray]
        return {name: weights_expression(name, self.names[name]) for name in arrays}

    def definitions(self) -> list[str]:
        """A line for each member."""
        return [_definition(field, self.names[name]) for name, field in self.fields.items()]

    def declarations(self) -> list[str]:
        """For each field, a `Declared` of fields.h."""
        declared = []
        for name, field in self.fields.items():
            is_single = not field.is_tuple and field.kind in (int, float, bool)
            length = 1 if is_single else field.length or "kAnyLength"
            parts = [text_literal(name), f"Storage::{STORAGE[field.storage]}", str(length)]
            default = self._defaults[name].default
            if callable(make := self._defaults[name].default_factory):
                default = make()
            if default is not dataclasses.MISSING:
                items = map(number_literal, field.encode(default).tolist())
                parts.append(f"Values{{{', '.join(items)}}}")
            declared.append(f"{{{', '.join(parts)}}}")
        return declared

    def _bound(self) -> list[str]:
        return [
            name
            for name, field in self.fields.items()
            if name in self.fixed or (field.is_tuple and field.length is None)
        ]

    def _trait(self, name: str) -> Trait:
        cpp = self.names[name]
        if name not in self.fixed:
            cpp += ".size()"
        elif self.fields[name].kind is np.ndarray:
            cpp = f"fields.values({text_literal(name)})"
        return Trait(cpp, lambda call: self._value(call.plugin, name))

    def _value(self, plugin: Plugin, name: str) -> Value:
        value = getattr(plugin, name)
        if name not in self.fixed:
            return len(value)
        if isinstance(value, str | bytes):
            return f"{text_literal(value)}sv"
        if not isinstance(value, tuple | np.ndarray):
            return number_literal(value)
        items = list(map(number_literal, np.asarray(value).tolist()))
        kind = "int" if self.fields[name].kind is int else "double"
        return f"std::array<{kind}, {len(items)}>{{{', '.join(items)}}}"

    def _in_words(self, plugin: Plugin, name: str) -> str:
        value = getattr(plugin, name)
        if name not in self.fixed:
            return f"{len(value)} value(s) of {name}"
        return f"its own {name}" if isinstance(value, np.ndarray) else f"{name}={value!r:.60}"


def _definition(field: Field, member: str) -> str:
    name = text_literal(field.name)
    if field.kind is np.ndarray:
        return f"Tensor const& {member} = fields.weights({name});"
    if field.kind in (str, bytes):
        return f"std::string const {member} = fields.text({name});"
    kind, read = ("double", "floats") if field.kind is float else ("Size", "ints")
    if field.is_tuple:
        return f"Tuple<{kind}> const {member} = fields.{read}({name});"
    if field.kind is bool:
        return f"bool const {member} = fields.ints({name})[0] != 0;"
    return f"{kind} const {member} = fields.{read}({name})[0];"
