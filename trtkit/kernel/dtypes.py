"""The one table of types: what NumPy, CUDA C++ and TensorRT call each."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import DTypeLike

from trtkit.errors import InputError


@dataclass(frozen=True)
class DataType:
    """One type of element, under each of its names."""

    numpy: np.dtype
    cuda: str
    tensorrt: str  # a member of trt.DataType


DATA_TYPES = (
    DataType(np.dtype(np.float32), "float", "FLOAT"),
    DataType(np.dtype(np.float16), "__half", "HALF"),
    DataType(np.dtype(np.int8), "signed char", "INT8"),
    DataType(np.dtype(np.int32), "int", "INT32"),
    DataType(np.dtype(np.int64), "long long", "INT64"),
    DataType(np.dtype(np.uint8), "unsigned char", "UINT8"),
    DataType(np.dtype(np.bool_), "bool", "BOOL"),
    DataType(np.dtype(bfloat16), "__nv_bfloat16", "BF16"),
)


def data_type(dtype: DTypeLike) -> DataType:
    """The table's row for a NumPy type. Raises InputError for a type that has none."""
    with suppress(TypeError):
        for row in DATA_TYPES:
            if row.numpy == np.dtype(dtype):
                return row
    known = ", ".join(row.numpy.name for row in DATA_TYPES)
    raise InputError(f"Kernels cannot take {dtype!r}. Use one of {known}.")
