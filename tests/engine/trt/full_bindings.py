"""Full TensorRT's real Python bindings, over the lean runtime of the same major version.

The builder's and the parser's libraries cannot be had from the package index. Small test-only ones take their
names, link to the lean runtime and give null where a builder or parser is asked for. The registry, the fields
and the plugin classes are then TensorRT's own.
"""

import os
import subprocess
import sys

from filelock import FileLock

from tests.support import ROOT

RELEASES = {  # the bindings, and the lean runtime that serves them
    "10.6": ("tensorrt-cu12-bindings==10.6.*", "tensorrt-lean-cu12-libs==10.16.*"),
    "10.16": ("tensorrt-cu12-bindings==10.16.*", "tensorrt-lean-cu12-libs==10.16.*"),
    "11": ("tensorrt-cu13-bindings==11.*", "tensorrt-lean-cu13-libs==11.*"),
}
MISSING_FUNCTIONS = """
void* createInferBuilder_INTERNAL() { return 0; }
void* createNvOnnxParser_INTERNAL() { return 0; }
void* createNvOnnxParserRefitter_INTERNAL() { return 0; }
void* getBuilderPluginRegistry() { return 0; }
int getNvOnnxParserVersion() { return 0; }
int calls_to_init;
_Bool initLibNvInferPlugins() { return ++calls_to_init; }
"""
# All that NVIDIA's package `tensorrt` holds itself, which has no wheel.
PACKAGE = "from tensorrt_bindings import *\nfrom tensorrt_bindings import __version__\n"


def environment(release):
    """Variables under which `import tensorrt` gives that release. It is installed the first time."""
    folder = ROOT / f".venv-tensorrt-{release}"
    libraries = folder / "tensorrt_lean_libs"
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "tensorrt.py").exists():
            pip = [sys.executable, "-m", "pip", "install", "-q", "--upgrade", "--no-deps", "--only-binary=:all:"]
            subprocess.run([*pip, "--target", folder, *RELEASES[release]], check=True)
            major = release.split(".")[0]
            lean = ["-Wl,--no-as-needed", f"-L{libraries}", f"-l:libnvinfer_lean.so.{major}"]
            for name in ("nvinfer", "nvinfer_plugin", "nvonnxparser"):
                command = ["cc", "-shared", "-fPIC", "-x", "c", "-", *lean, "-o", libraries / f"lib{name}.so.{major}"]
                subprocess.run(command, input=MISSING_FUNCTIONS, text=True, check=True)
            (folder / "tensorrt.py").write_text(PACKAGE)
    first = {"PYTHONPATH": str(folder), "LD_LIBRARY_PATH": str(libraries)}  # the rest may hold PyCUDA or the driver
    return {name: os.pathsep.join(filter(None, [path, os.environ.get(name)])) for name, path in first.items()}
