"""The facts of a failed trial: what went wrong, in which element, thread and line."""

import re
from dataclasses import replace

import numpy as np

from trtkit import kernel
from trtkit.checking.cases import Case
from trtkit.checking.repairs import Repair
from trtkit.checking.trials import READS_UNINITIALIZED, Trial
from trtkit.checking.verdict import Verdict, not_yet
from trtkit.checking.wrong_places import places, writers
from trtkit.emulator.access_trace import AccessTrace
from trtkit.emulator.findings import KernelFinding
from trtkit.emulator.native import Problem
from trtkit.errors import CompileError
from trtkit.kernel import Source
from trtkit.tolerances import in_digits

UNWRITTEN = "outputs never written"
UNFINISHED = "the kernel did not finish"
WRONG_VALUES = "wrong values"
RACE = "a race between threads"
ABSENT_LANE = "a warp operation with an absent lane"
PARTIAL_BARRIER = "a barrier that only some threads reach"
MISTAKES = {
    Problem.MISSING_RETURN: "a missing return",
    Problem.MISSING_LANE: ABSENT_LANE,
    Problem.NOT_IN_OWN_MASK: ABSENT_LANE,
    Problem.SPLIT_BARRIER: PARTIAL_BARRIER,
    Problem.SKIPPED_BARRIER: PARTIAL_BARRIER,
    Problem.TOO_MUCH_SHARED: "too much shared memory",
    Problem.MATRIX_MISUSE: "a wmma call that CUDA does not allow",
}
FLOOR_DIVISION = re.compile(r"(?m)(?<=[\w)\]])( ?)//(?= ?[\d(]| ?\w.*[;,){]\s*$)")
NEVER_SET = b"\xfe" * 4  # by g++'s -ftrivial-auto-var-init=pattern
GUARD_THE_ACCESS = (
    "Either that index is wrong, or it needs a guard. If so, guard the access, not the thread: "
    "all of a block's threads must reach __syncthreads()."
)


def diagnose(
    trial: Trial, trace: AccessTrace | None = None, cause: Repair | None = None
) -> Verdict:
    """Return the verdict for a trial that failed.

    trace: that of the same run, if there is one.
    cause: the repair that puts it right, if there is one. No other cause is named.
    """
    verdict = _stopped(trial) if trial.runs[-1].stopped else _finished(trial, trace)
    case = trial.case
    if cause:
        return not_yet(cause.mistake, f"{cause.advice}\n{verdict.message}", verdict.arrays)
    if case.challenge:
        return with_advice(verdict, case, case.challenge.mistake)
    if verdict.mistake == WRONG_VALUES and not case.values.is_ordinary:
        text = f"{verdict.message}\nOrdinary values are right. {case.values.advice}"
        return not_yet(f"wrong for {case.values.name}", text, verdict.arrays)
    return verdict


def with_advice(verdict: Verdict, case: Case, mistake: str | None = None) -> Verdict:
    """Add to a verdict what sets its case apart from those that passed."""
    if not case.challenge:
        return verdict
    message = f"{verdict.message}\n{case.challenge.advice}"
    return replace(verdict, mistake=mistake or verdict.mistake, message=message)


def numpy_indexing(source: Source, verdict: Verdict) -> Verdict:
    """A failed verdict, reworded if the source has `x[row, column]`."""
    found = re.search(r"\b(?!auto\b)\w+\[[^\[\]()<]*,[^\[\]()]*\]", source.code)
    if not found:
        return verdict
    fix = "C++ ignores all before the comma. Use one index, such as row * width + column."
    message = f"`{found[0]}`: {fix}\n{verdict.message}"
    return replace(verdict, mistake="NumPy indexing in C++", message=message)


def unsure_cast(trial: Trial) -> Verdict:
    """The verdict for results that are right here, after a cast that a GPU does in another way."""
    finding = trial.finding(Problem.UNSIGNED_OVERFLOW)
    return not_yet("a cast that overflows", f"{finding}\nThis was with {trial.case}.")


def does_not_compile(source: Source, dtype: np.dtype, error: CompileError) -> Verdict:
    """The verdict for a compile error. It blames Python's // only if / in its place compiles."""
    lines = [line for line in source.text.split("\n") if FLOOR_DIVISION.search(line)]
    if lines and _compiles(replace(source, text=FLOOR_DIVISION.sub(r"\1/", source.text)), dtype):
        fix = "In C++, // starts a comment. Dividing ints with / already rounds."
        return not_yet("Python's // in C++", f"`{lines[0].strip()}`: {fix}")
    return numpy_indexing(source, not_yet("the kernel does not compile", str(error)))


def _compiles(source: Source, dtype: np.dtype) -> bool:
    try:
        kernel.require_compiles(source, dtype)
    except CompileError:
        return False
    return True


def _stopped(trial: Trial) -> Verdict:
    finding = trial.finding(min(trial.problems))
    lines = [str(finding), f"This was with {trial.case}."]
    in_tensor = finding.problem is Problem.OUT_OF_BOUNDS and not _is_in_shared(finding)
    if in_tensor and "__syncthreads" in trial.work.tactic.source.code:
        lines.append(GUARD_THE_ACCESS)
    elif in_tensor:
        lines.append(f"The launch was {finding.launch}.")
    earlier = sorted(trial.problems & {Problem.RACE, *READS_UNINITIALIZED})
    if earlier and finding.problem not in (*MISTAKES, Problem.WROTE_INPUT):
        lines.append(f"This came first: {trial.finding(earlier[0])}")
    if in_tensor or finding.is_wild:
        return not_yet("an index out of bounds", "\n".join(lines))
    return not_yet(MISTAKES.get(finding.problem, UNFINISHED), "\n".join(lines))


def _finished(trial: Trial, trace: AccessTrace | None) -> Verdict:
    verdicts = [_unwritten(trial), _race(trial), _uninitialized(trial), _wrong_count(trial)]
    if trial.problems & READS_UNINITIALIZED:  # poison that was copied only looks unwritten
        verdicts.append(verdicts.pop(0))
    found = [each for each in verdicts if each is not None]
    return found[0] if found else _wrong_values(trial, trace)


def _is_in_shared(finding: KernelFinding) -> bool:
    return finding.element is not None and finding.element.is_shared


def _last_launch(trial: Trial) -> list[str]:
    return [f"The launch was {launch}." for launch in trial.runs[0].launches[-1:]]


def _unwritten(trial: Trial) -> Verdict | None:
    if trial.has_wrong_count:
        return None
    for position, expected in enumerate(trial.case.answer.outputs):
        unwritten = trial.unwritten(position)
        if unwritten.any():
            lines = [
                f"With {trial.case}, {unwritten.sum()} of {unwritten.size} outputs were never "
                f"written{places(unwritten)}. The first is {np.argwhere(unwritten)[0].tolist()}.",
                *_last_launch(trial),
            ]
            if Problem.RACE in trial.problems:
                lines.append(str(trial.finding(Problem.RACE)))
            actual = np.where(unwritten, np.nan, trial.output(position).astype(np.float64))
            return not_yet(UNWRITTEN, "\n".join(lines), (expected, actual))
    return None


def _race(trial: Trial) -> Verdict | None:
    if Problem.RACE not in trial.problems:
        return None
    return not_yet(RACE, f"{trial.finding(Problem.RACE)}\nThis was with {trial.case}.")


def _uninitialized(trial: Trial) -> Verdict | None:
    if not trial.depends_on_poison:
        return None
    if Problem.INACTIVE_LANE in trial.problems:
        finding = trial.finding(Problem.INACTIVE_LANE)
        mistake = ABSENT_LANE
    elif Problem.UNINITIALIZED_READ in trial.problems:
        finding = trial.finding(Problem.UNINITIALIZED_READ)
        memory = "shared memory" if _is_in_shared(finding) else "an output"
        mistake = f"{memory} read before it is written"
    else:
        return None
    return not_yet(mistake, f"{finding}\nThis was with {trial.case}.")


def _wrong_count(trial: Trial) -> Verdict | None:
    if not trial.has_wrong_count:
        return None
    plugin = trial.case.plugin
    if trial.runs[0].looks_unwritten(plugin.num_outputs).all():
        return not_yet("a wrong count", f"With {trial.case}, the count was never written.")
    count = next(count for count in trial.counts if count != trial.expected_count)
    text = f"With {trial.case}, the count is {count} and should be {trial.expected_count}."
    return not_yet("a wrong count", text)


def _wrong_values(trial: Trial, trace: AccessTrace | None) -> Verdict:
    assert trial.first_wrong
    position, run = trial.first_wrong
    case = trial.case
    actual = trial.output(position, run)
    expected = case.answer.outputs[position]
    wrong = case.answer.wrong_elements(position, actual)
    at = tuple(np.argwhere(wrong)[0].tolist())
    which = "output" if case.plugin.num_outputs == 1 else f"output {position + 1} at"
    text = f"With {case}, {which} {list(at)} is {in_digits(actual[at])} and should be "
    text += f"{in_digits(expected[at])}."
    if actual[at].tobytes() == NEVER_SET:
        text += " That is what the emulator puts in a variable or a fragment that was never set."
    elif case.shapes == [actual.shape]:
        text += f" The input there is {in_digits(case.first[at])}."
    if limit := case.answer.error_and_limit(position, actual, at):
        text += f" That is {limit}."
    lines = [text, f"Wrong: {wrong.sum()} of {wrong.size} outputs{places(wrong)}."]
    if trace:
        tensor = len(trial.work.buffers) - len(trial.work.written) + position
        lines += writers(trace, tensor, wrong, actual.itemsize)
    lines += _last_launch(trial)
    if Problem.UNSIGNED_OVERFLOW in trial.problems:
        lines.append(str(trial.finding(Problem.UNSIGNED_OVERFLOW)))
    return not_yet(WRONG_VALUES, "\n".join(lines), (expected, actual))
