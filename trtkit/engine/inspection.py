"""What an engine file holds, read with no GPU, no TensorRT and none of its plugins defined."""

from dataclasses import asdict
from typing import Any

from trtkit.engine import file
from trtkit.engine.program import StoredPlugin
from trtkit.errors import EngineFileError
from trtkit.files import PathLike
from trtkit.plugin import blob
from trtkit.plugin.fields import BYTES


def inspect(path: PathLike) -> dict[str, Any]:
    """A description that is ready for JSON."""
    path = file.locate(path)
    if file.raw_plan(path):
        raise EngineFileError(
            f"{path} is a raw TensorRT plan, which only TensorRT can read. On a GPU, "
            "trtkit.load(path).save(new_path) turns it into an engine file."
        )
    program = file.read(path)
    return {
        "format": file.FORMAT,
        "target": asdict(program.target),
        "model_bytes": program.model and len(program.model),
        "profiles": [
            [
                {
                    "name": io.name,
                    "direction": io.direction,
                    "dtype": io.dtype.name,
                    "shape": str(io.range),
                }
                | io.range._asdict()
                | {"bytes": io.nbytes}
                for io in program.io_tensors(number)
            ]
            for number in range(len(program.profiles))
        ],
        "stages": [
            {
                "kind": "plugin" if stage.layers is None else "layers",
                "operators": stage.operators,
                "inputs": stage.inputs,
                "outputs": stage.outputs,
                "bytes": len(stage.layers or stage.plugins[0].data),
                "plugins": list(map(_plugin, stage.plugins)),
            }
            for stage in program.stages
        ],
    }


def _plugin(stored: StoredPlugin) -> dict[str, Any]:
    parsed = blob.read(stored.data)
    fields = {
        name: values.tobytes().decode(errors="backslashreplace")
        if values.dtype == BYTES
        else values.tolist()
        for name, values in parsed.fields.items()
    }
    return parsed.plugin_id._asdict() | {
        "module": stored.module,
        "fields": fields,
        "hex": stored.data.hex(),
    }
