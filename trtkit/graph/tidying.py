"""Bring a model as exporters write it into the one form that the rest of the kit reads."""

import graphlib
from collections.abc import Iterable

import numpy as np
import onnx
import onnx.inliner
from onnx import numpy_helper

from trtkit.errors import InputError
from trtkit.graph.nodes import class_of, declare_domain, domain_of, nested, reads, subgraphs


def tidy(model: onnx.ModelProto) -> onnx.ModelProto:
    """In place: make weights dense, put the nodes in order and declare their domains."""
    bodies = [body for node in model.graph.node for body in subgraphs(node)]
    for graph in [*reversed(bodies), model.graph]:  # inner ones first, as sorting copies nodes
        graph.initializer.extend(map(_dense, graph.sparse_initializer))
        graph.ClearField("sparse_initializer")
        _sort(graph)
    for node in model.graph.node:
        for each in (node, *nested(node)):
            if domain_of(each):
                declare_domain(model, each.domain)
    return model


def inline_functions(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with each function's body in place of its calls, unless it has a plugin."""
    if not model.functions:
        return model
    callers = [model.graph.node, *(function.node for function in model.functions)]
    calls = [each for nodes in callers for node in nodes for each in (node, *nested(node))]
    with_plugins = [node for node in calls if class_of(node)]
    for function in list(model.functions):
        key = (function.domain, function.name)
        if matching := [node for node in with_plugins if (node.domain, node.op_type) == key]:
            for node in matching:
                given = {attribute.name for attribute in node.attribute}
                node.attribute.extend(a for a in function.attribute_proto if a.name not in given)
            model.functions.remove(function)
    return tidy(onnx.inliner.inline_local_functions(model))


def set_nodes(graph: onnx.GraphProto, nodes: Iterable[onnx.NodeProto]) -> None:
    """Give the graph these nodes, which may be its own in another order."""
    copy = onnx.GraphProto(node=nodes)
    graph.ClearField("node")
    graph.node.extend(copy.node)


def _sort(graph: onnx.GraphProto) -> None:
    maker = {name: n for n, node in enumerate(graph.node) for name in node.output if name}
    needs = {
        number: [maker[name] for name in reads(node) if name in maker]
        for number, node in enumerate(graph.node)
    }
    if all(earlier < number for number in needs for earlier in needs[number]):
        return
    try:
        order = list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        name = graph.node[error.args[1][0]].output[0]
        raise InputError(f"The model makes {name!r} from itself. Export it again.") from None
    set_nodes(graph, [graph.node[number] for number in order])


def _dense(sparse: onnx.SparseTensorProto) -> onnx.TensorProto:
    values = numpy_helper.to_array(sparse.values)
    indices = numpy_helper.to_array(sparse.indices)
    dense = np.zeros(tuple(sparse.dims), values.dtype)
    if indices.ndim == 1:
        dense.flat[indices] = values
    else:
        dense[tuple(indices.T)] = values
    return numpy_helper.from_array(dense, sparse.values.name)
