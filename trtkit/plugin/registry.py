"""The plugin classes that this process has defined, by name, version and namespace."""

from typing import TYPE_CHECKING, NamedTuple

from trtkit.errors import MissingPluginError

if TYPE_CHECKING:
    from trtkit.plugin.base import Plugin

NAMESPACE = "trtkit"


class PluginId(NamedTuple):
    name: str
    version: str = "1"
    namespace: str = NAMESPACE

    def __str__(self) -> str:
        return f"{self.name} (version {self.version!r}, namespace {self.namespace!r})"


# A class that is defined again, as when a notebook cell is run again, replaces its entry.
classes: dict[PluginId, "type[Plugin]"] = {}


def find(plugin_id: PluginId, module: str | None = None) -> "type[Plugin]":
    """`module` says where the class was defined. It is advice for the user, and is never imported."""
    if plugin_id in classes:
        return classes[plugin_id]
    if module and module != "__main__":
        fix = f"Add `import {module}` before loading."
    else:
        fix = "Import the module, or run the cell, that defines its Plugin class."
    fix += " Commands take --plugins FILE.py."
    similar = [str(known) for known in classes if known.name == plugin_id.name]
    defined = f" Defined under that name: {', '.join(similar)}." if similar else ""
    raise MissingPluginError(
        f"The plugin {plugin_id} is not defined in this process. {fix}{defined}"
    )
