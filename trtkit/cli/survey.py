"""`trtkit survey`"""

from pathlib import Path
from typing import Annotated

import typer

from trtkit.cli.options import Backend, Plugins, import_plugins
from trtkit.cli.output import Json, out, print_json


def survey(
    model: Annotated[Path, typer.Argument(help="An ONNX file.")],
    backend: Backend = "auto",
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """List every node that a backend cannot build. Needs no GPU. Exits 1 if there is one."""
    import trtkit

    import_plugins(plugins)
    found = trtkit.survey(model, backend)
    if as_json:
        print_json(found.as_dict())
    else:
        out.print(repr(found))
        if found.nodes:
            out.print("To start a plugin for one: trtkit new MODEL --node NAME")
    raise typer.Exit(0 if found.passed else 1)
