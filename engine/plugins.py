"""Loads plug-ins through their entry points.

The groups are "sources", "enrichers", "analyzers", "values", "targets" and "filesystems", each registered as
`ebbtide.GROUP`.
"""

from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import Any

from ebbtide.engine.errors import BadInput, OperationRejectedError, format_unknown_name

_NOUNS_BY_GROUP = {"sources": "kind of source", "values": "value source", "targets": "action"}


@cache
def load_plugins(group: str) -> dict[str, Any]:
    """Import all plug-ins of `group`, and return them by name."""
    return {name: load_plugin(group, name) for name in list_plugin_names(group)}


def list_plugin_names(group: str) -> list[str]:
    """Return the sorted names of the plug-ins of `group`, without importing them."""
    return sorted(_select_entry_points(group).names)


@cache
def load_plugin(group: str, name: str) -> Any:
    """Import and return the plug-in `name` of `group`.

    Raises:
        BadInput: No such plug-in is installed.
        OperationRejectedError: Importing the plug-in failed.
    """
    group_entry_points = _select_entry_points(group)
    if name not in group_entry_points.names:
        noun = _NOUNS_BY_GROUP.get(group, "plug-in")
        raise BadInput(format_unknown_name(noun, name, group_entry_points.names))
    entry_point = group_entry_points[name]
    try:
        return entry_point.load()
    except Exception as error:
        raise OperationRejectedError(f"the plug-in '{name}' ({entry_point.value}) cannot be loaded: {error}") from error


def _select_entry_points(group: str) -> EntryPoints:
    return _read_entry_points().select(group=f"ebbtide.{group}")


@cache
def _read_entry_points() -> EntryPoints:
    return entry_points()
