"""The benchmark. docs/performance.md has its method, its targets and the current figures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import metadata

from trtkit.bench import calls, emulator, explorer, kernels, network, operators, startup
from trtkit.bench.report import Benchmark, Row
from trtkit.engine import backends
from trtkit.errors import BackendError, InputError
from trtkit.kernel.device import gpu, why_no_gpu


@dataclass(frozen=True)
class _Run:
    case: str
    dtype: str
    measure: Callable[[], Row]


def run(
    cases: Sequence[str] | None = None,
    peers: Sequence[str] | None = None,
    progress: Callable[[str], None] = print,
) -> Benchmark:
    """Time each case against its peers, on the GPU if there is one.

    cases: names, or their beginnings. By default, all.
    peers: which rivals the kernel cases get. By default, all.
    progress: gets a line as each case starts.
    """
    if unknown := set(peers or ()) - set(kernels.PEERS):
        known = ", ".join(kernels.PEERS)
        raise InputError(f"There is no peer {unknown.pop()!r}. Choose from {known}.")
    runs = _chosen(_all_runs(peers or kernels.PEERS), cases or [""])
    rows = []
    skipped = {}
    for number, each in enumerate(runs, start=1):
        progress(f"[{number}/{len(runs)}] {each.case} {each.dtype}")
        try:
            rows.append(each.measure())
        except BackendError as error:
            skipped[each.case] = str(error)
    return Benchmark("CPU" if why_no_gpu() else gpu().name, _versions(), rows, skipped)


def _all_runs(peers: Sequence[str]) -> list[_Run]:
    runs = [
        _Run(name, dtype, partial(kernels.measure, name, dtype, peers))
        for name, workload in kernels.CASES.items()
        for dtype in workload.dtypes
    ]
    for name, (dtype, _) in operators.CASES.items():
        runs.append(_Run(name, dtype, partial(operators.measure, name, peers)))
    for module in (network, calls, startup, explorer, emulator):
        runs += [_Run(name, "float32", partial(job, name)) for name, job in module.CASES.items()]
    return runs


def _chosen(runs: list[_Run], starts: Sequence[str]) -> list[_Run]:
    names = list(dict.fromkeys(each.case for each in runs))
    chosen = []
    for start in starts:
        matches = [start] if start in names else [n for n in names if n.startswith(start)]
        if not matches:
            raise InputError(f"No case starts with {start!r}. The cases are {', '.join(names)}.")
        chosen += matches
    return [each for each in runs if each.case in chosen]


def _versions() -> dict[str, str]:
    wanted = {"trtkit", "pycuda", "torch", "onnxruntime", backends.choose("auto")[0]}
    found = {(each.name or "").replace("_", "-"): each.version for each in metadata.distributions()}
    return {name: found[name] for name in sorted(wanted & found.keys())}
