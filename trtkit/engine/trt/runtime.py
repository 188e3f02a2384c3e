"""Load and run one TensorRT plan. Everything here is called inside `with gpu():`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trtkit.engine.program import Profile, Range, Shape
from trtkit.engine.trt.library import Messages, numpy_dtype
from trtkit.errors import InputError
from trtkit.kernel import Tensor
from trtkit.kernel.gpu.device import gpu


class Plan:
    def __init__(self, data: bytes, messages: Messages) -> None:
        self.messages = messages
        messages.listen()
        self.runtime = messages.trt.Runtime(messages.logger)
        self.runtime.error_recorder = messages.recorder
        self.engine = messages.check(self.runtime.deserialize_cuda_engine(data), "load the plan")

    def describe(
        self,
    ) -> tuple[tuple[str, ...], tuple[str, ...], dict[str, np.dtype], tuple[Profile, ...]]:
        """Inputs, outputs, types and profiles, for a plan that came with no manifest."""
        engine, trt = self.engine, self.messages.trt
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        for name in names:
            layout = engine.get_tensor_location(name), engine.get_tensor_format(name)
            if layout != (trt.TensorLocation.DEVICE, trt.TensorFormat.LINEAR):
                raise InputError(
                    f"The plan's tensor {name!r} is not a plain device array. Build from its ONNX model."
                )
        inputs = tuple(
            name for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT
        )
        outputs = tuple(name for name in names if name not in inputs)
        profiles = []
        for number in range(engine.num_optimization_profiles):
            profile = {
                name: Range(*map(tuple, engine.get_tensor_profile_shape(name, number)))
                for name in inputs
            }
            context = Context(self, number, gpu().stream())
            try:
                corners = [
                    context.reshape({name: profile[name][i] for name in inputs}, outputs)
                    for i in range(3)
                ]
            finally:
                context.free()
            profiles.append(profile | dict(zip(outputs, map(Range, *corners), strict=True)))
        return (
            inputs,
            outputs,
            {name: numpy_dtype(engine.get_tensor_dtype(name)) for name in names},
            tuple(profiles),
        )

    def free(self) -> None:
        self.engine = None
        self.runtime = None


class Context:
    """A plan's state for one profile: its scratch memory, shapes and addresses."""

    def __init__(self, plan: Plan, profile: int, stream: Any) -> None:
        self.messages, self.stream, engine, check = (
            plan.messages,
            stream,
            plan.engine,
            plan.messages.check,
        )
        self.messages.listen()
        self.options = []
        if self.messages.backend == "tensorrt-rtx":
            # By default it swaps in faster kernels later, which a captured graph would never see.
            self.options = [check(engine.create_runtime_config(), "create a runtime configuration")]
            eager = self.messages.trt.DynamicShapesKernelSpecializationStrategy.EAGER
            self.options[0].dynamic_shapes_kernel_specialization_strategy = eager
        self.context = check(
            engine.create_execution_context(*self.options), "create an execution context"
        )
        self.context.error_recorder = self.messages.recorder
        if (
            profile and engine.num_optimization_profiles > 1
        ):  # a plan with fixed shapes has only one
            check(
                self.context.set_optimization_profile_async(profile, stream.handle),
                f"select profile {profile}",
            )
        self.aux_streams = [gpu().stream() for _ in range(engine.num_aux_streams)]

    def reshape(self, inputs: dict[str, Shape], outputs: Sequence[str]) -> list[Shape]:
        """Set the inputs' shapes and return the outputs'."""
        self.messages.listen()
        for name, shape in inputs.items():
            self.messages.check(
                self.context.set_input_shape(name, shape), f"give {name!r} the shape {shape}"
            )
        shapes = []
        for name in outputs:
            dims = self.context.get_tensor_shape(name)
            known = dims.__len__() >= 0 and -1 not in tuple(dims)  # an invalid shape has length -1
            self.messages.check(known, f"find the shape of {name!r} from {inputs}")
            shapes.append(tuple(dims))
        return shapes

    def bind(self, tensors: dict[str, Tensor]) -> None:
        for name, tensor in tensors.items():
            wanted = numpy_dtype(self.context.engine.get_tensor_dtype(name))
            self.messages.check(
                wanted == tensor.dtype, f"keep {name!r} as {tensor.dtype}: it has {wanted}"
            )
            self.messages.check(
                self.context.set_tensor_address(name, tensor.address), f"bind {name!r}"
            )

    def enqueue(self) -> None:
        self.messages.listen()
        if self.aux_streams:
            self.context.set_aux_streams([stream.handle for stream in self.aux_streams])
        self.messages.check(self.context.execute_async_v3(self.stream.handle), "run the plan")

    def free(self) -> None:
        self.context = self.stream = None
        self.options, self.aux_streams = [], []
