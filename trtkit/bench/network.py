"""The MNIST network with plugins, against the same network without."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from trtkit import mnist
from trtkit.bench.report import Row
from trtkit.bench.timing import Timer, inside_context, on_device, on_host, race
from trtkit.engine import build
from trtkit.engine.verification import TOLERANCE, relative_difference
from trtkit.errors import PluginError
from trtkit.kernel.gpu.device import gpu

PEAK_MEMORY = """
import trtkit
from trtkit import mnist
trtkit.build(mnist.model(), [10_000], "cpu")(mnist.test_set()[0])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def measure(case: str) -> Row:
    """Names are mnist-N, mnist-fused-N or cpu-N, for a batch of N."""
    count, fused = int(case.rpartition("-")[2]), "fused" in case
    x = mnist.test_set()[0][:count]
    plain = mnist.model(plugins=False)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry(
        "session.force_spinning_stop", "1"
    )  # or it would spin through our turn
    session = onnxruntime.InferenceSession(
        plain.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    expected = session.run(None, {"image": x})[0]

    def distance(who: str, logits: np.ndarray) -> float:
        if not (difference := relative_difference(logits, expected)) <= TOLERANCE:
            raise PluginError(
                f"{case}: the logits of {who} are off by {difference:.3g}, so they were not timed."
            )
        return difference

    with build(
        mnist.model(fused=fused), [count], "cpu" if case.startswith("cpu") else "auto"
    ) as engine:
        figures = {"distance from the CPU's logits": distance("trtkit", engine(x))}
        if engine.backend == "cpu":
            repeats = 200 if count == 1 else 1
            timers = {
                "trtkit": on_host(lambda: engine(x), repeats),
                "onnxruntime": on_host(lambda: session.run(None, {"image": x}), repeats),
            }
            return _on_cpu(
                Row.of(case, "float32", engine.ran_on, race(timers, rounds=7), figures=figures)
            )

        with build(plain, [count], engine.backend) as native:
            figures["the same for tensorrt"] = distance("TensorRT", native(x))
            if count == 1:
                usual = _usual_way(native)
                with gpu():
                    distance("TensorRT", usual(x))
                theirs = on_host(lambda: usual(x), 200)
                timers = {
                    "trtkit": on_host(lambda: engine(x), 200),
                    "tensorrt": inside_context(theirs),
                }
            else:
                timers = {"trtkit": _device_time(engine), "tensorrt": _device_time(native)}
            row = Row.of(case, "float32", engine.ran_on, race(timers, rounds=25), figures=figures)
    row.aim_for(3 if count > 1 else 2 if fused else 1.25, "tensorrt")
    if count > 1:
        ours, theirs_off = figures.values()
        row.targets["logits no further from the CPU's than tensorrt's"] = ours <= theirs_off
    return row


def _device_time(engine: Any) -> Timer:
    ready = engine.executor.prepare(0)
    return on_device(ready.enqueue_stages, ready.stream)


def _usual_way(engine: Any) -> Callable[[np.ndarray], np.ndarray]:
    """Pinned copies, execute, synchronize: bare PyCUDA and TensorRT calls on the engine's buffers."""
    ready, cuda = engine.executor.prepare(0), gpu().pycuda
    context, stream = ready.steps[0], ready.stream.handle
    host_in, host_out = ready.host["image"], ready.host["logits"]
    device_in, device_out = ready.tensors["image"].address, ready.tensors["logits"].address

    def call(x: np.ndarray) -> np.ndarray:
        host_in[...] = x
        cuda.memcpy_htod_async(device_in, host_in, ready.stream)
        context.context.execute_async_v3(stream)
        cuda.memcpy_dtoh_async(host_out, device_out, ready.stream)
        ready.stream.synchronize()
        return host_out.copy()

    return call


def _on_cpu(row: Row) -> Row:
    if not row.case.startswith("cpu"):
        row.skipped["tensorrt"] = "no TensorRT backend runs here"
        return row
    row.aim_for(1 / 3, "onnxruntime")
    if Path("/proc/self/status").exists():
        kilobytes = subprocess.run(
            [sys.executable, "-c", PEAK_MEMORY], capture_output=True, check=True
        ).stdout
        row.figures["peak memory in GB"] = peak = int(kilobytes) * 1024 / 1e9
        row.targets["under 2 GB"] = peak < 2
    return row


CASES = dict.fromkeys(["mnist-1", "mnist-fused-1", "mnist-fused-10000", "cpu-10000"], measure)
