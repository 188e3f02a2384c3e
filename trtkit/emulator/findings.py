"""What the runtime found, in the user's terms: threads, source lines, arrays and elements."""

import signal
from dataclasses import dataclass

from trtkit.emulator.native import Action, Problem, Space
from trtkit.kernel.launch import Launch
from trtkit.kernel.source import Line

VERBS = {Action.READ: "reads", Action.WRITE: "writes", Action.ATOMIC: "changes, with an atomic,"}
ONE_THREAD_EACH = "Give each element to one thread."
# For each rule of include/mma.h, how a thread broke it.
MATRIX_RULES = (
    "made a wmma call without all 32 lanes of its warp. None may have returned or be in another "
    "branch, and a block's size must be a multiple of 32.",
    "made a wmma call that differs from another lane's. A warp's 32 lanes must all make the same "
    "call, with the same pointer, leading dimension and layout.",
    "gave wmma a misaligned pointer. A tile's first element must lie at a multiple of 32 bytes.",
    "gave wmma a leading dimension that is no multiple of 16 bytes, which is 8 halves or 4 floats.",
)


@dataclass(frozen=True)
class Actor:
    """A thread in a finding, and what it was doing."""

    thread: tuple[int, ...]
    block: tuple[int, ...]
    warp: int
    action: Action
    line: Line | None

    def __str__(self) -> str:
        return f"thread {self.thread} of block {self.block}"

    @property
    def on_line(self) -> str:
        """Words such as " on line 8", or none if the line is unknown."""
        return f" on {self.line}" if self.line else ""


@dataclass(frozen=True)
class Element:
    """A place in a tensor or in shared memory. `space` is None for a tensor."""

    array: str  # in words
    space: Space | None
    index: int
    size: int  # of the array, in elements

    def __str__(self) -> str:
        if self.space is Space.DEVICE_VARIABLE:
            return self.array
        return f"element {self.index} of {self.array}"

    @property
    def is_shared(self) -> bool:
        """Whether it is in a block's shared memory."""
        return self.space in (Space.STATIC_SHARED, Space.DYNAMIC_SHARED)


@dataclass(frozen=True)
class KernelFinding:
    """One problem. As text, it says what happened and what to do, and quotes the lines."""

    problem: Problem
    launch: Launch
    actor: Actor
    other: Actor  # the second thread, for problems that have one
    element: Element | None
    detail: float  # a signal, an index, a mask, a size or a time

    @property
    def stops_the_launch(self) -> bool:
        """Whether the kernel went no further."""
        return self.problem < Problem.RACE

    @property
    def is_wild(self) -> bool:
        """Whether it is an access through a wild pointer, far from any array."""
        return self.problem is Problem.CRASH and self.detail in (signal.SIGSEGV, signal.SIGBUS)

    def __str__(self) -> str:
        lines = {each.line: None for each in (self.other, self.actor) if each.line}
        quoted = [line.quoted for line in sorted(lines, key=lambda line: line.number)]
        return "\n".join([f"In {self.launch.kernel}, {_explain(self)}", *quoted])


def _explain(finding: KernelFinding) -> str:
    actor = finding.actor
    other = finding.other
    element = finding.element
    who = f"{actor.line}, {actor}" if actor.line else str(actor)
    detail = int(finding.detail)
    match finding.problem:
        case Problem.CRASH if finding.is_wild:
            return (
                f"{who} touched memory far from any tensor, used a null or misaligned pointer, "
                "or overflowed its stack."
            )
        case Problem.CRASH:
            return f"{who} crashed: {signal.strsignal(detail)}."
        case Problem.TIMED_OUT:
            return (
                f"{who} was still running after {finding.detail:g} s. "
                "Look for a loop that never ends."
            )
        case Problem.OUT_OF_BOUNDS if element and element.space is Space.DYNAMIC_SHARED:
            return (
                f"{who} touched {element}, beyond its launch's shared={finding.launch.shared}. "
                "That counts bytes, not elements."
            )
        case Problem.OUT_OF_BOUNDS if element:
            return f"{who} touched {element}, out of bounds: it has {element.size} elements."
        case Problem.WROTE_INPUT:
            return f"{who} wrote to {element}, which is an input. Write only to outputs."
        case Problem.MISALIGNED:
            return (
                f"{who} used a misaligned pointer{f', to {element}' if element else ''}. "
                "A float4, for one, must lie at a multiple of 16 bytes."
            )
        case Problem.ARRAY_INDEX:
            return f"{who} used the index {detail}, outside a local or shared array."
        case Problem.DIVIDED_BY_ZERO:
            return f"{who} divided an integer by zero."
        case Problem.MISSING_RETURN:
            return f"{who} came to the end of a function that must return a value. Add `return`."
        case Problem.FAILED_ASSERT:
            return f"{who} failed an assert, or called __trap()."
        case Problem.MISSING_LANE:
            return (
                f"{who} waits for the lanes in the mask {detail:#010x}, but {other} waits "
                f"elsewhere{other.on_line}, or with another mask. Every lane in a mask must make "
                "the same call: move it out of the branch, or take the mask from __ballot_sync."
            )
        case Problem.NOT_IN_OWN_MASK:
            return (
                f"{who} is in a warp operation whose mask, {detail:#010x}, leaves out its own "
                "lane. Only the lanes in a mask may make the call."
            )
        case Problem.SPLIT_BARRIER:
            return (
                f"{who} waits at one barrier, and {other} at another{other.on_line}. A block's "
                "threads must all reach the same __syncthreads(): move it out of the branch."
            )
        case Problem.SKIPPED_BARRIER:
            return (
                f"{who} waits at a barrier that {other} went past. A block's threads must all "
                "reach the same __syncthreads(): move it out of the branch, or give every thread "
                "the same number of turns in the loop."
            )
        case Problem.TOO_MUCH_SHARED:
            return (
                f"the __shared__ arrays take {detail:,} bytes, and CUDA allows 49,152. For more, "
                "declare one `extern __shared__` and give its size to the launch as shared=..."
            )
        case Problem.OUT_OF_MEMORY:
            return "the system had no memory left for the block's threads. Raise `ulimit -v`."
        case Problem.MATRIX_MISUSE:
            return f"{who} {MATRIX_RULES[detail]}"
        case Problem.RACE:
            return (
                f"{other} {VERBS[other.action]} {element}{other.on_line}, and {actor} "
                f"{VERBS[actor.action]} it{actor.on_line}. That is a data race: "
                f"on a GPU either may come first. {_advice_on_race(finding)}"
            )
        case Problem.UNINITIALIZED_READ if element and element.is_shared:
            return (
                f"{who} read {element}, which no thread of the block had written. Shared memory "
                "starts uninitialized: write every element that is read, then call __syncthreads()."
            )
        case Problem.UNINITIALIZED_READ:
            return (
                f"{who} read {element} before it was written. Outputs and the workspace are "
                "uninitialized memory: they do not start at zero."
            )
        case Problem.INACTIVE_LANE:
            return (
                f"{who} shuffled from lane {detail}, which has returned, does not exist or is not "
                "in the mask, and so got an undefined value. Keep all the warp's lanes running, "
                "and give the spare ones a neutral value: 0 for a sum, -INFINITY for a maximum."
            )
        case Problem.LEFT_EARLY:
            return (
                f"{who} waits at a barrier that {other} returned before. Today's GPUs allow that, "
                "but a guard around the work is safer."
            )
        case Problem.SAME_VALUE:
            return (
                f"{other} and {actor} both use {element} in no fixed order. That is harmless only "
                "because the value stored is the one that was there."
            )
        case _:
            return (
                f"{who} cast a float to an unsigned type that cannot hold it. A GPU and a CPU "
                "give different results for that: clamp the value first."
            )


def _advice_on_race(finding: KernelFinding) -> str:
    actor = finding.actor
    other = finding.other
    if actor.action is other.action is Action.WRITE and actor.line == other.line:
        return ONE_THREAD_EACH
    if actor.block != other.block:
        return (
            "Blocks cannot wait for each other: give each element to one thread, use an atomic "
            "such as atomicAdd, or split the work into two launches."
        )
    barrier = "__syncthreads()"
    if actor.warp == other.warp:
        barrier += ", or __syncwarp() if only this warp is involved,"
    if actor.line == other.line:
        return (
            "Give each thread an element or a variable of its own, use an atomic such as "
            f"atomicAdd, or put {barrier} between the two accesses."
        )
    return f"Put {barrier} between the two, or give each thread an element of its own."
