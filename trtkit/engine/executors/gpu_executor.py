"""The GPU executor: plans and plugin kernels on one stream, replayed as CUDA graphs."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from trtkit.engine.executors import CALLER
from trtkit.engine.executors.bound_stages import BoundStages
from trtkit.engine.executors.ready_profile import ReadyProfile
from trtkit.engine.program import Overwritable, PluginStage, Program
from trtkit.engine.timers import Timer, on_device
from trtkit.engine.trt.bindings import Messages
from trtkit.engine.trt.runtime import Plan
from trtkit.kernel.device import Memory, gpu
from trtkit.plugin import Plugin, events
from trtkit.plugin.cuda_graph import try_capture
from trtkit.plugin.gpu_runner import GpuRunner
from trtkit.plugin.gpu_tensors import GpuInputs, copy_for_caller


class GpuExecutor:
    """Runs a Program with either TensorRT."""

    def __init__(
        self, program: Program, plugins: Sequence[Sequence[Plugin]], messages: Messages
    ) -> None:
        self.program = program
        self.plugins = plugins
        self.device = gpu()
        staged = ", staged" if program.staged and any(plugins) else ""
        self.ran_on = f"{self.device.name} ({messages.title}{staged})"
        self.steps: list[Plan | GpuRunner] = []
        self.profiles: dict[int, ReadyProfile] = {}
        self._held = ExitStack()  # frees in the reverse order of taking
        self._release = self.device.on_collection(self, self._held.close)
        try:
            with self.device:
                memory = self._held.enter_context(Memory())
                self._held.callback(self.steps.clear)
                self._constants = {n: memory.upload(x) for n, x in program.constants.items()}
                for number in range(len(program.stages)):
                    self.steps.append(self._load(number, memory, messages))
        except BaseException:
            self.close()
            raise

    def prepare(self, profile: int) -> None:
        """Allocate the profile's buffers, and execution contexts for one set of shapes."""
        with self.device:
            self._ready(profile)

    def run(
        self,
        profile: int,
        inputs: Sequence[np.ndarray],
        wanted: Sequence[str],
        overwritable: Overwritable,
    ) -> list[np.ndarray]:
        """Copy in, run and wait. Return a new array for each wanted tensor."""
        with self.device:
            ready = self._ready(profile)
            ready.settle()
            calls = ready.calls(tuple(array.shape for array in inputs), overwritable)
            outputs = calls.from_host(inputs, wanted)
        if events.active and calls.replayed:
            self._trace_replay(calls.bound_stages)
        return outputs

    def run_on_device(
        self, profile: int, inputs: GpuInputs, wanted: Sequence[str], overwritable: Overwritable
    ) -> list[Any]:
        """Put the run on the caller's stream. Once it is a graph, this does not wait for it."""
        stream = inputs.library.stream()
        with self.device:
            ready = self._ready(profile)
            calls = ready.calls(tuple(tensor.shape for tensor in inputs.tensors), overwritable)
            ready.take_turn(stream)
            try:
                made = calls.from_device(inputs.tensors, stream)
                outputs = [
                    made[name]  # it lies in the caller's own tensor
                    if overwritable
                    and name not in self.program.inputs
                    and made[name] in inputs.tensors
                    else copy_for_caller(made[name], inputs.library, stream)
                    for name in wanted
                ]
            finally:
                ready.end_turn(stream)
        if events.active and calls.replayed:
            self._trace_replay(calls.bound_stages)
        return outputs

    def timers(self, profile: int, inputs: Sequence[np.ndarray]) -> tuple[list[Timer], Timer]:
        """Return a timer for each stage and one for all, without transfers, until the next run."""
        self.run(profile, inputs, [], frozenset())
        bound_stages = (
            self.profiles[profile].calls(tuple(array.shape for array in inputs)).bound_stages
        )
        stages = [partial(bound_stages.enqueue_stage, number) for number in range(len(self.steps))]
        stream = bound_stages.stream
        with self.device:  # as a call runs them: one by one, the host may not keep up with the GPU
            graph = try_capture(stream, bound_stages.enqueue) if bound_stages.can_replay else None
        whole = partial(graph.launch, stream.handle) if graph else bound_stages.enqueue
        return [on_device(stage, stream) for stage in stages], on_device(whole, stream)

    def close(self) -> None:
        """Free every plan, context and buffer."""
        self._release()

    def _load(self, number: int, memory: Memory, messages: Messages) -> Plan | GpuRunner:
        stage = self.program.stages[number]
        if not isinstance(stage, PluginStage):
            plan = Plan(stage.layers, messages)
            self._held.callback(plan.free)
            return plan
        runner = GpuRunner(self.plugins[number][0], self.program.dtypes[stage.inputs[0]], memory)
        for tactic in runner.tactics.values():  # now, so that no run has to
            if tactic.source:
                runner.compiled(tactic)
        return runner

    def _ready(self, profile: int) -> ReadyProfile:
        if profile not in self.profiles:
            with events.called_by(CALLER):  # sizing the workspace asks the shape functions
                ready = ReadyProfile(
                    self.program, profile, self.plugins, self.steps, self._constants
                )
            self._held.callback(ready.free)
            self.profiles[profile] = ready
        return self.profiles[profile]

    def _trace_replay(self, bound_stages: BoundStages) -> None:
        with events.called_by("CUDA graph replay"):
            for number, inside in enumerate(self.plugins):
                # A plan keeps its own launches to itself.
                launches = (
                    bound_stages.bound[number].launches if number in bound_stages.bound else [None]
                )
                for plugin in inside:
                    for launch in launches:
                        events.record("launch", plugin, launch=launch, ran_on=self.ran_on)
