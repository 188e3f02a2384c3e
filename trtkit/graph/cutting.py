"""Cut an ONNX graph at its plugin nodes, into pieces that run one after another."""

from dataclasses import dataclass

import onnx
from onnx import helper

from trtkit.errors import InputError
from trtkit.graph.nodes import plugin_of, subgraphs
from trtkit.plugin import Plugin


@dataclass(frozen=True)
class Piece:
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    nodes: list[onnx.NodeProto]
    plugin: Plugin | None = None  # None for a stretch of standard layers


def cut(graph: onnx.GraphProto) -> list[Piece]:
    """A tensor's depth is the number of plugins on the longest path to it. Each depth is one piece."""
    weights = {tensor.name: tensor for tensor in graph.initializer}
    nodes, plugins = list(graph.node), [plugin_of(node) for node in graph.node]
    depth = dict.fromkeys([*weights, *(value.name for value in graph.input)], 0)
    made_by: dict[str, int] = {}  # tensors made by standard layers, and the node's position
    # Weights and shape arithmetic are repeated in each piece that needs them, as TensorRT wants them there.
    repeatable = set(weights)
    for position, node in enumerate(nodes):
        if any(plugin_of(inner) for body in subgraphs(node) for inner in body.node):
            raise InputError(
                f"A plugin inside {node.op_type} cannot be staged. Move it to the main graph."
            )
        sources, outputs = _require(reads(node), depth), list(filter(None, node.output))
        level = max((depth[name] for name in sources), default=0)
        depth.update(dict.fromkeys(outputs, level + bool(plugins[position])))
        if not plugins[position]:
            made_by.update(dict.fromkeys(outputs, position))
            fixed = repeatable.issuperset(sources) and not node.op_type.startswith(
                ("Random", "Bernoulli", "Multin")
            )
            if fixed or node.op_type in ("Shape", "Size"):
                repeatable.update(outputs)

    def layers(outputs: list[str], level: int) -> Piece:
        positions, pending = set(), list(outputs)
        inputs: dict[str, None] = {}  # a set that keeps its order
        for name in pending:
            if name in made_by and (depth[name] == level or name in repeatable):
                if made_by[name] not in positions:
                    positions.add(made_by[name])
                    pending += reads(nodes[made_by[name]])
            elif name not in weights:
                inputs[name] = None
        constants = [
            helper.make_node("Constant", [], [name], value=weights[name])
            for name in outputs
            if name in weights
        ]
        return Piece(
            tuple(inputs),
            tuple(outputs),
            constants + [nodes[position] for position in sorted(positions)],
        )

    # Going backwards finds what each piece must hand on, and drops whatever nothing needs.
    pieces: list[Piece] = []
    needed = set(_require([value.name for value in graph.output], depth))
    for level in range(max(depth.values()), -1, -1):
        for node, plugin in zip(reversed(nodes), reversed(plugins), strict=True):
            if plugin and depth[node.output[0]] == level + 1 and needed.intersection(node.output):
                pieces.append(Piece(tuple(node.input), tuple(node.output), [node], plugin))
                needed.update(node.input)
        if outputs := [
            name for name in [*weights, *made_by] if name in needed and depth[name] == level
        ]:
            pieces.append(layers(outputs, level))
            needed.update(pieces[-1].inputs)
    return pieces[::-1]


def reads(node: onnx.NodeProto) -> list[str]:
    """A node's inputs, with those that its subgraphs take from outside."""
    used, local = list(node.input), {""}
    for graph in subgraphs(node):
        local.update(value.name for value in [*graph.input, *graph.initializer])
        local.update(name for inner in graph.node for name in inner.output)
        used += [name for inner in graph.node for name in inner.input] + [
            value.name for value in graph.output
        ]
    return [name for name in used if name not in local]


def as_model(
    piece: Piece,
    source: onnx.ModelProto,
    inputs: list[onnx.ValueInfoProto],
    outputs: list[onnx.ValueInfoProto],
) -> onnx.ModelProto:
    """A piece of `source` as a model of its own."""
    used = {name for node in piece.nodes for name in reads(node)} - set(piece.outputs)
    weights = [tensor for tensor in source.graph.initializer if tensor.name in used]
    graph = helper.make_graph(piece.nodes, "stage", inputs, outputs, weights)
    # From IR 4 weights need not be listed as inputs, and runtimes refuse an IR newer than themselves.
    return helper.make_model(
        graph, opset_imports=source.opset_import, ir_version=min(max(source.ir_version, 4), 10)
    )


def _require(names: list[str], known: dict[str, int]) -> list[str]:
    if missing := [name for name in names if name not in known]:
        raise InputError(
            f"The model uses {missing[0]!r} before any node makes it. Fix the graph, or export it again."
        )
    return names
