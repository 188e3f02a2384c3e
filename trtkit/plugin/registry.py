"""The plugin classes that this process has defined, by name, version and namespace."""

from typing import Any, NamedTuple

from trtkit.errors import MissingPluginError

NAMESPACE = "trtkit"


class PluginId(NamedTuple):
    """The three names by which TensorRT finds a plugin."""

    name: str
    version: str = "1"
    namespace: str = NAMESPACE

    def __str__(self) -> str:
        return f"{self.name} (version {self.version!r}, namespace {self.namespace!r})"


# A class that is defined again, as when a notebook cell is run again, replaces its entry.
classes: dict[PluginId, type[Any]] = {}


def find(plugin_id: PluginId, module: str | None = None) -> type[Any]:
    """The Plugin class with this id. `module` is advice for the user, and is never imported."""
    if plugin_id not in classes:
        raise MissingPluginError(missing(plugin_id, module))
    return classes[plugin_id]


def missing(plugin_id: PluginId, module: str | None = None) -> str:
    """Words for a plugin that is not defined, with the fix."""
    text = f"The plugin {plugin_id} is not defined in this process. "
    if module and module != "__main__":
        text += f"Add `import {module}` before loading."
    else:
        text += "Import the module, or run the cell, that defines its Plugin class."
    text += " Commands take --plugins FILE.py."
    if similar := [str(known) for known in classes if known.name == plugin_id.name]:
        text += f" Defined under that name: {', '.join(similar)}."
    return text
