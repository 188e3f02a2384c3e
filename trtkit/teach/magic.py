"""The course's cell magics: `%%cuda name` and `%%needs gpu`."""

import sys
import warnings
from typing import TYPE_CHECKING

from trtkit import kernel
from trtkit.errors import BackendError, CompileError, InputError, Notice

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """Add the magics to a notebook. `%load_ext trtkit.teach` calls this."""

    def cuda(line: str, cell: str) -> None:
        """`%%cuda name` compiles the cell, to show any errors, and stores its source in `name`."""
        name = line.strip()
        if not name.isidentifier():
            raise InputError("Name the variable that will hold the source, as in: %%cuda my_kernel")
        # The magic is the cell's first line, so a blank one keeps the editor's line numbers.
        source = kernel.Source("\n" + cell, f"the cell `{name}`")
        shell.user_ns[name] = source
        try:
            with warnings.catch_warnings(action="ignore", category=Notice):
                module = kernel.compile(source)
        except (CompileError, BackendError) as error:
            print(error, file=sys.stderr)  # shown, and not raised, so that Run All goes on
            return
        for note in module.notes:
            print(note, file=sys.stderr)
        print(f"{name} holds {', '.join(module.kernels)}, compiled for {module.ran_on}")

    def needs(line: str, cell: str) -> None:
        """`%%needs gpu`, `tensorrt` or both: run the cell, or else show its recorded output."""
        from trtkit.teach import recordings  # it imports the engine, which %%cuda has no use for

        if lacking := recordings.lacking(line.split()):
            print(recordings.in_place_of(cell, lacking))
            return
        exec(compile(cell, shell.compile.cache(cell), "exec"), shell.user_ns)

    shell.register_magic_function(cuda, "cell")
    shell.register_magic_function(needs, "cell")
