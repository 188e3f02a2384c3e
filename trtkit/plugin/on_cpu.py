"""A plugin on the CPU: its plain kernel, emulated."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from trtkit import kernel
from trtkit.errors import Notice
from trtkit.kernel import Tensor
from trtkit.kernel.emulator.module import INSTALL_COMPILER, find_compiler
from trtkit.plugin import binding
from trtkit.plugin.arrays import as_inputs
from trtkit.plugin.definition import Definition
from trtkit.plugin.tracing import record
from trtkit.result import as_list, results

REFERENCE = "CPU (NumPy reference: no C++ compiler was found)"


def run(plugin: Definition, inputs: Sequence[object]) -> Any:
    """Call the plugin once. One output comes back as an array, several as a tuple."""
    arrays = as_inputs(plugin, inputs)
    runner = CpuRunner(plugin, [None if x is None else x.dtype for x in arrays])
    return results(runner(arrays), runner.ran_on)


class CpuRunner:
    """A plugin compiled for inputs of these types. Call it with an array for each input."""

    def __init__(self, plugin: Definition, dtypes: Sequence[np.dtype | None]) -> None:
        self.plugin = plugin
        plugin.infer_dtypes(dtypes)  # refuses wrong types before the compiler sees them
        first = np.dtype(dtypes[0])
        self.module = kernel.compile(plugin.source, first, "cpu") if find_compiler() else None
        self.ran_on = self.module.ran_on if self.module else REFERENCE
        if not self.module:
            message = "No C++ compiler was found, so NumPy references run in place of kernels"
            warnings.warn(f"{message}: {INSTALL_COMPILER}.", Notice, stacklevel=1)

    def __call__(self, arrays: Sequence[np.ndarray | None]) -> list[np.ndarray]:
        """The outputs for these C-ordered inputs. None is an optional input that is left out."""
        plugin = self.plugin
        needs = binding.layout(plugin, arrays)
        if not self.module:
            record("launch", plugin, ran_on=self.ran_on)
            outputs = as_list(plugin.reference(*arrays))
            return [np.array(y, need.dtype) for y, need in zip(outputs, needs.outputs, strict=True)]

        written = binding.allocate(plugin, needs.written)
        operands = binding.Operands(
            [None if x is None else Tensor.of(x) for x in arrays],
            [Tensor.of(y) for y in written],
            {name: Tensor.of(array) for name, array in binding.array_fields(plugin).items()},
        )
        plain = binding.tactics_of(plugin)[0]
        for launch in binding.bind(plugin, operands, plain) or []:
            record("launch", plugin, launch=launch, ran_on=self.ran_on)
            self.module.launch(launch, launch.arguments)
        return binding.results_of(plugin, written)
