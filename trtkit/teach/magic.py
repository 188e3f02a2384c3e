"""`%%cuda name` compiles a cell of CUDA, to show any errors, and stores its source in the variable `name`."""

import sys
from typing import Any

from trtkit import kernel
from trtkit.errors import BackendError, CompileError, InputError


def load_ipython_extension(shell: Any) -> None:
    def cuda(line: str, cell: str) -> None:
        name = line.strip()
        if not name.isidentifier():
            raise InputError("Name the variable that will hold the source, as in: %%cuda my_kernel")
        # The magic is the cell's first line, so a blank one keeps the editor's line numbers.
        shell.user_ns[name] = source = kernel.Source("\n" + cell, f"the cell `{name}`")
        try:
            module = kernel.compile(source)
        except (
            CompileError,
            BackendError,
        ) as error:  # shown, and not raised, so that Run All goes on
            print(error, file=sys.stderr)
        else:
            print(f"{name} holds {', '.join(module.parameters)}, compiled for {module.ran_on}")

    shell.register_magic_function(cuda, "cell")
