"""The `trtkit` command: argument parsing and printing only.

Exit codes: 0 passed, 1 ran and failed, 2 bad usage or input.
"""

import sys
import warnings

import typer

from trtkit.cli.output import err
from trtkit.cli.quicktest import quicktest
from trtkit.errors import InputError, TrtkitError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(quicktest)


@app.callback()
def trtkit() -> None:
    """Learn, teach and try out TensorRT custom plugins, with a GPU or without one."""


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: err.print(f"Notice: {message}")
    try:
        app(prog_name="trtkit")
    except TrtkitError as error:
        err.print(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
