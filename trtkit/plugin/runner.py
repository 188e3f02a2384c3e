"""A plugin made ready to run. Compiling and uploading happen here once, and never during a run."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from trtkit import kernel
from trtkit.errors import InputError, Notice, PluginError
from trtkit.kernel import Launch, Tensor
from trtkit.kernel.emulator.module import INSTALL_COMPILER, find_compiler
from trtkit.kernel.gpu.device import Memory, download, gpu
from trtkit.plugin.tracing import record
from trtkit.result import as_list, results

if TYPE_CHECKING:
    from trtkit.plugin.base import Plugin

REFERENCE = "CPU (NumPy reference: no C++ compiler was found)"


def run(plugin: "Plugin", inputs: Sequence[Any], device: str) -> Any:
    arrays = [as_array(value, plugin.dtypes[0], f"An input of {plugin}") for value in inputs]
    dtypes = [array.dtype for array in arrays]
    if kernel.pick_device(device) == "cpu":
        on_cpu = CpuRunner(plugin, dtypes)
        return results(on_cpu(arrays), on_cpu.ran_on)
    with gpu(), Memory() as memory:
        on_gpu = GpuRunner(plugin, dtypes, memory)
        shapes = plugin.infer_shapes([array.shape for array in arrays])
        outputs = list(map(memory.zeros, shapes, on_gpu.output_dtypes))
        launches = on_gpu.enqueue(list(map(memory.upload, arrays)), outputs, None)
        gpu().wait(None, [f"kernel {launch.kernel}" for launch in launches])
        return results(list(map(download, outputs)), on_gpu.plain.ran_on)


def as_array(value: Any, dtype: Any, what: str) -> np.ndarray:
    """Arrays keep their type. Lists and numbers have none, so they get `dtype`."""
    try:
        if hasattr(value, "dtype"):
            return np.require(value, requirements=["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])
        if np.asarray(value).dtype.kind not in ("biuf" if np.dtype(dtype).kind == "f" else "biu"):
            raise TypeError
        return np.array(value, dtype)
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            f"{what} should be a NumPy array of {np.dtype(dtype)}, not {value!r:.60}."
        ) from None


def as_launches(plugin: "Plugin", returned: Any) -> list[Launch]:
    launches = as_list(returned)
    if not all(isinstance(launch, Launch) for launch in launches):
        raise PluginError(
            f"{plugin}.launch returned {returned!r}. Return a Launch, or a list of them."
        )
    return launches


def array_fields(plugin: "Plugin") -> dict[str, np.ndarray]:
    return {
        name: getattr(plugin, name)
        for name, field in plugin.fields.items()
        if field.kind is np.ndarray
    }


def with_weights(launch: Launch, weights: dict[int, Tensor]) -> list[Any]:
    """The launch's arguments, with each array field replaced by its place in memory."""
    if any(
        isinstance(value, np.ndarray) and id(value) not in weights for value in launch.arguments
    ):
        raise PluginError(
            f"{launch} passes an array that is not a field. Declare it as `name: np.ndarray`."
        )
    return [weights.get(id(value), value) for value in launch.arguments]


class CpuRunner:
    def __init__(self, plugin: "Plugin", dtypes: Sequence[np.dtype]) -> None:
        self.plugin, self.output_dtypes = plugin, plugin.infer_dtypes(dtypes)
        self.weights = {id(array): Tensor.of(array) for array in array_fields(plugin).values()}
        self.module = kernel.compile(plugin.source, dtypes[0], "cpu") if find_compiler() else None
        self.ran_on = self.module.ran_on if self.module else REFERENCE
        if not self.module:
            message = f"No C++ compiler was found, so NumPy references run in place of kernels: {INSTALL_COMPILER}."
            warnings.warn(message, Notice, stacklevel=1)

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        shapes = self.plugin.infer_shapes([array.shape for array in arrays])
        try:
            outputs = list(map(np.zeros, shapes, self.output_dtypes))
        except (MemoryError, ValueError):
            raise InputError(
                f"{self.plugin} would give {shapes}: too large. Use a smaller input."
            ) from None
        if not self.module:
            record("launch", self.plugin, ran_on=self.ran_on)
            return list(map(np.array, as_list(self.plugin.reference(*arrays)), self.output_dtypes))
        for launch in as_launches(
            self.plugin, self.plugin.launch(*map(Tensor.of, [*arrays, *outputs]))
        ):
            record("launch", self.plugin, launch=launch, ran_on=self.ran_on)
            self.module.launch(launch, with_weights(launch, self.weights))
        return outputs


class GpuRunner:
    """Create and use it inside `with gpu():`. Its weights live in `memory`."""

    def __init__(self, plugin: "Plugin", dtypes: Sequence[np.dtype], memory: Memory) -> None:
        self.plugin, self.output_dtypes = plugin, plugin.infer_dtypes(dtypes)
        self.weights = {id(array): memory.upload(array) for array in array_fields(plugin).values()}
        self.plain = kernel.compile(plugin.source, dtypes[0], "gpu")
        self.tuned = plugin.tuned_source and kernel.compile(plugin.tuned_source, dtypes[0], "gpu")

    def enqueue(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], stream: Any
    ) -> list[Launch]:
        """Put the plugin's kernels on a PyCUDA stream. This neither waits, allocates nor compiles."""
        tuned = self.tuned and self.plugin.tuned_launch(*inputs, *outputs)
        module = self.tuned if tuned else self.plain
        launches = as_launches(self.plugin, tuned or self.plugin.launch(*inputs, *outputs))
        for launch in launches:
            record("launch", self.plugin, launch=launch, ran_on=module.ran_on)
            module.launch(launch, with_weights(launch, self.weights), stream)
        return launches
