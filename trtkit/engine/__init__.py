"""ONNX models with plugins, built into engines that can be run, saved and loaded."""

from trtkit.engine.building import build
from trtkit.engine.engine import Engine
from trtkit.engine.loading import load
from trtkit.engine.trt.bridge import register_plugins
from trtkit.graph.models import make_model, plugin_model
from trtkit.graph.nodes import plugin_node
from trtkit.graph.substitution import use_plugins

__all__ = [
    "Engine",
    "build",
    "load",
    "make_model",
    "plugin_model",
    "plugin_node",
    "register_plugins",
    "use_plugins",
]
