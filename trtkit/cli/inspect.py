from pathlib import Path
from typing import Annotated

import typer

from trtkit.cli.output import Json, out, print_json


def inspect(
    file: Annotated[Path, typer.Argument(help="An engine file.")], as_json: Json = False
) -> None:
    """Show an engine file's stages, profiles, IO tensors and plugins. Needs no GPU."""
    from trtkit.engine import inspection

    report = inspection.inspect(file)
    if as_json:
        print_json(report)
        return
    out.print(f"{file}: format {report['format']}")
    out.print("Built for", ", ".join(filter(None, report["target"].values())))
    out.print(
        "Source model:",
        f"{report['model_bytes']:,} bytes" if report["model_bytes"] else "not included",
    )
    for number, tensors in enumerate(report["profiles"]):
        out.print(f"\nProfile {number}")
        for io in tensors:
            out.print(
                f"  {io['direction']:6} {io['name']}: {io['dtype']} {io['shape']}, {io['bytes'] or '?'} bytes"
            )
    for number, stage in enumerate(report["stages"]):
        out.print(
            f"\nStage {number}, {stage['kind']}: {', '.join(stage['operators'])} ({stage['bytes']:,} bytes)"
        )
        out.print(f"  {', '.join(stage['inputs']) or 'constants'} -> {', '.join(stage['outputs'])}")
        for plugin in stage["plugins"]:
            out.print(
                f"  {plugin['name']}, version {plugin['version']}, namespace {plugin['namespace']}"
            )
            for name, value in plugin["fields"].items():
                out.print(
                    f"    {name} = {value[:8]!r}... ({len(value)} long)"
                    if len(value) > 64
                    else f"    {name} = {value!r}"
                )
            data = bytes.fromhex(plugin["hex"])
            for start in range(0, min(len(data), 256), 16):
                out.print(f"    {start:04x}  {data[start : start + 16].hex(' ')}")
            if len(data) > 256:
                out.print(f"    ... --json has all {len(data):,} bytes")
