"""Which backend to use, and why not the others."""

import platform
from functools import cache

import numpy as np
from onnx import helper

from trtkit.engine.program import Target
from trtkit.engine.trt.builder import build_plan
from trtkit.engine.trt.library import Messages, import_tensorrt
from trtkit.engine.trt.runtime import Plan
from trtkit.errors import BackendError, InputError, TensorRTError
from trtkit.graph.models import make_model
from trtkit.kernel.gpu.device import gpu, why_no_gpu

BACKENDS = ("tensorrt", "tensorrt-rtx", "cpu")


def choose(backend: str) -> tuple[str, dict[str, str]]:
    """The backend, and the reasons for passing over better ones. One asked for by name never falls back."""
    if backend in BACKENDS:
        return backend, {}
    if backend != "auto":
        raise InputError(f"There is no backend {backend!r}. Choose auto, {', '.join(BACKENDS)}.")
    passed_over = {}
    for candidate in BACKENDS:
        if (reason := why_not(candidate)) is None:
            break
        passed_over[candidate] = reason
    return candidate, passed_over


def require(backend: str) -> None:
    if reason := why_not(backend):
        raise BackendError(
            f"The {backend} backend cannot run here: {reason}. Use the cpu backend, or see `trtkit doctor`."
        )


@cache
def why_not(backend: str) -> str | None:
    """Why a backend cannot run here. A TensorRT may build for a card and then refuse it, so try a plan."""
    if backend == "cpu":
        return None
    if reason := why_no_gpu():
        return reason
    try:
        messages = Messages(backend)
    except BackendError as error:
        return str(error).rstrip(".")
    try:
        plan = smallest_plan(messages)
        with gpu():
            Plan(plan, messages).free()
    except TensorRTError as error:
        said = error.records[0].text if error.records else "no reason given"
        return (
            f"{messages.title} refuses the {gpu().name}, compute capability {gpu().capability} ({said}); "
            "install a release that supports it (for H100 and H200, tensorrt-rtx 1.6)"
        )
    return None


def smallest_plan(messages: Messages) -> bytes:
    model = make_model(
        [helper.make_node("Relu", ["x"], ["y"])], {"x": np.zeros((), np.float32)}, ["y"]
    )
    return build_plan(model, [], messages, lambda _: None)


def target(backend: str) -> Target:
    """What a build on this machine would be made with and for."""
    if backend == "cpu":
        return Target(backend)
    card = None if why_no_gpu() else f"{gpu().name} (compute capability {gpu().capability})"
    return Target(
        backend,
        import_tensorrt(backend).__version__,
        card,
        f"{platform.system()} {platform.machine()}",
    )
