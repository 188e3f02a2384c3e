"""%%cuda cells are coloured as C++ in real JupyterLab, however the package was installed."""

import subprocess
import sys

import nbformat
import pytest

from tests.support import ROOT
from tests.teach import lab
from tests.teach.lab import expect

pytestmark = lab.IN_BROWSER
COMMENT = "// two"  # a comment in C++, and a division in Python
BODY = f"half = float(whole)  {COMMENT}"


@pytest.fixture(params=["wheel", "editable"])
def installed(request, tmp_path):
    """JupyterLab on a notebook, with the files that this kind of install shares with Jupyter."""
    editable = ["--editable"] * (request.param == "editable")
    install = ["install", "--no-deps", "--ignore-installed", "--prefix", tmp_path / "prefix", *editable, ROOT]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    (shared,) = tmp_path.glob("prefix/**/share/jupyter")
    cells = [nbformat.v4.new_code_cell(source) for source in (f"%%cuda kernel\n{BODY}", BODY)]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    metadata = {"kernelspec": kernel, "language_info": {"name": "python", "mimetype": "text/x-python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), tmp_path / "cells.ipynb")
    command = [sys.executable, "-m", "jupyterlab", "--allow-root", f"--ServerApp.root_dir={tmp_path}"]
    with lab.running(command, tmp_path, JUPYTER_PATH=str(shared)) as server:
        yield server


def test_a_cell_is_cpp_just_while_it_begins_with_the_magic(installed, browser):
    with lab.new_page(browser, installed) as page:
        lab.open_notebook(page, installed, "cells.ipynb")
        cuda, python = (page.locator(".jp-Cell .cm-content").nth(n) for n in range(2))
        expect(cuda.locator("span").get_by_text(COMMENT, exact=True)).to_be_visible()
        expect(python.locator("span").get_by_text("//", exact=True)).to_be_visible()
        lab.screenshots(page, page, "colours")

        python.fill(f"%%cuda typed\n{BODY}")
        expect(python.locator("span").get_by_text(COMMENT, exact=True)).to_be_visible()
        cuda.fill(BODY)
        expect(cuda.locator("span").get_by_text("//", exact=True)).to_be_visible()
