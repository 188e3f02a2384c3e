"""What the emulator has and lacks: its headers, and the features that it refuses by name."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from trtkit.errors import CompileError
from trtkit.kernel.declarations import Declaration
from trtkit.kernel.outline import Outline, outline_of
from trtkit.kernel.preprocessor import Expanded, expand
from trtkit.kernel.source import Source

ARCHITECTURE = 800  # the value of __CUDA_ARCH__: the first with bfloat16 and warp reductions
OLDER_ARCHITECTURES = (750, 600, None)

# The emulator's header for each library header that a source may include.
HEADERS = {
    r"cuda_bf16\.h(pp)?": "cuda_bf16.h",
    r"math_constants\.h": "math_constants.h",
    r"cooperative_groups(\.h|/.*)": "cooperative_groups.h",
    r"mma\.h": "mma.h",
    r"cub/.*": "cub.h",
    r"cuda/.*": "libcudacxx.h",
}
STANDARD_HEADERS = re.compile(
    r"[a-z_]+|(assert|ctype|float|inttypes|limits|math|string|time|sys/types)\.h"
    r"|std(arg|bool|def|int|io|lib)\.h"
)
TOOLKIT_HEADERS = re.compile(r"(cu|nv|device_|driver_|vector_|math_|sm_|thrust/|crt/).*")

_SUPPORTED_CUB = "BlockReduce|WarpReduce|Sum|Max|Min|ArgMax|ArgMin|KeyValuePair|BLOCK_REDUCE_\\w+"
_LACKING_LIBCU = "barrier|atomic|atomic_ref|complex|tuple|memcpy_async"
_FRAGMENT = r"\bfragment\s*<\s*[\w:]*(?:matrix_a|matrix_b|accumulator)\s*,\s*"
_LACKING_ELEMENT = r"(?:[^,<>]+,){3}[\w ]*(?:bfloat16|char|int|int8_t|int32_t|double)\b"
LACKING = {
    "inline assembly": r"\b(?:asm|__asm|__asm__)\b",
    "wmma shapes other than 16x16x16": rf"{_FRAGMENT}(?!16\W+16\W+16\b)\d+,\s*\d+,\s*\d+",
    "wmma types other than __half, and float to accumulate": rf"{_FRAGMENT}{_LACKING_ELEMENT}"
    r"|\bwmma::(?:precision|experimental|bmma_sync|__float_to_tf32)\b",
    "CUTLASS": r"\b(?:cutlass|cute)::\w+",
    "textures or surfaces": r"\b(?:tex|surf)(?:[123]D|Cubemap)\w*(?=\s*[<(])"
    r"|\bcuda(?:Texture|Surface)Object_t",
    "floats of 8 bits or fewer": r"\b__nv_fp[468]\w*",
    "CUB beyond its block and warp reductions": rf"\bcub::(?!(?:{_SUPPORTED_CUB})\b)\w+",
    "Thrust": r"\bthrust::\w+",
    "libcu++ beyond what mirrors the standard library": r"\bcuda::(?!std|maximum|minimum)\w+"
    rf"|\bcuda::std::(?:{_LACKING_LIBCU})\b",
    "cuRAND": r"\bcurand(?:State\w*|_\w+)",
    "asynchronous copies": r"\b__pipeline_\w+|\bmemcpy_async\b",
    "tiles of more than 32 threads": r"\bblock_tile_memory\b",
    "clusters": r"\bthis_cluster\b|\b__cluster_dims__",
    "barriers across the grid": r"\bgrid\.sync\b|\bsync\(grid\)|\bthis_grid\(\)\.sync\b",
    "launches from a kernel": r"<<<|\bcudaGraph\w+",
    "calls to CUDA's runtime from a kernel": r"\bcuda(?:Malloc|Free|Mem(?:cpy|set)Async)(?=\s*\()",
}
_HOST_ONLY = re.compile(r"(?<![\w.>])(?:rand\s*\(\s*\)|srand\s*\(|exit\s*\(|std::cout\b)")
_UNCALLED = re.compile(r"(?<![\w:])(__syncthreads|__syncwarp|__threadfence)\s*;")


@dataclass(frozen=True, eq=False)
class Support:
    """The part of a source that the emulator can run."""

    outline: Outline
    left_out: list[Declaration]
    refusals: dict[str, str]  # for each kernel that cannot run, why not
    architecture: int | None

    @property
    def remarks(self) -> list[str]:
        """A sentence for each way in which this source may run otherwise on a new GPU."""
        expanded = self.outline.expanded
        name = expanded.source.name
        remarks = []
        if self.architecture != ARCHITECTURE:
            value = f"is {self.architecture}" if self.architecture else "is not defined"
            remarks.append(f"The CPU runs the code that {name} has for when __CUDA_ARCH__ {value}.")
        if "mma.h" in expanded.libraries and re.search(r"(?:\.|->)x\s*\[", expanded.text):
            remarks.append(
                "CUDA does not say which element a fragment's x[i] is, so the CPU shuffles them. "
                "Treat them all alike, or store the fragment and read the memory."
            )
        return remarks


def support_for(source: Source) -> Support:
    """Sort a source's kernels into those that can run and those that cannot.

    Assembly often has a plain alternative for older GPUs. If so, the emulator takes that.
    """
    newest = _support(outline_of(expand(source, ARCHITECTURE)), ARCHITECTURE)
    if not newest.refusals:
        return newest
    own_lines = set(newest.outline.expanded.text.split("\n"))
    for architecture in OLDER_ARCHITECTURES:
        try:
            older = _support(outline_of(expand(source, architecture)), architecture)
        except CompileError:
            break
        has_alternative = not own_lines.issuperset(older.outline.expanded.text.split("\n"))
        if has_alternative and not older.refusals:
            return older
    return newest


def headers_for(libraries: Iterable[str]) -> tuple[list[str], list[str], list[str]]:
    """Sort included names into the emulator's headers, standard ones, and unknown ones."""
    own = []
    standard = []
    unknown = []
    for name in libraries:
        matches = [header for pattern, header in HEADERS.items() if re.fullmatch(pattern, name)]
        own += matches
        if not matches and STANDARD_HEADERS.fullmatch(name):
            standard.append(name)
        elif not matches and not TOOLKIT_HEADERS.fullmatch(name):
            unknown.append(name)
    return own, standard, unknown


@cache
def _support(outline: Outline, architecture: int | None) -> Support:
    _refuse_host_calls(outline)
    _refuse_uncalled_barriers(outline.expanded)
    reasons = {each: reason for each in outline.needed if (reason := _lacks(outline, each))}
    pending = list(reasons)
    while pending:  # whatever uses something that cannot run cannot run either
        used = pending.pop(0)
        users = [each for each in outline.needed if each.mentions(used) and each not in reasons]
        reasons.update(dict.fromkeys(users, reasons[used]))
        pending += users
    kernels = outline.kernels.items()
    refusals = {name: reasons[k.declaration] for name, k in kernels if k.declaration in reasons}
    left_out = list(reasons)
    if outline.host_functions or refusals:
        left_out += outline.unneeded
    # A launch says which instance of a template it needs, so the source's own list is of no use.
    left_out += [each for each in outline.needed if each.is_instantiation]
    return Support(outline, left_out, refusals, architecture)


def _lacks(outline: Outline, declaration: Declaration) -> str | None:
    for feature, pattern in LACKING.items():
        if found := re.search(pattern, declaration.code):
            line = outline.expanded.line_at(declaration.start + found.start())
            return (
                f"{line.file}, line {line.number}: `{found[0]}` cannot run on the CPU, because "
                f"the emulator has no {feature}. Run it on a GPU, or write the kernel without it."
            )
    return None


def _refuse_host_calls(outline: Outline) -> None:
    """The host's compiler would accept these, as nvcc does not."""
    own = {name for each in outline.needed for name in each.names}
    for each in outline.needed:
        found = _HOST_ONLY.search(each.code)
        only_on_device = each.function and each.on_device and "__host__" not in each.words
        if found and only_on_device and found[0].partition("(")[0].strip() not in own:
            line = outline.expanded.line_at(each.start + found.start())
            raise CompileError(
                f"{line.file}, line {line.number}: `{found[0]}` is for the host, and a kernel "
                f"cannot use it. Pass values in as arguments, and print with printf.\n{line.quoted}"
            )


def _refuse_uncalled_barriers(expanded: Expanded) -> None:
    """nvcc accepts a barrier's bare name, which does nothing."""
    if found := _UNCALLED.search(expanded.text):
        line = expanded.line_at(found.start())
        raise CompileError(
            f"{line.file}, line {line.number}: without its brackets, `{found[1]}` is never called. "
            f"Write `{found[1]}();`.\n{line.quoted}"
        )
