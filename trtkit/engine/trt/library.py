"""Import a TensorRT, listen to it, and turn its false and null results into exceptions."""

import threading
from collections import deque
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from trtkit.errors import BackendError, InputError, Record, TensorRTError

TITLES = {"tensorrt": "TensorRT", "tensorrt-rtx": "TensorRT-RTX"}
INSTALL = {"tensorrt": 'pip install ".[tensorrt]"', "tensorrt-rtx": 'pip install ".[rtx]"'}
DTYPES = {
    "FLOAT": "float32",
    "HALF": "float16",
    "INT8": "int8",
    "INT32": "int32",
    "INT64": "int64",
    "UINT8": "uint8",
    "BOOL": "bool",
}

# TensorRT swallows what a Python callback raises. The bridge leaves it here, under the id of the thread.
callback_errors: dict[int, BaseException] = {}


def import_tensorrt(backend: str) -> Any:
    try:
        trt = import_module(backend.replace("-", "_"))
    except (ImportError, OSError) as error:
        raise BackendError(
            f"{TITLES[backend]} cannot be imported ({error}): {INSTALL[backend]}."
        ) from None
    if backend == "tensorrt" and tuple(map(int, trt.__version__.split(".")[:2])) < (10, 6):
        raise BackendError(
            f"TensorRT {trt.__version__} is too old for Python plugins: pip install 'tensorrt>=10.6'."
        )
    return trt


def numpy_dtype(trt_dtype: Any) -> np.dtype:
    if trt_dtype.name not in DTYPES:
        raise InputError(
            f"NumPy has no type for TensorRT's {trt_dtype.name}. Cast that tensor to float32 or float16."
        )
    return np.dtype(DTYPES[trt_dtype.name])


def trt_dtype(trt: Any, dtype: np.dtype) -> Any:
    return getattr(
        trt.DataType, next(name for name, known in DTYPES.items() if known == dtype.name)
    )


class Messages:
    """One engine's line to TensorRT, with the record of all that TensorRT has said about it."""

    def __init__(self, backend: str) -> None:
        self.backend, self.trt = backend, import_tensorrt(backend)
        self.title = f"{TITLES[backend]} {self.trt.__version__}"
        self.records: deque[Record] = deque(maxlen=1000)
        self._fresh: list[Record] = []
        self.logger, recorder_class = _listeners(self.trt)
        self.recorder = recorder_class(self._fresh)

    def listen(self) -> None:
        """Start a run of calls. The logger is one for the whole process, so point it here."""
        self.logger.records = self._fresh
        callback_errors.pop(threading.get_ident(), None)

    def check(self, result: Any, doing: str, failure: type[TensorRTError] = TensorRTError) -> Any:
        said, self._fresh[:] = list(self._fresh), []
        self.records.extend(said)
        failed = result is None or result is False
        error = callback_errors.pop(threading.get_ident(), None)
        if failed and not error and callback_errors:  # TensorRT may call back on threads of its own
            error = callback_errors.popitem()[1]
        if error:
            raise error
        if failed:
            raise failure(f"{self.title} failed to {doing}.", said)
        return result

    def note(self, record: Record) -> None:
        self._fresh.append(record)


@cache
def _listeners(trt: Any) -> tuple[Any, type]:
    class Logger(trt.ILogger):
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.records: list[Record] = []

        def log(self, severity: Any, text: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.WARNING):
                self.records.append(Record(severity.name, "LOG", text))

    class Recorder(trt.IErrorRecorder):
        def __init__(self, records: list[Record]) -> None:
            trt.IErrorRecorder.__init__(self)
            self.records = records

        def report_error(self, code: Any, text: str) -> bool:
            self.records.append(Record("ERROR", code.name, text))
            return False  # the caller decides what is fatal

        def errors(self) -> list[Record]:
            return [record for record in self.records if hasattr(trt.ErrorCodeTRT, record.code)]

        def num_errors(self) -> int:
            return len(self.errors())

        get_num_errors = num_errors  # the name under which C++ looks it up

        def get_error_code(self, index: int) -> Any:
            return getattr(trt.ErrorCodeTRT, self.errors()[index].code)

        def get_error_desc(self, index: int) -> str:
            return self.errors()[index].text

        def has_overflowed(self) -> bool:
            return False

        def clear(self) -> None:
            """`Messages.check` empties the list, once it has kept the messages."""

    return Logger(), Recorder
