"""`trtkit lab`"""

import subprocess
from pathlib import Path
from typing import Annotated

import typer

from trtkit.cli.output import out

COURSE = Path("trtkit-course")


def lab(
    context: typer.Context,
    folder: Annotated[
        Path, typer.Argument(help="Where your copy of the notebooks lives.")
    ] = COURSE,
    copy_only: Annotated[
        bool, typer.Option("--copy-only", help="Do not start JupyterLab.")
    ] = False,
) -> None:
    """Copy the notebooks to a folder, and open JupyterLab where you left off.

    After an upgrade it refreshes the notebooks that you never edited, and keeps the rest.
    Other options go to JupyterLab.
    """
    from trtkit.teach.course import copy_course, lab_command

    extra = list(context.args)
    if str(folder).startswith("-"):  # an option for JupyterLab, with no folder before it
        folder, extra = COURSE, [str(folder), *extra]
    copied, kept = copy_course(folder)
    out.print(
        f"{folder}: copied {len(copied)} files, and left {len(kept)} that you have as they are."
    )
    if not copy_only:
        with subprocess.Popen(lab_command(folder, extra)) as server:
            while server.returncode is None:
                try:
                    server.wait()
                except KeyboardInterrupt:  # JupyterLab got it too, and asks whether to stop
                    continue
        raise typer.Exit(1 if server.returncode else 0)
