"""Programs written against the first release keep working.

surface.json and notebooks/ are records of that release: add to them, but never edit what is there.
"""

import inspect
import json
import pkgutil
from pathlib import Path

import nbformat
import pytest
import typer.main

import trtkit.cli
from tests.support import python

HERE = Path(__file__).parent
SURFACE = json.loads((HERE / "surface.json").read_text())


def spelled(parameter):
    """A parameter as surface.json writes it."""
    if parameter.kind is parameter.VAR_POSITIONAL:
        return "*"
    if parameter.kind is parameter.VAR_KEYWORD:
        return "**"
    prefix = "keyword " if parameter.kind is parameter.KEYWORD_ONLY else ""
    return prefix + str(parameter.replace(annotation=parameter.empty))


def by_position(parameters):
    return [each for each in parameters if not each.startswith(("keyword ", "**"))]


def test_every_name_is_there_with_its_parameters():
    for name, released in SURFACE["names"].items():
        value = pkgutil.resolve_name(name)
        if released is None:
            continue
        today = list(map(spelled, inspect.signature(value).parameters.values()))
        assert set(released) <= set(today), name
        assert by_position(today)[: len(by_position(released))] == by_position(released), name
        assert all("=" in added or added in ("*", "**") for added in set(today) - set(released)), name


def test_every_command_keeps_its_options():
    commands = typer.main.get_command(trtkit.cli.app).commands
    for name, released in SURFACE["commands"].items():
        assert set(released) <= {option for parameter in commands[name].params for option in parameter.opts}


@pytest.mark.parametrize("path", ["kernel.device.gpu", "kernel.device.find_nvcc", "errors.Notice", "plugins.MaxPool"])
def test_what_notebooks_reach_as_attributes_needs_no_import(path):
    assert python(f"import trtkit; print(trtkit.{path}.__name__)").stdout.strip() == path.split(".")[-1]


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(HERE.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_learners_copy_runs_unchanged(path):
    book = pytest.importorskip("scripts.make_notebooks").execute(nbformat.read(path, 4))
    verdicts = [cell.outputs[-1].data["text/plain"] for cell in book.cells if 'exercise("' in cell.source]
    assert verdicts and all(verdict.startswith("Passed.") for verdict in verdicts), verdicts
    printed = "".join(output.get("text", "") for cell in book.cells for output in cell.outputs)
    assert "Traceback" not in printed and ", line " not in printed
