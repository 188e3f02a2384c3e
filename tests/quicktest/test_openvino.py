"""The accelerator path with a real second provider: OpenVINO, which also runs on a plain x86 processor.

Its package replaces `onnxruntime`, so it has an environment of its own, with NumPy 1 and no trtkit, as AMD's has.
"""

import json
import platform
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from filelock import FileLock

ROOT = Path(__file__).parents[2]
PACKAGES = ["onnxruntime-openvino==1.24.*", "numpy==1.26.*; python_version < '3.13'"]
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        (sys.platform, platform.machine()) != ("linux", "x86_64") or sys.version_info >= (3, 14),
        reason="needs Linux on x86-64 and Python 3.11 to 3.13",
    ),
]


@pytest.fixture(scope="module")
def quicktest():
    venv = ROOT / ".venv-openvino"
    python, stamp = venv / "bin/python", venv / "installed"
    venv.mkdir(exist_ok=True)
    with FileLock(venv / "lock"):
        if not (python.exists() and stamp.exists() and stamp.read_text() == str(PACKAGES)):
            subprocess.run([sys.executable, "-m", "venv", venv], check=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES], check=True)
            stamp.write_text(str(PACKAGES))

    def quicktest(*arguments):
        command = [sys.executable, "-m", "trtkit", "quicktest", "--python", python, "--json", *arguments]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        assert done.stdout, done.stderr
        result = json.loads(done.stdout)["results"][-1]
        assert result["provider"] == "OpenVINOExecutionProvider"
        return done.returncode, result

    return quicktest


def test_it_is_found_and_takes_the_bundled_model(quicktest):
    code, result = quicktest("--batch", "4")
    assert (code, result["outcome"]) == (0, "passed")
    assert result["nodes"] == result["total_nodes"] > 0


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a = MatMul(x, x)  b = Exp(a)  y = ai.onnx.ml.Binarizer(b)", (0, "passed", 2, 3)),
        ("y = ai.onnx.ml.Binarizer(x)", (1, "failed", 0, 1)),
        (  # OpenVINO holds an int64 in 32 bits
            "k = Constant<value = float {1e12}>()  a = Mul(x, k)  i = Cast<to = 7>(a)  j = Add(i, i)"
            "  y = Cast<to = 1>(j)",
            (1, "failed", 4, 4),
        ),
    ],
    ids=["some nodes", "no nodes", "another answer"],
)
def test_placement_and_agreement(quicktest, parse, tmp_path, body, expected):
    onnx.save(parse(f"(float[4,4] x) => (float[4,4] y) {{ {body} }}"), tmp_path / "m.onnx")
    code, result = quicktest(tmp_path / "m.onnx", "--provider", "openvino")
    assert (code, result["outcome"], result["nodes"], result["total_nodes"]) == expected
