"""The notebooks: they match their source, and they run."""

import re

import nbformat
import pytest

from tests.support import ROOT
from trtkit.teach.tasks import TASKS

make_notebooks = pytest.importorskip("scripts.make_notebooks")
LESSONS = sorted((ROOT / "notebooks/source").glob("*.md"))
each_notebook = pytest.mark.parametrize(
    ("lesson", "solved"),
    [(lesson, solved) for lesson in LESSONS for solved in (False, True)],
    ids=lambda x: getattr(x, "stem", x),
)


def path_of(lesson, solved):
    return ROOT / "notebooks" / ("solutions" if solved else "") / f"{lesson.stem}.ipynb"


def test_every_task_is_an_exercise_with_a_hint():
    text = "".join(lesson.read_text() for lesson in LESSONS)
    names = re.findall(r'exercise\("(\w+)"', text)
    assert sorted(names) == sorted(TASKS) and len(names) == text.count("<summary>Hint") >= 15


@each_notebook
def test_committed_notebooks_match_their_source_and_have_outputs(lesson, solved):
    path = path_of(lesson, solved)
    book, fresh = nbformat.read(path, 4), make_notebooks.notebook(lesson, solved=solved)
    assert [cell.source for cell in book.cells] == [cell.source for cell in fresh.cells], "run `make notebooks`"
    assert all(cell.execution_count for cell in book.cells if cell.cell_type == "code")
    assert path.stat().st_size < 500_000 and not re.search(r"site-packages|/tmp/|/home/", path.read_text())


@pytest.mark.slow
@each_notebook
def test_notebooks_run(lesson, solved):
    book = make_notebooks.execute(nbformat.read(path_of(lesson, solved), 4))
    cells = [cell for cell in book.cells if cell.cell_type == "code"]
    verdicts = [cell.outputs[-1].data["text/plain"] for cell in cells if 'exercise("' in cell.source]
    assert verdicts and all(verdict.startswith("Passed." if solved else "To do.") for verdict in verdicts), verdicts
    printed = "".join(output.get("text", "") for cell in cells for output in cell.outputs)
    assert "Traceback" not in printed and ", line " not in printed
    for promise in {"03": ["A new process read 4"], "09": ["The volume is 1.0"] * solved}.get(lesson.name[:2], []):
        assert promise in printed
