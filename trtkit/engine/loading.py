"""From a file to an engine, rebuilding it if it was made for another machine."""

import warnings
from dataclasses import asdict
from functools import partial
from pathlib import Path

import onnx

from trtkit.engine import backends, file
from trtkit.engine.building import build
from trtkit.engine.engine import Engine
from trtkit.engine.program import Program, Stage, Target
from trtkit.engine.trt.bridge import register_plugins
from trtkit.engine.trt.library import Messages
from trtkit.engine.trt.runtime import Plan
from trtkit.engine.verification import check_first_run
from trtkit.errors import EngineFileError, Notice, TensorRTError
from trtkit.files import PathLike
from trtkit.kernel.gpu.device import gpu
from trtkit.plugin import blob, registry


def load(path: PathLike, backend: str = "auto", *, verify: bool = True) -> Engine:
    """Open an engine file or a raw TensorRT plan. The file is never changed. `verify` is as for `build`."""
    path = file.locate(path)
    if plan := file.raw_plan(path):
        return _load_plan(path, plan, backend)
    program = file.read(path)
    for plugin in (plugin for stage in program.stages for plugin in stage.plugins):
        registry.find(blob.read(plugin.data).plugin_id, plugin.module)

    built_for = program.target.backend
    chosen, passed_over = backends.choose(backend)
    if (
        backend == "auto"
        and not program.model
        and built_for in backends.BACKENDS
        and not backends.why_not(built_for)
    ):
        chosen, passed_over = (
            built_for,
            {},
        )  # a better backend is no use with nothing to rebuild from
    backends.require(chosen)

    difference = _difference(program.target, backends.target(chosen))
    if not difference:
        try:
            engine = Engine(program, passed_over, None if chosen == "cpu" else Messages(chosen))
            if (
                verify and program.model and program.has_plugins_inside_a_plan
            ):  # it may never have been run
                check_first_run(
                    engine, partial(build, onnx.load_from_string(program.model), backend="cpu")
                )
            return engine
        except TensorRTError as error:
            difference = f"has a plan that this TensorRT refuses ({error})"
    if not program.model:
        raise EngineFileError(
            f"{path} is incompatible: it {difference}. It holds no model to rebuild from, so build it again "
            "here, or save it there with include_model=True."
        )
    warnings.warn(
        f"{path} {difference}. Rebuilding it from its model; the file is unchanged.",
        Notice,
        stacklevel=2,
    )
    staged = program.staged and built_for == "tensorrt"  # only there was it the user's choice
    return build(
        onnx.load_from_string(program.model),
        program.input_profiles(),
        backend,
        staged=staged,
        verify=verify,
    )


def _difference(built: Target, here: Target) -> str | None:
    for key, value in asdict(built).items():
        if value is not None and value != getattr(here, key):
            what = key.replace("tensorrt_version", "TensorRT").replace("gpu", "GPU")
            return f"was built for {what} {value}, and here it is {getattr(here, key)}"
    return None


def _load_plan(path: Path, data: bytes, backend: str) -> Engine:
    """A raw plan does not say which TensorRT made it, so ask each."""
    reasons = {}
    for candidate in backends.BACKENDS[:2] if backend == "auto" else [backends.choose(backend)[0]]:
        if (
            reason := "a plan needs TensorRT and a GPU"
            if candidate == "cpu"
            else backends.why_not(candidate)
        ):
            reasons[candidate] = reason
            continue
        messages = Messages(candidate)
        if candidate == "tensorrt":
            register_plugins(messages.trt)
        try:
            with gpu():
                plan = Plan(data, messages)
                try:
                    inputs, outputs, dtypes, profiles = plan.describe()
                finally:
                    plan.free()
        except TensorRTError as error:
            reasons[candidate] = str(error)
            continue
        stages = (Stage(inputs, outputs, ("a raw plan",), data),)
        target = backends.target(candidate)
        return Engine(
            Program(target, inputs, outputs, dtypes, profiles, stages, candidate != "tensorrt"),
            reasons,
            messages,
        )
    tried = "; ".join(f"{name}: {reason}" for name, reason in reasons.items())
    raise EngineFileError(
        f"{path} is a raw TensorRT plan that is damaged or cannot run here ({tried}). Build again from its ONNX model."
    )
