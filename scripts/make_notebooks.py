"""Make notebooks/ and notebooks/solutions/ from the one source of both, notebooks/source/.

    python scripts/make_notebooks.py           write and run them all; commit them from a machine with a GPU
    python scripts/make_notebooks.py 03 05     only these

In a lesson, the lines from BEGIN SOLUTION to END SOLUTION are what the learner writes.
"""

import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import jupytext
import nbclient
import nbformat

ROOT = Path(__file__).parents[1]
SOLUTION = re.compile(r"^( *)(#|//) BEGIN SOLUTION\n(.*?)^ *\2 END SOLUTION$\n?", re.DOTALL | re.MULTILINE)
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def stub(found: re.Match[str]) -> str:
    """Something that runs, so that an unsolved exercise does not stop Run All."""
    indent, comment = found[1], found[2]
    in_class_body = found.string[: found.start()].endswith("(Plugin):\n")
    code = "" if comment == "//" or in_class_body else "raise NotImplementedError  "
    return f"{indent}{code}{comment} TODO: your code here\n"


def notebook(lesson: Path, *, solved: bool) -> Any:
    cells, answer = [], None
    for cell in jupytext.reads(lesson.read_text(encoding="utf-8"), "md").cells:
        new = nbformat.v4.new_code_cell if cell.cell_type == "code" else nbformat.v4.new_markdown_cell
        complete = SOLUTION.sub(r"\3", cell.source).rstrip()
        cells.append(new(complete if solved else SOLUTION.sub(stub, cell.source).rstrip()))
        if answer:  # this cell checks the one before it, so the folded solution comes next
            cells.append(
                nbformat.v4.new_markdown_cell(f"<details><summary>Solution</summary>\n\n{answer}\n\n</details>")
            )
        language = "cpp" if cell.source.startswith("%%cuda") else "python"
        answer = f"```{language}\n{complete}\n```" if SOLUTION.search(cell.source) and not solved else None
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    return nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": KERNEL})


def execute(book: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        options: dict[str, Any] = {"record_timing": False, "store_widget_state": False, "coalesce_streams": True}
        return nbclient.execute(book, cwd=folder, timeout=600, **options)


def without_widgets(book: Any) -> Any:
    """A saved widget shows an error until its cell is run. Its line of text and the still beside it do not."""
    for cell in book.cells:
        for output in cell.get("outputs", []):
            output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
    return book


if __name__ == "__main__":
    for lesson in sorted((ROOT / "notebooks/source").glob("*.md")):
        if lesson.name.startswith(tuple(sys.argv[1:] or [""])):
            for folder, solved in (("notebooks", False), ("notebooks/solutions", True)):
                (ROOT / folder).mkdir(exist_ok=True)
                book = without_widgets(execute(notebook(lesson, solved=solved)))
                nbformat.write(book, ROOT / folder / f"{lesson.stem}.ipynb")
                print(f"{folder}/{lesson.stem}.ipynb", flush=True)
