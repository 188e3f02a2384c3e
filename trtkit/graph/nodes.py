"""Plugins as ONNX nodes, and back."""

from collections.abc import Iterator, Sequence

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

import trtkit.plugins  # noqa: F401  (defines the shipped plugins)
from trtkit.errors import InputError, MissingPluginError
from trtkit.plugin import Plugin, registry
from trtkit.plugin.fields import BYTES, INT32, as_stored
from trtkit.plugin.registry import NAMESPACE, PluginId
from trtkit.result import as_list

DOMAIN = "trtkit"


def plugin_node(
    plugin: Plugin, inputs: Sequence[str], outputs: Sequence[str], name: str = ""
) -> onnx.NodeProto:
    """The node that stands for a plugin, in the form that TensorRT's ONNX parser reads."""
    if not isinstance(plugin, Plugin):
        raise InputError(f"Expected a plugin, such as MaxPool(), but got {plugin!r}.")
    op_type, version, namespace = plugin.plugin_id
    node = helper.make_node(
        op_type,
        as_list(inputs),
        as_list(outputs),
        name,
        domain=DOMAIN,
        plugin_version=version,
        plugin_namespace=namespace,
    )
    for field, stored in plugin.stored_fields().items():
        if stored.dtype == BYTES:
            attribute = helper.make_attribute(field, stored.tobytes())
        elif plugin.fields[field].kind is np.ndarray:
            attribute = helper.make_attribute(field, numpy_helper.from_array(stored))
        else:
            kind = AttributeProto.INTS if stored.dtype == INT32 else AttributeProto.FLOATS
            attribute = helper.make_attribute(field, stored.tolist(), attr_type=kind)
        node.attribute.append(attribute)
    return node


def plugin_of(node: onnx.NodeProto) -> Plugin | None:
    """The plugin that a node stands for, or None for a standard operator."""
    attributes = {
        attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute
    }
    version, namespace = (
        value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        for value in (attributes.pop("plugin_version", "1"), attributes.pop("plugin_namespace", ""))
    )
    domain = "" if node.domain == "ai.onnx" else node.domain
    if not namespace and (
        onnx.defs.has(node.op_type, domain) or domain.startswith("com.microsoft")
    ):
        return None
    plugin_id = PluginId(node.op_type, version, namespace or domain)
    if not namespace and plugin_id not in registry.classes:  # written for NVIDIA's plugins
        plugin_id = plugin_id._replace(namespace=NAMESPACE)
    try:
        plugin_class = registry.find(plugin_id)
    except MissingPluginError as error:
        raise MissingPluginError(
            f"Unsupported operator: {node.op_type} is not part of ONNX. {error}"
        ) from None
    if len(node.output) != plugin_class.num_outputs:
        raise InputError(
            f"A {node.op_type} node needs {plugin_class.num_outputs} output(s), not {node.output}."
        )
    return plugin_class.from_stored(
        {name: _stored(name, value) for name, value in attributes.items()}
    )


def _stored(name: str, value: object) -> np.ndarray:
    if isinstance(value, onnx.TensorProto):
        value = numpy_helper.to_array(value)
    if isinstance(value, list) and not value:
        return np.empty(0, INT32)
    return as_stored(name, value if isinstance(value, bytes) else np.asarray(value))


def declare_domain(model: onnx.ModelProto) -> None:
    if all(opset.domain != DOMAIN for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid(DOMAIN, 1))


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    """The bodies of an If, Loop or Scan, at any depth."""
    for attribute in node.attribute:
        for graph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
            yield graph
            for inner in graph.node:
                yield from subgraphs(inner)
