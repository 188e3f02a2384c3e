"""Find where a plugin's @pattern stands in a model, with onnxscript's matcher."""

import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np

from trtkit.errors import InputError, PluginError
from trtkit.graph.parts import Parts
from trtkit.graph.replacing import Swap
from trtkit.plugin import Plugin
from trtkit.plugin.fields import as_stored
from trtkit.plugin.marks import PatternMark, marked


def find_patterns(parts: Parts, cls: type[Plugin]) -> Iterator[Swap]:
    """A Swap for each match, in any order of the operands of Add and Mul."""
    names = list(marked(cls.__mro__, PatternMark))
    if not names:
        return
    import onnx_ir  # these two are slow to import
    from onnxscript.rewriter.pattern import RewriteRule

    model = onnx_ir.from_proto(parts.model)
    for node in model.graph:  # the matcher compares numbers only with values that are marked so
        for value in node.outputs:
            value.const_value = onnx_ir.convenience.get_const_tensor(value)
    for name in names:
        nodes = getattr(cls, name)
        _op, *parameters = inspect.signature(nodes).parameters
        rules = RewriteRule(nodes, lambda *_, **__: None).commute()
        for node in model.graph:
            matches = (rule.match(model, model.graph, node) for rule in rules)
            if (match := next(filter(None, matches), None)) and (
                swap := _as_swap(cls, name, parameters, match)
            ):
                yield swap


def _as_swap(cls: type[Plugin], pattern: str, parameters: list[str], match: Any) -> Swap | None:
    """None where a field would have to take what is not constant, or what it cannot hold."""
    inputs = [match.bindings[name] for name in parameters if name not in cls.fields]
    if len(inputs) > cls.num_inputs:
        raise PluginError(
            f"{cls.__name__}.{pattern} takes {parameters}, but the plugin has {cls.num_inputs} "
            f"input(s) and the fields {list(cls.fields)}. Start with `op`, and drop `self`."
        )
    stored = {}
    for name in parameters:
        bound = match.bindings[name]
        if name in cls.fields and bound is not None:
            value = _value_of(bound)
            if value is None:
                return None
            stored[name] = value
    try:
        plugin = cls.from_stored({name: as_stored(name, value) for name, value in stored.items()})
    except InputError:
        return None
    names = ["" if value is None else value.name for value in inputs]
    return Swap(plugin, names, [value.name for value in match.outputs])


def _value_of(bound: Any) -> np.ndarray | bytes | None:
    """What a parameter matched: a constant tensor, or an attribute."""
    value = bound.const_value if hasattr(bound, "const_value") else bound.value
    if isinstance(value, str):
        return value.encode()
    return None if value is None else np.asarray(value)
