"""Does my accelerator really run this model? Asked through ONNX Runtime's providers."""

from trtkit.quicktest.npu import NpuCheck, NpuStatus, check_npu
from trtkit.quicktest.report import Outcome, Report, Result
from trtkit.quicktest.runner import run

__all__ = ["NpuCheck", "NpuStatus", "Outcome", "Report", "Result", "check_npu", "run"]
