"""The `trtkit` command: argument parsing and printing only.

Exit codes: 0 passed, 1 ran and failed, 2 bad usage or input. Each command imports what it needs
when it runs, so that --help is quick and `doctor` starts even where a library is broken.
"""

import sys
import warnings

import typer

from trtkit.cli.bench import bench
from trtkit.cli.build import build
from trtkit.cli.doctor import doctor
from trtkit.cli.export import export
from trtkit.cli.hub import hub
from trtkit.cli.infer import infer
from trtkit.cli.inspect import inspect
from trtkit.cli.lab import lab
from trtkit.cli.new import new
from trtkit.cli.output import err
from trtkit.cli.progress import progress
from trtkit.cli.quicktest import quicktest
from trtkit.cli.run import run
from trtkit.cli.survey import survey
from trtkit.errors import InputError, TrtkitError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(lab)
COURSE_COMMANDS = (progress, hub, doctor)
MODEL_COMMANDS = (survey, new, build, run, infer, inspect, export, quicktest, bench)
for command in COURSE_COMMANDS + MODEL_COMMANDS:
    app.command()(command)


@app.callback()
def trtkit() -> None:
    """Learn, teach and try out TensorRT custom plugins, with a GPU or without one."""


def main() -> None:
    """Run a command, and turn the kit's errors into a message and an exit code."""
    warnings.showwarning = lambda message, *_, **__: err.print(f"Notice: {message}")
    try:
        app(prog_name="trtkit")
    except TrtkitError as error:
        err.print(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
