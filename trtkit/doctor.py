"""What this machine has, which backend it will use, and how to get what is missing.

Each question is asked in a process of its own, so a library that crashes on import spoils only
one answer.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import import_module

import numpy as np

from trtkit.errors import BackendError, ProcessDied, ProcessTimedOut
from trtkit.install.extras import choose, find_card
from trtkit.kernel.compilers import INSTALL_COMPILER, find_compiler
from trtkit.kernel.device import INSTALL_GPU, find_nvcc
from trtkit.kernel.gpu import compatibility
from trtkit.plugins import MaxPool
from trtkit.process import call_in_process, run_program
from trtkit.released import old_names
from trtkit.tables import table

__getattr__ = old_names(__name__)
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
    """Look at this machine, and return a Finding for each part. It shows as a table."""
    with ThreadPoolExecutor(4) as pool:
        return Checkup(tuple(pool.map(_ask, QUESTIONS)))


def _ask(name: str) -> Finding:
    try:
        ok, detail = call_in_process(_answer, name, seconds=SECONDS)
    except ProcessDied as error:
        ok = False
        detail = f"crashed, with exit code {error.code}"
    except ProcessTimedOut:
        ok = False
        detail = f"no answer in {SECONDS} s"
    return Finding(name, ok, detail, None if ok else QUESTIONS[name][1]())


def _answer(name: str) -> tuple[bool, str]:
    try:
        return True, QUESTIONS[name][0]()
    except ModuleNotFoundError as error:
        return False, f"{error.name} is not installed"
    except Exception as error:
        return False, str(error) or type(error).__name__


def _output(*command: str) -> list[str]:
    done = run_program(command)
    if done.returncode:
        raise BackendError(f"{command[0]} fails: {(done.stderr or done.stdout).strip():.200}")
    return done.stdout.strip().splitlines()


def _card() -> compatibility.Card:
    if card := find_card():
        return card
    raise BackendError("none that nvidia-smi reports")


def _reported(columns: str) -> str:
    return _output("nvidia-smi", f"--query-gpu={columns}", "--format=csv,noheader")[0]


def _refuse(reason: str | None) -> None:
    if reason:
        raise BackendError(reason)


def _gpu() -> str:
    _refuse(compatibility.why_card_is_too_old(_card()))
    return _reported("name,memory.total")


def _driver() -> str:
    card = _card()
    _refuse(compatibility.why_tensorrt_needs_newer_driver(card))
    return f"{_reported('driver_version')}: use the packages for CUDA {choose(card).cuda}"


def _nvcc() -> str:
    nvcc = find_nvcc()
    if card := find_card():
        _refuse(compatibility.why_nvcc_is_unfit(card, nvcc))
    return _output(nvcc, "--version")[-2]


def _to_get_nvcc() -> str:
    card = find_card()
    if card and choose(card).cuda == 12:
        return "conda install -c conda-forge cuda-nvcc cuda-version=12.9, or see environment.yml"
    return f"for a GPU: {INSTALL_GPU}, which takes it from NVIDIA's wheels"


def _to_get(extra: str) -> str:
    cuda = choose(find_card()).cuda
    return f'pip install ".[{extra}-cu{cuda}]" in the trtkit folder'


def _to_get_tensorrt() -> str:
    card = find_card()
    old_driver = card and compatibility.why_tensorrt_needs_newer_driver(card)
    return old_driver or f"for a GPU: {_to_get('tensorrt')}"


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
    names = ", ".join(name.removesuffix("ExecutionProvider") for name in providers)
    return f"{_versions('onnxruntime')}: {names}"


def _npu() -> str:
    check = import_module("trtkit.quicktest").check_npu()
    if not check.passed:
        raise BackendError(check.summary)
    return check.summary


def _backend() -> str:
    """Build a real engine around a plugin, run it, and compare with NumPy."""
    from trtkit.engine import build, plugin_model

    pool = MaxPool()
    x = np.random.default_rng(0).normal(size=(1, 2, 4, 6)).astype(np.float32)
    with build(plugin_model(pool, x)) as engine:
        if not np.array_equal(engine(x), pool.reference(x)):
            raise BackendError(f"a kernel gave the wrong answer on {engine.ran_on}")
    if engine.backend == "cpu" and not find_compiler():
        raise BackendError(f"cpu, but no kernel could be compiled: {engine.ran_on}")
    skipped = "".join(f" Not {name}: {reason}." for name, reason in engine.passed_over.items())
    return f"{engine.backend}: a compiled kernel gave the right answer on {engine.ran_on}.{skipped}"


# For each part: how to ask about it, and how to get it.
QUESTIONS: dict[str, tuple[Callable[[], str], Callable[[], str]]] = {
    "GPU": (_gpu, lambda: "optional: the whole course runs on the CPU"),
    "Driver": (_driver, lambda: DRIVER),
    "nvcc": (_nvcc, _to_get_nvcc),
    "C++ compiler": (_compiler, lambda: INSTALL_COMPILER),
    "PyCUDA": (_pycuda, lambda: f"for a GPU: {INSTALL_GPU}"),
    "TensorRT": (lambda: _versions("tensorrt"), _to_get_tensorrt),
    "TensorRT-RTX": (
        lambda: _versions("tensorrt_rtx"),
        lambda: f"it builds with no GPU too: {_to_get('rtx')}",
    ),
    "Providers": (_providers, lambda: REINSTALL),
    "Ryzen AI NPU": (_npu, lambda: "optional: trtkit quicktest says more"),
    "Widgets": (
        lambda: _versions("jupyterlab", "ipywidgets", "anywidget", "matplotlib"),
        lambda: REINSTALL,
    ),
    "Backend": (
        _backend,
        lambda: "install a C++ compiler, and reinstall or uninstall any library that crashed above",
    ),
}
