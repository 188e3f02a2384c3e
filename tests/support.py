"""Plugins and helpers that several test files, and the processes that they start, share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import onnxruntime

from trtkit import Launch, Plugin

ROOT = Path(__file__).parents[1]


def python(*arguments, env=None, cwd=ROOT, check=True):
    """Run Python in a new process: with a script's text, or with command-line arguments."""
    if len(arguments) == 1:
        arguments = ("-c", textwrap.dedent(arguments[0]))
    env = os.environ | (env or {})
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), str(ROOT)]))
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=env, cwd=cwd, timeout=600)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def command(*arguments, **options):
    return python("-m", "trtkit", *arguments, check=False, **options)


def onnx_runtime(model, **inputs):
    return onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"]).run(None, inputs)


def noise(rng, shape, dtype=np.float32):
    return rng.uniform(-100, 100, shape).astype(dtype)


def define_add(amount):
    """Define the class Add, as running its notebook cell would."""

    class Add(Plugin):
        dtypes = (np.float32, np.float16, np.int8, np.int32, np.int64)
        source = f"""
        template <typename T> __global__ void add(const T* x, T* y, long long n) {{
            long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) y[i] = x[i] + T({amount});
        }}"""

        def launch(self, x, y):
            return Launch("add", x, y, y.size, threads=y.size)

        def reference(self, x):
            return x + x.dtype.type(amount)

    return Add


class SumAndDifference(Plugin):
    """Two inputs and two outputs."""

    num_outputs = 2
    source = """
    __global__ void both(const float* a, const float* b, float* sum, float* difference, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) sum[i] = a[i] + b[i], difference[i] = a[i] - b[i];
    }"""

    def launch(self, a, b, total, difference):
        return Launch("both", a, b, total, difference, a.size, threads=a.size)

    def reference(self, a, b):
        return a + b, a - b


class Everything(Plugin, version="2", namespace="tests"):
    """A field of every type. Multiplies by `gain` and adds `weights[0]`."""

    pair: tuple[int, int]
    gain: float
    raw: bytes
    text: str
    flag: bool
    many: tuple[float, ...]
    weights: np.ndarray

    source = """
    __global__ void scale(const float* x, float* y, int n, float gain, const float* weights) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) y[i] = x[i] * gain + weights[0];
    }"""

    def launch(self, x, y):
        return Launch("scale", x, y, x.size, self.gain, self.weights, threads=x.size)

    def reference(self, x):
        return x * np.float32(self.gain) + self.weights[0]


EVERYTHING = Everything((2, -3), 1.5, b"a\x00\xff\x00", "größe 数", True, (), np.array([0.5, 2.0]))
