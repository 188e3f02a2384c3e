"""The GPU executor: plans and plugin kernels on one stream, replayed as a CUDA graph."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from trtkit.engine.executors.cpu import CALLER
from trtkit.engine.program import Program, Shape
from trtkit.engine.trt.library import Messages
from trtkit.engine.trt.runtime import Context, Plan
from trtkit.errors import GpuError, InputError, TensorRTError
from trtkit.kernel import Launch, Tensor
from trtkit.kernel.gpu.device import Memory, download, gpu
from trtkit.plugin import Plugin, tracing
from trtkit.plugin.runner import GpuRunner


class GpuExecutor:
    def __init__(
        self, program: Program, plugins: Sequence[Sequence[Plugin]], messages: Messages
    ) -> None:
        self.program, self.plugins, self.device = program, plugins, gpu()
        self.ran_on = (
            f"{self.device.name} ({messages.title}{', staged' * (program.staged and any(plugins))})"
        )
        self.memory = Memory()
        self.steps: list[Plan | GpuRunner] = []
        self.passes: dict[int, Pass] = {}
        self.close = self.device.on_collection(
            self, partial(_free, self.passes, self.steps, self.memory)
        )
        try:
            with self.device:
                for stage, inside in zip(program.stages, plugins, strict=True):
                    if stage.layers is None:
                        dtypes = [program.dtypes[name] for name in stage.inputs]
                        self.steps.append(GpuRunner(inside[0], dtypes, self.memory))
                    else:
                        self.steps.append(Plan(stage.layers, messages))
        except BaseException:
            self.close()
            raise

    def prepare(self, profile: int) -> "Pass":
        if profile not in self.passes:
            with self.device:
                self.passes[profile] = Pass(self.program, profile, self.steps)
        return self.passes[profile]

    def run(
        self, profile: int, inputs: Sequence[np.ndarray], wanted: Sequence[str]
    ) -> list[np.ndarray]:
        ready = self.prepare(profile)
        with self.device:
            replayed = ready.run(inputs)
            if replayed and tracing.active:
                with tracing.called_by("CUDA graph replay"):
                    for number, inside in enumerate(
                        self.plugins
                    ):  # a plan keeps its own launches to itself
                        for plugin, launch in product(inside, ready.launches.get(number, [None])):
                            tracing.record("launch", plugin, launch=launch, ran_on=self.ran_on)
            return [
                ready.host[name].copy() if name in ready.host else download(ready.tensors[name])
                for name in wanted
            ]


def _free(passes: dict[int, "Pass"], steps: list[Any], memory: Memory) -> None:
    while passes:
        passes.popitem()[1].free()
    for step in steps:
        if isinstance(step, Plan):
            step.free()
    steps.clear()
    memory.free()


class Pass:
    """One profile made ready: its stream, its buffers, a context for each plan, and a graph."""

    def __init__(self, program: Program, profile: int, steps: Sequence[Plan | GpuRunner]) -> None:
        self.program, self.device, self.memory = program, gpu(), Memory()
        self.steps: list[Context | GpuRunner] = []
        self.shapes: list[Shape] | None = None  # of the inputs that everything below is set up for
        self.tensors: dict[str, Tensor] = {}
        self.host: dict[str, np.ndarray] = {}
        self.launches: dict[int, list[Launch]] = {}  # by stage
        self.names: list[str] = []
        self.graph: Any = None
        self.stream = self.device.stream()
        try:
            self.buffers = {
                name: self.memory.zeros(shapes.max, program.dtypes[name])
                for name, shapes in program.profiles[profile].items()
            }
            self.pinned = {
                name: self.memory.pinned(self.buffers[name].size, program.dtypes[name])
                for name in program.inputs + program.outputs
            }
            for step in steps:
                self.steps.append(
                    Context(step, profile, self.stream) if isinstance(step, Plan) else step
                )
        except BaseException:
            self.free()
            raise

    def run(self, inputs: Sequence[np.ndarray]) -> bool:
        """Leaves the outputs in `host`. Returns whether it replayed the graph."""
        shapes = [array.shape for array in inputs]
        is_new = shapes != self.shapes
        if is_new:
            self._bind(shapes)
        for name, array in zip(self.program.inputs, inputs, strict=True):
            self.host[name][...] = array
        if self.graph:
            self.device.check(self.device.driver.cuGraphLaunch(self.graph, self.stream.handle))
            self.device.wait(self.stream, self.names)
            return True
        self.names = []
        try:
            with tracing.called_by(CALLER):
                self._enqueue(careful=True)
        finally:
            if (
                not self.device.fault
            ):  # nothing may still be reading the buffers when the next run fills them
                self.device.wait(self.stream, self.names)
        if is_new:
            self._capture()
        self.shapes = shapes
        return False

    def _bind(self, shapes: list[Shape]) -> None:
        """Follow new input shapes through the stages."""
        self._forget_graph()
        self._place(self.program.inputs, shapes)
        with tracing.called_by(CALLER):
            for stage, step in zip(self.program.stages, self.steps, strict=True):
                inputs = [self.tensors[name].shape for name in stage.inputs]
                if isinstance(step, Context):
                    self._place(
                        stage.outputs,
                        step.reshape(dict(zip(stage.inputs, inputs, strict=True)), stage.outputs),
                    )
                    step.bind({name: self.tensors[name] for name in stage.inputs + stage.outputs})
                else:
                    self._place(stage.outputs, step.plugin.infer_shapes(inputs))

    def _place(self, names: Sequence[str], shapes: Sequence[Shape]) -> None:
        for name, shape in zip(names, shapes, strict=True):
            if math.prod(shape) > self.buffers[name].size:
                raise InputError(
                    f"Tensor {name!r} would be {shape}, and its buffer holds {self.buffers[name].shape}. "
                    "Build the engine again, with a profile for exactly these inputs."
                )
            self.tensors[name] = replace(self.buffers[name], shape=shape)
            if name in self.pinned:
                self.host[name] = self.pinned[name][: math.prod(shape)].reshape(shape)

    def _enqueue(self, *, careful: bool = False) -> None:
        pycuda = self.device.pycuda
        for name in self.program.inputs:
            if self.host[name].size:
                pycuda.memcpy_htod_async(self.tensors[name].address, self.host[name], self.stream)
        self.enqueue_stages(careful=careful)
        for name in self.program.outputs:
            if self.host[name].size:
                pycuda.memcpy_dtoh_async(self.host[name], self.tensors[name].address, self.stream)

    def enqueue_stages(self, *, careful: bool = False) -> None:
        """`careful` waits after each stage, so that a fault is put down to the right kernel."""
        for number, (stage, step) in enumerate(zip(self.program.stages, self.steps, strict=True)):
            if isinstance(step, Context):
                step.enqueue()
                name = f"the plan with {', '.join(dict.fromkeys(stage.operators))}"
            else:
                tensors = (
                    [self.tensors[name] for name in names]
                    for names in (stage.inputs, stage.outputs)
                )
                launches = self.launches[number] = step.enqueue(
                    next(tensors), next(tensors), self.stream
                )
                name = " or ".join(f"kernel {launch.kernel}" for launch in launches)
            if careful:
                self.names.append(name)
                self.device.wait(self.stream, [name])

    def _capture(self) -> None:
        # A plan with a loop or a branch refuses capture, and is launched anew each time.
        with suppress(GpuError, TensorRTError), tracing.called_by("CUDA graph capture"):
            self.graph = self.device.capture(self.stream, self._enqueue)

    def _forget_graph(self) -> None:
        if self.graph:
            self.device.driver.cuGraphExecDestroy(self.graph)
        self.graph = self.shapes = None

    def free(self) -> None:
        self._forget_graph()
        for step in self.steps:
            if isinstance(step, Context):
                step.free()
        self.memory.free()
        vars(self).clear()  # a traceback may keep this object, but not its stream
