"""A recorded run in the terms that the kernel explorer draws: grids, cells and accesses."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from trtkit.checking.accesses import MOST_DRAWN, MOST_IN_A_BLOCK, SMALLER
from trtkit.checking.trials import POISON
from trtkit.emulator.access_trace import AccessTrace, Observation, RecordedArray
from trtkit.emulator.findings import Actor, KernelFinding
from trtkit.emulator.native import Action, Problem
from trtkit.errors import InputError
from trtkit.kernel import Source
from trtkit.kernel.source import Line
from trtkit.plugin import ceil_div
from trtkit.plugin.cpu_runner import Work
from trtkit.result import as_list
from trtkit.tolerances import differences, in_digits

MOST_AT_ONCE = 20_000  # accesses; of a longer run, a scene has one block
UNKNOWN = "?"  # the value of a cell whose type is not a plain number
UNINITIALIZED = "uninit"  # a value that came from uninitialized memory
PLAIN_TYPES = {"float": "f4", "double": "f8", "int": "i4", "unsigned": "u4"}
WHO = ("launch", "block", "thread")  # columns of the trace
Block = tuple[int, int]  # the numbers of a launch and of a block in it
Expected = dict[int, list[str | None]]  # by buffer, the right value of each element that is wrong


@dataclass(frozen=True)
class Grid:
    """An array, laid out in rows.

    values: before the run, which only an input has.
    expected: for an output that was compared, the reference's value wherever the kernel's differs.
    """

    name: str
    role: Literal["input", "output", "shared"]
    shape: tuple[int, ...]
    size: int
    columns: int
    values: list[str]
    expected: list[str | None]


class CellAccess(NamedTuple):
    """One thread reads or writes one cell. `line` is 0 if it is not in the source itself."""

    launch: int
    block: int
    thread: int
    barriers: int  # how many the block had passed
    line: int
    grid: int
    cell: int
    stored: str | None  # None for a read


@dataclass(frozen=True)
class Scene:
    """All that the explorer shows.

    accesses: in the order in which the emulator ran them.
    only: the block in view, or None if `accesses` has the whole run. Of other blocks there are then
        just the stores that tell what a tensor holds, and the accesses of two racing threads.
    race: the places in `accesses` of two that race, or nothing.
    stopped: the numbers of the launch, block and thread whose fault ended the run, if one did.
    shuffles: whether the source may pass values between lanes, which no access shows.
    """

    lines: list[str]
    launches: list[dict[str, object]]
    grids: list[Grid]
    accesses: list[CellAccess]
    only: Block | None
    race: list[int]
    stopped: tuple[int, int, int] | None
    shuffles: bool


def require_drawable(cells: int) -> None:
    """Raise InputError if that is more cells than a page can show."""
    if cells > MOST_DRAWN:
        raise InputError(f"The explorer draws {MOST_DRAWN:,} elements, not {cells:,}. {SMALLER}")


def expected_values(work: Work, seen: Observation) -> Expected:
    """Run the reference, and compare each output that has its shape. Raises what that raises."""
    outputs = as_list(work.plugin.reference(*(x if x is None else x.copy() for x in work.inputs)))
    first = len(work.buffers) - len(work.written)
    expected: Expected = {}
    for number, (right, actual) in enumerate(zip(outputs, seen.arrays, strict=False), first):
        right = np.asarray(right)
        if right.shape == actual.shape:
            pairs = zip(_texts(right), differences(right, actual).ravel(), strict=True)
            expected[number] = [text if is_wrong else None for text, is_wrong in pairs]
    return expected


def scene_of(work: Work, seen: Observation, expected: Expected, in_view: Block | None) -> Scene:
    """Return the scene of a run. Raises InputError if it is too large to draw.

    in_view: the block that it must have. By default, that of the first race or fault, or block 0.
    """
    trace = seen.trace
    source = work.tactic.source
    types = [_element_type(work, array) for array in trace.arrays]
    grids = [_grid(work, *each, expected) for each in zip(trace.arrays, types, strict=True)]
    require_drawable(sum(grid.size for grid in grids))
    race = next((each for each in seen.findings if each.problem is Problem.RACE), None)
    racers = [_numbers(trace, race, actor) for actor in (race.other, race.actor)] if race else []
    fault = next((each for each in seen.findings if each.stops_the_launch), None)
    stopped = _numbers(trace, fault, fault.actor) if fault else None
    first = racers[0] if racers else stopped or (0, 0, 0)
    rows = trace.accesses
    only = None
    if _require_small_blocks(rows, types) > MOST_AT_ONCE:
        only = in_view or first[:2]
        rows = rows[_needed_for(trace, only, racers)]
    accesses = _accesses(trace, rows, types)
    return Scene(
        lines=source.text.rstrip().split("\n"),
        launches=[
            {"kernel": each.kernel, "grid": each.grid, "block": each.block}
            for each in trace.launches
        ],
        grids=grids,
        accesses=accesses,
        only=only,
        race=_racing(race, trace, grids, accesses) if race else [],
        stopped=stopped,
        shuffles=bool(re.search(r"shfl|reduce|ballot", source.code, re.IGNORECASE)),
    )


def _element_type(work: Work, array: RecordedArray) -> np.dtype:
    if array.tensor is not None:
        return work.buffers[array.tensor].array.dtype
    if array.kind:
        return np.dtype(f"{array.kind}{array.element_bytes}")
    if array.is_shared and array.element_bytes:
        return np.dtype(f"V{array.element_bytes}")
    return _declared_type(work.tactic.source, array.name)


def _declared_type(source: Source, name: str) -> np.dtype:
    """Return the type of an `extern __shared__` array, which the trace does not have."""
    found = re.search(rf"__shared__\s+(\w+)\s+{re.escape(name)}\b", source.code)
    return np.dtype(PLAIN_TYPES.get(found[1] if found else "", "V4"))


def _grid(work: Work, array: RecordedArray, dtype: np.dtype, expected: Expected) -> Grid:
    size = ceil_div(array.nbytes, dtype.itemsize)
    shape = (size // array.columns, array.columns) if array.columns else (size,)
    role: Literal["input", "output", "shared"] = "shared" if array.is_shared else "output"
    values = []
    right: list[str | None] = []
    if array.tensor is not None:
        buffer = work.buffers[array.tensor]
        shape = buffer.array.shape
        right = expected.get(array.tensor, [])
        if not buffer.writable:
            role = "input"
        if not buffer.is_uninitialized:
            values = _texts(buffer.array)
    in_one_row = 16 if size <= 256 else 32
    columns = shape[-1] if len(shape) > 1 and shape[-1] <= 70 else min(size, in_one_row)
    if size <= 256 and columns > 16 and columns % 16 == 0:
        columns = 16  # leaves room for the values
    return Grid(array.name, role, shape, size, columns, values, right)


def _require_small_blocks(rows: np.ndarray, types: list[np.dtype]) -> int:
    """Return how many cells the run accesses. Raises InputError if one block accesses too many."""
    itemsizes = np.array([dtype.itemsize for dtype in types], int)
    cells = np.maximum(1, rows["width"] // itemsizes[rows["array"]])
    _, blocks = np.unique(rows["launch"].astype(int) << 32 | rows["block"], return_inverse=True)
    if (most := int(np.bincount(blocks, cells).max(initial=0))) > MOST_IN_A_BLOCK:
        raise InputError(
            f"One block makes {most:,} accesses, and the explorer draws {MOST_IN_A_BLOCK:,}. "
            "Use a smaller input, or look for a loop that runs too long."
        )
    return int(cells.sum())


def _needed_for(
    trace: AccessTrace, block: Block, threads: list[tuple[int, int, int]]
) -> np.ndarray:
    """Return a mask of the accesses that a scene of one block has. See `Scene.only`."""
    rows = trace.accesses

    def made_by(numbers: tuple[int, ...]) -> np.ndarray:
        pairs = zip(WHO, numbers, strict=False)
        return np.all([rows[column] == number for column, number in pairs], axis=0)

    needed = made_by(block)
    tensors = [number for number, array in enumerate(trace.arrays) if not array.is_shared]
    stores = np.flatnonzero((rows["action"] != Action.READ) & np.isin(rows["array"], tensors))
    for end in (needed.argmax(), len(rows)):  # as the block begins, and after the run
        latest_first = stores[stores < end][::-1]
        places = [rows[column][latest_first] for column in ("array", "offset", "width")]
        _, last = np.unique(np.stack(places, axis=1), axis=0, return_index=True)
        needed[latest_first[last]] = True
    for thread in threads:
        needed |= made_by(thread)
    return needed


def _accesses(trace: AccessTrace, rows: np.ndarray, types: list[np.dtype]) -> list[CellAccess]:
    """Split rows of the trace into an access for each cell. An atomic is a read and a write."""
    accesses = []
    rows = rows[[*WHO, "phase", "site", "array", "offset", "width", "action", "stored"]]
    for *who, site, array, offset, width, action, stored in rows.tolist():
        dtype = types[array]
        cells = range(offset // dtype.itemsize, (offset + width - 1) // dtype.itemsize + 1)
        where = [*who, _line_number(trace.lines[who[0], site]), array]
        if action != Action.WRITE:
            accesses += [CellAccess._make([*where, cell, None]) for cell in cells]
        if action != Action.READ:
            values = [UNKNOWN] * len(cells)
            if width == len(cells) * dtype.itemsize <= len(stored):
                values = _stored_texts(np.frombuffer(stored[:width], dtype))
            accesses += [
                CellAccess._make([*where, *each]) for each in zip(cells, values, strict=True)
            ]
    return accesses


def _line_number(line: Line | None) -> int:
    return line.number if line and not line.in_header else 0


def _texts(values: np.ndarray) -> list[str]:
    if values.dtype.type is np.void:
        return [UNKNOWN] * values.size
    if values.dtype == np.bool_:
        values = values.view(np.uint8)
    return [in_digits(value) for value in values.ravel()]


def _stored_texts(values: np.ndarray) -> list[str]:
    """Format stored values. One that came from uninitialized memory is named as such."""
    poison = bytes([POISON[0]] * 4)  # a narrower value could be this by chance
    pairs = zip(values, _texts(values), strict=True)
    return [UNINITIALIZED if value.tobytes().startswith(poison) else text for value, text in pairs]


def _numbers(trace: AccessTrace, finding: KernelFinding, actor: Actor) -> tuple[int, int, int]:
    """Return the numbers of a thread's launch, of its block and of itself."""
    launch = finding.launch
    block = np.ravel_multi_index(actor.block, launch.grid, order="F")
    thread = np.ravel_multi_index(actor.thread, launch.block, order="F")
    return trace.launches.index(launch), int(block), int(thread)


def _racing(
    race: KernelFinding, trace: AccessTrace, grids: list[Grid], accesses: list[CellAccess]
) -> list[int]:
    """Find the two accesses that a finding speaks of."""

    def accesses_by(actor: Actor) -> list[int]:
        is_read = actor.action is Action.READ
        wanted = (*_numbers(trace, race, actor), _line_number(actor.line), is_read)
        return [
            number
            for number, each in enumerate(accesses)
            if (each.launch, each.block, each.thread, each.line, each.stored is None) == wanted
        ]

    element = race.element
    others = accesses_by(race.other)
    for second in accesses_by(race.actor):
        b = accesses[second]
        if element and b.cell == element.index and f"`{grids[b.grid].name}`" in element.array:
            for first in others:
                a = accesses[first]
                at_once = a.block != b.block or a.barriers == b.barriers
                if at_once and (a.grid, a.cell) == (b.grid, b.cell):
                    return [first, second]
    return []
