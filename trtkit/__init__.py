"""Learn, teach and try out TensorRT custom plugins, with a GPU or without one."""

from trtkit.errors import TrtkitError

__version__ = "0.1.0"
__all__ = ["TrtkitError"]
