"""Options that several commands share, and their parsing."""

import importlib
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from trtkit.errors import InputError, TrtkitError
from trtkit.files import existing_file

Backend = Annotated[str, typer.Option(help="auto, tensorrt, tensorrt-rtx or cpu.")]
Precision = Annotated[
    str | None, typer.Option(help="For the MNIST model: fp32 (the default), fp16 or int8.")
]
Plugins = Annotated[
    list[Path] | None,
    typer.Option("--plugins", help="A Python file that defines plugins. Repeat for more."),
]
MNIST_PROFILES = [1, 5]


def import_plugins(files: list[Path] | None) -> None:
    """Import each file, so that the plugins in it are defined."""
    for file in files or []:
        path = existing_file(file, "a Python file that defines plugins").absolute()
        sys.path.insert(0, str(path.parent))
        try:
            module = importlib.import_module(path.stem)
        except TrtkitError:
            raise
        except Exception as error:
            raise InputError(
                f"Cannot import {file}: {error!r}. Run it with python to see where."
            ) from None
        if Path(module.__file__ or "").resolve() != path.resolve():
            raise InputError(
                f"{file} has the name of another module, {module.__name__}. Rename the file."
            )


def parse_profile(text: str) -> Any:
    """`5`, `1/8/64`, `x:1x3x8x8`, or `x:1x3x8x8/4x3x8x8/9x3x8x8,y:2x5`."""
    try:
        if ":" not in text:
            sizes = tuple(map(int, text.replace(",", "/").split("/")))
            return sizes[0] if len(sizes) == 1 else sizes
        profile: dict[str, Any] = {}
        for name, _, ranges in (part.rpartition(":") for part in text.split(",")):
            shapes = [tuple(map(int, shape.split("x"))) for shape in ranges.split("/")]
            profile[name] = shapes[0] if len(shapes) == 1 else shapes
        return profile
    except ValueError:
        raise InputError(
            f"Cannot read --profile {text}. "
            "Write a batch (5), a range (1/8/64) or shapes (x:1x3x32x32)."
        ) from None
