"""Check a learner's answer. A wrong or missing answer never raises, so Run All goes on."""

import ast
import inspect
import re
import sysconfig
import textwrap
import traceback
from contextlib import suppress
from dataclasses import replace

import trtkit
from trtkit.checking.verdict import Verdict, not_yet
from trtkit.classroom.course_folder import keep
from trtkit.emulator.findings import ONE_THREAD_EACH
from trtkit.errors import InputError, TrtkitError
from trtkit.teach.exercises.kinds.budgets import BudgetTask
from trtkit.teach.exercises.kinds.given_plugin import GivenPluginTask
from trtkit.teach.exercises.tasks import TASKS

LIBRARIES = (*trtkit.__path__, *map(sysconfig.get_path, ["stdlib", "purelib", "platlib"]))
# What `check` says to the author of any plugin, and that has no bearing on an exercise.
FOR_AUTHORS = re.compile(
    r"\nNot tried, as the reference refuses them: .*"
    r"|(?<=Ordinary values are right\.) .*"
    r"| That is an error of .*"
    r"| If it is not meant for .*"
    r"| Check its fields and the order of its inputs\..*"
    r"|, or __syncwarp\(\) if only this warp is involved,"
)
ADVICE_ON_A_RACE = re.compile(r"(?<=either may come first\. ).*")


def exercise(name: str, answer: object) -> Verdict:
    """The verdict on an answer: the variable of a %%cuda cell, a function, a class or a file.

    In a course folder the verdict is also kept, for `progress()` to show.
    """
    if name not in TASKS:
        raise InputError(f"There is no exercise {name!r}. There are: {', '.join(TASKS)}.")
    verdict = _for_a_learner(name, _check(name, answer))
    keep(name, verdict)
    return verdict


def _for_a_learner(name: str, verdict: Verdict) -> Verdict:
    """Barriers and atomics are no advice where each thread works alone: they are taught later."""
    message = FOR_AUTHORS.sub("", verdict.message)
    if not isinstance(TASKS[name], BudgetTask | GivenPluginTask):
        message = ADVICE_ON_A_RACE.sub(ONE_THREAD_EACH, message)
    return replace(verdict, message=message)


def _check(name: str, answer: object) -> Verdict:
    try:
        return TASKS[name].check(name, answer)
    except NotImplementedError as error:
        if _has_code_below(error):
            text = "Delete the line `raise NotImplementedError`, or your code is never reached."
            return not_yet("code that never runs", text)
        text = f"Exercise {name}: replace the TODO above with your code, then run both cells."
        return Verdict("To do", text)
    except TrtkitError as error:
        return not_yet("the kit refused your answer", str(error))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = ([x for x in frames if not x.filename.startswith(LIBRARIES)] or frames)[-1]
        text = f"{error}\n  in {frame.name}: {frame.line}"
        return not_yet(f"your code raised {type(error).__name__}", text)


def _has_code_below(error: NotImplementedError) -> bool:
    """Whether the function that raised this is a stub with an answer written under its TODO."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    with suppress(OSError, SyntaxError):
        source = textwrap.dedent(inspect.getsource(frame.f_code))
        (function,) = ast.parse(source).body
        statements = function.body if isinstance(function, ast.FunctionDef) else []
        return any(isinstance(statement, ast.Raise) for statement in statements[:-1])
    return False
