"""The GPU helpers that notebooks call, as in `with kernel.device.gpu():`."""

from trtkit.kernel.gpu.device import Memory, download, find_nvcc, gpu, why_no_gpu

__all__ = ["Memory", "download", "find_nvcc", "gpu", "why_no_gpu"]
