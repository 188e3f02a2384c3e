import json
import os

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from PIL import Image

import trtkit
from tests.support import EVERYTHING, ROOT, command, python
from trtkit import make_model, mnist
from trtkit.kernel.device import why_no_gpu

X = np.zeros((1, 1, 4, 4), np.float32)


def report(*arguments, code=0, **options):
    done = command(*arguments, "--json", **options)
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout)


def test_infer_builds_its_own_engine_and_draws_the_digits(device, tmp_path):
    done = command("infer", "--seed", 1, *["--backend", "cpu"] * (device == "cpu"), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "input image, shape 1x1x28x28" in done.stdout and "input image, shape 5x1x28x28" in done.stdout
    assert done.stdout.count(" **********\n") == 6 and "@@" in done.stdout
    assert ("PASSED on CPU" in done.stdout) == (device == "cpu") and not list(tmp_path.iterdir())


def test_build_inspect_and_infer(tmp_path):
    path = tmp_path / "[red]my digits.engine"
    built = command(
        "build", f"--saveEngine={path}", "--precision=int8", "--profile=2", "--profile=1/2/4", "--backend=cpu"
    )
    assert built.returncode == 0 and str(path) in built.stdout
    inside = report("inspect", path)
    assert [tensors[0]["shape"] for tensors in inside["profiles"]] == ["2x1x28x28", "(1 to 4)x1x28x28"]
    assert inside["stages"][3]["plugins"][0]["fields"]["kernel_shape"] == [3, 3]
    assert "54 4b 50 31" in command("inspect", path).stdout

    first, second = (report("infer", f"--loadEngine={path}", "--seed=3", "--backend=cpu") for _ in range(2))
    assert first == second and [len(profile["digits"]) for profile in first["profiles"]] == [2, 1]
    Image.open(mnist.sample_path(6)).resize((200, 200), Image.BICUBIC).save(tmp_path / "six.jpg")
    own = report("infer", f"--loadEngine={path}", tmp_path / "six.jpg", *map(mnist.sample_path, (1, 2)))
    assert [[digit["digit"] for digit in profile["digits"]] for profile in own["profiles"]] == [[6, 1, 2]] * 2


@pytest.mark.parametrize("factor", [-1, 0.1, np.nan])
def test_wrong_or_unsure_answers_exit_1(factor, tmp_path):
    model = mnist.model()
    dense = next(weight for weight in model.graph.initializer if weight.name == "dense.weight")
    dense.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(dense) * np.float32(factor), dense.name))
    trtkit.build(model, [1, 5], "cpu").save(tmp_path / "e")
    done = command("infer", "--loadEngine", tmp_path / "e", "--seed=0", "--backend=cpu")
    assert done.returncode == 1 and "FAILED" in done.stdout


def test_building_your_own_model_and_plugins(tmp_path):
    onnx.save(trtkit.plugin_model(EVERYTHING, X), tmp_path / "m.onnx")
    (tmp_path / "mine.py").write_text("from tests.support import Everything")
    arguments = ("build", "m.onnx", "--saveEngine=e", "--profile=x0:1x1x4x4", "--backend=cpu")
    assert command(*arguments, cwd=tmp_path).returncode == 2
    assert (
        report(*arguments, "--plugins=mine.py", cwd=tmp_path)["stages"][0]["plugins"][0]["fields"]["text"] == "größe 数"
    )


@pytest.fixture(scope="module")
def mess(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mess")
    (folder / "folder").mkdir()
    (folder / "empty").touch()
    (folder / "text").write_text("hello, world")
    (folder / "pointer").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
    onnx.save(mnist.model(), folder / "external.onnx", save_as_external_data=True, location="weights")
    (folder / "weights").unlink()
    onnx.save(make_model([make_node("Mystery", ["x"], ["y"])], {"x": X}, ["y"]), folder / "mystery.onnx")
    (folder / "old").write_bytes((ROOT / "tests/released/first/format1.engine").read_bytes())
    return folder


FILES = {
    "missing": "does not exist",
    "folder": "is a folder",
    "empty": "empty",
    "pointer": "git lfs pull",
    "text": "",
}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        *[
            (f"{start}{name}", text)
            for start in ("build --saveEngine=old ", "infer ", "infer --loadEngine=", "inspect ")
            for name, text in FILES.items()
        ],
        ("build --saveEngine=old external.onnx", "external file"),
        ("build --saveEngine=old mystery.onnx", "Unsupported operator: Mystery"),
        ("build --saveEngine=old mystery.onnx --precision=fp16", "for the MNIST model"),
        ("build --saveEngine=mystery.onnx mystery.onnx", "would overwrite"),
        ("build --saveEngine=old --precision=fp8", "Choose fp32"),
        ("build --saveEngine=old --profile=many", "Cannot read --profile"),
        ("build --saveEngine=old --profile=image:1x3x28x28", "cannot be 1x3x28x28"),
        ("build --saveEngine=old --backend=tpu", "Choose auto"),
        ("build --saveEngine=old --plugins=text", "Cannot import"),
        ("build --saveEngine=folder --backend=cpu", "Cannot write"),
        ("build --saveEngine=missing/e --backend=cpu", "Cannot write"),
        ("infer --loadEngine=old --backend=cpu", "An engine for digits"),
        ("infer --scaling=255", "Cannot read --scaling"),
        ("lab text --copy-only", "Cannot"),
        ("bench --case=nothing", "The cases are"),
    ],
)
def test_bad_input_gets_one_message_and_loses_nothing(mess, line, message):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in mess.rglob("*")}

    before, done = contents(), command(*line.split(), cwd=mess)
    assert done.returncode == 2 and done.stderr.startswith("Error: ") and done.stderr.count("\n") == 1
    assert message in done.stderr and contents() == before


def test_doctor_proves_the_backend_and_survives_a_crashing_library(device, tmp_path):
    (tmp_path / "anywidget.py").write_text("import os; os.abort()")
    env = {"PYTHONPATH": f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}"}
    findings = {finding["name"]: finding for finding in report("doctor", env=env)["findings"]}
    assert findings["Widgets"]["detail"].startswith("crashed") or "jupyterlab is not" in findings["Widgets"]["detail"]
    assert "a compiled kernel gave the right answer" in findings["Backend"]["detail"]
    assert findings["PyCUDA"]["ok"] or device == "cpu"
    assert all(finding["ok"] or finding["fix"] for finding in findings.values())


@pytest.mark.skipif(not why_no_gpu(), reason="there is a GPU")
def test_doctor_fails_when_no_kernel_can_be_compiled():
    done = command("doctor", env={"CXX": "no-such-compiler"})
    assert done.returncode == 1 and "apt install g++" in done.stdout


def test_bench_reports_rows_and_draws_a_chart(device, tmp_path):
    found = report(
        "bench",
        "--case=tile",
        "--case=mnist-fused-1",
        "--peer=copy",
        "--peer=tensorrt",
        "--chart",
        tmp_path / "c.png",
    )
    assert [(row["case"], row["dtype"]) for row in found["rows"][:2]] == [
        ("tile-256", "float32"),
        ("tile-256", "float16"),
    ]
    assert (found["device"] == "CPU") == bool(why_no_gpu())
    for row in found["rows"]:
        assert row["us"] > 0 and ("tensorrt" in row["peers"]) != ("tensorrt" in row["skipped"])
    assert Image.open(tmp_path / "c.png").width > 400


def test_use_plugins_offers_the_users_classes_too(tmp_path):
    onnx.save(make_model([make_node("Identity", ["x"], ["y"])], {"x": X}, ["y"]), tmp_path / "m.onnx")
    (tmp_path / "mine.py").write_text(
        "from tests.support import define_add\ndefine_add(0).replacing = classmethod(lambda cls, node: cls())"
    )
    built = report("build", "m.onnx", "--saveEngine=e", "--use-plugins", "--plugins=mine.py", cwd=tmp_path)
    assert built["stages"][0]["operators"] == ["Add"]


def test_a_users_class_comes_first_even_under_a_shipped_name(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from trtkit.plugins import BatchTile\nclass Mine(BatchTile, name='BatchTilePlugin_TRT'): ..."
    )
    script = "from trtkit.cli.options import plugin_classes; print(plugin_classes(['mine.py'])[0].__name__)"
    assert python(script, cwd=tmp_path).stdout == "Mine\n"
