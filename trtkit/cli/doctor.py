"""`trtkit doctor`"""

from dataclasses import asdict

import typer

from trtkit.cli.output import Json, out, print_json


def doctor(as_json: Json = False) -> None:
    """Check this machine, prove the backend with a kernel, and say how to get what is missing."""
    from trtkit.doctor import examine

    report = examine()
    if as_json:
        print_json({"passed": report.passed, **asdict(report)})
    else:
        out.print(report)
    raise typer.Exit(0 if report.passed else 1)
