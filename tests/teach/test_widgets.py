import datetime
import io

import matplotlib.pyplot as plt
import pytest
from IPython.core.interactiveshell import InteractiveShell
from PIL import Image

from trtkit import mnist
from trtkit.plugins import MaxPool, ResizeNearest
from trtkit.teach import DigitExplorer, PluginExplorer, load_ipython_extension
from trtkit.teach.course import copy_course, lab_command


def upload(explorer, name, content):
    modified = datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)
    explorer.upload.value = (
        {
            "name": name,
            "type": "",
            "size": len(content),
            "content": memoryview(content),
            "last_modified": modified,
        },
    )


def test_fifty_clicks_leave_one_picture_of_one_size(device, capsys):
    explorer, sizes, pictures = DigitExplorer(backend="cpu" if device == "cpu" else "auto"), set(), set()
    assert explorer.probabilities.argmax() == 7
    for click in range(50):
        explorer.precision.value, explorer.profile.value = mnist.PRECISIONS[click % 3], click % 2
        explorer.buttons[click % 10].click()
        assert f"Read as {click % 10}" in explorer.status.value
        assert f"{explorer.precision.value}, batch {(1, 5)[click % 2]}" in explorer.status.value
        sizes.add(Image.open(io.BytesIO(explorer.picture.value)).size)
        pictures.add(bytes(explorer.picture.value))
    assert sizes == {(720, 504)} and len(pictures) >= 10
    assert not plt.get_fignums() and not capsys.readouterr().out
    explorer.index.value = 9999
    assert explorer.probabilities.argmax() == 6 and "labelled 6" in explorer.status.value


def test_a_bad_upload_shows_an_error_as_text_and_clears_the_prediction():
    explorer = DigitExplorer(backend="cpu")
    before = explorer.picture.value
    upload(explorer, "<img src=x>.png", b"not an image")
    assert "Error" in explorer.status.value and "&lt;img src=x&gt;" in explorer.status.value
    assert "<img" not in explorer.status.value and explorer.probabilities is None and explorer.picture.value != before
    upload(explorer, "<b>four.pgm", mnist.sample_path(4).read_bytes())
    assert explorer.probabilities.argmax() == 4 and "&lt;b&gt;four.pgm" in explorer.status.value


def test_the_plugin_explorer_finds_the_inputs_behind_each_output():
    explorer = PluginExplorer(MaxPool(), shape=(4, 4))
    assert explorer.grids.cells["behind"] == [[0, 1, 4, 5], [2, 3, 6, 7], [8, 9, 12, 13], [10, 11, 14, 15]]
    explorer.controls["pads"][0].value = 1
    assert explorer.grids.cells["behind"][0] == [0, 1]
    explorer.controls["pads"][0].value = 3
    assert "smaller than kernel_shape" in explorer.status.value and not explorer.grids.cells
    assert PluginExplorer(ResizeNearest(1.7), (1, 4)).grids.cells["behind"] == [[0], [0], [1], [1], [2], [2]]


def test_the_magic_counts_lines_as_the_editor_does(capsys):
    shell = InteractiveShell()
    load_ipython_extension(shell)
    assert shell.run_cell("%%cuda mine\n__global__ void k(float* y) {\n    y[0] = nothing;\n}").success
    assert "line 3: " in capsys.readouterr().err and "nothing" in shell.user_ns["mine"].text


@pytest.mark.parametrize("edit", ["my answer", ""])
def test_copying_the_course_keeps_edits(edit, tmp_path):
    copied, kept = copy_course(tmp_path / "my course")
    assert len(copied) == 28 and not kept
    copied[0].write_text(edit)
    copied[1].unlink()
    assert copy_course(tmp_path / "my course")[0] == [copied[1]] and copied[0].read_text() == edit
    assert not any("token" in part or "password" in part for part in lab_command(tmp_path.parent, []))
