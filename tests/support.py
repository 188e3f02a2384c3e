"""Plugins and helpers that several test files, and the processes that they start, share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import onnxruntime
from ml_dtypes import bfloat16

from trtkit import Launch, Plugin
from trtkit.plugin import scratch, tactic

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


class ScaleAndShift(Plugin):
    """Two optional inputs."""

    dtypes = (np.float32, bfloat16)
    source = """
    #include <cuda_bf16.h>
    template <typename T> __global__ void affine(const T* x, const T* scale, const T* shift, T* y, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) y[i] = T((float)x[i] * (scale ? (float)scale[i] : 1.f) + (shift ? (float)shift[i] : 0.f));
    }"""

    def launch(self, x, scale, shift, y):
        return Launch("affine", x, scale, shift, y, y.size, threads=y.size)

    def reference(self, x, scale=None, shift=None):
        return x * (1 if scale is None else scale) + (0 if shift is None else shift)


class Positives(Plugin, bounded=[0]):
    """Where a vector is above 0: scratch, a size that the kernel decides, and a second tactic."""

    source = """
    __global__ void mark(const float* x, bool* marks, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) marks[i] = x[i] > 0;
    }
    __global__ void collect(const bool* marks, long long* at, int* count, int n) {
        int found = 0;
        for (int i = 0; i < n; i++) if (marks[i]) at[found++] = i;
        *count = found;
    }
    __global__ void scan(const float* x, long long* at, int* count, int n) {
        int found = 0;
        for (int i = 0; i < n; i++) if (x[i] > 0) at[found++] = i;
        *count = found;
    }"""

    def output_shape(self, x):
        if len(x) != 1:
            raise ValueError("it needs a vector")
        return x

    def output_dtype(self, x):
        return np.int64

    @scratch(np.bool_)
    def marks(self, x):
        return x

    def launch(self, x, at, count, marks):
        return [
            Launch("mark", x, marks, x.size, threads=x.size),
            Launch("collect", marks, at, count, x.size, grid=1, block=1),
        ]

    @tactic()
    def in_one_pass(self, x, at, count, marks):
        return Launch("scan", x, at, count, x.size, grid=1, block=1) if x.size <= 100 else None

    def reference(self, x):
        return np.flatnonzero(x > 0)
