"""The process in which guarded.py runs kernels. It needs only the standard library, so it starts quickly.

Each tensor sits between stretches of memory that may not be touched. Protection comes in whole pages, so
a run has the tensors either against the far fence or against the near one.
"""

import ctypes
import json
import mmap
import signal
import sys
from pathlib import Path
from typing import Any

FENCE = 2**30
RUNS = [
    (True, 0x55),
    (False, 0x55),
    (False, 0xAA),
]  # against the far fence?, the byte that fills outputs


class Fault(ctypes.Structure):
    """struct Fault in include/guard.h."""

    _fields_ = (
        ("signal", ctypes.c_uint64),
        ("address", ctypes.c_uint64),
        ("place", ctypes.c_uint * 6),
    )


class Work(ctypes.Structure):
    """struct Work in include/grid.h."""

    _fields_ = (
        ("dims", ctypes.c_uint * 6),
        ("first_block", ctypes.c_uint64),
        ("end_block", ctypes.c_uint64),
    )


def fenced(data: bytes, *, at_far_end: bool, writable: bool) -> int:
    libc, pages = ctypes.CDLL(None), -(-len(data) // mmap.PAGESIZE) * mmap.PAGESIZE
    libc.mmap.restype = ctypes.c_void_p
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANON
    start = (
        libc.mmap(None, ctypes.c_size_t(pages + 2 * FENCE), 0, flags, -1, ctypes.c_long(0)) + FENCE
    )
    inside = (ctypes.c_void_p(start), ctypes.c_size_t(pages))
    if libc.mprotect(*inside, mmap.PROT_READ | mmap.PROT_WRITE):
        raise SystemExit("no address space for guarded buffers: raise `ulimit -v`")
    address = start + (pages - len(data)) * at_far_end
    ctypes.memmove(address, data, len(data))
    if not writable:
        libc.mprotect(*inside, mmap.PROT_READ)
    return address


def run(job: dict[str, Any], seconds: int, at_far_end: bool, fill: int) -> dict[str, Any]:
    library = ctypes.CDLL(job["library"])
    inputs = [
        fenced(bytes.fromhex(data), at_far_end=at_far_end, writable=False) for data in job["inputs"]
    ]
    outputs = [
        fenced(bytes([fill]) * size, at_far_end=at_far_end, writable=True)
        for size in job["outputs"]
    ]
    addresses = inputs + outputs
    for number, launch in enumerate(job["launches"]):
        values: list[
            Any
        ] = [  # a value's bytes, or else which tensor a pointer is into, and how far
            ctypes.create_string_buffer(bytes.fromhex(each), 256)
            if isinstance(each, str)
            else ctypes.c_uint64(addresses[each[0]] + each[1])
            for each in launch["arguments"]
        ]
        pointers, fault = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values)), Fault()
        work = Work(tuple(launch["dims"]), 0, launch["blocks"])
        kernel = library[f"trtkit_run_{launch['kernel']}"]
        library.trtkit_guard(
            kernel, ctypes.byref(work), pointers, launch["shared"], seconds, ctypes.byref(fault)
        )
        if fault.signal:
            offsets = [fault.address - address for address in addresses]
            return {
                "signal": fault.signal,
                "launch": number,
                "place": list(fault.place),
                "offsets": offsets,
            }
    return {
        "outputs": [
            ctypes.string_at(*each).hex() for each in zip(outputs, job["outputs"], strict=True)
        ]
    }


def run_all(job: dict[str, Any], seconds: int) -> dict[str, Any]:
    finished = []
    for at_far_end, fill in RUNS:
        result = run(job, seconds, at_far_end, fill)
        # Against the far fence a tensor is not aligned as on a GPU, so the next run decides about a trap.
        if "signal" in result and not (
            at_far_end and result["signal"] in (signal.SIGILL, signal.SIGTRAP)
        ):
            return result
        finished.append(result.get("outputs"))
    return {"outputs": finished[-2:]}


if __name__ == "__main__":
    file, results = Path(sys.argv[1]), []
    for each in json.loads(file.read_text()):
        results.append(run_all(each, int(sys.argv[2])))
        if results[-1].get("signal") == signal.SIGALRM:
            break
    file.write_text(json.dumps(results))
