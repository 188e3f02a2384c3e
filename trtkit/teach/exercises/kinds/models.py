"""Exercises whose answer acts on a whole model: saving an engine, and matching a pattern."""

import re
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from trtkit.checking.values import Shape
from trtkit.checking.verdict import Verdict, not_yet
from trtkit.engine import load
from trtkit.errors import InputError, Notice
from trtkit.graph.nodes import plugin_of
from trtkit.plugin import Plugin
from trtkit.plugin.decorators import PatternMethod, decorated
from trtkit.tolerances import close
from trtkit.tools.use_plugins import use_plugins

UNSET_FIELD = re.compile(r"is missing a required argument: '(\w+)'")


@dataclass(frozen=True)
class SavingTask:
    """The learner writes `answer(plugin, example, path)`, which saves that plugin's engine."""

    cases: Sequence[tuple[Plugin, Shape]]

    def check(self, name: str, answer: Any) -> Verdict:
        """Load each file that it saves, and run it on values that it has not seen."""
        random = np.random.default_rng(0)
        for plugin, shape in self.cases:
            example, x = random.normal(size=(2, *shape)).astype(np.float32)
            call = f"{name}({plugin}, an array of {shape}, path)"
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "answer.engine")
                answer(plugin, example, str(path))
                if not path.exists():
                    return not_yet("nothing saved", f"After {call}, there is no file at `path`.")
                with load(path) as engine:
                    result = engine(x)
            if not close(plugin.reference(x), result):
                return not_yet("a wrong engine", f"{call} saved an engine of something else.")
        text = f"All {len(self.cases)} engines that your {name} saved load and are right"
        return Verdict("Passed", f"{text}, on {result.ran_on}.")


@dataclass(frozen=True)
class PatternCase:
    """A model, in words and as nodes, and the fields of each plugin that it should get."""

    words: str
    model: onnx.ModelProto
    fields: list[dict[str, float]]


@dataclass(frozen=True)
class PatternTask:
    """The learner writes the @pattern of a Plugin class."""

    cases: Sequence[PatternCase]

    def check(self, name: str, answer: Any) -> Verdict:
        """Apply it to each model. Each swap must take all the nodes that the plugin computes."""
        if not (isinstance(answer, type) and issubclass(answer, Plugin)):
            raise InputError(f"Pass the Plugin class itself, with no brackets, not {answer!r}.")
        if not decorated(answer.__mro__, PatternMethod):
            return not_yet("no pattern", "Put @pattern on the line above the function.")
        for case in self.cases:
            said: list[str] = []
            with warnings.catch_warnings(action="ignore", category=Notice):
                swapped = use_plugins(case.model, [answer], explain=said.append)
            refusals = [line for line in said if line.startswith("Left")]
            if refusals and (unset := UNSET_FIELD.search(refusals[0])):
                text = f"In {case.words}, it matches, but gives `{unset[1]}` no value."
                return not_yet("a wrong pattern", f"{text} Use that parameter in the formula.")
            if refusals:
                text = f"In {case.words}, it matches nodes that cannot be swapped for the plugin."
                return not_yet("a pattern that matches too much", f"{text}\n{refusals[0]}")
            found = [plugin for plugin in map(plugin_of, swapped.graph.node) if plugin]
            wanted = [answer(**fields) for fields in case.fields]
            if found != wanted:
                text = f"In {case.words}, it finds {found or 'nothing'}, not {wanted or 'nothing'}."
                return not_yet("a wrong pattern", text)
        return Verdict(
            "Passed", f"Your pattern finds just what it should in {len(self.cases)} models."
        )
