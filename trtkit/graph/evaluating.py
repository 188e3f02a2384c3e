"""Run part of a model with no engine: ONNX Runtime for layers, and references for plugins."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import numpy_helper

from trtkit.errors import InputError
from trtkit.graph.cutting import PluginPiece, cut
from trtkit.graph.parts import Parts, value_info
from trtkit.graph.ports import port_of
from trtkit.graph.sessions import Session
from trtkit.plugin import Plugin
from trtkit.plugin.binding import layout
from trtkit.plugin.definition import all_inputs
from trtkit.result import as_list

Arrays = dict[str, np.ndarray]


def evaluate(parts: Parts, given: Mapping[str, np.ndarray], wanted: Sequence[str]) -> Arrays:
    """The `wanted` tensors, by name. `given` may hold any tensors, not only the model's inputs."""
    values = dict(given)
    missing = [name for name in dict.fromkeys(wanted) if name not in values]
    if missing:
        nodes, taken = parts.behind(missing, values)
        inputs = [value_info(name) for name in taken if name in values]
        part = Parts(parts.as_model(nodes, inputs, []))
        part.weights |= {name: parts.weights[name] for name in missing if name in parts.weights}
        pieces = cut(part, missing)
        values |= constant_values(part, pieces.constants)
        for piece in pieces.pieces:
            if isinstance(piece, PluginPiece):
                outputs = reference_of(piece.plugin, [values.get(name) for name in piece.inputs])
            else:
                arrays = {name: values[name] for name in piece.inputs}
                outputs = layers_session(part, piece.nodes, arrays, piece.outputs)(arrays)
            values.update(zip(piece.outputs, outputs, strict=True))
    return {name: values[name] for name in wanted}


def constant_values(parts: Parts, names: Sequence[str]) -> Arrays:
    """The values of tensors that depend on no input."""
    stored = {name: parts.stored(name) for name in names}
    values = {name: numpy_helper.to_array(t) for name, t in stored.items() if t is not None}
    if computed := [name for name in names if name not in values]:
        session = layers_session(parts, parts.behind(computed)[0], {}, computed)
        values.update(zip(computed, session({}), strict=True))
    return values


def layers_session(
    parts: Parts, nodes: Sequence[onnx.NodeProto], inputs: Arrays, outputs: Sequence[str]
) -> Session:
    """A session for these nodes, on inputs of these types and ranks.

    It is told no sizes. With them, ONNX Runtime would replace a Shape node by ONNX's inference,
    which can be off by one.
    """
    declared = [value_info(name, x.dtype, [None] * x.ndim) for name, x in inputs.items()]
    model = parts.as_model(nodes, declared, list(map(value_info, outputs)))
    return Session(model.SerializeToString())


def sample_shapes(parts: Parts, batch: int, other: int) -> dict[str, tuple[int, ...]]:
    """Each input's shape, with `batch` for a dynamic first axis and `other` for any later one."""
    named: dict[str, int] = {}  # sizes of one name must be equal
    shapes = {}
    for port in map(port_of, parts.inputs):
        if port.dtype is None or port.shape is None:
            raise InputError(f"The model does not give the rank of {port.name!r}. Export it so.")
        sizes = []
        for axis, size in enumerate(port.shape):
            stand_in = other if axis else batch
            if isinstance(size, str):
                size = named.setdefault(size, stand_in)
            sizes.append(size or stand_in)
        shapes[port.name] = tuple(sizes)
    return shapes


def sample_inputs(parts: Parts, batch: int, other: int) -> Arrays:
    """Seeded values for each of the model's inputs, in the shapes of `sample_shapes`."""
    random = np.random.default_rng(batch)
    dtypes = {port.name: port.dtype for port in map(port_of, parts.inputs)}
    shapes = sample_shapes(parts, batch, other)
    return {name: sample(random, shape, np.dtype(dtypes[name])) for name, shape in shapes.items()}


def sample(random: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Floats from 0 to 1, or any bytes. Wider integers are 0, the one index that is always safe."""
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype) if dtype.itemsize == 1 else None
        low, high = (limits.min, limits.max) if limits else (0, 0)
        return np.asarray(random.integers(low, high, shape, endpoint=True), dtype)
    return np.asarray(random.random(shape, np.float32)).astype(dtype)


def reference_of(plugin: Plugin, arrays: Sequence[np.ndarray | None]) -> list[np.ndarray]:
    """The plugin's right answers, in its outputs' types. Narrow floats are computed in float32."""
    needs = layout(plugin, arrays).outputs
    is_narrow = [x is not None and x.dtype.name in ("float16", "bfloat16") for x in arrays]
    pairs = zip(arrays, is_narrow, strict=True)
    wide = [np.asarray(x, np.float32) if narrow else x for x, narrow in pairs]
    outputs = as_list(plugin.reference(*all_inputs(plugin, wide)))
    with np.errstate(over="ignore"):
        return [np.asarray(y).astype(need.dtype) for y, need in zip(outputs, needs, strict=True)]
