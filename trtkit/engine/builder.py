"""From an ONNX model to an engine, in one pass: read, partition, profiles, shapes, stages."""

import warnings
from functools import partial
from typing import Any

import onnx

from trtkit.engine import backends, single_plan
from trtkit.engine.engine import Engine
from trtkit.engine.executors import CALLER
from trtkit.engine.first_run import check_first_run
from trtkit.engine.program import Program, Stage
from trtkit.engine.stages import StageBuilder
from trtkit.engine.trt.bindings import Messages
from trtkit.engine.trt.plan_builder import Progress
from trtkit.errors import Notice, UnbuildableError
from trtkit.graph.folding import fold_repeated_constants
from trtkit.graph.partition import Partition, PluginLayer, partition
from trtkit.graph.profiles import Shapes, has_dynamic_inputs, input_shapes
from trtkit.graph.reader import read_network
from trtkit.graph.shapes import default_batches, propagate
from trtkit.onnx_file import ModelLike, read_model
from trtkit.plugin.events import called_by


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

    profiles: a list of batch sizes, (min, opt, max) triples, or dicts. A dict gives inputs a
        shape or three, and named axes a size or three, as in {"batch": (1, 8, 32), "length": 128}.
    backend: "tensorrt", "tensorrt-rtx", "cpu", or "auto" for the first of those that runs here.
    staged: with full TensorRT, run plugins between plans and not inside one. The others always do.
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
        message = f"The engine is built and can be saved, but cannot run here: {reason}."
        warnings.warn(message, Notice, stacklevel=2)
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
    """Return the model as a Program. With no `messages`, it is for the CPU."""
    source = model.SerializeToString()
    network = read_network(model)
    if messages and not staged and single_plan.uses_tensorrts_plugins(network, messages):
        return single_plan.program_from_plan(network, profiles, messages, progress, source)

    parts = partition(network)

    if profiles is None and has_dynamic_inputs(network):
        profiles = [default_batches(parts, input_shapes(network, [1]))]
    shapes = propagate(parts, input_shapes(network, profiles))
    if messages:
        _require_upper_bounds(parts, shapes)

    stages: tuple[Stage, ...]
    if messages and not staged and single_plan.fits_one_plan(parts, shapes):
        shapes = shapes.only(network.inputs + network.outputs)
        stages = (single_plan.build_whole(network, shapes, messages, progress),)
    else:
        staged = True
        subgraphs = parts.subgraphs
        if messages:  # ONNX Runtime folds constants itself
            subgraphs = fold_repeated_constants(network, subgraphs)
        builder = StageBuilder(shapes, parts.constants, messages, progress)
        stages = tuple(map(builder.build, subgraphs))

    return Program(
        backends.target(messages.backend if messages else "cpu"),
        network.inputs,
        network.outputs,
        shapes.dtypes,
        shapes.profiles,
        stages,
        staged,
        source,
        parts.constants if staged else {},
        shapes.values,
    )


def _require_upper_bounds(parts: Partition, shapes: Shapes) -> None:
    """A GPU's buffers and graphs are made for shapes that the profiles tell."""
    known = shapes.values[0] if shapes.values else {}
    for layer in (each for each in parts.subgraphs if isinstance(each, PluginLayer)):
        if unknown := [name for name in layer.shape_inputs if name not in known]:
            raise UnbuildableError(
                f"The values of {unknown[0]!r}, a shape input of {layer.plugin}, depend on the "
                'data. Make it a constant, compute it from shapes, or use backend="cpu".'
            )
    if shapes.data_dependent:
        raise UnbuildableError(
            f'The size of {shapes.data_dependent[0]!r} depends on the data. Use backend="cpu", '
            "pad it to a fixed size, or write a plugin that gives it an upper bound with bounded=."
        )
