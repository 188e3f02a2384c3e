"""A plugin as C++. docs/export.md says what comes out, and how the rules are translated."""

from trtkit.export.project import Export, ExportedPlugin, export_cpp

__all__ = ["Export", "ExportedPlugin", "export_cpp"]
