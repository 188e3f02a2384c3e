"""Build one TensorRT plan from one ONNX model, with progress and a way to interrupt it."""

import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext
from functools import cache
from typing import Any

import onnx

from trtkit.engine.program import Profile
from trtkit.engine.trt.library import Messages
from trtkit.errors import InputError, ParseError, Record
from trtkit.kernel.gpu.device import gpu, why_no_gpu

Progress = Callable[[str], None]


def build_plan(
    model: onnx.ModelProto,
    profiles: Sequence[Profile],
    messages: Messages,
    progress: Progress | None,
) -> bytes:
    """TensorRT works on another thread, because Python sees Ctrl-C only while it runs its own code."""
    monitor, report = _monitor_class(messages.trt)(), progress or _report_when_slow()
    layers = ", ".join(list(dict.fromkeys(node.op_type for node in model.graph.node))[:4])
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(_build, model, profiles, messages, monitor)
        try:
            while True:
                report(f"Building a plan for {layers}: {monitor.state}")
                if wait([job], timeout=0.2).done:
                    return job.result()
        finally:
            monitor.cancelled = True


def _build(
    model: onnx.ModelProto, profiles: Sequence[Profile], messages: Messages, monitor: Any
) -> bytes:
    trt, check = messages.trt, messages.check
    with nullcontext() if why_no_gpu() else gpu():  # TensorRT-RTX builds with no GPU too
        messages.listen()
        builder = trt.Builder(messages.logger)
        typed = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        network = check(builder.create_network(typed), "create a network")
        parser = trt.OnnxParser(network, messages.logger)
        parsed = parser.parse(model.SerializeToString())
        for error in map(parser.get_error, range(parser.num_errors)):
            messages.note(
                Record("ERROR", error.code().name, f"{error.node_operator()}: {error.desc()}")
            )
        check(
            parsed,
            'parse the model. For an operator that it lacks, write a plugin or use backend="cpu"',
            ParseError,
        )

        # Only now: a parser that has seen a recorder crashes when it is destroyed after its network.
        builder.error_recorder = messages.recorder
        config = check(builder.create_builder_config(), "create a builder configuration")
        config.progress_monitor = monitor
        inputs = [network.get_input(index) for index in range(network.num_inputs)]
        if sizes := [tensor.name for tensor in inputs if tensor.is_shape_tensor]:
            raise InputError(
                f'The values of {sizes[0]!r} decide a shape. Make it a constant, or use backend="cpu".'
            )
        dynamic = [tensor.name for tensor in inputs if -1 in tuple(tensor.shape)]
        for profile in profiles if dynamic else ():
            ranges = check(builder.create_optimization_profile(), "create a profile")
            for name in dynamic:
                ranges.set_shape(name, *profile[name])
            check(config.add_optimization_profile(ranges) >= 0, "add a profile")
        return bytes(check(builder.build_serialized_network(network, config), "build the plan"))


@cache
def _monitor_class(trt: Any) -> type:
    class Monitor(trt.IProgressMonitor):
        def __init__(self) -> None:
            trt.IProgressMonitor.__init__(self)
            self.state, self.cancelled = "parsing", False
            self.steps: dict[str, int] = {}

        def phase_start(self, phase: str, parent: str | None, steps: int) -> None:
            self.state, self.steps[phase] = phase, steps

        def step_complete(self, phase: str, step: int) -> bool:
            self.state = f"{phase}, step {step + 1} of {self.steps.get(phase, '?')}"
            return not self.cancelled

        def phase_finish(self, phase: str) -> None:
            self.steps.pop(phase, None)

    return Monitor


def _report_when_slow(seconds: float = 3) -> Progress:
    due = time.monotonic() + seconds

    def report(text: str) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due += seconds
            print(text, file=sys.stderr)

    return report
