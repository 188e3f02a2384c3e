"""From an ONNX model to an engine."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnx.inliner

from trtkit.engine import backends
from trtkit.engine.engine import Engine
from trtkit.engine.executors.cpu import CALLER
from trtkit.engine.profiles import Declared, default_batches, is_dynamic, read_profiles
from trtkit.engine.program import Profile, Program, Stage, StoredPlugin
from trtkit.engine.trt.bridge import register_plugins
from trtkit.engine.trt.builder import Progress, build_plan
from trtkit.engine.trt.library import Messages
from trtkit.engine.verification import STAGED, check_first_run
from trtkit.errors import InputError, Notice, TensorRTError
from trtkit.graph.cutting import Piece, as_model, cut
from trtkit.graph.nodes import declare_domain, plugin_node, plugin_of, subgraphs
from trtkit.graph.shapes import common_shape, dtype_of, propagate, value_info
from trtkit.onnx_file import ModelLike, read_model
from trtkit.plugin.tracing import called_by


def build(
    model: ModelLike,
    profiles: Any = None,
    backend: str = "auto",
    *,
    staged: bool = False,
    verify: bool = True,
    progress: Progress | None = None,
) -> Engine:
    """Build an engine from an ONNX model or its path.

    profiles: a list of batch sizes, (min, opt, max) triples, or dicts of full shapes per input.
    staged: with full TensorRT, run plugins between plans and not inside one. Other backends always do.
    verify: compare the first run of a plan that has plugins inside with the CPU backend.
    progress: gets a line of text now and then. By default a slow build reports on standard error.
    """
    model = read_model(model)
    backend, passed_over = backends.choose(backend)
    if backend == "tensorrt":  # unlike TensorRT-RTX, it builds on the GPU
        backends.require(backend)
    messages = None if backend == "cpu" else Messages(backend)
    staged = staged or backend != "tensorrt"
    with called_by(CALLER if staged else "trtkit.build"):
        program = make_program(model, profiles, messages, staged=staged, progress=progress)
    engine = Engine(program, passed_over, messages)
    if reason := backends.why_not(backend):
        warnings.warn(
            f"The engine is built and can be saved, but cannot run here: {reason}.",
            Notice,
            stacklevel=2,
        )
    if verify and program.has_plugins_inside_a_plan:
        check_first_run(engine, partial(build, model, backend="cpu"))
    return engine


def make_program(
    model: onnx.ModelProto,
    profiles: Any,
    messages: Messages | None,
    *,
    staged: bool,
    progress: Progress | None,
) -> Program:
    source = model.SerializeToString()
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    dtypes, declared = _inputs(model.graph)
    inputs, outputs = tuple(dtypes), tuple(value.name for value in model.graph.output)
    pieces = cut(model.graph)
    if profiles is None and is_dynamic(declared):
        _, (single,) = propagate(model, pieces, dtypes, read_profiles([1], declared))
        profiles = [default_batches(single, inputs)]
    dtypes, ranges = propagate(model, pieces, dtypes, read_profiles(profiles, declared))
    if messages and (unknown := [name for name, shapes in ranges[0].items() if -1 in shapes.max]):
        raise InputError(
            f'The size of {unknown[0]!r} depends on the data. Use backend="cpu", or pad it to a fixed size.'
        )

    if messages and not staged:
        register_plugins(messages.trt)
        pieces = [_whole(model, inputs, outputs)]
        dtypes = {name: dtypes[name] for name in inputs + outputs}
        ranges = [{name: profile[name] for name in dtypes} for profile in ranges]
    try:
        stages = tuple(_stage(piece, model, dtypes, ranges, messages, progress) for piece in pieces)
    except Exception as error:
        if staged:
            raise
        if isinstance(error, TensorRTError):
            error.args = (f"{error}\n{STAGED}",)
        else:  # from a plugin's own code: keep its type and traceback
            error.add_note(STAGED)
        raise
    target = backends.target(messages.backend if messages else "cpu")
    return Program(target, inputs, outputs, dtypes, tuple(ranges), stages, staged, source)


def _inputs(graph: onnx.GraphProto) -> tuple[dict[str, np.dtype], Declared]:
    weights = {tensor.name for tensor in graph.initializer}
    types = {
        value.name: value.type.tensor_type for value in graph.input if value.name not in weights
    }
    dtypes = {name: dtype_of(tensor.elem_type) for name, tensor in types.items()}
    for name, dtype in dtypes.items():
        if not issubclass(dtype.type, np.number | np.bool_):
            raise InputError(
                f"Input {name!r} is not a tensor of a NumPy number type. Export the model with one."
            )
    declared: Declared = {
        name: tuple(size.dim_value if size.dim_value > 0 else None for size in tensor.shape.dim)
        if tensor.HasField("shape")
        else None
        for name, tensor in types.items()
    }
    return dtypes, declared


def _whole(model: onnx.ModelProto, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> Piece:
    """The graph uncut, with every plugin node in the form that names its creator."""
    declare_domain(model)
    nodes = [
        plugin_node(plugin, list(node.input), list(node.output), node.name)
        if (plugin := plugin_of(node))
        else node
        for node in model.graph.node
    ]
    return Piece(inputs, outputs, nodes)


def _stage(
    piece: Piece,
    model: onnx.ModelProto,
    dtypes: dict[str, np.dtype],
    profiles: list[Profile],
    messages: Messages | None,
    progress: Progress | None,
) -> Stage:
    plugins = [piece.plugin] if piece.plugin else filter(None, map(plugin_of, piece.nodes))
    stored = tuple(StoredPlugin(plugin.serialize(), type(plugin).__module__) for plugin in plugins)
    layers = None
    if not piece.plugin:
        if messages and messages.backend == "tensorrt-rtx":
            _refuse_control_flow_on_ranges(piece, profiles)
        inputs = [
            value_info(name, dtypes[name], common_shape(name, profiles)) for name in piece.inputs
        ]
        part = as_model(
            piece, model, inputs, [value_info(name, dtypes[name], None) for name in piece.outputs]
        )
        layers = (
            build_plan(part, profiles, messages, progress) if messages else part.SerializeToString()
        )
    return Stage(
        piece.inputs, piece.outputs, tuple(node.op_type for node in piece.nodes), layers, stored
    )


def _refuse_control_flow_on_ranges(piece: Piece, profiles: list[Profile]) -> None:
    """TensorRT-RTX 1.6 can run a branch at the `opt` shape, which silently leaves part of its output stale."""
    varies = any(
        profile[name].min != profile[name].max for profile in profiles for name in piece.inputs
    )
    for node in piece.nodes:
        if varies and any(subgraphs(node)):
            raise InputError(
                f"TensorRT-RTX cannot be trusted with {node.op_type} on a range of shapes. Give a fixed "
                'profile for each shape, such as profiles=[1, 8], or use backend="cpu".'
            )
