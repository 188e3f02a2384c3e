"""What a quicktest found, as data, text and HTML."""

from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

from trtkit.largest_error import TOLERANCE
from trtkit.quicktest.npu import NpuCheck
from trtkit.tables import table


class Outcome(StrEnum):
    """How one provider fared."""

    PASSED = "passed"
    SKIPPED = "skipped"  # not on this machine, and not asked for
    UNAVAILABLE = "unavailable"  # not on this machine, but asked for
    UNVERIFIED = "unverified"  # the right answer, but nothing shows who computed it
    FAILED = "failed"


@dataclass(frozen=True)
class TensorSummary:
    """The name, type and shape of an input or output of the model."""

    name: str
    dtype: str
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.name}: {'x'.join(map(str, self.shape)) or 'scalar'} {self.dtype}"


@dataclass(frozen=True)
class Result:
    """One provider's run. It took `nodes` of `total_nodes`; `difference` is from the CPU."""

    provider: str
    outcome: Outcome
    reason: str
    nodes: int | None = None
    total_nodes: int | None = None
    difference: float | None = None


@dataclass(frozen=True)
class Report:
    """A whole quicktest. The CPU's result comes first in `results`."""

    model: str
    onnxruntime: str
    inputs: tuple[TensorSummary, ...]
    outputs: tuple[TensorSummary, ...]
    results: tuple[Result, ...]
    npu: NpuCheck
    tolerance: float = TOLERANCE

    @property
    def passed(self) -> bool:
        """Whether every provider passed or was skipped."""
        return all(result.outcome in (Outcome.PASSED, Outcome.SKIPPED) for result in self.results)

    @property
    def summary(self) -> str:
        """The verdict in a few words."""
        if not self.passed:
            return "FAILED"
        names = [result.provider for result in self.results[1:] if result.outcome is Outcome.PASSED]
        return f"PASSED on the CPU and {', '.join(names)}" if names else "PASSED on the CPU only"

    def as_dict(self) -> dict[str, Any]:
        """Return the report as plain data, ready for JSON."""
        return {"passed": self.passed, **asdict(self)}

    def rows(self) -> list[tuple[str, str]]:
        """Return a label and a text for each line of the table."""
        return [
            ("Model", self.model),
            *(("Input", str(tensor)) for tensor in self.inputs),
            *(("Output", str(tensor)) for tensor in self.outputs),
            ("ONNX Runtime", self.onnxruntime),
            ("Tolerance", f"{self.tolerance:.0%} of each output's largest magnitude"),
            ("Ryzen AI", self.npu.summary),
            *((result.provider, f"{result.outcome}: {result.reason}") for result in self.results),
            ("Result", self.summary),
        ]

    def __str__(self) -> str:
        width = max(len(label) for label, _ in self.rows())
        return "\n".join(f"{label:{width}}  {text}" for label, text in self.rows())

    def _repr_html_(self) -> str:
        return table(self.rows())
