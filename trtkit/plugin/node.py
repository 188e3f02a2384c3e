"""A standard ONNX operator, as offered to `Plugin.replacing`."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Node:
    op_type: str
    attributes: dict[str, Any]  # lists as tuples, text as str
    rank: int | None  # of the first input, if the model says
    constants: dict[int, np.ndarray]  # the inputs that are constants, by position
