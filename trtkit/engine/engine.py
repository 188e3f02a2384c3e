"""The Engine: checks the inputs, picks a profile, and hands over to an executor."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from trtkit.engine import backends, file, profiles
from trtkit.engine.executors.cpu import CALLER, CpuExecutor
from trtkit.engine.executors.gpu import GpuExecutor
from trtkit.engine.program import IOTensor, Program
from trtkit.engine.trt.bridge import register_plugins
from trtkit.engine.trt.library import Messages
from trtkit.errors import InputError, Record
from trtkit.files import PathLike, replacing
from trtkit.plugin import deserialize
from trtkit.plugin.runner import as_array
from trtkit.plugin.tracing import called_by
from trtkit.result import as_list, results


class Engine:
    """Made by `build` or `load`. Call it with NumPy arrays, from any thread."""

    def __init__(
        self, program: Program, passed_over: dict[str, str], messages: Messages | None
    ) -> None:
        self.program, self.backend, self.passed_over = program, program.target.backend, passed_over
        self.profiles = program.input_profiles()
        self.records: Sequence[Record] = (
            messages.records if messages else ()
        )  # what TensorRT has said
        self.first_run_check: Callable[[Engine, Sequence[np.ndarray]], None] | None = None
        self._lock, self._closed = threading.RLock(), False
        self._last_pick: tuple[Any, int] = (None, 0)
        with called_by(CALLER if program.staged else "trtkit.load"):
            self.plugins = [
                [deserialize(each.data, each.module) for each in stage.plugins]
                for stage in program.stages
            ]
        self.executor: CpuExecutor | GpuExecutor | None = None
        if messages is None:
            self.executor = CpuExecutor(program, self.plugins)
        elif not backends.why_not(self.backend):
            if not program.staged:
                register_plugins(messages.trt)
            self.executor = GpuExecutor(program, self.plugins, messages)
        self.ran_on = (
            self.executor.ran_on if self.executor else f"nothing here: built for {self.backend}"
        )

    def __call__(self, /, *inputs: Any, profile: int | None = None, **named: Any) -> Any:
        """Inputs go by position or name. One output comes back as an array, several as a tuple."""
        return self._run(inputs, named, profile, self.program.outputs)

    def tensors(
        self, /, *inputs: Any, profile: int | None = None, **named: Any
    ) -> dict[str, np.ndarray]:
        """Run, and return every tensor that enters or leaves a stage."""
        names = list(self.program.dtypes)
        return dict(zip(names, as_list(self._run(inputs, named, profile, names)), strict=True))

    def io_tensors(self, profile: int = 0) -> list[IOTensor]:
        return self.program.io_tensors(profiles.check_number(profile, self.profiles))

    def prepare(self, profile: int = 0) -> None:
        """Allocate a profile's buffers now. Otherwise its first run does."""
        with self._lock:
            self._open().prepare(profiles.check_number(profile, self.profiles))

    def save(self, path: PathLike, *, include_model: bool = True) -> None:
        """With the model inside, the file can be rebuilt on any other machine."""
        file.write(path, self.program if include_model else replace(self.program, model=None))

    def export_plan(self, path: PathLike) -> None:
        """Write the bare TensorRT plan, for other programs to load."""
        stages = self.program.stages
        if self.backend == "cpu" or len(stages) != 1 or stages[0].layers is None:
            raise InputError(
                f"Only an engine of a single TensorRT plan can export it, and this has {len(stages)} stage(s) for "
                f"{self.backend}. Use save(), or build with full TensorRT or without plugins."
            )
        with replacing(path) as out:
            out.write(stages[0].layers)

    def close(self) -> None:
        """Free all that the engine holds on the device."""
        with self._lock:
            self._closed = True
            if self.executor:
                self.executor.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        lines = [f"Engine on {self.ran_on}"]
        lines += [f"  not {backend}: {reason}" for backend, reason in self.passed_over.items()]
        for number, (stage, inside) in enumerate(
            zip(self.program.stages, self.plugins, strict=True)
        ):
            what = (
                f"plugin {inside[0]}"
                if stage.layers is None
                else f"layers {', '.join(stage.operators)}"
            )
            lines.append(f"  stage {number}: {what}")
        lines += [
            f"  profile {number}: {profiles.describe(each)}"
            for number, each in enumerate(self.profiles)
        ]
        return "\n".join(lines)

    def _open(self) -> CpuExecutor | GpuExecutor:
        if self._closed:
            raise InputError("This engine is closed. Load or build it again.")
        if self.executor is None:
            backends.require(self.backend)
        assert self.executor
        return self.executor

    def _run(
        self,
        inputs: Sequence[Any],
        named: dict[str, Any],
        profile: int | None,
        wanted: Sequence[str],
    ) -> Any:
        arrays = self._arrays(inputs, named)
        request = (profile, [array.shape for array in arrays])
        with self._lock:
            executor = self._open()
            if (
                request != self._last_pick[0]
            ):  # a batch of one takes microseconds, so skip even the search
                shapes = dict(zip(self.program.inputs, request[1], strict=True))
                self._last_pick = (request, profiles.pick(self.profiles, shapes, profile))
            chosen = self._last_pick[1]
            if check := self.first_run_check:
                self.first_run_check = None
                try:
                    check(self, arrays)
                except BaseException:
                    self.first_run_check = (
                        check  # a plan that failed is not trusted the second time either
                    )
                    raise
            return results(executor.run(chosen, arrays, wanted), self.ran_on)

    def _arrays(self, inputs: Sequence[Any], named: dict[str, Any]) -> list[np.ndarray]:
        names = self.program.inputs
        if named or len(inputs) != len(names):
            if len(inputs) > len(names) or named.keys() != set(names[len(inputs) :]):
                raise InputError(
                    f"The engine takes {list(names)}, but got {len(inputs)} array(s) and names {list(named)}."
                )
            inputs = [*inputs, *(named[name] for name in names[len(inputs) :])]
        arrays = []
        for name, value in zip(names, inputs, strict=True):
            dtype = self.program.dtypes[name]
            array = (
                value
                if isinstance(value, np.ndarray)
                else as_array(value, dtype, f"Input {name!r}")
            )
            if array.dtype != dtype:
                raise InputError(
                    f"Input {name!r} is {array.dtype}, but must be {dtype}. Convert it with .astype('{dtype}')."
                )
            arrays.append(array)
        return arrays
