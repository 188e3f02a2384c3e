"""The CPU executor: ONNX Runtime for the layers, emulated CUDA for the plugins."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import onnxruntime

from trtkit.engine.program import Program
from trtkit.errors import InputError
from trtkit.plugin import Plugin
from trtkit.plugin.runner import CpuRunner, as_array
from trtkit.plugin.tracing import called_by

CALLER = "the staged engine"


def start_session(model: bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors arrive as exceptions
    # Idle threads that spin would take the cores from the next stage.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise InputError(
            f"ONNX Runtime cannot run this model: {error}\nExport it with operators and an opset that "
            "ONNX Runtime supports, or write a plugin for the operator."
        ) from None


def run_session(session: Any, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
    try:
        return session.run(None, inputs)
    except Exception as error:
        shapes = {name: array.shape for name, array in inputs.items()}
        raise InputError(
            f"The model's layers fail on {shapes}: {error}\nCheck the profiles and the inputs."
        ) from None


class CpuExecutor:
    def __init__(self, program: Program, plugins: Sequence[Sequence[Plugin]]) -> None:
        self.program = program
        self.steps: list[Any] = []
        for stage, inside in zip(program.stages, plugins, strict=True):
            if stage.layers is None:
                self.steps.append(
                    CpuRunner(inside[0], [program.dtypes[name] for name in stage.inputs])
                )
            else:
                self.steps.append(partial(_run_layers, start_session(stage.layers), stage.inputs))
        emulated = all(step.module for step in self.steps if isinstance(step, CpuRunner))
        kernels = "emulated CUDA" if emulated else "NumPy references: no C++ compiler was found"
        self.ran_on = f"CPU (ONNX Runtime and {kernels})" if any(plugins) else "CPU (ONNX Runtime)"

    def prepare(self, profile: int) -> None:
        """Nothing to do: on the CPU, arrays are made as they are needed."""

    def run(
        self, profile: int, inputs: Sequence[np.ndarray], wanted: Sequence[str]
    ) -> list[np.ndarray]:
        tensors = dict(
            zip(
                self.program.inputs, (as_array(x, x.dtype, "An input") for x in inputs), strict=True
            )
        )
        with called_by(CALLER):
            for stage, step in zip(self.program.stages, self.steps, strict=True):
                tensors.update(
                    zip(stage.outputs, step([tensors[name] for name in stage.inputs]), strict=True)
                )
        return [
            tensors[name].copy() if name in self.program.inputs else tensors[name]
            for name in wanted
        ]

    def close(self) -> None:
        self.steps.clear()


def _run_layers(
    session: Any, names: Sequence[str], arrays: Sequence[np.ndarray]
) -> list[np.ndarray]:
    return run_session(session, dict(zip(names, arrays, strict=True)))
