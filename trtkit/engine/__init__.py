"""ONNX models with plugins, built into engines that can be run, timed, saved and loaded."""

from trtkit.engine.building import build
from trtkit.engine.engine import Engine
from trtkit.engine.loading import load
from trtkit.engine.measuring import measure
from trtkit.engine.surveying import survey
from trtkit.engine.trt.creators import register_plugins
from trtkit.graph.models import make_model, plugin_model
from trtkit.graph.nodes import plugin_node
from trtkit.graph.substitution import use_plugins

__all__ = [
    "Engine",
    "build",
    "load",
    "make_model",
    "measure",
    "plugin_model",
    "plugin_node",
    "register_plugins",
    "survey",
    "use_plugins",
]
