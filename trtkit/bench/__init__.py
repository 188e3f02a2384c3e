"""The benchmark. docs/performance.md has its method, its targets and the current figures."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import metadata

from trtkit.bench import explorer, kernels, network, startup
from trtkit.bench.report import Report, Row
from trtkit.engine import backends
from trtkit.errors import InputError
from trtkit.kernel.gpu.device import gpu, why_no_gpu


def run(
    cases: Sequence[str] | None = None,
    peers: Sequence[str] | None = None,
    progress: Callable[[str], None] = print,
) -> Report:
    """`cases` are names, or their beginnings. `peers` applies to the kernel cases."""
    if unknown := set(peers or ()) - set(kernels.PEERS):
        raise InputError(
            f"There is no peer {unknown.pop()!r}. Choose from {', '.join(kernels.PEERS)}."
        )
    jobs: list[tuple[str, str, Callable[[], Row]]] = [
        (name, dtype, partial(kernels.measure, name, dtype, peers or kernels.PEERS))
        for name, case in kernels.CASES.items()
        for dtype in case.dtypes
    ]
    jobs += [
        (name, "float32", partial(job, name))
        for name, job in (network.CASES | startup.CASES | explorer.CASES).items()
    ]
    names, chosen = list(dict.fromkeys(name for name, _, _ in jobs)), []
    for start in cases or [""]:
        matches = [start] if start in names else [name for name in names if name.startswith(start)]
        if not matches:
            raise InputError(f"No case starts with {start!r}. The cases are {', '.join(names)}.")
        chosen += matches
    jobs = [job for job in jobs if job[0] in chosen]

    rows = []
    for number, (name, dtype, job) in enumerate(jobs, start=1):
        progress(f"[{number}/{len(jobs)}] {name} {dtype}")
        rows.append(job())
    return Report("CPU" if why_no_gpu() else gpu().name, _versions(), rows)


def _versions() -> dict[str, str]:
    wanted = {"trtkit", "pycuda", "torch", "onnxruntime", backends.choose("auto")[0]}
    found = {(each.name or "").replace("_", "-"): each.version for each in metadata.distributions()}
    return {name: found[name] for name in sorted(wanted & found.keys())}
