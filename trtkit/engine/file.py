"""The engine file: an uncompressed ZIP archive with a JSON manifest. docs/engine-file.md describes it.

It holds data only. Reading it imports nothing, unpickles nothing and extracts nothing to disk.
"""

import hashlib
import json
import zipfile
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from trtkit.engine.program import Program, Range, Stage, StoredPlugin, Target
from trtkit.errors import EngineFileError
from trtkit.files import PathLike, existing_file, replacing
from trtkit.onnx_file import has_external_data
from trtkit.plugin import blob

FORMAT = 1
MAX_BYTES = 8 * 2**30  # of all members together
MAX_MANIFEST_BYTES = 16 * 2**20
MANIFEST = "manifest.json"


def write(path: PathLike, program: Program) -> None:
    members: dict[str, bytes] = {}

    def add(name: str, data: bytes | None) -> str | None:
        if data is None:
            return None
        members[name] = data
        return name

    suffix = "onnx" if program.target.backend == "cpu" else "plan"
    stages = [
        {
            "inputs": stage.inputs,
            "outputs": stage.outputs,
            "operators": stage.operators,
            "layers": add(f"stage{number}.{suffix}", stage.layers),
            "plugins": [
                blob.read(plugin.data).plugin_id._asdict()
                | {
                    "module": plugin.module,
                    "fields": add(f"stage{number}.plugin{index}", plugin.data),
                }
                for index, plugin in enumerate(stage.plugins)
            ],
        }
        for number, stage in enumerate(program.stages)
    ]
    manifest = {
        "format": FORMAT,
        "trtkit_version": import_module("trtkit").__version__,
        "target": asdict(program.target),
        "staged": program.staged,
        "inputs": program.inputs,
        "outputs": program.outputs,
        "dtypes": {name: dtype.name for name, dtype in program.dtypes.items()},
        "profiles": program.profiles,
        "stages": stages,
        "model": add("model.onnx", program.model),
    }
    manifest["sha256"] = {name: hashlib.sha256(data).hexdigest() for name, data in members.items()}
    members = {MANIFEST: json.dumps(manifest).encode(), **members}
    _check_sizes(path, {name: len(data) for name, data in members.items()})
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():
            member = zipfile.ZipInfo(name)  # with no date, so the same engine gives the same bytes
            member.external_attr = 0o644 << 16
            archive.writestr(member, data)


def locate(path: PathLike) -> Path:
    return existing_file(path, "an engine file", if_empty="is damaged: it is empty")


def raw_plan(path: Path) -> bytes | None:
    """The file's content, if it is a bare TensorRT plan."""
    with path.open("rb") as file:
        if file.read(4)[1:] != b"trt":  # the first letter differs between kinds of plan
            return None
    _check_sizes(path, {"plan": path.stat().st_size})
    return path.read_bytes()


def read(path: Path) -> Program:
    try:
        with zipfile.ZipFile(path) as archive:
            _check_sizes(path, {member.filename: member.file_size for member in archive.infolist()})
            manifest = json.loads(_unpack(archive, MANIFEST))
            if manifest["format"] > FORMAT:
                raise EngineFileError(
                    f"{path} has format {manifest['format']}, from a newer trtkit; this one reads up to "
                    f"format {FORMAT}. Upgrade trtkit, or build the engine again from its model."
                )
            members = {name: _unpack(archive, name) for name in manifest["sha256"]}
        for name, data in members.items():
            if hashlib.sha256(data).hexdigest() != manifest["sha256"][name]:
                raise ValueError(f"the checksum of {name} does not match")
        return _checked(_program(manifest, members))
    except EngineFileError:
        raise
    except Exception as error:  # damage surfaces from zipfile, json and protobuf under many names
        raise EngineFileError(
            f"{path} is damaged, or is not an engine file ({type(error).__name__}: {error}). "
            "Copy it again, or make a new one with `trtkit build`."
        ) from None


def _unpack(archive: zipfile.ZipFile, name: str) -> bytes:
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} has an unknown compression")
    with archive.open(member) as file:
        return file.read(member.file_size + 1)  # bounded, whatever the data would unpack to


def _check_sizes(path: PathLike, sizes: dict[str, int]) -> None:
    for size, limit in (
        (sizes.get(MANIFEST, 0), MAX_MANIFEST_BYTES),
        (sum(sizes.values()), MAX_BYTES),
    ):
        if size > limit:
            raise EngineFileError(
                f"{path} is too large, or damaged: it has {size:,} bytes where the limit is {limit:,}. "
                "Save it with include_model=False, or split the model."
            )


def _program(manifest: dict[str, Any], members: dict[str, bytes]) -> Program:
    stages = tuple(
        Stage(
            inputs=tuple(map(str, stage["inputs"])),
            outputs=tuple(map(str, stage["outputs"])),
            operators=tuple(map(str, stage["operators"])),
            layers=stage["layers"] and members[stage["layers"]],
            plugins=tuple(
                StoredPlugin(members[each["fields"]], str(each["module"]))
                for each in stage["plugins"]
            ),
        )
        for stage in manifest["stages"]
    )
    profiles = tuple(
        {
            name: Range(*(tuple(map(int, shape)) for shape in shapes))
            for name, shapes in profile.items()
        }
        for profile in manifest["profiles"]
    )
    return Program(
        Target(**manifest["target"]),
        tuple(manifest["inputs"]),
        tuple(manifest["outputs"]),
        {name: np.dtype(dtype) for name, dtype in manifest["dtypes"].items()},
        profiles,
        stages,
        bool(manifest["staged"]),
        manifest["model"] and members[manifest["model"]],
    )


def _checked(program: Program) -> Program:
    """A manifest can be edited, so see that its parts agree before anything relies on them."""
    made = set(program.inputs)
    for stage in program.stages:
        if not made.issuperset(stage.inputs) or (not stage.layers and len(stage.plugins) != 1):
            raise ValueError("its stages do not fit together")
        made.update(stage.outputs)
        for plugin in stage.plugins:
            blob.read(plugin.data)
    tables: list[dict[str, Any]] = [program.dtypes, *program.profiles]
    if (
        not program.profiles
        or not made.issuperset(program.outputs)
        or any(t.keys() != made for t in tables)
    ):
        raise ValueError("its tensors do not fit its stages")
    if any(
        len(set(map(len, shapes))) != 1
        for profile in program.profiles
        for shapes in profile.values()
    ):
        raise ValueError("a profile mixes ranks")
    models = [
        program.model,
        *(stage.layers for stage in program.stages if program.target.backend == "cpu"),
    ]
    if any(has_external_data(onnx.load_from_string(model)) for model in models if model):
        raise ValueError("a model in it refers to other files")
    return program
