"""Give a learner their own copy of the notebooks."""

import os
import sys
from pathlib import Path

from trtkit.errors import InputError
from trtkit.files import bundled, replacing


def copy_course(folder: Path) -> tuple[list[Path], list[Path]]:
    """The files copied, and those left alone because they exist. Delete one to get it afresh."""
    copied: list[Path] = []
    kept: list[Path] = []
    notebooks = bundled("notebooks")
    for source in [*notebooks.glob("*.ipynb"), *notebooks.glob("solutions/*.ipynb")]:
        target = folder / source.relative_to(notebooks)
        if os.path.lexists(target):
            kept.append(target)
            continue
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot make {target.parent}: {error.strerror}. Choose a writable folder."
            ) from None
        # Not shutil.copy, which would keep a read-only install's permissions.
        with replacing(target) as file:
            file.write(source.read_bytes())
        copied.append(target)
    return copied, kept


def lab_command(folder: Path, options: list[str]) -> list[str]:
    """JupyterLab on the first notebook, with its token authentication left on."""
    first = min(bundled("notebooks").glob("*.ipynb")).name
    command = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={folder.absolute()}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # as in most containers
        command.append("--allow-root")
    return [*command, f"--LabApp.default_url=/lab/tree/{first}", *options]
