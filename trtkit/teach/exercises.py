"""Mark a learner's answer. A wrong or missing answer never raises, so Run All goes on."""

import copy
import traceback
from contextlib import suppress
from typing import Any

import numpy as np

from trtkit.checking import diagnosis
from trtkit.checking.check import check
from trtkit.checking.comparing import close
from trtkit.checking.python_parts import wrong_shape
from trtkit.checking.verdict import Verdict, not_yet
from trtkit.errors import InputError, TrtkitError
from trtkit.kernel import Source
from trtkit.plugin import Plugin
from trtkit.teach.tasks import TASKS, FunctionTask, KernelTask, PluginTask


def exercise(name: str, answer: Any) -> Verdict:
    """`answer` is the variable of a %%cuda cell, a function or a Plugin class."""
    if name not in TASKS:
        raise InputError(f"There is no exercise {name!r}. There are: {', '.join(TASKS)}.")
    task = TASKS[name]
    try:
        if isinstance(task, KernelTask):
            return _kernel(name, task, Source.of(answer))
        if isinstance(task, PluginTask):
            return _plugin(task, answer)
        return _function(name, task, answer)
    except NotImplementedError:
        return Verdict(
            "To do", f"Exercise {name}: replace the TODO above with your code, then run both cells."
        )
    except TrtkitError as error:
        return not_yet("the kit refused your answer", str(error))
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return not_yet(
            f"your code raised {type(error).__name__}", f"{error}\n  in {frame.name}: {frame.line}"
        )


def _checked(plugin: Plugin, shapes: list[Any]) -> Verdict:
    verdict = check(plugin, shapes)
    untouched = (
        verdict.mistake == diagnosis.UNWRITTEN
        and verdict.arrays
        and np.isnan(verdict.arrays[1]).all()
    )
    if untouched and "TODO" in plugin.source.text:
        raise NotImplementedError
    return verdict


def _kernel(name: str, task: KernelTask, source: Source) -> Verdict:
    def example(x: Any, dtype: Any = np.float32) -> np.ndarray:
        return task.reference(np.ones(x, dtype))

    parts = {
        "source": source,
        "dtypes": task.dtypes,
        "output_shape": lambda self, x: example(x).shape,
        "output_dtype": lambda self, dtype: example(task.shapes[0], dtype).dtype,
        "launch": lambda self, x, y: task.launch(x, y),
        "reference": lambda self, x: task.reference(x),
        "__repr__": lambda self: f"Your {name}",
    }
    return _checked(type(name, (Plugin,), parts, namespace="exercises")(), task.shapes)


def _plugin(task: PluginTask, answer: type[Plugin]) -> Verdict:
    if task.fields and not any(
        hasattr(answer, name) or name in answer.fields for name in task.fields
    ):
        raise NotImplementedError
    for name, value in task.fields.items():
        if name not in answer.fields:
            fix = f"Only annotated attributes are fields: write `{name}: {type(value).__name__}`."
            return not_yet(
                "a field not serialized", f"{answer.__name__} has no field `{name}`. {fix}"
            )
    plugin = answer(**task.fields)
    stored = {name: getattr(plugin, name) for name in task.fields}
    if stored != task.fields:
        return not_yet("a field of the wrong type", f"{task.fields} became {stored}.")
    x = np.random.default_rng(0).uniform(-5, 5, task.shapes[0]).astype(np.float32)
    if not close(task.reference(x), np.asarray(plugin.reference(x), np.float32)):
        return not_yet(
            "a wrong reference", "Your `reference` does not compute what the exercise asks for."
        )
    for shape in task.must_refuse:
        with suppress(InputError):
            given = plugin.infer_shapes([shape])[0]
            return not_yet(
                "a shape rule that accepts too much",
                f"It turns {shape} into {given}. Raise ValueError.",
            )
    return _checked(plugin, task.shapes)


def _function(name: str, task: FunctionTask, answer: Any) -> Verdict:
    for arguments in task.arguments:
        with np.errstate(all="ignore"):
            expected, actual = task.reference(*arguments), answer(*copy.deepcopy(arguments))
        given = ", ".join(
            f"<{x.nbytes} bytes>" if isinstance(x, np.ndarray) and x.size > 10 else repr(x)
            for x in arguments
        )
        if name.endswith("_shape") and isinstance(actual, tuple | list):
            if tuple(actual) != expected or not all(
                isinstance(size, int | np.integer) for size in actual
            ):
                return wrong_shape(expected, tuple(actual), given)
        elif not _same(expected, actual):
            overflowed = isinstance(actual, np.ndarray) and not np.isfinite(actual).all()
            mistake = (
                "an overflow"
                if overflowed
                else "a missing return"
                if actual is None and expected is not False
                else "a wrong result"
            )
            return not_yet(
                mistake,
                f"{name}({given}) gave {actual}, not {np.asarray(expected, object).tolist()}.",
            )
    return Verdict("Passed", f"Your {name} is right in all {len(task.arguments)} cases.")


def _same(expected: Any, actual: Any) -> bool:
    if isinstance(expected, tuple):
        return (
            isinstance(actual, tuple | list | np.ndarray)
            and len(actual) == len(expected)
            and all(map(_same, expected, actual))
        )
    return (
        actual is not None
        and np.shape(actual) == np.shape(expected)
        and np.allclose(actual, expected, 1e-4, 1e-6)
    )
