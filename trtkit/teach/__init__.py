"""What the notebooks use: plots, widgets, exercises and progress.

`%load_ext trtkit.teach` adds the %%cuda magic.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from trtkit.teach.magic import load_ipython_extension

if TYPE_CHECKING:
    from trtkit.teach.digit_explorer import DigitExplorer
    from trtkit.teach.exercises import exercise
    from trtkit.teach.kernel_explorer import KernelExplorer
    from trtkit.teach.lesson_plugins import as_plugin
    from trtkit.teach.plugin_explorer import PluginExplorer
    from trtkit.teach.tracking.board import ClassBoard
    from trtkit.teach.tracking.keeping import progress

__all__ = [
    "ClassBoard",
    "DigitExplorer",
    "KernelExplorer",
    "PluginExplorer",
    "as_plugin",
    "exercise",
    "load_ipython_extension",
    "progress",
]
_HOMES = {
    "ClassBoard": "tracking.board",
    "DigitExplorer": "digit_explorer",
    "KernelExplorer": "kernel_explorer",
    "PluginExplorer": "plugin_explorer",
    "as_plugin": "lesson_plugins",
    "exercise": "exercises",
    "progress": "tracking.keeping",
}


def __getattr__(name: str) -> Any:
    """Widgets are slow to import, and `trtkit.check` needs none."""
    if name not in _HOMES:
        raise AttributeError(f"module 'trtkit.teach' has no attribute {name!r}")
    return getattr(import_module(f"trtkit.teach.{_HOMES[name]}"), name)
