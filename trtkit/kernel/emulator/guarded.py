"""Run kernels that may be wrong: emulated, in another process, with fenced buffers and a time limit."""

import json
import math
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trtkit.errors import PluginError
from trtkit.kernel.emulator import guard_process
from trtkit.kernel.emulator.module import EmulatedModule
from trtkit.kernel.launch import Launch, Tensor

SPACING = 2**40  # until the other process places them, tensor n has the address (n + 1) * SPACING


def placeholders(arrays: Sequence[np.ndarray]) -> list[Tensor]:
    return [Tensor(array.shape, array.dtype, (n + 1) * SPACING) for n, array in enumerate(arrays)]


@dataclass(frozen=True)
class Job:
    module: EmulatedModule  # compiled with guarded=True
    inputs: Sequence[np.ndarray]
    outputs: Sequence[np.ndarray]  # only their shapes and types count
    launches: Sequence[
        tuple[Launch, list[Any]]
    ]  # with placeholders for [*inputs, *outputs] as arguments


@dataclass(frozen=True)
class Fault:
    text: str
    out_of_bounds: bool = False
    spare_thread: bool = False  # one of those that rounding up to whole blocks added


@dataclass(frozen=True)
class Outcome:
    fault: Fault | None = None
    outputs: Sequence[np.ndarray] = ()
    unwritten: Sequence[np.ndarray] = ()  # masks
    depends_on_old_output: bool = False


def run_guarded(jobs: Sequence[Job], seconds: int) -> list[Outcome]:
    """One outcome for each job, up to the first that runs out of time."""
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "jobs.json")
        file.write_text(json.dumps(list(map(_describe, jobs))))
        command = [sys.executable, "-I", guard_process.__file__, str(file), str(seconds)]
        try:
            done = subprocess.run(
                command,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                timeout=30 + 4 * seconds * len(jobs),
            )
        except subprocess.TimeoutExpired:
            return [Outcome(Fault("The kernel hung. Look for a loop that never ends."))]
        if done.returncode:
            said = done.stderr.decode(errors="replace")[-300:]
            return [
                Outcome(
                    Fault(
                        f"The kernel crashed its process. Look for wild pointers and huge arrays. {said}"
                    )
                )
            ]
        results = json.loads(file.read_text())
    return [
        Outcome(_fault(job, result, seconds))
        if "signal" in result
        else _outcome(job, result["outputs"])
        for job, result in zip(jobs, results, strict=False)
    ]


def _describe(job: Job) -> dict[str, Any]:
    launches = []
    for launch, arguments in job.launches:
        described: list[Any] = []
        for argument, value in zip(
            arguments, job.module.pack(launch.kernel, arguments), strict=True
        ):
            if not isinstance(argument, Tensor):
                described.append(value.tobytes().hex())
            elif 1 <= argument.address // SPACING <= len(job.inputs) + len(job.outputs):
                described.append(divmod(argument.address - SPACING, SPACING))
            else:
                raise PluginError(
                    f"{launch} passes a tensor that is neither an input nor an output."
                )
        grid = {
            "dims": launch.grid + launch.block,
            "blocks": launch.blocks,
            "shared": launch.shared,
        }
        launches.append({"kernel": launch.kernel, "arguments": described, **grid})
    inputs, outputs = [x.tobytes().hex() for x in job.inputs], [y.nbytes for y in job.outputs]
    return {
        "library": str(job.module.path),
        "inputs": inputs,
        "outputs": outputs,
        "launches": launches,
    }


def _outcome(job: Job, runs: list[list[str]]) -> Outcome:
    """The two runs began with different bytes in the outputs, which shows what the kernel left alone."""
    outputs, unwritten, depends = [], [], False
    for like, *hexes in zip(job.outputs, *runs, strict=True):
        first, second = (
            np.frombuffer(bytes.fromhex(each), np.uint8).reshape(*like.shape, like.itemsize)
            for each in hexes
        )
        outputs.append(first.view(like.dtype).reshape(like.shape))
        unwritten.append(
            (first == guard_process.RUNS[-2][1]).all(-1)
            & (second == guard_process.RUNS[-1][1]).all(-1)
        )
        depends |= bool(((first != second).any(-1) & ~unwritten[-1]).any())
    return Outcome(None, outputs, unwritten, depends)


def _fault(job: Job, result: dict[str, Any], seconds: int) -> Fault:
    launch, arguments = job.launches[result["launch"]]
    block, thread = tuple(result["place"][:3]), tuple(result["place"][3:])
    who = f"In {launch.kernel}, thread {thread} of block {block}"
    trap = f"{who} indexed past the end of a local or shared array, or used a misaligned pointer."
    others = {
        signal.SIGALRM: f"{who} was still running after {seconds} s. Look for a loop that never ends.",
        signal.SIGFPE: f"{who} divided an integer by zero.",
        signal.SIGABRT: f"{who} failed an assert.",
        signal.SIGILL: trap,
        signal.SIGTRAP: trap,
        signal.SIGUSR1: f"{launch.kernel} wrote more dynamic shared memory than its launch's shared={launch.shared}.",
    }
    if result["signal"] in others:
        return Fault(others[result["signal"]])

    arrays = [*job.inputs, *job.outputs]
    number, offset = min(enumerate(result["offsets"]), key=lambda each: abs(each[1]))
    if abs(offset) > guard_process.FENCE:
        return Fault(
            f"{who} touched memory far from any tensor, or overflowed its stack.",
            out_of_bounds=True,
        )
    declared = zip(arguments, job.module.parameters[launch.kernel], strict=True)
    names = [
        p.declaration
        for a, p in declared
        if isinstance(a, Tensor) and a.address // SPACING == number + 1
    ]
    name = f"`{names[0].replace('*', ' ').split()[-1]}`" if names else f"tensor {number}"
    index, size = offset // arrays[number].itemsize, arrays[number].size
    if 0 <= index < size:
        return Fault(
            f"{who} wrote to element {index} of {name}, which is an input. Write only to outputs."
        )
    place = [b * width + t for b, width, t in zip(block, launch.block, thread, strict=True)]
    needed = launch.threads or (job.outputs[0].size, math.inf, math.inf)
    spare = any(at >= limit for at, limit in zip(place, needed, strict=True))
    return Fault(
        f"{who} touched element {index} of {name}, out of bounds: it has {size} elements.",
        True,
        spare,
    )
