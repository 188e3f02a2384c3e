import onnx
import pytest


@pytest.fixture(autouse=True)
def private_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("TRTKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("RYZEN_AI_INSTALLATION_PATH", raising=False)


@pytest.fixture
def parse():
    """A model from a graph in ONNX's text form."""
    header = '<ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 3, "mine" : 1]>'
    return lambda graph: onnx.parser.parse_model(f"{header} g {graph}")
