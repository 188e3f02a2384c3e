"""What a plugin is: fields, a shape rule, a CUDA source, a launch and a NumPy reference."""

from trtkit.plugin.base import Plugin, deserialize
from trtkit.plugin.marks import pattern, scratch, tactic
from trtkit.plugin.node import Node, Port
from trtkit.plugin.sizes import Shape, ceil_div, known, maximum, minimum, scaled
from trtkit.plugin.tracing import trace

__all__ = [
    "Node",
    "Plugin",
    "Port",
    "Shape",
    "ceil_div",
    "deserialize",
    "known",
    "maximum",
    "minimum",
    "pattern",
    "scaled",
    "scratch",
    "tactic",
    "trace",
]
