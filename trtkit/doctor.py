"""What this machine has, which backend it will use, and how to get what is missing.

Each question is asked in a process of its own, so a library that crashes on import spoils only
one answer.
"""

import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import import_module

import numpy as np

from trtkit.errors import BackendError
from trtkit.kernel.compilers import INSTALL_COMPILER, find_compiler
from trtkit.kernel.gpu.device import INSTALL_GPU, find_nvcc
from trtkit.plugins import MaxPool
from trtkit.process import call_in_process
from trtkit.tables import table

SECONDS = 180
REINSTALL = "pip install --force-reinstall . in the trtkit folder"
DRIVER = "optional; with an NVIDIA card: sudo ubuntu-drivers install, or see nvidia.com/drivers"


@dataclass(frozen=True)
class Finding:
    """One part of the machine, and how to get it if it is missing."""

    name: str
    ok: bool
    detail: str
    fix: str | None


@dataclass(frozen=True, repr=False)
class Checkup:
    """What was found on this machine. The last finding is the backend's."""

    findings: tuple[Finding, ...]

    @property
    def passed(self) -> bool:
        """Whether some backend compiled a kernel and got the right answer."""
        return self.findings[-1].ok

    def __repr__(self) -> str:
        lines = []
        for each in self.findings:
            lines.append(f"{'ok' if each.ok else '--':3}{each.name:14}{each.detail}")
            lines += [f"{'':17}fix: {each.fix}"] if each.fix else []
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        rows = [
            (each.name, "yes" if each.ok else "no", each.detail, each.fix or "")
            for each in self.findings
        ]
        return table(rows, ("Part", "Found", "Detail", "To get it"))


def examine() -> Checkup:
    """Look at this machine, and give a Finding for each part. It shows as a table."""
    with ThreadPoolExecutor(4) as pool:
        return Checkup(tuple(pool.map(_ask, QUESTIONS)))


def _ask(name: str) -> Finding:
    try:
        ok, detail = call_in_process(_answer, name, seconds=SECONDS)
    except ProcessDied as error:
        ok, detail = False, f"crashed, with exit code {error.code}"
    except ProcessTimedOut:
        ok, detail = False, f"no answer in {SECONDS} s"
    return Finding(name, ok, detail, None if ok else QUESTIONS[name][1])


def _answer(name: str) -> tuple[bool, str]:
    try:
        return True, QUESTIONS[name][0]()
    except ModuleNotFoundError as error:
        return False, f"{error.name} is not installed"
    except Exception as error:
        return False, str(error) or type(error).__name__


def _output(*command: str) -> list[str]:
    return (
        subprocess.run(command, capture_output=True, text=True, check=True)
        .stdout.strip()
        .splitlines()
    )


def _card(column: str) -> str:
    try:
        return _output("nvidia-smi", f"--query-gpu={column}", "--format=csv,noheader")[0]
    except (OSError, subprocess.CalledProcessError):
        raise BackendError("none that nvidia-smi reports") from None


def _compiler() -> str:
    if compiler := find_compiler():
        return _output(compiler, "--version")[0]
    raise BackendError("not found")


def _pycuda() -> str:
    for module in ("pycuda.driver", "cuda.bindings.driver"):
        import_module(module)
    return import_module("pycuda").VERSION_TEXT


def _versions(*modules: str) -> str:
    return ", ".join(f"{name} {import_module(name).__version__}" for name in modules)


def _providers() -> str:
    providers = import_module("onnxruntime").get_available_providers()
    return f"{_versions('onnxruntime')}: {', '.join(name.removesuffix('ExecutionProvider') for name in providers)}"


def _npu() -> str:
    check = import_module("trtkit.quicktest").check_npu()
    if not check.passed:
        raise BackendError(check.summary)
    return check.summary


def _backend() -> str:
    """Build a real engine around a plugin, run it, and compare with NumPy."""
    from trtkit.engine import build, plugin_model

    pool, x = MaxPool(), np.random.default_rng(0).normal(size=(1, 2, 4, 6)).astype(np.float32)
    with build(plugin_model(pool, x)) as engine:
        if not np.array_equal(engine(x), pool.reference(x)):
            raise BackendError(f"a kernel gave the wrong answer on {engine.ran_on}")
    if engine.backend == "cpu" and not find_compiler():
        raise BackendError(f"cpu, but no kernel could be compiled: {engine.ran_on}")
    skipped = "".join(f" Not {name}: {reason}." for name, reason in engine.passed_over.items())
    return f"{engine.backend}: a compiled kernel gave the right answer on {engine.ran_on}.{skipped}"


QUESTIONS: dict[str, tuple[Callable[[], str], str]] = {
    "GPU": (lambda: _card("name,memory.total"), "optional: the whole course runs on the CPU"),
    "Driver": (lambda: _card("driver_version"), DRIVER),
    "nvcc": (
        lambda: _output(find_nvcc(), "--version")[-2],
        "for a GPU: conda install -c conda-forge cuda-nvcc",
    ),
    "C++ compiler": (_compiler, INSTALL_COMPILER),
    "PyCUDA": (_pycuda, f"for a GPU: {INSTALL_GPU}"),
    "TensorRT": (
        lambda: _versions("tensorrt"),
        'for a GPU: pip install ".[tensorrt]" in the trtkit folder',
    ),
    "TensorRT-RTX": (
        lambda: _versions("tensorrt_rtx"),
        'for a GPU, if not TensorRT: pip install ".[rtx]"',
    ),
    "Providers": (_providers, REINSTALL),
    "Ryzen AI NPU": (_npu, "optional: trtkit quicktest says more"),
    "Widgets": (
        lambda: _versions("jupyterlab", "ipywidgets", "anywidget", "matplotlib"),
        REINSTALL,
    ),
    "Backend": (
        _backend,
        "install a C++ compiler, and reinstall or uninstall any library that crashed above",
    ),
}
