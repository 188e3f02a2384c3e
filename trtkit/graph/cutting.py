"""Cut an ONNX graph at its plugin nodes, into pieces that run one after another."""

from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass

import onnx
from onnx import helper

from trtkit.errors import InputError
from trtkit.graph.dependence import dependence
from trtkit.graph.nodes import (
    class_of,
    missing_plugin,
    needs_a_plugin,
    nested,
    node_inputs,
    plugin_of,
    reads,
)
from trtkit.graph.parts import Parts
from trtkit.plugin import Plugin


@dataclass(frozen=True)
class LayerPiece:
    """A stretch of standard layers."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    nodes: list[onnx.NodeProto]


@dataclass(frozen=True)
class PluginPiece:
    """One plugin. An optional input that is left out is ""."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    plugin: Plugin


Piece = LayerPiece | PluginPiece


@dataclass(frozen=True)
class Cut:
    """A graph as pieces, in the order to run them."""

    pieces: list[Piece]
    constants: list[str]  # what plugins read that no piece makes, because it never changes


def cut(parts: Parts, outputs: Iterable[str]) -> Cut:
    """The pieces that make `outputs` from the model's inputs.

    A tensor's depth is the number of plugins on the longest path to it. Each depth is one piece
    of layers, followed by the plugins that lead to the next.
    """
    outputs = list(outputs)
    depth = _depths(parts)
    _require_made(outputs, depth)
    found = dependence(parts)
    fixed = found.constant.difference(outputs)
    plugins_at = defaultdict(list)
    layers_at = defaultdict(list, {0: list(parts.weights)})
    for node in parts.nodes:
        level = max((depth[name] for name in reads(node)), default=0)
        if class_of(node):
            plugins_at[level].append(node)
        else:
            layers_at[level] += node.output

    # Going backwards finds what each piece must hand on, and drops whatever nothing needs.
    pieces: list[Piece] = []
    needed = set(outputs)
    for level in range(max(depth.values()), -1, -1):
        for node in reversed(plugins_at[level]):
            if not needed.isdisjoint(node.output):
                pieces.append(_plugin_piece(node))
                needed.update(filter(None, node.input))
        if made := [name for name in layers_at[level] if name in needed and name not in fixed]:
            # Weights and shape arithmetic are repeated where needed, as TensorRT wants them there.
            handed_in = _HandedIn(found.on_data, set(layers_at[level]))
            pieces.append(_layer_piece(parts, made, handed_in))
            needed.update(pieces[-1].inputs)
    return Cut(pieces[::-1], sorted(needed & fixed))


@dataclass(frozen=True)
class _HandedIn:
    """The tensors that a piece is given: those that depend on data and are not its own."""

    on_data: set[str]
    own: set[str]

    def __contains__(self, name: object) -> bool:
        return name in self.on_data and name not in self.own


def _depths(parts: Parts) -> dict[str, int]:
    depth = dict.fromkeys([*parts.weights, *(value.name for value in parts.inputs)], 0)
    for node in parts.nodes:
        _require_buildable(node, parts)
        _require_made(reads(node), depth)
        level = max((depth[name] for name in reads(node)), default=0)
        depth.update(dict.fromkeys(node.output, level + bool(class_of(node))))
    return depth


def _require_buildable(node: onnx.NodeProto, parts: Parts) -> None:
    if any(map(class_of, nested(node))):
        raise InputError(
            f"A plugin inside {node.op_type} cannot be staged. Move it to the main graph."
        )
    if unknown := unknown_nodes([node], parts):
        raise missing_plugin(unknown[0])


def unknown_nodes(nodes: Iterable[onnx.NodeProto], parts: Parts) -> list[onnx.NodeProto]:
    """Those that need a plugin which is not defined, bodies included."""
    functions = {(each.domain, each.name) for each in parts.model.functions}
    return [
        each
        for node in nodes
        for each in (node, *nested(node))
        if needs_a_plugin(each)
        and not class_of(each)
        and (each.domain, each.op_type) not in functions
    ]


def _require_made(names: Iterable[str], known: Container[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(
                f"The model uses {name!r} before any node makes it. "
                "Fix the graph, or export it again."
            )


def _plugin_piece(node: onnx.NodeProto) -> PluginPiece:
    plugin = plugin_of(node)
    assert plugin is not None
    first = next(filter(None, node.output))
    outputs = [name or f"{first}:unused{number}" for number, name in enumerate(node.output)]
    return PluginPiece(tuple(node_inputs(node)), tuple(outputs), plugin)


def _layer_piece(parts: Parts, outputs: list[str], handed_in: Container[str]) -> LayerPiece:
    nodes, inputs = parts.behind(outputs, handed_in)
    weights = [name for name in outputs if name in parts.weights]
    copies = [helper.make_node("Constant", [], [n], value=parts.weights[n]) for n in weights]
    return LayerPiece(tuple(inputs), tuple(outputs), copies + nodes)
